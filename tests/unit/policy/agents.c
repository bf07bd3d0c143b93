/* Rules on agents and on untrusted content, and rules that ask once. */
#include "policy/lint.h"
#include "tests/unit/policy/support.h"

#define START(agent) \
    "{'op':'exec_argv','args':{'argv':['/usr/bin/git'],'network':'allowlist','sessionId':'agent'," \
    "'background':true" agent "}}"
#define ASK_ONCE(per) "{'id':'once','effect':'require_approval','when':{},'approval':{'oncePer':'" per "'}}"

static Facts connecting(const char *op) {
    Facts facts = facts_of(op);
    facts.connection = true;
    facts.host = "a.example";
    facts.port = 443;
    return facts;
}

Test(agents, each_key_holds_for_its_own_ops_and_no_others) {
    Facts marked = facts_of("{'op':'tool_call','args':{'tool':'api'}}"), plain = marked;
    marked.untrusted = true;
    const struct {
        Facts facts;
        Texts keys;
    } cases[] = {
        {facts_of(START(""))},
        {facts_of(START(",'agent':{}")), TEXTS("agent")},
        {facts_of(START(",'agent':{'ownTools':true}")), TEXTS("agent", "ownTools")},
        {connecting(START(",'agent':{}")), TEXTS("agent", "connection", "untrusted")},
        {plain},
        {marked, TEXTS("untrusted")},
        {facts_of("{'op':'http_request','args':{'url':'https://a.example/'}}"), TEXTS("untrusted")},
        {facts_of("{'op':'browser_step','args':{'action':'read'}}"), TEXTS("untrusted")},
    };
    Texts keys = TEXTS("agent", "ownTools", "connection", "untrusted");
    for (size_t i = 0; i < COUNT(cases); i++) {
        Facts facts = cases[i].facts;
        facts.manifest = manifest_with(
            "{'allowedOps':['exec_argv','session_step','tool_call','http_request','browser_step']}");
        for (size_t k = 0; k < keys.count; k++)
            cr_assert_eq(truth_of(format("{'%s':true}", keys.items[k]), facts),
                         texts_contain(cases[i].keys, keys.items[k]) ? TRUTH_YES : TRUTH_NO, "%zu: %s", i,
                         keys.items[k]);
    }
}

static Facts model_call(const char *profile, const char *body) {
    Facts facts = facts_of(format("{'op':'http_request','args':{'profile':'%s','body':%s}}", profile, body));
    facts.tool_effect = "model";
    return facts;
}

Test(agents, clearing_one_model_clears_no_other) {
    const Policy *policy = policy_of(ASK_ONCE("model"));
    Facts first = model_call("api", "{'model':'small'}"), queried = first;
    queried.url_query = "model=large";
    Requirement asked = decide(policy, first).requirements.items[0];
    cr_assert(asked.once && asked.clearable);
    const struct {
        Facts facts;
        Effect effect;
        bool clearable;
    } cases[] = {
        {model_call("api", "{'model':'small','input':'more'}"), EFFECT_ALLOW},
        {model_call("api", "{'model':'large'}"), EFFECT_REQUIRE_APPROVAL, true},
        {model_call("crm_lookup", "{'model':'small'}"), EFFECT_REQUIRE_APPROVAL, true},
        {model_call("api", "{'model':'small','Model':'large'}"), EFFECT_REQUIRE_APPROVAL},
        {model_call("api", "{'model':['small']}"), EFFECT_REQUIRE_APPROVAL},
        {queried, EFFECT_REQUIRE_APPROVAL},
        {facts_of("{'op':'tool_call','args':{'tool':'api','input':{'model':'small'}}}"),
         EFFECT_REQUIRE_APPROVAL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Facts facts = cases[i].facts;
        facts.cleared_rules = (Texts){&asked.clearance, 1};
        Decision decision = decide(policy, facts);
        assert_decides(decision, cases[i].effect, "once");
        if (decision.requirements.count)
            cr_assert_eq(decision.requirements.items[0].clearable, cases[i].clearable, "%zu", i);
    }
}

Test(agents, lint_finds_what_cannot_work) {
    const TextPair cases[] = {
        {"{'id':'r','effect':'deny','when':{'agent':true,'toolEffect':'model'}}", "no one op has all"},
        {"{'id':'r','effect':'deny','when':{'agent':false,'toolEffect':'model'}}"},
        {"{'id':'r','effect':'deny','when':{'untrusted':true,'op':'artifact_read'}}", "no one op has all"},
        {"{'id':'r','effect':'require_approval','when':{'agent':true},'approval':{'oncePer':'model'}}",
         "no model call"},
        {ASK_ONCE("model")},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Warnings warnings = policy_lint(test_arena(), policy_of(cases[i].key), NULL, NULL);
        cr_assert_eq(warnings.count, cases[i].value != NULL, "%s", cases[i].key);
        if (warnings.count)
            assert_mentions(warnings.items[0].message, cases[i].value);
    }
}
