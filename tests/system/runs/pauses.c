#include "tests/system/runs/common.h"

Test(pauses, ops_behind_a_pause_are_decided_on_arrival_and_then_run_in_order) {
    Stack *stack = stack_org(NULL, ASKING_POLICY);
    Agent *agent = agent_start(stack);
    Json *asked = agent_send(agent, "asked", write_op("output/ask/a", "1"));
    assert_json(asked, "{'status':'awaiting_approval','ruleId':'ask'}");
    const char *append = python_op("open('output/ask/a', 'a').write('+')");
    assert_json(agent_send(agent, "second", append), "{'status':'queued'}");
    assert_json(agent_send(agent, "dropped", append), "{'status':'queued'}");
    assert_json(agent_send(agent, "third", append), "{'status':'queued'}");
    assert_json(agent_send(agent, "last", read_op("output/ask/a")), "{'status':'queued'}");
    assert_json(agent_op(agent, read_op("/etc/passwd")),
                "{'status':'denied','reason':'path_outside_workspace'}");
    assert_json(agent_call(agent, "POST", "/ops/dropped/cancel", NULL), "{'status':'cancelled'}");
    assert_json(agent_run(agent), "{'state':'paused','openOps':4,'pendingApprovals':1}");

    approve(stack, asked);
    assert_json(agent_await(agent, "last"), "{'result':{'content':'1++'}}");
    assert_json(agent_run(agent), "{'state':'active','openOps':0,'pendingApprovals':0}");
    assert_mentions(event_types(stack_events(stack, agent->run), NULL),
                    "run.started run.paused run.continued");
}

Test(pauses, a_queued_op_is_decided_again_on_the_labels_that_it_will_run_under) {
    Stack *stack = stack_org(
        NULL, "{'rules':[" ALLOW_WORK "," ASK_RULE ","
              "{'id':'taint','effect':'allow','when':{'op':['artifact_list']},'addLabels':['seen']},"
              "{'id':'sealed','effect':'deny','when':{'op':['exec_argv'],'runLabels':['seen']}}]}");
    Agent *agent = agent_start(stack);
    Json *asked = agent_send(agent, "asked", write_op("output/ask/a", "1"));
    assert_json(agent_send(agent, "exec", TRUE_OP), "{'status':'queued'}");
    agent_send(agent, "list", LIST_OP);
    assert_exit(capgate(stack, "approvals", "deny", text_at(asked, "/approvalId"), "--comment", "Not that."),
                0);
    assert_json(agent_await(agent, "asked"),
                "{'status':'denied','reason':'approval_denied','approvalComment':'Not that.'}");
    assert_json(agent_await(agent, "exec"), "{'status':'denied','ruleId':'sealed'}");
    assert_json(agent_await(agent, "list"), "{'status':'ok','result':{'entries':[]}}");
}

Test(pauses, a_paused_run_outlives_its_runtime_and_its_runner) {
    Stack *stack = stack_org("{'maxRuntimeMs':600000}", ASKING_POLICY);
    Agent *night = agent_start(stack), *morning = agent_enrol(stack, NULL);
    morning->run = night->run;
    assert_json(agent_call(morning, "POST", "/resume", NULL), "{'problem':'run_held'}");
    Json *asked = agent_send(night, "entry", write_op("output/ask/a", "1"));
    stack_sql(stack, format("update runs set claimed_at = claimed_at - 36e6, paused_at = paused_at - 36e6,"
                            " seen_at = seen_at - 36e6, check_at = 1 where id = '%s'",
                            night->run));
    assert_eventually(
        !text_equal(stack_sql(stack, format("select check_at from runs where id = '%s'", night->run)), "1"));
    approve(stack, asked);
    assert_json(agent_await(morning, "entry"), "{'status':'ok'}");
    assert_json(agent_call(morning, "POST", "/resume", NULL), "{'state':'active','runnerId':'%s'}",
                morning->runner->id);
    assert_json(agent_op(morning, read_op("output/ask/a")), "{'result':{'content':'1'}}");
    assert_json(agent_op(night, LIST_OP), "{'problem':'run_not_held'}");
    assert_json(agent_call(night, "POST", "/finish", NULL), "{'problem':'run_not_held'}");
}

Test(pauses, cancelling_a_run_voids_what_waits_and_stops_what_runs) {
    Stack *stack = stack_org(NULL, ASKING_POLICY);
    Agent *agent = agent_start(stack);
    start_sleeper(agent, "sleeper");
    Json *asked = agent_send(agent, "asked", write_op("output/ask/a", "1"));
    agent_send(agent, "queued", TRUE_OP);
    assert_exit(capgate(stack, "runs", "cancel", agent->run), 0);
    for (const char *const *id = (const char *const[]){"sleeper", "asked", "queued", NULL}; *id; id++)
        assert_json(agent_await(agent, *id),
                    "{'status':'cancelled','reason':'cancelled','eventType':'capability.cancelled'}");
    assert_json(agent_await(agent, "sleeper"), "{'evidence':{'cleanup':{'processTreeReaped':true}}}");
    assert_json(agent_run(agent), "{'state':'cancelled','openOps':0,'workspace':{'files':0}}");
    assert_command_fails(capgate(stack, "approvals", "approve", text_at(asked, "/approvalId")),
                         "approval_voided");
    assert_json(agent_op(agent, TRUE_OP), "{'status':'denied','reason':'run_ended'}");
    Json *events = stack_events(stack, agent->run);
    cr_assert(find_match(events, "{'type':'approval.voided','opId':'asked','actor':{'role':'admin'}}"));
    cr_assert(find_match(events, "{'type':'run.cancelled','actor':{'role':'admin'}}"));
}
