/* A runner through time: manifests and certificates that end, gateways that restart, runs that change hands.
 */
#include "tests/support/sleeper.h"

#include <signal.h>

#define WRITE_OP "{'id':'write','op':'artifact_write','args':{'path':'output/a','content':'kept'}}"
#define READ_OP "{'op':'artifact_read','args':{'path':'output/a'}}"

static Json *ask(Background *runner, const char *op) {
    background_send(runner, quoted("%s", op));
    return background_json(runner);
}

static void renew(const Stack *stack, const char *lifetime) {
    assert_exit(capgate(stack, "manifest", "renew", "--lifetime", lifetime), 0);
}

/* Keeps eight ops under way, each of which must succeed, until the run is another. */
static const char *work_until_next_run(Background *runner, const char *run_id) {
    int64_t give_up = monotonic_ms() + MINUTE_MS;
    for (;;) {
        Json *result = NULL;
        for (int i = 0; i < 8; i++)
            background_send(runner, quoted(READ_OP));
        for (int i = 0; i < 8; i++)
            assert_json(result = background_json(runner), "{'status':'ok','result':{'content':'kept'}}");
        if (!text_equal(text_at(result, "/runId"), run_id))
            return text_at(result, "/runId");
        cr_assert(monotonic_ms() < give_up, "the runner never moved on: %s", background_errors(runner));
    }
}

Test(lifecycle, a_busy_runner_crosses_a_rotation_and_a_policy_change_with_no_failed_op) {
    Stack *stack = stack_org(NULL, NULL);
    renew(stack, "10m");
    Background *runner = stack_background(stack, TEXTS("run", "--continuous", "--parallel", "8"));
    const char *first = text_at(ask(runner, WRITE_OP), "/runId");
    renew(stack, "10m");
    const char *second = work_until_next_run(runner, first);
    write_file(stack->config, "policy.json",
               quoted("{'rules':[{'id':'reads','effect':'allow','when':{'op':['artifact_read']}}]}"));
    assert_exit(capgate(stack, "apply", stack->config, "--no-build"), 0);
    work_until_next_run(runner, second);
    assert_json(ask(runner, LIST_OP), "{'reason':'policy_denied'}");
    assert_exit(background_finish(runner, 0), 0);
    assert_json(capgate(stack, "runs", "--json").lines,
                "[{'state':'finished'},{'state':'finished'},{'state':'finished'}]");
    Json *events = stack_events(stack, NULL);
    cr_assert_geq(count_matches(events, "{'type':'runner.manifest.refreshed'}"), 2);
    cr_assert_eq(count_matches(events, "{'type':'runner.manifest.refresh_failed'}"), 0);
}

Test(lifecycle, a_failed_refresh_is_recorded_once_and_the_run_stays_pinned) {
    Stack *stack = stack_org(NULL, NULL);
    renew(stack, "10m");
    Background *runner = stack_background(stack, TEXTS("run"));
    const char *run_id = text_at(ask(runner, LIST_OP), "/runId");
    stack_apply(stack, "{'allowedExecutables':['/usr/bin/id']}", NULL);
    stack_await_event(stack, "{'type':'runner.manifest.refresh_failed','reason':'manifest_widens_seal'}");
    assert_json(ask(runner, "{'op':'exec_argv','args':{'argv':['/usr/bin/id']}}"),
                "{'reason':'executable_not_allowed'}");

    stack_apply(stack, "{'allowedExecutables':[]}", NULL);
    stack_await_event(stack, "{'type':'runner.manifest.refreshed'}");
    assert_json(ask(runner, "{'op':'exec_argv','args':{'argv':['/usr/bin/true']}}"),
                "{'status':'ok','runId':'%s'}", run_id);
    assert_exit(background_finish(runner, 0), 0);
    cr_assert_eq(count_matches(stack_events(stack, NULL), "{'type':'runner.manifest.refresh_failed'}"), 1);
}

Test(lifecycle, told_that_its_policy_is_stale_a_runner_refreshes_at_once) {
    Stack *stack = stack_org(NULL, NULL);
    Background *runner = stack_background(stack, TEXTS("run", "--continuous"));
    const char *first = text_at(ask(runner, WRITE_OP), "/runId");
    stack_apply(stack, NULL, "{'rules':[{'id':'reads','effect':'allow','when':{'op':['artifact_read']}}]}");
    assert_exit(capgate(stack, "runs", "cancel", first), 0);
    assert_json(ask(runner, READ_OP), "{'status':'ok','ruleId':'reads','result':{'content':'kept'}}");
    assert_exit(background_finish(runner, 0), 0);
}

Test(lifecycle, a_run_that_someone_else_ends_exits_1) {
    Stack *stack = stack_org(NULL, NULL);
    Background *runner = stack_background(stack, TEXTS("run"));
    assert_exit(capgate(stack, "runs", "cancel", text_at(ask(runner, LIST_OP), "/runId")), 0);
    assert_json(ask(runner, LIST_OP), "{'status':'denied','reason':'run_ended'}");
    Ran ran = background_finish(runner, 0);
    assert_exit(ran, 1);
    assert_mentions(ran.err, "cancelled by someone else");
}

Test(lifecycle, a_detached_run_is_resumed_with_the_results_that_came_meanwhile) {
    Stack *stack = stack_org(NULL, writes_need_approval);
    Ran ran = capgate_with_input(stack, quoted(LIST_OP "\n" WRITE_OP "\n"), "run", "--detach");
    assert_exit(ran, 0);
    assert_json(ran.lines, "[{'status':'ok'},{'id':'write','status':'awaiting_approval'}]");
    const char *run_id = text_at(ran.lines, "/0/runId");
    assert_mentions(ran.err, format("--resume %s", run_id));
    assert_exit(capgate(stack, "approvals", "approve", stack_await_approval(stack)), 0);
    stack_await_event(stack, "{'type':'artifact.created','opId':'write'}");

    ran = capgate_with_input(stack, quoted(READ_OP), "run", "--resume", run_id);
    assert_exit(ran, 0);
    assert_json(ran.lines, "[{'result':{'content':'kept'}},{'id':'write','status':'ok','runId':'%s'}]",
                run_id);
    assert_json(capgate(stack, "runs", "--json").lines, "[{'state':'finished'}]");
}

Test(lifecycle, a_paused_run_outlives_its_runner_and_a_repeated_op_runs_once) {
    Stack *stack = stack_org(NULL, writes_need_approval);
    Background *runner = stack_background(stack, TEXTS("run"));
    background_send(runner, quoted(WRITE_OP));
    const char *approval = stack_await_approval(stack);
    assert_eventually(mentions(background_errors(runner), approval));
    Ran ran = background_finish(runner, SIGTERM);
    assert_exit(ran, 128 + SIGTERM);
    assert_json(ran.lines, "[{'status':'awaiting_approval'}]");

    runner = stack_background(stack, TEXTS("run", "--resume", text_at(ran.lines, "/0/runId")));
    background_send(runner, quoted(WRITE_OP));
    assert_eventually(mentions(background_errors(runner), approval));
    assert_exit(capgate(stack, "approvals", "approve", approval), 0);
    ran = background_finish(runner, 0);
    assert_exit(ran, 0);
    assert_json(ran.lines, "[{'id':'write','status':'ok'}]");
    cr_assert_eq(count_matches(stack_events(stack, NULL), "{'type':'artifact.created','opId':'write'}"), 1);
}

Test(lifecycle, a_runner_renews_its_certificate_and_rides_out_a_gateway_restart) {
    Stack *stack = stack_private(TEXTS("--gateway-flag=--runner-certificate-lifetime=8s"));
    stack_apply(stack, NULL, NULL);
    Background *runner = stack_background(stack, TEXTS("run"));
    const char *run_id = text_at(ask(runner, WRITE_OP), "/runId");
    task_sleep(test_loop(), 8 * SECOND_MS);
    /* The restart also forces a new handshake, which the first certificate would now fail. */
    stack_signal(stack, "gateway", SIGKILL);
    assert_json(ask(runner, READ_OP), "{'status':'ok','runId':'%s','result':{'content':'kept'}}", run_id);
    assert_exit(background_finish(runner, 0), 0);

    runner = stack_background(stack, TEXTS("run", "--patience", "200ms"));
    assert_json(ask(runner, LIST_OP), "{'status':'ok'}");
    stack_stop(stack, SIGTERM);
    assert_json(ask(runner, LIST_OP), "{'status':'failed','reason':'unavailable'}");
    assert_exit(background_finish(runner, 0), 1);
}

Test(lifecycle, the_demo_does_what_it_says) {
    Ran ran = run_program(TEXTS(source_path("scripts/demo")),
                          TEXTS(format("CAPGATE_DEMO_PROGRAMS=%s", build_path("cmd"))), NULL);
    assert_exit(ran, 0);
    assert_mentions(ran.out, "3 of 5 customers are overdue, owing 8340.35");
    assert_mentions(ran.out, "Nothing is left running");
}
