/* Sessions when their worker loses the gateway, is drained, stops or dies. */
#include "tests/support/sleeper.h"
#include "tests/system/sessions/wire.h"

#include <signal.h>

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
