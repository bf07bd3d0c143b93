/* Sessions when their worker loses the gateway, is drained, stops or dies. */
#include "tests/support/sleeper.h"
#include "tests/support/wire.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define OK "{'status':'ok'}"
#define LIST_STEP "{'op':'session_step','args':{'action':'list'}}"

/* A background program that has written output/NAME since the session's last step. Returns its code. */
static const char *leave_uncollected(const Agent *agent, Host host, const char *name, Wire **wire) {
    const char *code =
        gate_code(host_code(host), format("open('output/%s', 'w').write('kept'); stream(connect())", name));
    assert_json(agent_op(agent, networked_step(code, IN_BACKGROUND)), OK);
    gate_open(code, 1);
    *wire = host_accept(host);
    return code;
}

static void assert_closed_with_file(const Agent *agent, const char *cause, const char *name) {
    stack_await_event(agent->stack,
                      "{'type':'session.closed','runId':'%s','cause':'%s','evidence':{'cleanup':{'"
                      "processTreeReaped':true}}}",
                      agent->run, cause);
    assert_json(agent_op(agent, format("{'op':'artifact_read','args':{'path':'output/%s'}}", name)),
                "{'result':{'content':'kept'}}");
    assert_json(agent_op(agent, LIST_STEP), "{'reason':'session_closed'}");
}

static void restart(const Stack *stack, const char *daemon, int signal) {
    pid_t before = stack_pid(stack, daemon);
    stack_signal(stack, daemon, signal);
    assert_eventually(stack_pid(stack, daemon) > 0 && stack_pid(stack, daemon) != before);
}

Test(workers, a_session_outlasts_a_gateway_and_a_drain_but_not_its_worker) {
    Host host = host_listen();
    Stack *stack =
        stack_private(TEXTS("--gateway-flag=--worker-wait=10m", "--worker-flag=--session-grace=10m"));
    stack_apply(stack, host_manifest(host, ""), POLICY(""));
    Agent *agent = agent_start(stack);
    Wire *wire;
    leave_uncollected(agent, host, "first", &wire);
    restart(stack, "gateway", SIGKILL);
    assert_json(agent_op(agent, LIST_STEP), "{'result':{'processes':[{'running':true}]}}");
    assert_wire_lives(wire);

    const char *name = stack_drain_worker(stack);
    const char *code = leave_uncollected(agent, host, "second", &wire);
    assert_exit(capgate(stack, "worker", "resume", name), 0);
    restart(stack, "worker", SIGTERM);
    cr_assert_not(sleeper_is_running(code));
    assert_closed_with_file(agent, "worker_stopped", "second");

    code = leave_uncollected(agent, host, "third", &wire);
    restart(stack, "worker", SIGKILL);
    assert_eventually(wire_is_cut(wire) && !sleeper_is_running(code));
    stack_await_event(stack, "{'type':'session.closed','cause':'worker_lost'}");
    assert_json(agent_op(agent, LIST_STEP), "{'reason':'session_closed'}");

    /* One that a gateway has given up for lost must not run on when its worker is back. */
    code = leave_uncollected(agent, host, "fourth", &wire);
    stack_sql(stack, "delete from browser_sessions");
    assert_eventually(!sleeper_is_running(code));
    assert_closed_with_file(agent, "worker_lost", "fourth");
    stack_stop(stack, SIGTERM);
}

Test(workers, a_long_loss_closes_a_session_and_its_files_arrive_afterwards) {
    Host host = host_listen();
    Stack *stack =
        stack_clocked(TEXTS("--gateway-flag=--worker-wait=1h", "--worker-flag=--session-grace=5m"));
    stack_apply(stack, host_manifest(host, ""), POLICY(""));
    Agent *agent = agent_start(stack);
    Wire *wire;
    const char *code = leave_uncollected(agent, host, "late", &wire);
    stack_signal(stack, "gateway", SIGSTOP);
    clock_advance_timers(6 * MINUTE_MS);
    assert_eventually(wire_is_cut(wire) && !sleeper_is_running(code));
    restart(stack, "gateway", SIGKILL);
    assert_closed_with_file(agent, "worker_lost", "late");
    stack_stop(stack, SIGTERM);
}

static void assert_no_session_is_listed(const Stack *stack) {
    assert_eventually(text_equal(stack_sql(stack, "select count(*) from browser_sessions"), "0"));
}

/* Returns its code, once it runs. */
static const char *start_endless_step(const Agent *agent, const char *id) {
    const char *code = sleeper_code();
    agent_send(agent, id, networked_step(code, ",'timeoutMs':180000"));
    sleeper_pid(code);
    return code;
}

/* The gateway lives, and would renew a lease that stack_lapse_leases() ended before its sweeper looks. */
static void keep_leases_lapsed(const Stack *stack) {
    stack_sql(stack,
              "create function lapsed() returns trigger language plpgsql"
              " as 'begin new.lease_expires_at = 1; return new; end';"
              " create trigger lapsed before update on ops for each row"
              " when (old.lease_expires_at = 1 and new.lease_expires_at > 1) execute function lapsed()");
}

static void lapse(const Agent *agent, const char *id) {
    stack_lapse_leases(agent->stack);
    assert_json(agent_await(agent, id), "{'reason':'outcome_unknown'}");
}

static void lose_step(const Agent *agent, const char *id) {
    const char *code = start_endless_step(agent, id);
    lapse(agent, id);
    assert_eventually(!sleeper_is_running(code));
}

Test(workers, a_lapsed_lease_costs_a_step_and_no_session_ends_unrecorded) {
    Host host = host_listen();
    Stack *stack = stack_private(TEXTS("--gateway-flag=--worker-wait=10m"));
    stack_apply(stack, host_manifest(host, ""), POLICY(""));
    Agent *agent = agent_start(stack);
    keep_leases_lapsed(stack);
    lose_step(agent, "opening");
    stack_await_event(stack, "{'type':'session.closed','cause':'worker_lost'}");
    assert_no_session_is_listed(stack);

    Wire *wire;
    leave_uncollected(agent, host, "kept", &wire);
    /* No gateway remembers this step, so none cancels it, and the worker hangs up on it. */
    const char *code = start_endless_step(agent, "forgotten");
    restart(stack, "gateway", SIGKILL);
    lapse(agent, "forgotten");
    assert_eventually(!sleeper_is_running(code));
    lose_step(agent, "cancelled");
    assert_wire_lives(wire);
    assert_exit(capgate(stack, "sessions", "close", agent->run, "default"), 0);
    assert_closed_with_file(agent, "closed_by_person", "kept");

    /* It closes in a step whose report comes too late. */
    assert_json(agent_op(agent, networked_step("pass", "")), OK);
    const char *status = read_file(format("/proc/%s/status", sleeper_pid(start_endless_step(agent, "last"))));
    pid_t shell = (pid_t)strtol(strstr(status, "PPid:") + strlen("PPid:"), NULL, 10);
    stack_signal(stack, "worker", SIGSTOP);
    cr_assert(shell > 1 && kill(shell, SIGKILL) == 0);
    lapse(agent, "last");
    stack_signal(stack, "worker", SIGCONT);
    assert_no_session_is_listed(stack);
    assert_mentions(text_at(agent_op(agent, LIST_STEP), "/message"), "(worker_lost)");
    stack_stop(stack, SIGTERM);
}

/* Has the gateway look for lost sessions twice, so that one look is over. */
static void await_look_at_workers(const Stack *stack) {
    const char *query = "select max(seen_at) from gateways";
    for (int i = 0; i < 2; i++) {
        const char *before = stack_sql(stack, query);
        assert_exit(capgate(stack, "worker", "resume", stack_sql(stack, "select name from workers")), 0);
        assert_eventually(!text_equal(stack_sql(stack, query), before));
    }
}

Test(workers, a_session_outlasts_its_machines_sleep) {
    Host host = host_listen();
    Stack *stack =
        stack_clocked(TEXTS("--gateway-flag=--worker-wait=3m", "--worker-flag=--session-grace=1h"));
    stack_apply(stack, host_manifest(host, ""), POLICY(""));
    clock_advance_timers(4 * MINUTE_MS); /* the gateway has now listened for long enough to judge a silence */
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, networked_step(sleeper_code(), IN_BACKGROUND)), OK);
    stack_signal(stack, "worker", SIGSTOP);
    await_look_at_workers(stack);
    clock_advance(4 * MINUTE_MS);
    await_look_at_workers(stack);
    stack_signal(stack, "worker", SIGCONT);
    assert_json(agent_op(agent, LIST_STEP), "{'result':{'processes':[{'running':true}]}}");
    stack_stop(stack, SIGTERM);
}

Test(workers, a_call_that_waits_for_a_person_ends_with_its_gateway) {
    Host host = host_listen();
    Stack *stack = stack_clocked(TEXTS("--gateway-flag=--lease=2m"));
    write_tool_at(stack, host);
    stack_apply(stack, host_manifest(host, ",'allowedTools':['customer']"),
                POLICY(",{'id':'ask','effect':'require_approval','when':{'tool':'customer'}}"));
    Agent *agent = agent_start(stack);
    const char *code =
        gate_code("import os, urllib.request",
                  "urllib.request.urlopen(os.environ['CAPGATE_URL'] + '/tools/customer', b'{}')");
    assert_json(agent_op(agent, networked_step(code, IN_BACKGROUND)), OK);
    gate_open(code, 1);
    const char *approval = stack_await_approval(stack);
    clock_advance(MINUTE_MS);
    assert_eventually(
        text_equal(stack_sql(stack, "select max(awaited_until - created_at) >= 180000 from ops"), "t"));
    restart(stack, "gateway", SIGKILL);
    clock_advance(3 * MINUTE_MS);
    stack_await_event(stack, "{'type':'run.continued'}");
    assert_command_fails(capgate(stack, "approvals", "approve", approval), "approval_voided");
    stack_stop(stack, SIGTERM);
}
