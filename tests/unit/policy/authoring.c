#include "policy/lint.h"
#include "tests/unit/policy/support.h"

Test(compiling, errors_name_the_rule_the_field_and_the_fix) {
    static const char *const cases[][2] = {
        {"'when':{'tools':['a']}", "rule \"r\": when: unknown field \"tools\"; did you mean \"tool\"?"},
        {"'when':{'op':['exec_arg']}", "when.op: unknown value \"exec_arg\"; did you mean \"exec_argv\"?"},
        {"'when':{'egress':'yes'}", "when.egress: write true or false"},
        {"'when':{'input':{'amount':1}}", "write \"/amount\""},
        {"'when':{'input':{'/a':{'gt':'1'}}}", "when.input /a: gt must be a number"},
        {"'when':{'input':{'/a':{'greater':1}}}", "greater"},
        {"'when':{'input':{'/a':{}}}", "give a test"},
        {"'when':{'input':{'/a':{'pattern':'(a'}}}", "missing closing parenthesis"},
        {"'when':{'input':{'/a':{'pattern':'(a)\\\\1'}}}", "back references"},
        {"'when':{'input':{'/a':9007199254740993}}", "more digits"},
        {"'when':{'path':['/etc/passwd']}", "use a path under input/"},
        {"'when':{'host':['https://a.example']}", "host name alone"},
        {"'when':{'executable':['git']}", "\"**/git\""},
        {"'when':{'tool':[1]}", "write a string"},
        {"'when':{'argv':{'/first':'a'}}", "a position"},
        {"'when':[]", "must be an object"},
        {"'description':''", "when"},
        {"'when':{},'unless':{}", "empty exception"},
        {"'when':{},'addLabels':['a b']", "a label has"},
        {"'when':{},'approval':{}", "set effect to \"require_approval\""},
        {"'when':{},'approval':{'roles':['auditor']}", "cannot approve"},
        {"'when':{},'limit':{}", "give perRun or perMinute"},
        {"'when':{}},{'id':'r','effect':'deny','when':{}", "another rule has this id"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const Policy *policy = NULL;
        const Json *culprit = NULL;
        Json *document = json("{'rules':[{'id':'r','effect':'allow',%s}]}", cases[i][0]);
        assert_fails(policy_compile(test_arena(), document, &policy, &culprit), REASON_INVALID_REQUEST,
                     cases[i][1]);
        cr_assert(culprit && culprit->offset > 0, "%s", cases[i][0]);
    }
}

Test(compiling, takes_ten_thousand_rules_and_refuses_more_than_any_gateway_does) {
    Json *document = json("{'rules':[]}");
    for (int i = 0; i < 10000; i++)
        json_append(json_get(document, "rules"),
                    json("{'id':'r%d','effect':'allow','when':{'tool':'t%d'}}", i, i));
    const Policy *policy = NULL;
    assert_ok(policy_compile(test_arena(), document, &policy, NULL));
    Facts facts = facts_of("{'op':'tool_call','args':{'tool':'t9999'}}");
    assert_decides(policy_apply_rules(test_arena(), policy, &facts), EFFECT_ALLOW, "r9999");
    Json *rules = json_get(document, "rules");
    while (json_count(rules) <= POLICY_RULES_MAX)
        json_append(rules, json_at(rules, 0));
    assert_fails(policy_compile(test_arena(), document, &policy, NULL), REASON_TOO_LARGE, "over 100000");
}

Test(lint, finds_rules_that_can_never_match) {
    static const char *const cases[][2] = {
        {"{'op':'artifact_read','tool':'api'}", "no one op has all of these"},
        {"{'op':'artifact_read','egress':true}", "no one op has all of these"},
        {"{'host':'b\u00fc*.example'}", "in its xn-- form"},
        {"{'host':{'pattern':'b\u00fccher'}}", "in its xn-- form"},
        {"{'tool':[]}", "no value fits"},
        {"{'tool':'crm_refund','input':{'/amount':{'gt':5,'lte':5}}}", "no value fits"},
        {"{'tool':'crm_refund','input':{'/amuont':1}}", "did you mean \"amount\"?"},
        {"{'tool':'crm_refund','input':{'/to/ibna':1}}", "has no input \"ibna\""},
        {"{'tool':'crm_refunds'}", "did you mean \"crm_refund\"?"},
        {"{'executable':'/usr/bin/perl'}", "allowedExecutables"},
        {"{'runLabels':['sensitve']}", "did you mean \"sensitive\"?"},
        {"{'tool':'api'},'unless':{'op':['tool_call','http_request']}", "`unless` covers all of `when`"},
        {"{'tool':'crm_lookup','method':'GET'}", "rule \"no\" denies all that it matches"},
        {"{'input':{'/amount':1}}", "every tool that has no such input"},
        {"{'tool':'crm_refund','input':{'/amount':{'gte':5,'lte':5}},'runLabels':'sensitive'}", NULL},
    };
    const Json *tools = json("{'crm_refund':{'input':{'properties':{'amount':{},'to':{'$ref':'#/$defs/"
                             "To'}},'$defs':{'To':{'properties':{'iban':{}}}}}}}");
    for (size_t i = 0; i < COUNT(cases); i++) {
        const Policy *policy = policy_of(
            format("{'id':'no','effect':'deny','when':{'tool':'crm_lookup'},'addLabels':['sensitive']},"
                   "{'id':'out','effect':'deny','when':{'op':'artifact_list','runLabels':'sensitive'}},"
                   "{'id':'r','effect':'require_approval','when':%s}",
                   cases[i][0]));
        Warnings warnings = policy_lint(test_arena(), policy, manifest_with("{}"), tools);
        cr_assert_eq(warnings.count > 0, cases[i][1] != NULL, "%s", cases[i][0]);
        if (cases[i][1])
            assert_mentions(warnings.items[warnings.count - 1].message, cases[i][1]);
    }
}

Test(lint, finds_a_label_that_nothing_tests) {
    const char *adding = "{'id':'a','effect':'allow','when':{},'addLabels':['seen']},"
                         "{'id':'b','effect':'allow','when':{},'addLabels':['seen']}";
    Warnings warnings = policy_lint(test_arena(), policy_of(adding), NULL, NULL);
    cr_assert_eq(warnings.count, 1);
    cr_assert_str_eq(warnings.items[0].rule_id, "a");
    assert_mentions(warnings.items[0].message, "label \"seen\" restricts nothing");
    static const char *const testing[] = {"'when':{'runLabels':'seen'}", "'when':{'allRunLabels':['seen']}",
                                          "'when':{},'unless':[{'runLabels':'seen'}]"};
    for (size_t i = 0; i < COUNT(testing); i++) {
        const Policy *policy = policy_of(format("%s,{'id':'c','effect':'allow',%s}", adding, testing[i]));
        cr_assert_eq(policy_lint(test_arena(), policy, NULL, NULL).count, 0, "%s", testing[i]);
    }
}
