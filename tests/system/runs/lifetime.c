#include "tests/system/runs/common.h"

Test(lifetime, expiry_bars_new_runs_and_grace_ends_old_ones_as_dead_letters) {
    Stack *stack = stack_clocked((Texts){0});
    stack_apply(stack, NULL, NULL);
    Agent *early = agent_enrol(stack, NULL), *slow = agent_enrol(stack, NULL);
    int64_t expires_at = wall_ms() + 10 * MINUTE_MS;
    stack_apply(stack, format("{'expiresAt':'%s','graceMs':300000}", time_text(expires_at).text), NULL);
    assert_ok(runner_refresh(early->runner, true));
    assert_ok(runner_refresh(slow->runner, true));
    assert_json(agent_claim(slow, NULL), "{'endsAt':'%s'}", time_text(expires_at + 5 * MINUTE_MS).text);
    const char *dead = slow->run;
    assert_json(agent_op(slow, write_op("output/half", "done")), "{'status':'ok'}");
    start_sleeper(slow, "sleeper");
    Agent idle = *slow;
    agent_claim(&idle, NULL);

    clock_advance(expires_at - MINUTE_MS - wall_ms());
    assert_json(agent_claim(early, "'id':'just-in-time'"), "{'state':'active'}");
    clock_advance(MINUTE_MS + 1);
    assert_json(agent_claim(early, NULL), "{'problem':'manifest_expired'}");
    assert_json(agent_claim(early, "'id':'just-in-time'"), "{'state':'active'}");
    assert_json(agent_op(early, TRUE_OP), "{'status':'ok'}");
    assert_json(agent_call(early, "POST", "/finish", NULL), "{'state':'finished'}");

    clock_advance(5 * MINUTE_MS);
    const char *reason = "manifest_expired_with_grace_exceeded";
    assert_json(agent_await(slow, "sleeper"), "{'status':'cancelled','reason':'%s'}", reason);
    assert_json(agent_op(slow, TRUE_OP), "{'status':'denied','reason':'%s'}", reason);
    assert_eventually(json_count(capgate(stack, "dead-letters").lines) == 2);
    Json *events = stack_events(stack, NULL);
    cr_assert(find_match(events, "{'type':'run.rejected','reason':'manifest_expired'}"));
    cr_assert(find_match(events, "{'type':'run.failed','runId':'%s','reason':'%s'}", dead, reason));

    assert_mentions(capgate(stack, "dead-letters", "retry", dead).err, "publish a new manifest");
    stack_apply(stack, NULL, NULL);
    const char *again =
        text_at(capgate(stack, "dead-letters", "retry", dead, "--json").lines, "/0/retryRunId");
    assert_json(capgate(stack, "dead-letters", "retry", dead, "--json").lines, "[{'retryRunId':'%s'}]",
                again);
    assert_exit(capgate(stack, "dead-letters", "dismiss", dead), 1);
    assert_exit(capgate(stack, "dead-letters", "dismiss", idle.run), 0);
    assert_json(capgate(stack, "dead-letters").lines, "[]");
    Ran resumed = capgate_with_input(stack, quoted("%s\n", read_op("output/half")), "run", "--resume", again);
    assert_exit(resumed, 0);
    assert_json(resumed.lines, "[{'result':{'content':'done'}}]");
}

Test(lifetime, the_sweeper_ends_runs_out_of_time_or_abandoned_and_leaves_detached_ones) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *abandoned = agent_start(stack), detached = *abandoned, overdue = *abandoned;
    agent_claim(&detached, NULL);
    agent_claim(&overdue, NULL);
    assert_json(agent_call(&detached, "POST", "/detach", NULL), "{'detached':true}");
    assert_json(agent_op(&detached, TRUE_OP), "{'problem':'run_not_held'}");
    stack_sql(stack, format("update runs set seen_at = seen_at - 6e5, check_at = 1, claimed_at = claimed_at -"
                            " case id when '%s' then 37e5 else 6e5 end where org = '%s'",
                            overdue.run, stack->org));
    assert_eventually(json_get(agent_run(abandoned), "endedAt") && json_get(agent_run(&overdue), "endedAt"));
    assert_json(agent_run(abandoned), "{'state':'failed','reason':'run_abandoned'}");
    assert_json(agent_run(&overdue), "{'state':'failed','reason':'run_timeout'}");
    assert_json(agent_call(abandoned, "POST", "/resume", NULL), "{'problem':'run_abandoned'}");
    assert_json(capgate(stack, "dead-letters").lines, "[]");

    Agent *next = agent_enrol(stack, NULL);
    next->run = detached.run;
    assert_json(agent_call(next, "POST", "/resume", NULL), "{'state':'active','detached':false}");
    assert_json(agent_op(next, TRUE_OP), "{'status':'ok'}");
    assert_json(capgate(stack, "runs", "--state", "active").lines, "[{'id':'%s'}]", next->run);
    cr_assert(find_match(capgate(stack, "runs", "--state", "all").lines, "{'state':'failed'}"));
    cr_assert_eq(json_count(capgate(stack, "runs", "--state", "failed", "--limit", "1").lines), 1);
    assert_json(capgate(stack, "runs", "--search", overdue.run + 10).lines, "[{'id':'%s'}]", overdue.run);
}

Test(lifetime, another_specialist_finds_nothing_of_a_run) {
    Stack *stack = stack_org(NULL, NULL);
    Agent *owner = agent_start(stack);
    const char *artifact = text_at(agent_upload(owner, "input/a", "", "1"), "/id");
    agent_send(owner, "mine", LIST_OP);
    stack_apply(stack, "{'specialist':'other'}", NULL);
    Agent *other = agent_enrol(stack, "other");
    other->run = owner->run;
    const char *const calls[][2] = {
        {"GET", ""},
        {"GET", "/ops"},
        {"GET", "/ops/mine"},
        {"GET", "/files"},
        {"POST", "/resume"},
        {"GET", "/files/content?path=input/a"},
        {"POST", "/cancel"},
        {"POST", "/detach"},
        {"GET", "/ops/mine/output"},
        {"POST", "/ops"},
        {"POST", "/artifacts"},
        {"GET", format("/v1/artifacts/%s/content", artifact)},
        {"POST", "/ops/mine/cancel"},
        {"GET", format("/v1/artifacts?runId=%s", owner->run)},
    };
    for (size_t i = 0; i < COUNT(calls); i++)
        assert_json(agent_call(other, calls[i][0], calls[i][1], NULL), "{'problem':'not_found'}");
    assert_json(agent_claim(other, format("'fromRun':'%s'", owner->run)), "{'problem':'not_found'}");
    assert_json(agent_run(owner), "{'state':'active','ops':1}");
}

Test(lifetime, revoking_a_runner_or_a_manifest_ends_its_runs_and_sandboxes) {
    Stack *stack = stack_org(NULL, ASKING_POLICY);
    Agent *bad = agent_start(stack), *good = agent_start(stack);
    start_sleeper(bad, "sleeper");
    start_sleeper(good, "sleeper");
    agent_send(bad, "asked", write_op("output/ask/a", "1"));
    assert_exit(capgate(stack, "revoke", "certificate", bad->runner->id), 0);
    Agent watcher = {stack, good->runner, bad->run};
    assert_json(
        agent_await(&watcher, "sleeper"),
        "{'status':'cancelled','reason':'revoked','evidence':{'cleanup':{'processTreeReaped':true}}}");
    assert_json(agent_await(&watcher, "asked"), "{'status':'cancelled','reason':'revoked'}");
    assert_json(agent_run(&watcher), "{'state':'failed','reason':'revoked','workspace':{'files':0}}");
    assert_json(agent_op(bad, TRUE_OP), "{'problem':'revoked'}");
    assert_json(agent_claim(bad, NULL), "{'problem':'revoked'}");
    bad->run = good->run;
    assert_json(agent_op(bad, TRUE_OP), "{'problem':'revoked'}");
    assert_json(agent_call(good, "GET", "/ops/sleeper?waitMs=0", NULL), "{'status':'running'}");

    assert_exit(capgate(stack, "revoke", "manifest", text_at(agent_run(good), "/manifestHash")), 0);
    assert_json(agent_op(good, TRUE_OP), "{'problem':'revoked'}");
    stack_await_event(stack, "{'type':'sandbox.exec.finished','runId':'%s','reason':'revoked'}", good->run);
}
