#include "tests/system/runs/common.h"

#include <signal.h>

/* What a gateway that died leaves behind: a running op whose lease nobody renews. */
static void orphan(const Agent *agent, const char *id, int attempt, bool external) {
    assert_json(agent_send(agent, id, TRUE_OP), "{'status':'queued'}");
    stack_sql(agent->stack, format("update ops set status = 'running', waited = false, attempt = %d,"
                                   " external = %s, started_at = now_ms(), lease_expires_at = now_ms()"
                                   " where run_id = '%s' and id = '%s'",
                                   attempt, external ? "true" : "false", agent->run, id));
}

Test(faults, a_lost_attempt_is_dispatched_again_only_if_it_could_not_touch_the_outside) {
    Stack *stack = stack_org(NULL, ASKING_POLICY);
    Agent *agent = agent_start(stack);
    agent_send(agent, "pause", write_op("output/ask/a", "1"));
    orphan(agent, "inside", 1, false);
    orphan(agent, "hopeless", 3, false);
    orphan(agent, "outside", 1, true);
    assert_json(agent_await(agent, "inside"), "{'status':'ok'}");
    assert_json(agent_await(agent, "hopeless"), "{'status':'failed','reason':'lease_lapsed'}");
    assert_json(agent_await(agent, "outside"), "{'status':'failed','reason':'outcome_unknown'}");
    Json *events = stack_events(stack, agent->run);
    cr_assert_eq(count_matches(events, "{'type':'sandbox.exec.started'}"), 1);
    cr_assert(find_match(events, "{'type':'sandbox.exec.finished','opId':'inside','attempt':2}"));

    assert_json(capgate(stack, "ops", "unresolved").lines, "[{'id':'outside'}]");
    assert_exit(capgate(stack, "ops", "resolve", agent->run, "outside"), 2);
    assert_mentions(capgate(stack, "ops", "resolve", agent->run, "inside", "--happened").err,
                    "outcome_unknown");
    assert_command_fails(
        capgate_as(stack, "auditor", TEXTS("ops", "resolve", agent->run, "outside", "--happened")),
        "forbidden");
    assert_exit(capgate(stack, "ops", "resolve", agent->run, "outside", "--happened", "--comment", "Seen."),
                0);
    assert_mentions(capgate(stack, "ops", "resolve", agent->run, "outside", "--did-not-happen").err,
                    "as happened");
    assert_json(capgate(stack, "ops", "unresolved").lines, "[]");
    assert_json(capgate(stack, "ops", "show", agent->run, "outside").lines,
                "[{'resolution':{'outcome':'happened','comment':'Seen.'}}]");
    stack_await_event(stack, "{'type':'admin.op.resolved','opId':'outside','outcome':'happened'}");
}

Test(faults, an_op_has_one_result_whichever_daemon_dies_under_it) {
    Stack *stack =
        stack_private(TEXTS("--gateway-flag=--artifact-max=1M", "--gateway-flag=--workspace-files-max=3"));
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *op = quoted("%s", python_op("import time; print('up', flush=True); time.sleep(1)\n"
                                            "open('output/count', 'a').write('+')"));
    const char *const daemons[] = {"gateway", "worker", "supervisor"};
    for (size_t i = 0; i < COUNT(daemons); i++) {
        const char *path = format("/ops?live=true&id=%s", daemons[i]);
        agent_call(agent, "POST", format("%s&waitMs=0", path), op);
        assert_mentions(shown(agent_call(agent, "GET", format("/ops/%s/output", daemons[i]), NULL)), "up");
        stack_signal(stack, daemons[i], SIGKILL);
        agent_call(agent, "POST", path, op);
        assert_json(agent_await(agent, daemons[i]), "{'status':'ok'}");
    }
    assert_json(agent_op(agent, read_op("output/count")), "{'result':{'content':'+++'}}");
    cr_assert_eq(
        count_matches(stack_events(stack, agent->run), "{'type':'sandbox.exec.finished','op':'exec_argv'}"),
        3);

    assert_json(agent_upload(agent, "input/big", "", format("%*s", (int)MIB, "")), "{'size':1048576}");
    assert_json(agent_upload(agent, "input/big", "", format("%*s", (int)MIB + 1, "")),
                "{'problem':'too_large'}");
    assert_json(agent_op(agent, python_op("open('output/a', 'w'); open('output/b', 'w')")),
                "{'status':'failed','reason':'too_large'}");
    assert_json(agent_op(agent, write_op("output/a", "")), "{'status':'ok'}");
}

static void set_standby(const Stack *stack, const char *name) {
    stack_sql(stack, format("alter system set synchronous_standby_names = '%s'", name));
    stack_sql(stack, "select pg_reload_conf()");
    assert_eventually(text_equal(stack_sql(stack, "show synchronous_standby_names"), name));
}

/* While a standby that does not exist is required, each commit takes effect and then waits. Ending the
 * connections that wait leaves those commits done and unanswered. */
static void cut_off_commits_until(const Stack *stack, const char *condition) {
    const char *cut =
        "select count(pg_terminate_backend(pid)) from pg_stat_activity where wait_event = 'SyncRep'";
    const char *done = format("select count(*) from ops where id = 'doubt' and %s", condition);
    assert_eventually(stack_sql(stack, cut) && text_equal(stack_sql(stack, done), "1"));
    set_standby(stack, "");
}

static void cut_off_decision_and_result(void *context) {
    const Agent *agent = context;
    cut_off_commits_until(agent->stack, "true");
    assert_mentions(shown(agent_call(agent, "GET", "/ops/doubt/output", NULL)), "up");
    set_standby(agent->stack, "absent");
    cut_off_commits_until(agent->stack, "ended_at is not null");
}

Test(faults, commits_that_go_unanswered_are_settled_and_the_op_runs_once) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    set_standby(stack, "absent");
    TaskGroup cutter = {0};
    task_group_spawn(test_loop(), &cutter, cut_off_decision_and_result, agent);
    const char *op = python_op("import time; print('up', flush=True); time.sleep(1)\n"
                               "open('output/count', 'a').write('+')");
    assert_json(agent_call(agent, "POST", "/ops?waitMs=60000&live=true&id=doubt", quoted("%s", op)),
                "{'status':'ok'}");
    task_group_wait(test_loop(), &cutter);
    assert_mentions(read_file(format("%s/logs/postgres.log", stack->directory)), "already committed locally");
    cr_assert_str_eq(event_types(stack_events(stack, agent->run), "doubt"),
                     "capability.requested capability.granted sandbox.exec.started artifact.created "
                     "sandbox.exec.finished");
    assert_json(agent_op(agent, read_op("output/count")), "{'result':{'content':'+'}}");
}

static void detach(void *agent) {
    assert_json(agent_call(agent, "POST", "/detach", NULL), "{'detached':true}");
}

/* The detaching queues behind the decision, so the gateway knows the run again before it settles that. */
static void detach_and_cut_off_decision(void *context) {
    const Agent *agent = context;
    const char *waiting = "select count(*) from pg_stat_activity where wait_event = 'SyncRep'";
    assert_eventually(text_equal(stack_sql(agent->stack, waiting), "1"));
    TaskGroup detacher = {0};
    task_group_spawn(test_loop(), &detacher, detach, context);
    assert_eventually(gateway_metric(agent->stack, "http_requests_in_progress") == 2);
    stack_sql(agent->stack,
              "select pg_terminate_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'");
    task_group_wait(test_loop(), &detacher);
}

Test(faults, a_decision_in_doubt_is_found_although_its_runner_has_detached_since) {
    Stack *stack = stack_private(TEXTS("--postgres-setting=synchronous_standby_names=absent",
                                       "--postgres-setting=synchronous_commit=local"));
    stack_apply(stack, NULL, NULL);
    stack_sql(stack, "create function stall() returns trigger language plpgsql as"
                     " $$ begin perform set_config('synchronous_commit', 'on', true); return new; end $$;"
                     " create trigger stall after insert on ops for each row execute function stall()");
    Agent *agent = agent_start(stack);
    TaskGroup cutter = {0};
    task_group_spawn(test_loop(), &cutter, detach_and_cut_off_decision, agent);
    assert_json(agent_call(agent, "POST", "/ops?waitMs=60000&id=doubt", quoted(LIST_OP)), "{'status':'ok'}");
    task_group_wait(test_loop(), &cutter);
}
