#include "tests/support/agent.h"
#include "tests/support/person.h"

#define WRITE(path) "{'op':'artifact_write','args':{'path':'" path "','content':'x'}}"
#define EXEC(argv) "{'op':'exec_argv','args':{'argv':[" argv "]}}"
#define FILES_RULE "{'id':'files','effect':'allow','when':{'op':['artifact_write','artifact_list']}}"

Test(authoring, a_dry_run_agrees_with_the_real_decision_and_records_nothing) {
    Stack *stack = stack_org(
        NULL, "{'rules':[" FILES_RULE ",{'id':'mark','effect':'none','when':{'path':'output/secret'},"
              "'addLabels':['seen'],'limit':{'perRun':1}},"
              "{'id':'quiet','effect':'deny','when':{'runLabels':'seen','op':'artifact_list'}}]}");
    Person *auditor = person_new(stack, "auditor", TEXTS("auditor"));
    Agent *agent = agent_start(stack);
    static const char *const ops[] = {
        "{'op':'artifact_list'}", WRITE("output/secret"), WRITE("output/secret"), "{'op':'artifact_list'}",
        EXEC("'/usr/bin/true'"),  EXEC("'/usr/bin/id'"),  WRITE("../a"),          "{'op':'shell'}"};
    for (size_t i = 0; i < COUNT(ops); i++) {
        Json *dry =
            person_call(auditor, "POST", "/v1/decisions", format("{'runId':'%s',%s", agent->run, ops[i] + 1));
        Json *real = agent_op(agent, ops[i]);
        cr_assert(text_equal(json_get_text(dry, "reason"), json_get_text(real, "reason")) &&
                      text_equal(json_get_text(dry, "ruleId"), json_get_text(real, "ruleId")),
                  "%s\n%s", shown(dry), shown(real));
    }
    assert_json(agent_call(agent, "GET", "", NULL), "{'ops':%zu}", COUNT(ops));
    assert_json(person_call(auditor, "POST", "/v1/decisions", ops[0]),
                "{'decision':'allow','ruleId':'files'}");
    assert_json(person_call(auditor, "POST", "/v1/decisions", "{'op':'artifact_list','runLabel':[]}"),
                "{'problem':'invalid_request'}");

    const char *expected =
        "deny, by quiet\nRule \"quiet\" denies this op.\n  matches  files (allow): every test holds\n"
        "  matches  quiet (deny): every test holds\n  misses   mark (none): path does not fit "
        "\"output/secret\"\n";
    const char *op = quoted("%s", ops[0]);
    cr_assert_str_eq(capgate(stack, "policy", "explain", op, "--label", "seen").out, expected);
    cr_assert_str_eq(capgate(stack, "policy", "explain", op, "--run", agent->run).out, expected);
    cr_assert_str_eq(
        capgate_with_input(stack, op, "policy", "explain", "-", "--label", "seen", "--config", stack->config)
            .out,
        expected);
    cr_assert_str_eq(
        capgate(stack, "policy", "explain", text_at(agent_op(agent, ops[0]), "/policyDecisionRef")).out,
        expected);
}

Test(authoring, replay_follows_a_drafts_labels_files_and_caps) {
    Stack *stack = stack_org(NULL, NULL);
    Json *results = run_ops(stack, EXEC("'/usr/bin/true'"), WRITE("output/secret"), "{'op':'artifact_list'}",
                            EXEC("'/usr/bin/true'"), WRITE("output/b"), "{'op':'nonsense'}");
    Ran same = capgate(stack, "policy", "replay", stack->config, "--strict");
    assert_exit(same, 0);
    assert_mentions(same.err, "0 of 5 ops in 1 runs");
    const char *draft = write_file(
        scratch_folder(), "draft.json",
        quoted("{'rules':[{'id':'all','effect':'allow','when':{}},"
               "{'id':'mark','effect':'none','when':{'op':'artifact_write'},'addLabels':['wrote'],'limit':{'"
               "perRun':1}},"
               "{'id':'ask','effect':'require_approval','when':{'runLabels':'wrote','op':'artifact_list'}},"
               "{'id':'guard','effect':'deny','when':{'op':'exec_argv','path':'output/secret'}}]}"));
    Ran changed = capgate(stack, "policy", "replay", draft, "--strict", "--since", "1h");
    assert_exit(changed, 1);
    assert_json(changed.lines,
                "[{'opId':'%s','recorded':{'decision':'allow'},'draft':{'decision':'require_approval'}},"
                "{'opId':'%s','draft':{'ruleId':'guard'}},{'draft':{'reason':'rate_limited'}}]",
                text_at(results, "/2/id"), text_at(results, "/3/id"));
}

Test(authoring, a_suggestion_allows_the_denied_ops_and_not_their_neighbours) {
    Stack *stack = stack_org(
        "{'allowedOps':['artifact_write','exec_argv']}",
        "{'rules':[" FILES_RULE
        ",{'id':'no-reports','effect':'deny','when':{'op':'artifact_write','path':'output/reports'}}]}");
    Texts ops = TEXTS(EXEC("'/usr/bin/echo','hello'"), "{'op':'artifact_list'}", WRITE("output/reports/a"),
                      EXEC("'/bin/sh','-c','id'"));
    Json *denied = stack_run(stack, ops);
    cr_assert_eq(count_matches(denied, "{'status':'denied'}"), 4);
    const char *proposal = format("%s/proposal", scratch_folder());
    Ran suggested = capgate(stack, "policy", "suggest", text_at(denied, "/0/runId"), "--out", proposal);
    assert_exit(suggested, 0);
    assert_mentions(suggested.out, "+ rules.no-reports.unless:");
    assert_mentions(suggested.err, "\"/bin/sh\" is refused");
    assert_exit(capgate(stack, "apply", proposal), 0);
    assert_json(stack_run(stack, ops),
                "[{'status':'ok'},{'status':'ok'},{'status':'ok'},{'reason':'executable_not_allowed'}]");
    assert_json(run_ops(stack, EXEC("'/usr/bin/echo','hello','more'"), WRITE("output/reports/b")),
                "[{'reason':'policy_denied'},{'ruleId':'no-reports'}]");
}

Test(authoring, check_places_its_warnings) {
    const char *file =
        write_file(scratch_folder(), "policy.json",
                   quoted("{'rules':[\n{'id':'a','effect':'deny',\n 'when':{'runLabels':['x']}}]}"));
    Ran checked = run(build_path("cmd/capgate"), "policy", "check", file);
    assert_exit(checked, 0);
    assert_mentions(checked.out, "policy.json:3:22: warning: rule \"a\": label \"x\" can never match");
    assert_exit(run(build_path("cmd/capgate"), "policy", "check", file, "--strict"), 1);
}
