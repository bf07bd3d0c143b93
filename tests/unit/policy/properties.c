#include "policy/suggest.h"
#include "tests/unit/policy/support.h"

#define PICK(random, array) (array)[random_below(random, COUNT(array))]
enum { POLICIES = 150, OPS_EACH = 20 };

static const char *random_clause(Random *random) {
    static const char *const tests[][3] = {
        {"'op':['exec_argv','tool_call']", "'op':['artifact_read','artifact_write']", "'egress':true"},
        {"'tool':['crm_refund']", "'tool':['crm_*','api']", "'executable':['/usr/bin/git','/usr/bin/curl']"},
        {"'input':{'/n':{'gt':5}}", "'argv':['push']", "'path':['input/hr','input/h*/*','output/a?']"},
        {"'runLabels':['a']", "'redactionLevel':'sensitive'", "'host':['a.example']"}};
    size_t first = random_below(random, COUNT(tests));
    const char *one = PICK(random, tests[first]), *other = PICK(random, tests[(first + 1) % COUNT(tests)]);
    return random_below(random, 3) ? format("{%s}", one) : format("{%s,%s}", one, other);
}

static const char *random_rule(Random *random, size_t number, const char *effect) {
    static const char *const effects[] = {"allow", "allow", "allow", "require_approval", "deny", "none"};
    return format("{'id':'r%zu','effect':'%s','when':%s%s,'addLabels':['l%zu']}", number,
                  effect ? effect : PICK(random, effects), random_clause(random),
                  random_below(random, 4) ? "" : format(",'unless':%s", random_clause(random)), number % 3);
}

static Texts random_rules(Random *random) {
    Texts rules = {0};
    for (size_t i = 0, count = 1 + random_below(random, 12); i < count; i++)
        PUSH(test_arena(), &rules, random_rule(random, i, NULL));
    return rules;
}

static const Policy *compiled(Texts rules) {
    return policy_of(texts_join(test_arena(), rules, ","));
}

static Facts random_facts(Random *random) {
    static const char *const ops[] = {
        "{'op':'artifact_read','args':{'path':'input/hr/a'}}",
        "{'op':'artifact_list'}",
        "{'op':'artifact_write','args':{'path':'output/a*','content':''}}",
        "{'op':'exec_argv','args':{'argv':['/usr/bin/git','push']}}",
        "{'op':'exec_argv','args':{'argv':['/usr/bin/curl'],'network':'allowlist'}}",
        "{'op':'tool_call','args':{'tool':'crm_refund','input':{'n':9}}}",
        "{'op':'tool_call','args':{'tool':'crm_refund','input':{'n':'9'}}}",
        "{'op':'tool_call','args':{'tool':'crm_erase','input':{'n':1}}}",
        "{'op':'http_request','args':{'url':'https://a.example/x'}}",
        "{'op':'http_request','args':{'url':'https://c.example:8443/'}}",
        "{'op':'browser_step','args':{'action':'navigate','url':'https://b.example/'}}"};
    static const char *const manifests[] = {
        "{}", "{}", "{'allowedOps':['artifact_read','exec_argv']}", "{'allowedTools':[]}",
        "{'sandboxModes':['read-only','network-off'],'networkPolicy':'off'}"};
    static const char *labels[] = {"a"};
    Facts facts = facts_of(PICK(random, ops));
    facts.manifest = manifest_with(PICK(random, manifests));
    assert_ok(manifest_run_mode(facts.manifest, NULL, &facts.mode));
    facts.run_labels = (Texts){labels, random_below(random, 2)};
    facts.sensitive = random_below(random, 2);
    return facts;
}

static const char *outcome_of(const Policy *policy, Facts facts) {
    Decision decision = decide(policy, facts);
    decision.policy_hash = (Hash){0};
    return shown(decision_encode(test_arena(), &decision));
}

Test(properties, rule_order_never_matters) {
    Random random = {1};
    for (int round = 0; round < POLICIES; round++) {
        Texts rules = random_rules(&random);
        const Policy *written = compiled(rules);
        for (size_t i = rules.count; i > 1; i--) {
            size_t other = random_below(&random, i);
            const char *moved = rules.items[other];
            rules.items[other] = rules.items[i - 1];
            rules.items[i - 1] = moved;
        }
        const Policy *shuffled = compiled(rules);
        for (int i = 0; i < OPS_EACH; i++) {
            Facts facts = random_facts(&random);
            cr_assert_str_eq(outcome_of(written, facts), outcome_of(shuffled, facts));
        }
    }
}

Test(properties, adding_a_deny_never_allows_more) {
    Random random = {2};
    size_t narrowed = 0;
    for (int round = 0; round < POLICIES; round++) {
        Texts rules = random_rules(&random);
        const Policy *before = compiled(rules);
        PUSH(test_arena(), &rules, random_rule(&random, 99, "deny"));
        const Policy *after = compiled(rules);
        for (int i = 0; i < OPS_EACH; i++) {
            Facts facts = random_facts(&random);
            Effect was = decide(before, facts).effect, is = decide(after, facts).effect;
            cr_assert(is == was || is == EFFECT_DENY);
            narrowed += is != was;
        }
    }
    cr_assert_gt(narrowed, 50);
}

Test(properties, the_manifest_is_never_exceeded) {
    Random random = {3};
    size_t held = 0;
    for (int round = 0; round < POLICIES; round++) {
        Texts rules = random_rules(&random);
        PUSH(test_arena(), &rules, "{'id':'all','effect':'allow','when':{}}");
        const Policy *policy = compiled(rules);
        for (int i = 0; i < OPS_EACH; i++) {
            Facts facts = random_facts(&random);
            const Manifest *manifest = facts.manifest;
            const Op *op = facts.op;
            bool beyond = !(manifest->allowed_ops & OP_BIT(op->kind)) ||
                          (op->tool && !texts_contain(manifest->allowed_tools, op->tool)) ||
                          (op->kind == OP_EXEC_ARGV &&
                           !texts_contain(manifest->allowed_executables, op->argv.items[0])) ||
                          (op->kind == OP_HTTP_REQUEST && mentions(op->url, "c.example")) ||
                          (facts.mode == SANDBOX_READ_ONLY &&
                           (op->kind == OP_ARTIFACT_WRITE || op->kind == OP_BROWSER_STEP));
            if (beyond)
                assert_decides(decide(policy, facts), EFFECT_DENY, RULE_MANIFEST);
            held += beyond;
        }
    }
    cr_assert_gt(held, 500);
}

Test(properties, the_index_agrees_with_visiting_every_rule) {
    Random random = {4};
    for (int round = 0; round < POLICIES; round++) {
        const Policy *policy = compiled(random_rules(&random));
        for (int i = 0; i < OPS_EACH; i++) {
            Facts facts = random_facts(&random);
            const Json *rules = policy_explain(test_arena(), policy, &facts);
            Effect expected =
                find_match(rules, "{'matched':true,'effect':'allow'}") ? EFFECT_ALLOW : EFFECT_DENY;
            if (find_match(rules, "{'matched':true,'effect':'require_approval'}"))
                expected = EFFECT_REQUIRE_APPROVAL;
            if (find_match(rules, "{'matched':true,'effect':'deny'}"))
                expected = EFFECT_DENY;
            cr_assert_eq(policy_apply_rules(test_arena(), policy, &facts).effect, expected);
        }
    }
}

Test(properties, a_suggestion_lets_its_op_through_and_no_other_kind) {
    Random random = {5};
    for (int round = 0; round < 4 * POLICIES; round++) {
        const Policy *policy = compiled(random_rules(&random));
        Facts facts = random_facts(&random), other = random_facts(&random);
        Suggestion suggestion = {test_arena(), *facts.manifest, policy};
        assert_ok(suggest_manifest(&suggestion, facts.op, &facts.mode));
        facts.manifest = &suggestion.manifest;
        assert_ok(suggest_rules(&suggestion, &facts));
        cr_assert_neq(decide(suggestion.policy, facts).effect, EFFECT_DENY);
        if (!hash_equal(op_request_hash(facts.op), op_request_hash(other.op)) &&
            !mentions(shown(other.op->args), "\"9\""))
            cr_assert_eq(decide(suggestion.policy, other).effect, decide(policy, other).effect, "%s %s",
                         shown(facts.op->args), shown(other.op->args));
    }
}

static const char *random_path_rule(Random *random, size_t number) {
    static const char *const effects[] = {"'allow'",
                                          "'allow'",
                                          "'allow','limit':{'perRun':1}",
                                          "'require_approval'",
                                          "'deny'",
                                          "'none','markSensitive':true"};
    static const char *const globs[] = {"**",  "input/**", "output/**", "input/hr/**",
                                        "*/a", "state/**", "output/?"};
    const char *effect = PICK(random, effects), *glob = PICK(random, globs);
    return format(
        "{'id':'r%zu','effect':%s,'when':{'path':['%s']}%s,'addLabels':['l%zu']}", number, effect, glob,
        random_below(random, 4) ? "" : format(",'unless':{'path':['%s']}", PICK(random, globs)), number);
}

/* Its labels, its caps, whom it asks and whether it marks. */
static Texts consequences(Decision decision) {
    Texts all = texts_copy(test_arena(), decision.add_labels);
    for (size_t i = 0; i < decision.caps.count; i++)
        PUSH(test_arena(), &all, format("cap %s", decision.caps.items[i].rule_id));
    for (size_t i = 0; i < decision.requirements.count; i++)
        PUSH(test_arena(), &all, format("ask %s", decision.requirements.items[i].rule_id));
    if (decision.mark_sensitive)
        PUSH(test_arena(), &all, "mark");
    return all;
}

Test(properties, an_op_through_a_link_fares_as_the_worse_of_its_two_names) {
    static const char *const ops[] = {"'artifact_read','args':{", "'artifact_list','args':{",
                                      "'artifact_write','args':{'content':'',"};
    static const char *const paths[] = {"input/a",   "input/hr/a", "output/a",
                                        "output/bb", "logs/a",     "state/b"};
    Random random = {6};
    size_t stopped = 0, passed = 0;
    for (int round = 0; round < POLICIES; round++) {
        Texts rules = {0};
        for (size_t i = 0, count = 2 + random_below(&random, 6); i < count; i++)
            PUSH(test_arena(), &rules, random_path_rule(&random, i));
        const Policy *policy = compiled(rules);
        for (int i = 0; i < OPS_EACH; i++) {
            const char *op = PICK(&random, ops), *link = PICK(&random, paths), *target = PICK(&random, paths);
            Facts facts = facts_of(format("{'op':%s'path':'%s'}}", op, link));
            Decision written = decide(policy, facts),
                     direct = decide(policy, facts_of(format("{'op':%s'path':'%s'}}", op, target)));
            facts.resolved_path = target;
            Decision linked = decide(policy, facts), denial;
            cr_assert_eq(linked.effect, written.effect < direct.effect ? written.effect : direct.effect);
            stopped += linked.effect != written.effect;
            if (linked.effect == EFFECT_DENY) {
                if (*linked.rule_id != '(')
                    cr_assert(policy_forbids(test_arena(), policy, &facts, &denial));
                continue;
            }
            passed++;
            Texts all = consequences(linked), expected = consequences(written), more = consequences(direct);
            for (size_t j = 0; j < more.count; j++)
                if (!texts_contain(expected, more.items[j]))
                    PUSH(test_arena(), &expected, more.items[j]);
            texts_sort(all);
            texts_sort(expected);
            cr_assert_str_eq(texts_join(test_arena(), all, ","), texts_join(test_arena(), expected, ","));
        }
    }
    cr_assert(stopped > 200 && passed > 200, "%zu %zu", stopped, passed);
}
