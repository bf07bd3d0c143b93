/* The database changes behind a gateway's back, as when another gateway serves the same run. */
#include "tests/support/sleeper.h"
#include "tests/system/runs/common.h"

static Agent *working_agent(const Stack *stack) {
    Agent *agent = agent_start(stack);
    for (int i = 0; i < 2; i++)
        assert_json(agent_op(agent, LIST_OP), "{'status':'ok'}");
    return agent;
}

static void change_run(const Agent *agent, const char *change) {
    stack_sql(agent->stack, format("UPDATE runs SET %s WHERE id = '%s'", change, agent->run));
}

Test(elsewhere, a_change_to_the_run_decides_the_very_next_op) {
    Stack *stack = stack_org(NULL, "{'rules':[" ALLOW_WORK
                                   ",{'id':'marked','effect':'deny','when':{'runLabels':['x']}}]}");
    Agent *agent = working_agent(stack);
    change_run(agent, "labels = '{x}'");
    assert_json(agent_send(agent, "barred", LIST_OP), "{'status':'denied','ruleId':'marked'}");
    Agent *other = working_agent(stack);
    change_run(other, "detached = true");
    assert_json(agent_op(other, LIST_OP), "{'problem':'run_not_held'}");
    stack_await_event(stack, "{'type':'capability.denied','opId':'barred'}");
    cr_assert_str_eq(event_types(stack_events(stack, agent->run), "barred"),
                     "capability.requested capability.denied");
}

Test(elsewhere, a_revocation_that_no_hint_announced_bars_the_very_next_op) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = working_agent(stack);
    stack_sql(stack, format("INSERT INTO revocations (org, kind, subject, revoked_at, revoked_by)"
                            " SELECT org, 'certificate', runner_id, 1, 'test' FROM runs WHERE id = '%s'",
                            agent->run));
    assert_json(agent_op(agent, LIST_OP), "{'problem':'revoked'}");
}

Test(elsewhere, an_id_that_is_sent_again_gives_its_stored_result) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = working_agent(stack);
    agent_send(agent, "once", write_op("output/a", "1"));
    const char *first = shown(agent_await(agent, "once"));
    cr_assert_str_eq(shown(agent_send(agent, "once", write_op("output/a", "1"))), first);
    assert_json(agent_send(agent, "once", write_op("output/a", "2")), "{'reason':'op_id_conflict'}");
    cr_assert_str_eq(
        stack_sql(stack, format("SELECT op_count, open_ops FROM runs WHERE id = '%s'", agent->run)), "3|0");
}

Test(elsewhere, a_result_is_not_kept_for_an_attempt_that_was_ended_elsewhere) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = working_agent(stack);
    const char *code = sleeper_code();
    agent_send(agent, "sleeper", python_op(code));
    assert_eventually(sleeper_is_running(code));
    stack_sql(stack,
              format("UPDATE ops SET status = 'failed', reason = 'worker_lost', lease_expires_at = NULL,"
                     " ended_at = 1 WHERE run_id = '%1$s' AND id = 'sleeper';"
                     " UPDATE runs SET open_ops = 0 WHERE id = '%1$s'",
                     agent->run));
    assert_json(agent_op(agent, LIST_OP), "{'status':'ok'}");
    /* It has a result to keep only once the program has ended. */
    assert_eventually(!sleeper_is_running(code));
    task_sleep(test_loop(), SECOND_MS);
    cr_assert_str_eq(
        stack_sql(stack,
                  format("SELECT status, attempt, ended_at FROM ops WHERE run_id = '%s' AND id = 'sleeper'",
                         agent->run)),
        "failed|1|1");
}

Test(elsewhere, the_databases_clock_is_the_one_that_counts) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, "{'maxRuntimeMs':600000}", NULL);
    Agent *agent = working_agent(stack);
    stack_sql(stack, "CREATE OR REPLACE FUNCTION now_ms() RETURNS bigint LANGUAGE sql VOLATILE"
                     " RETURN (date_part('epoch', clock_timestamp()) * 1000)::bigint + 700000");
    assert_json(agent_op(agent, LIST_OP), "{'status':'denied','reason':'run_timeout'}");
    assert_json(agent_run(agent), "{'state':'failed','reason':'run_timeout'}");
}

Test(elsewhere, the_database_refuses_a_gateway_rows_that_contradict_themselves) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = working_agent(stack);
    Texts changes =
        TEXTS("ops SET status = 'running', ended_at = NULL, lease_expires_at = 1, decision = 'deny'",
              "ops SET status = 'running', ended_at = NULL", "ops SET status = 'queued'",
              "ops SET ended_at = NULL", "ops SET lease_expires_at = 1", "runs SET ended_at = 1",
              "runs SET check_at = NULL", "runs SET state = 'failed'", "runs SET paused_at = 1");
    const char *tries = "";
    for (size_t i = 0; i < changes.count; i++)
        tries =
            format("%s BEGIN UPDATE %s; RAISE 'change %zu was taken'; EXCEPTION WHEN insufficient_privilege"
                   " THEN ASSERT SQLERRM LIKE '%%\"consistent\"%%', SQLERRM; END;",
                   tries, changes.items[i], i);
    stack_sql(stack, format("SET ROLE capgate_gateway; SET capgate.org = '%s'; DO $$ BEGIN %s END $$",
                            stack->org, tries));
    assert_json(agent_op(agent, LIST_OP), "{'status':'ok'}");
}

Test(elsewhere, a_run_that_the_database_has_lost_is_not_answered_for) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *agent = working_agent(stack);
    /* Refused before it is stored, so no foreign key can notice that the run is gone. */
    Agent *stranger = agent_enrol(stack, NULL);
    stranger->run = agent->run;
    assert_json(agent_op(stranger, LIST_OP), "{'problem':'run_not_held'}");
    stack_sql(stack, format("DELETE FROM ops WHERE run_id = '%1$s'; DELETE FROM runs WHERE id = '%1$s'",
                            agent->run));
    assert_json(agent_op(stranger, LIST_OP), "{'problem':'not_found'}");
}

Test(elsewhere, a_stale_edit_writes_nothing_and_logs_no_error) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Agent *agent = working_agent(stack);
    const char *log = format("%s/logs/postgres.log", stack->directory);
    size_t logged = strlen(read_file(log));
    for (int i = 0; i < 3; i++) {
        change_run(agent, "op_count = op_count + 100");
        agent_send(agent, format("op%d", i), LIST_OP);
        assert_json(agent_await(agent, format("op%d", i)), "{'status':'ok'}");
        assert_json(agent_send(agent, format("op%d", i), LIST_OP), "{'status':'ok'}");
    }
    cr_assert_str_eq(
        stack_sql(stack, format("SELECT op_count, open_ops FROM runs WHERE id = '%s'", agent->run)), "305|0");
    stack_await_event(stack, "{'type':'sandbox.exec.finished','opId':'op2'}");
    cr_assert_str_eq(event_types(stack_events(stack, agent->run), "op1"),
                     "capability.requested capability.granted sandbox.exec.started sandbox.exec.finished");
    cr_assert_not(mentions(read_file(log) + logged, "ERROR"), "%s", read_file(log) + logged);
}

Test(elsewhere, a_running_op_is_not_taken_for_a_run) {
    Agent *agent = working_agent(stack_org(NULL, NULL));
    const char *code = sleeper_code(), *run = agent->run;
    agent_send(agent, "sleeper", python_op(code));
    assert_eventually(sleeper_is_running(code));
    agent->run = format("%s%%2Fsleeper", run);
    assert_json(agent_op(agent, LIST_OP), "{'problem':'not_found'}");
    agent->run = run;
    agent_call(agent, "POST", "/ops/sleeper/cancel", NULL);
}
