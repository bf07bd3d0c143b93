/* The gateway's side of sessions of processes: turns, what rules see, approvals and closings. */
#include "tests/support/approvals.h"

#define MANIFEST(more) \
    "{'allowedOps':['artifact_read','artifact_write','exec_argv','session_step']," \
    "'allowedExecutables':['/usr/bin/python3','/usr/bin/true','/usr/bin/cat','/usr/bin/rm','/usr/bin/" \
    "sleep']" more "}"
#define NETWORKED ",'allowedDomains':['a.example']"
#define POLICY(more) \
    "{'rules':[{'id':'work','effect':'allow','when':{'op':['artifact_read','artifact_write','exec_argv'," \
    "'session_step']}}" more "]}"

#define EXEC(argv, more) "{'op':'exec_argv','args':{'argv':[" argv "]" more "}}"
#define HERE ",'sessionId':'default'"
#define BACKGROUND ",'background':true"
#define TRUE_STEP EXEC("'/usr/bin/true'", HERE)
#define LONG_STEP EXEC("'/usr/bin/sleep','600'", HERE ",'timeoutMs':600000")
#define STEP(action, more) "{'op':'session_step','args':{'action':'" action "'" more "}}"
#define OK "{'status':'ok'}"
#define CLOSED "{'status':'failed','reason':'session_closed'}"

static Json *run_as(const Agent *agent, const char *id, const char *op) {
    agent_send(agent, id, op);
    return agent_await(agent, id);
}

static void assert_closed(const Json *line, const char *cause) {
    assert_json(line, CLOSED);
    assert_mentions(text_at(line, "/message"), cause);
}

Test(rules, a_session_needs_the_manifests_leave) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    assert_json(agent_op(agent, TRUE_OP), OK);
    assert_json(agent_op(agent, TRUE_STEP), "{'status':'denied','reason':'op_not_allowed'}");
    assert_json(agent_op(agent, STEP("close", "")), "{'status':'denied','reason':'op_not_allowed'}");
}

Test(rules, steps_take_turns_and_neither_a_cancel_nor_a_close_waits) {
    Stack *stack = stack_org(
        MANIFEST(""),
        POLICY(",{'id':'late','effect':'deny','when':{'executable':'/usr/bin/rm','path':'output/late'}}"));
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, STEP("list", "")), CLOSED);
    assert_json(agent_op(agent, TRUE_STEP), OK);
    agent_send(agent, "long", LONG_STEP);
    assert_json(agent_send(agent, "reader", EXEC("'/usr/bin/cat','output/late'", HERE)),
                "{'status':'queued'}");
    assert_json(agent_send(agent, "unwanted", TRUE_STEP), "{'status':'queued'}");
    assert_json(agent_send(agent, "remover", EXEC("'/usr/bin/rm','output/late'", HERE)),
                "{'status':'queued'}");
    assert_json(agent_op(agent, EXEC("'/usr/bin/true'", ",'sessionId':'other'")), OK);
    assert_json(agent_op(agent, "{'op':'artifact_write','args':{'path':'output/late','content':'seen'}}"),
                OK);
    assert_json(agent_call(agent, "POST", "/ops/unwanted/cancel", NULL), "{'status':'cancelled'}");
    agent_call(agent, "POST", "/ops/long/cancel", NULL);
    assert_json(agent_await(agent, "reader"), "{'status':'ok','result':{'stdout':'seen'}}");
    assert_json(agent_await(agent, "remover"), "{'status':'denied','ruleId':'late'}");

    agent_send(agent, "longer", LONG_STEP);
    agent_send(agent, "behind", TRUE_STEP);
    assert_json(agent_op(agent, STEP("close", "")), "{'status':'ok','ruleId':'(session)'}");
    assert_json(agent_await(agent, "longer"), "{'status':'cancelled'}");
    assert_json(agent_await(agent, "behind"), "{'status':'cancelled'}");
    assert_json(agent_op(agent, TRUE_STEP), OK);
}

Test(rules, text_for_a_process_is_judged_as_its_programs_input) {
    Stack *stack = stack_org(MANIFEST(""), POLICY(",{'id':'python','effect':'require_approval','when':{'op':'"
                                                  "exec_argv','executable':'/usr/bin/python3'}}"));
    Agent *agent = agent_start(stack);
    Person *expert = person_new(stack, "expert", TEXTS("expert"));
    assert_json(run_as(agent, "cat", EXEC("'/usr/bin/cat'", BACKGROUND)), OK);
    assert_json(cast_vote(expert, ask_approval(agent, "python", EXEC("'/usr/bin/python3','-'", BACKGROUND)),
                          "approve", NULL),
                "{'state':'approved'}");
    assert_json(agent_await(agent, "python"), "{'status':'ok','result':{'processId':'python'}}");

    assert_json(agent_op(agent, STEP("write", ",'processId':'cat','text':'a'")), OK);
    assert_json(agent_op(agent, STEP("read", ",'processId':'python'")), OK);
    assert_json(agent_op(agent, STEP("write", ",'processId':'nobody','text':'a'")), "{'reason':'not_found'}");
    const char *approval = ask_approval(
        agent, "code", STEP("write", ",'processId':'python','text':'print(6*7)','closeStdin':true"));
    assert_json(agent_send(agent, "wait", STEP("wait", ",'processId':'python'")), "{'status':'queued'}");
    assert_json(cast_vote(expert, approval, "approve", NULL), "{'state':'approved'}");
    Json *wrote = agent_await(agent, "code"), *waited = agent_await(agent, "wait");
    assert_json(waited, "{'status':'ok','result':{'running':false,'exitCode':0}}");
    cr_assert_str_eq(format("%s%s", text_at(wrote, "/result/stdout"), text_at(waited, "/result/stdout")),
                     "42\n");
}

Test(rules, a_run_that_continues_another_is_told_once_that_its_sessions_are_gone) {
    Agent *agent = agent_start(stack_org(MANIFEST(""), POLICY("")));
    assert_json(agent_op(agent, TRUE_STEP), OK);
    assert_json(agent_call(agent, "POST", "/finish", "{}"), "{'state':'finished'}");
    agent_claim(agent, format("'fromRun':'%s'", agent->run));
    assert_closed(agent_op(agent, TRUE_STEP), "run_ended");
    assert_json(agent_op(agent, TRUE_STEP), OK);
}
