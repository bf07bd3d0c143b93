#include "policy/pattern.h"
#include "tests/unit/policy/support.h"

#include <string.h>

#define READ(path) "{'op':'artifact_read','args':{'path':'" path "'}}"
#define TOOL(name, input) "{'op':'tool_call','args':{'tool':'" name "','input':" input "}}"
#define REFUND(input) TOOL("crm_refund", input)
#define GIT(arguments) "{'op':'exec_argv','args':{'argv':['/usr/bin/git'" arguments "]}}"
#define LINKED "{'op':'exec_argv','args':{'argv':['/usr/bin/git'],'network':'allowlist'}}"
#define HTTP(fields) "{'op':'http_request','args':{" fields "}}"
#define STEP(fields) "{'op':'browser_step','args':{" fields "}}"

Test(rules, each_test_reads_the_op) {
    static const struct {
        const char *when, *op;
        Truth truth;
    } cases[] = {
        {"{'op':['artifact_read','exec_argv']}", READ("input/a"), TRUTH_YES},
        {"{'op':'exec_argv'}", READ("input/a"), TRUTH_NO},
        {"{'tool':['crm_*']}", REFUND("{}"), TRUTH_YES},
        {"{'tool':['crm_lookup']}", REFUND("{}"), TRUTH_NO},
        {"{'tool':['api']}", HTTP("'profile':'api'"), TRUTH_YES},
        {"{'tool':['api']}", HTTP("'url':'https://a.example/'"), TRUTH_NO},
        {"{'toolEffect':['write']}", REFUND("{}"), TRUTH_MAYBE},
        {"{'toolEffect':['write']}", HTTP("'url':'https://a.example/','method':'post'"), TRUTH_YES},
        {"{'input':{'/n':{'gt':10}}}", REFUND("{'n':10}"), TRUTH_NO},
        {"{'input':{'/n':{'gt':10}}}", REFUND("{'n':10.000000000000000000001}"), TRUTH_YES},
        {"{'input':{'/n':{'gt':10}}}", REFUND("{'n':1e999}"), TRUTH_YES},
        {"{'input':{'/n':{'gte':1,'lte':10}}}", REFUND("{'n':1e1}"), TRUTH_YES},
        {"{'input':{'/n':{'lt':1}}}", REFUND("{'n':1}"), TRUTH_NO},
        {"{'input':{'/n':{'gt':10}}}", REFUND("{'n':'99'}"), TRUTH_MAYBE},
        {"{'input':{'/n':{'gt':10}}}", REFUND("{'n':null}"), TRUTH_MAYBE},
        {"{'input':{'/n':{'gt':10}}}", REFUND("{'n':[99]}"), TRUTH_MAYBE},
        {"{'input':{'/n':{'gt':10}}}", REFUND("{'N':99}"), TRUTH_MAYBE},
        {"{'input':{'/n':{'gt':10}}}", READ("input/a"), TRUTH_NO},
        {"{'input':{'/n':{'present':true,'gt':10}}}", REFUND("{}"), TRUTH_NO},
        {"{'input':{'/n':{'present':false}}}", REFUND("{}"), TRUTH_YES},
        {"{'input':{'/a/b':{'present':true}}}", REFUND("{'a':'b'}"), TRUTH_MAYBE},
        {"{'input':{'/n':{'equals':null}}}", REFUND("{'n':null}"), TRUTH_YES},
        {"{'input':{'/n':true}}", REFUND("{'n':'true'}"), TRUTH_MAYBE},
        {"{'input':{'/n':['a','b']}}", REFUND("{'n':'b'}"), TRUTH_YES},
        {"{'input':{'/n':{'oneOf':['1','2']}}}", REFUND("{'n':1}"), TRUTH_MAYBE},
        {"{'input':{'/a~1b/1':'x'}}", REFUND("{'a/b':['y','x']}"), TRUTH_YES},
        {"{'input':{'/to/*':{'glob':'*@a.example'}}}", REFUND("{'to':['x@a.example','y@a.example']}"),
         TRUTH_YES},
        {"{'input':{'/to/*':{'glob':'*@a.example'}}}", REFUND("{'to':['x@a.example','y@b.example']}"),
         TRUTH_MAYBE},
        {"{'input':{'/to/*':{'glob':'*@a.example'}}}", REFUND("{'to':'x@a.example'}"), TRUTH_MAYBE},
        {"{'input':{'/q':{'pattern':'^select [a-z]+$'}}}", REFUND("{'q':'select a'}"), TRUTH_YES},
        {"{'input':{'/q':{'pattern':'^select [a-z]+$'}}}", REFUND("{'q':'select a\\n'}"), TRUTH_NO},
        {"{'input':{'/q':{'pattern':'drop.+table'}}}", REFUND("{'q':'\\u0000drop\\ntable'}"), TRUTH_YES},
        {"{'input':{'/n':1}}", HTTP("'profile':'api','body':'{\\\"n\\\":1}'"), TRUTH_YES},
        {"{'input':{'/n':{'present':true}}}", HTTP("'profile':'api','body':'n=1'"), TRUTH_MAYBE},
        {"{'input':{'/n':{'present':true}}}", HTTP("'profile':'api','requestRef':'art_1'"), TRUTH_MAYBE},
        {"{'executable':['**/git']}", GIT(""), TRUTH_YES},
        {"{'executable':['/usr/bin/python3']}", GIT(""), TRUTH_NO},
        {"{'argv':['--force']}", GIT(",'push','--force'"), TRUTH_YES},
        {"{'argv':{'pattern':'git'}}", GIT(",'push'"), TRUTH_NO},
        {"{'argv':{'/1':['log','status']}}", GIT(",'status'"), TRUTH_YES},
        {"{'argv':{'/1':'status'}}", GIT(""), TRUTH_MAYBE},
        {"{'argv':{'/*':{'pattern':'^[a-z]+$'}}}", GIT(",'log','-p'"), TRUTH_MAYBE},
        {"{'path':['inputs/hr']}", READ("/workspace/input//hr/./a.csv"), TRUTH_YES},
        {"{'path':['input/hr']}", READ("input/hrx"), TRUTH_NO},
        {"{'path':['input/hr/a','input/**']}", READ("input/hr/a"), TRUTH_YES},
        {"{'path':['input/*']}", READ("input/hr/a"), TRUTH_NO},
        {"{'path':['*.csv']}", READ("input/hr/a.csv"), TRUTH_YES},
        {"{'path':['input/hr/']}", "{'op':'artifact_list','args':{'path':'input/hr'}}", TRUTH_YES},
        {"{'network':['allowlist']}", LINKED, TRUTH_YES},
        {"{'network':['off']}", GIT(""), TRUTH_YES},
        {"{'host':['A.example'],'method':['get']}", HTTP("'url':'https://a.EXAMPLE/x'"), TRUTH_YES},
        {"{'host':['*.example']}", STEP("'action':'navigate','url':'https://b.example/#top'"), TRUTH_YES},
        {"{'host':['a.example']}", REFUND("{}"), TRUTH_MAYBE},
        {"{'host':['a.example']}", LINKED, TRUTH_NO},
        {"{'urlPath':['/admin/**']}", HTTP("'url':'https://a.example/%61dmin/x?y'"), TRUTH_YES},
        {"{'urlPath':['/admin/**']}", HTTP("'url':'https://a.example/x/%2e%2e/admin/x'"), TRUTH_MAYBE},
        {"{'outputBytes':{'gt':999}}", GIT(""), TRUTH_YES},
        {"{'outputBytes':{'gt':3}}", "{'op':'artifact_write','args':{'path':'output/a','content':'abc'}}",
         TRUTH_NO},
        {"{'browserAction':['read']}", STEP("'action':'read'"), TRUTH_YES},
        {"{'browserAction':['submit']}", STEP("'action':'read'"), TRUTH_NO},
        {"{'specialist':'default','environment':'development','sandboxMode':'workspace-write'}", GIT(""),
         TRUTH_YES},
        {"{'environment':['production']}", GIT(""), TRUTH_NO},
        {"{'egress':true}", GIT(""), TRUTH_NO},
        {"{'egress':true}", LINKED, TRUTH_YES},
        {"{'egress':true}", STEP("'action':'read'"), TRUTH_YES},
        {"{'egress':false}", READ("input/a"), TRUTH_YES},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Truth truth = truth_of(cases[i].when, facts_of(cases[i].op));
        cr_expect_eq(truth, cases[i].truth, "%s on %s: %d", cases[i].when, cases[i].op, truth);
    }
}

Test(rules, each_test_reads_the_run) {
    Facts facts = facts_of(GIT(""));
    facts.run_labels = TEXTS("a", "b");
    facts.sensitive = true;
    facts.read_paths = TEXTS("input/job.py", "input/hr/pay.csv");
    cr_assert_eq(truth_of("{'runLabels':['b','c']}", facts), TRUTH_YES);
    cr_assert_eq(truth_of("{'allRunLabels':['b','c']}", facts), TRUTH_NO);
    cr_assert_eq(truth_of("{'allRunLabels':['b','a']}", facts), TRUTH_YES);
    cr_assert_eq(truth_of("{'redactionLevel':['sensitive']}", facts), TRUTH_YES);
    cr_assert_eq(truth_of("{'path':['input/hr/**']}", facts), TRUTH_MAYBE);
    cr_assert_eq(truth_of("{'path':['input']}", facts), TRUTH_YES);
    cr_assert_eq(truth_of("{'path':['output']}", facts), TRUTH_NO);
    cr_assert(policy_tests_workspace_paths(
        policy_of("{'id':'r','effect':'deny','when':{},'unless':{'path':'input'}}"), false));
    const Policy *on_reads =
        policy_of("{'id':'r','effect':'deny','when':{'op':'artifact_read','path':'input'}}");
    cr_assert(!policy_tests_workspace_paths(on_reads, false) && policy_tests_workspace_paths(on_reads, true));
}

Test(rules, the_telling_paths_decide_as_all_of_them_do) {
    const char *const tests[] = {"'input'", "'input/hr/**'", "'*.csv'", "['logs','output/a*']",
                                 "{'pattern':'[0-4][.]py$'}"};
    const char *const folders[] = {"input", "input/hr", "output", "output/archive", "logs"};
    Random random = {10};
    for (int round = 0; round < 300; round++) {
        const Policy *policy = policy_of(
            format("{'id':'a','effect':'allow','when':{'path':%s}},{'id':'b','effect':'allow','when':{},'"
                   "unless':{'path':%s}},"
                   "{'id':'d','effect':'deny','when':{'path':%s},'unless':{'path':%s}}",
                   tests[random_below(&random, COUNT(tests))], tests[random_below(&random, COUNT(tests))],
                   tests[random_below(&random, COUNT(tests))], tests[random_below(&random, COUNT(tests))]));
        Facts all = facts_of(GIT("")), few = all;
        size_t first = random_below(&random, COUNT(folders)), spread = 1 + random_below(&random, 3);
        for (size_t left = random_below(&random, 30); left > 0; left--) {
            const char *path =
                format("%s/%zu.%s", folders[(first + random_below(&random, spread)) % COUNT(folders)], left,
                       random_below(&random, 8) ? "py" : "csv");
            PUSH(test_arena(), &all.read_paths, path);
        }
        few.read_paths = policy_telling_paths(test_arena(), policy, all.read_paths);
        cr_assert_leq(few.read_paths.count, 5);
        cr_assert_str_eq(shown(policy_explain(test_arena(), policy, &few)),
                         shown(policy_explain(test_arena(), policy, &all)));
    }
}

static const Policy *sample_policy(void) {
    return policy_of(
        "{'id':'work','effect':'allow','when':{'op':['artifact_read','artifact_write','artifact_list','exec_"
        "argv']}},"
        "{'id':'crm','effect':'allow','when':{'tool':['crm_lookup','crm_refund']},'addLabels':['sensitive']},"
        "{'id':'no-leaks','description':'A person clears every way out.','effect':'require_approval',"
        "'when':{'runLabels':['sensitive'],'egress':true},'unless':{'tool':['crm_lookup']}},"
        "{'id':'large-refunds','effect':'require_approval','when':{'tool':['crm_refund'],'input':{'/"
        "amount':{'gt':10000}}},"
        "'approval':{'roles':['expert'],'count':2}}");
}

Test(rules, a_label_puts_a_person_before_every_way_out) {
    const Policy *policy = sample_policy();
    Decision lookup = decide(policy, facts_of(TOOL("crm_lookup", "{}")));
    assert_decides(lookup, EFFECT_ALLOW, "crm");
    cr_assert(texts_contain(lookup.add_labels, "sensitive"));
    assert_decides(decide(policy, facts_of(REFUND("{'amount':10000}"))), EFFECT_ALLOW, "crm");
    assert_decides(decide(policy, facts_of(REFUND("{}"))), EFFECT_REQUIRE_APPROVAL, "large-refunds");
    assert_decides(decide(policy, facts_of(STEP("'action':'read'"))), EFFECT_DENY, RULE_DEFAULT);

    Facts refund = facts_of(REFUND("{'amount':10001}")), again = facts_of(TOOL("crm_lookup", "{}")),
          link = facts_of(LINKED);
    refund.run_labels = again.run_labels = link.run_labels = lookup.add_labels;
    assert_decides(decide(policy, again), EFFECT_ALLOW, "crm");
    Decision both = decide(policy, refund);
    assert_json(decision_encode(test_arena(), &both),
                "{'requirements':[{'ruleId':'large-refunds','roles':['expert'],'count':2},"
                "{'ruleId':'no-leaks','roles':['ops','expert'],'count':1,'expiresAfterMs':259200000}]}");

    link.connection = true;
    link.host = "a.example";
    link.port = 443;
    assert_decides(decide(policy, link), EFFECT_REQUIRE_APPROVAL, "no-leaks");
    link.cleared_rules = TEXTS("no-leaks");
    assert_decides(decide(policy, link), EFFECT_ALLOW, "no-leaks");
    link.port = 22;
    cr_assert_eq(decide(policy, link).reason, REASON_NETWORK_NOT_ALLOWED);
}

Test(rules, denials_explain_themselves) {
    const Policy *policy =
        policy_of("{'id':'small','effect':'allow','when':{'tool':'crm_refund','input':{'/"
                  "n':{'lt':5}}},'addLabels':['paid']},"
                  "{'id':'dollars','description':'Use euros.','effect':'deny','addLabels':['tried'],"
                  "'when':{'tool':'crm_refund','input':{'/currency':'USD'}}}");
    assert_mentions(decide(policy, facts_of(REFUND("{'n':7,'currency':'EUR'}"))).message,
                    "Rule \"small\" comes close, but input /n does not fit {\"lt\":5}");
    Decision denied = decide(policy, facts_of(REFUND("{'n':1}")));
    assert_mentions(denied.message,
                    "input /currency is missing, is of another type, could be read in two ways");
    assert_mentions(denied.message, "Use euros.");
    assert_json(decision_encode(test_arena(), &denied),
                "{'reason':'policy_denied','ruleId':'dollars','addLabels':['tried']}");
}

Test(rules, a_browser_write_needs_a_person_whatever_it_is_called) {
    Facts click = facts_of(STEP("'action':'click','selector':'a','requiresApproval':false"));
    assert_decides(decide(policy_of(ALLOW_ALL), click), EFFECT_ALLOW, "all");
    click.held = true;
    assert_decides(decide(policy_of(ALLOW_ALL), click), EFFECT_REQUIRE_APPROVAL, RULE_BROWSER);
    assert_decides(
        decide(policy_of(ALLOW_ALL ",{'id':'no','effect':'deny','when':{'browserAction':'submit'}}"), click),
        EFFECT_DENY, "no");
    Facts asking = facts_of(STEP("'action':'read','requiresApproval':true"));
    assert_decides(decide(policy_of(ALLOW_ALL), asking), EFFECT_REQUIRE_APPROVAL, RULE_BROWSER);
    assert_decides(decide(policy_of(""), asking), EFFECT_DENY, RULE_DEFAULT);
}

Test(rules, a_marked_op_labels_its_run_as_a_sensitive_read_would) {
    const char *guards = ALLOW_ALL
        ",{'id':'ask','effect':'require_approval','when':{'redactionLevel':'sensitive'},'addLabels':['seen']}"
        ",{'id':'no','effect':'deny','when':{'redactionLevel':'sensitive'},'addLabels':['tried']}";
    cr_assert_eq(decide(policy_of(guards), facts_of(GIT(""))).add_labels.count, 0);
    Decision marked =
        decide(policy_of(format("%s,{'id':'mark','effect':'none','when':{},'markSensitive':true}", guards)),
               facts_of(GIT("")));
    assert_decides(marked, EFFECT_ALLOW, "all");
    cr_assert_eq(marked.add_labels.count, 1);
    cr_assert_str_eq(marked.add_labels.items[0], "seen");
}

Test(rules, caps_deny_past_their_count) {
    const char *meter =
        "{'id':'meter','effect':'none','when':{},'limit':{'perRun':3,'perMinute':2},'markSensitive':true}";
    assert_decides(decide(policy_of(meter), facts_of(GIT(""))), EFFECT_DENY, RULE_DEFAULT);
    static const int64_t counts[][3] = {
        {2, 1, REASON_OK}, {3, 0, REASON_RATE_LIMITED}, {0, 2, REASON_RATE_LIMITED}};
    for (size_t i = 0; i < COUNT(counts); i++) {
        Decision decision = decide(policy_of(format(ALLOW_ALL ",%s", meter)), facts_of(GIT("")));
        cr_assert(decision.mark_sensitive);
        decision_apply_cap(test_arena(), &decision, decision.caps.items, counts[i][0], counts[i][1]);
        cr_assert_eq(decision.reason, counts[i][2]);
    }
}

Test(patterns, costly_ones_stop_and_count_against_the_op) {
    static const char *const costly[] = {"^(a+)+$", "(a|aa)+$",     "a*a*a*[bc]",
                                         "a*+[bc]", "a{60000}[bc]", "(?=a*+[bc])"};
    char *text = arena_alloc(test_arena(), MIB, 1);
    memset(text, 'a', MIB - 1);
    text[MIB - 2] = '!';
    for (size_t i = 0; i < COUNT(costly); i++) {
        const Pattern *pattern = NULL;
        int64_t steps = PATTERN_STEPS_MAX;
        assert_ok(pattern_compile(test_arena(), bytes_of(costly[i]), &pattern));
        cr_assert_eq(pattern_search(pattern, bytes_of(text), &steps), TRUTH_MAYBE, "%s", costly[i]);
        cr_assert_geq(steps, -2 * MIB);
    }
    const Pattern *plain = NULL;
    assert_ok(pattern_compile(test_arena(), BYTES("(?i)\\bdrop\\s+table"), &plain));
    cr_assert_eq(pattern_search(plain, bytes_of(text), &(int64_t){PATTERN_STEPS_MAX}), TRUTH_NO);
    cr_assert(!glob_matches("*a*a*a*a*a*a*a*b", bytes_of(text)));
}

Test(patterns, globs) {
    static const char *const matching[][2] = {
        {"a/**/b", "a/b"}, {"a/**/b", "a/x/y/b"}, {"**/b", "b"}, {"**/b", "/usr/b"},
        {"a/**", "a/"},    {"?.txt", "ż.txt"},    {"*ż", "aż"},  {"*", ""}};
    static const char *const differing[][2] = {{"a/**/b", "a/xb"}, {"**/b", "ab"}, {"a*", "a/b"},
                                               {"a?b", "a/b"},     {"a", "ab"},    {"?", ""}};
    for (size_t i = 0; i < COUNT(matching); i++)
        cr_expect(glob_matches(matching[i][0], bytes_of(matching[i][1])), "%s %s", matching[i][0],
                  matching[i][1]);
    for (size_t i = 0; i < COUNT(differing); i++)
        cr_expect(!glob_matches(differing[i][0], bytes_of(differing[i][1])), "%s %s", differing[i][0],
                  differing[i][1]);
}
