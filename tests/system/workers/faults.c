/* Real workers, when they or their gateways die, stop or fall silent. */
#include "tests/support/sleeper.h"
#include "tests/system/workers/stand_in.h"

#include <glob.h>
#include <signal.h>
#include <string.h>

static void start_live(const Agent *agent, const char *id, const char *code) {
    agent_call(agent, "POST", format("/ops?live=true&waitMs=0&id=%s", id), quoted("%s", python_op(code)));
    assert_mentions(shown(agent_call(agent, "GET", format("/ops/%s/output?waitMs=60000", id), NULL)), "up");
}

static int64_t attempt_of(const Agent *agent, const char *id) {
    return int_at(capgate(agent->stack, "ops", "show", agent->run, id).lines, "/0/attempt");
}

static size_t files_matching(const char *pattern) {
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

Test(faults, a_killed_worker_leaves_nothing_and_its_op_runs_again) {
    Stack *stack = stack_private(TEXTS("--supervisor-flag=--spare-slots=0"));
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");
    pid_t supervisor = stack_pid(stack, "supervisor");
    const char *mounts = format("/proc/%d/mountinfo", supervisor);
    const char *children = format("/proc/%d/task/%d/children", supervisor, supervisor);
    const char *work = format("%s/supervisor/work/*", stack->directory);
    const char *idle_mounts = read_file(mounts), *idle_children = read_file(children);
    size_t idle_work = files_matching(work);

    agent_upload(agent, "input/a", "", "kept");
    const char *code = sleeper_code();
    start_live(agent, "sleeper", code);
    cr_assert(sleeper_is_running(code) && files_matching(work) > idle_work &&
              !text_equal(read_file(children), idle_children));
    const char *name = stack_drain_worker(stack);
    stack_signal(stack, "worker", SIGKILL);
    assert_eventually(!sleeper_is_running(code) && files_matching(work) == idle_work &&
                      text_equal(read_file(mounts), idle_mounts) &&
                      text_equal(read_file(children), idle_children));
    cr_assert_eq(files_matching(format("%s/worker/state/*", stack->directory)), 0);

    assert_exit(capgate(stack, "worker", "resume", name), 0);
    assert_eventually(sleeper_is_running(code));
    cr_assert_eq(attempt_of(agent, "sleeper"), 2);

    /* The end of the run reaches the sandbox, and then the files that the supervisor kept. */
    agent_call(agent, "POST", "/cancel", NULL);
    assert_json(agent_await(agent, "sleeper"),
                "{'status':'cancelled','evidence':{'cleanup':{'processTreeReaped':true}}}");
    cr_assert_not(sleeper_is_running(code));
    assert_eventually(files_matching(work) == idle_work);
    stack_stop(stack, SIGTERM);
}

Test(faults, sigterm_loses_no_op) {
    Stack *stack = stack_private(TEXTS("--supervisor-flag=--capacity=1"));
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *const daemons[] = {"worker", "gateway"};
    for (size_t i = 0; i < COUNT(daemons); i++) {
        const char *waiting = format("behind-%s", daemons[i]);
        start_live(agent, daemons[i], "import time; print('up', flush=True); time.sleep(0.7)");
        agent_send(agent, waiting, TRUE_OP);
        stack_signal(stack, daemons[i], SIGTERM);
        assert_eventually(text_equal(text_at(agent_await(agent, waiting), "/status"), "ok"));
        assert_json(agent_await(agent, daemons[i]), "{'status':'ok'}");
        cr_assert_eq(attempt_of(agent, daemons[i]), 1);
    }
    stack_stop(stack, SIGTERM);
}

Test(faults, a_lease_is_renewed_while_its_op_runs_and_its_lapse_kills_the_sandbox) {
    Stack *stack = stack_private(TEXTS("--gateway-flag=--lease=7s", "--supervisor-flag=--capacity=1"));
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    const char *code = sleeper_code();
    start_live(agent, "orphan", code);
    /* A worker counts the lease on its monotonic clock, which no test can move. */
    task_sleep(test_loop(), 8 * SECOND_MS);
    cr_assert(sleeper_is_running(code));
    cr_assert_eq(attempt_of(agent, "orphan"), 1);

    stack_signal(stack, "gateway", SIGSTOP);
    assert_eventually(!sleeper_is_running(code));
    stack_signal(stack, "gateway", SIGCONT);
    agent_call(agent, "POST", "/ops/orphan/cancel", NULL);
    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");
    stack_stop(stack, SIGTERM);
}

/* Until the gateway has heard from the worker a second from now, and so has swept its connections too. */
static void await_heartbeats(const Stack *stack, const char *name) {
    const char *heard = format("select count(*) from workers where name = '%s' and announced_at > %ld", name,
                               wall_ms() + SECOND_MS);
    assert_eventually(text_equal(stack_sql(stack, heard), "1"));
}

Test(faults, a_worker_outlives_the_certificate_that_it_was_given) {
    Stack *stack = stack_clocked(TEXTS("--gateway-flag=--worker-certificate-lifetime=30m"));
    const char *folder = scratch_folder(), *key = format("%s/keys/evidence.key.pub", stack->directory);
    assert_exit(capgate(stack, "worker", "enrol", "brief", "--evidence-key", key, "--out", folder), 0);
    const char *program = build_path("cmd/capgate-worker"), *url = text_at(stack->context, "/runnerUrl");
    Texts command =
        TEXTS(program, "--gateway-url", url, "--tls-certificate", format("%s/worker.pem", folder),
              "--tls-key", format("%s/worker.key", folder), "--ca-file", format("%s/ca.pem", folder),
              "--state-dir", folder, "--supervisor-socket", format("%s/absent.sock", folder));
    Background *worker = background_start(command, (Texts){0});
    assert_eventually(mentions(background_errors(worker), "connected to gateway"));
    clock_advance(21 * MINUTE_MS);
    assert_eventually(mentions(background_errors(worker), "renewed the certificate"));
    await_heartbeats(stack, "brief");
    clock_advance(10 * MINUTE_MS);
    await_heartbeats(stack, "brief");
    assert_json(capgate(stack, "worker", "show", "brief").lines, "[{'state':'no_supervisor'}]");
    cr_assert_not(mentions(background_errors(worker), "lost gateway"), "%s", background_errors(worker));
    assert_exit(background_finish(worker, SIGTERM), 0);
    worker = background_start(command, (Texts){0});
    assert_eventually(mentions(background_errors(worker), "connected to gateway"));
    assert_exit(background_finish(worker, SIGTERM), 0);
    stack_stop(stack, SIGTERM);
}

static const char *port_of(const Stack *stack) {
    return strrchr(text_at(stack->context, "/runnerUrl"), ':') + 1;
}

static Background *start_more(const Stack *stack, Texts arguments) {
    Background *started = stack_background(stack, arguments);
    dev_await_ready(started);
    return started;
}

Test(faults, behind_a_balancer_a_worker_serves_every_gateway_and_survives_one) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    stack_drain_worker(stack);
    Stack *second = stack_second_gateway(stack, (Texts){0});
    Background *balancer = background_start(
        TEXTS("/usr/bin/python3", source_path("tests/mocks/balancer.py"), port_of(stack), port_of(second)),
        (Texts){0});
    Background *worker = start_more(
        stack, TEXTS("dev", "worker", format("--worker-flag=--gateway-url=%s", background_line(balancer))));

    /* One run, through each gateway in turn: each has its own idea of what the worker holds. */
    Agent *agent = agent_start(stack);
    const char *urls[] = {text_at(stack->context, "/runnerUrl"), text_at(second->context, "/runnerUrl")};
    for (int i = 0; i < 8; i++) {
        agent->runner->remote.url = urls[i % 2];
        assert_json(
            agent_op(agent, format("{'op':'artifact_write','args':{'path':'output/%d','content':'x'}}", i)),
            "{'status':'ok'}");
    }
    start_live(agent, "adopted",
               "import os, time; print('up', flush=True); time.sleep(1.5)\n"
               "open('output/count', 'w').write(str(len(os.listdir('output'))))");
    stack_signal(second, "gateway", SIGKILL);
    agent->runner->remote.url = urls[0];
    assert_json(agent_await(agent, "adopted"), "{'status':'ok','artifacts':[{'path':'output/count'}]}");
    cr_assert_eq(attempt_of(agent, "adopted"), 1);
    assert_json(agent_op(agent, "{'op':'artifact_read','args':{'path':'output/count'}}"),
                "{'result':{'content':'9'}}");
    assert_exit(background_finish(worker, SIGTERM), 0);
    assert_exit(background_finish(second->dev, SIGTERM), 0);
    stack_stop(stack, SIGTERM);
}
