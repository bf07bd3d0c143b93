/* Whether the pipeline's cost follows the job: each figure is beside the same work on a small run.
 * And how soon a revoked runner's sandbox is gone. */
#include "tests/bench/support/measure.h"
#include "tests/support/agent.h"

#define DENIED_OP "{'op':'artifact_read','args':{'path':'/etc/passwd'}}"
#define WRITE_OP "{'op':'artifact_write','args':{'path':'output/note','content':'%ld'}}"
enum { SENDERS = 32 };

typedef struct {
    const Agent *agent;
    const char *op;
    const char *status;
    size_t left;
} Flood;

static void send_while_left(void *context) {
    Flood *flood = context;
    while (flood->left > 0) {
        flood->left--;
        assert_json(agent_call(flood->agent, "POST", "/ops?waitMs=0", quoted("%s", flood->op)),
                    "{'status':'%s'}", flood->status);
    }
}

static double ops_per_second(const Agent *agent, const char *op, const char *status, size_t count) {
    Flood flood = {agent, op, status, count};
    TaskGroup group = {0};
    int64_t began = monotonic_ns();
    for (int i = 0; i < SENDERS; i++)
        task_group_spawn(test_loop(), &group, send_while_left, &flood);
    task_group_wait(test_loop(), &group);
    return (double)count * 1e9 / (double)(monotonic_ns() - began);
}

static void write_note(void *agent) {
    assert_json(agent_op(agent, format(WRITE_OP, monotonic_ns())), "{'status':'ok'}");
}

static double median_write(Agent *agent) {
    return samples_median(measure_calls(test_arena(), 5, bench_rounds(100), 20, write_note, agent));
}

static double time_per_file(Agent *agent, size_t count) {
    agent_claim(agent, NULL);
    Json *op =
        json("%s", python_op(format("for n in range(%zu): open(f'output/{n}', 'w').write(str(n))", count)));
    json_set_int(json_get(op, "args"), "timeoutMs", MINUTE_MS);
    int64_t began = monotonic_ns();
    assert_json(agent_call(agent, "POST", "/ops?waitMs=60000", shown(op)),
                "{'status':'ok','result':{'exitCode':0}}");
    return (double)(monotonic_ns() - began) / (double)count;
}

Test(runs, cost_follows_the_job) {
    Agent *agent = agent_start(stack_org(NULL, NULL));
    double small_write = median_write(agent);
    size_t files = bench_rounds(10000), ops = bench_rounds(2000);
    double few = time_per_file(agent, files / 10), many = time_per_file(agent, files);
    report_figure(&(Figure){format("each of %zu files that one op writes", files), UNIT_NANOSECONDS, many,
                            "each of a tenth as many", few, .at_most = 1.5});
    double early = ops_per_second(agent, DENIED_OP, "denied", ops);
    ops_per_second(agent, DENIED_OP, "denied", 10 * ops);
    report_figure(&(Figure){format("denied ops after %zu others in the run", 11 * ops), UNIT_PER_SECOND,
                            ops_per_second(agent, DENIED_OP, "denied", ops), "the first ones", early,
                            .at_least = 0.5});
    report_figure(&(Figure){"artifact_write in that run, median", UNIT_NANOSECONDS, median_write(agent),
                            "in an empty run", small_write, .at_most = 2});
}

Test(runs, revocation_reaches_a_running_sandbox) {
    Stack *stack = stack_org(NULL, NULL);
    Agent watcher = *agent_enrol(stack, NULL);
    const char *op = quoted("%s", python_op("import time; print('up', flush=True); time.sleep(60)"));
    Samples samples = {0};
    for (size_t round = 0; round < bench_rounds(10); round++) {
        Agent *agent = agent_start(stack);
        agent_call(agent, "POST", "/ops?waitMs=0&live=true&id=sleeper", op);
        assert_mentions(shown(agent_call(agent, "GET", "/ops/sleeper/output", NULL)), "up");
        watcher.run = agent->run;
        int64_t began = monotonic_ns();
        assert_exit(capgate(stack, "revoke", "certificate", agent->runner->id), 0);
        assert_json(agent_await(&watcher, "sleeper"),
                    "{'reason':'revoked','evidence':{'cleanup':{'processTreeReaped':true}}}");
        samples_add(test_arena(), &samples, monotonic_ns() - began);
    }
    report_figure(&(Figure){"from starting `capgate revoke` to the sandbox's recorded end, worst",
                            UNIT_NANOSECONDS, samples_percentile(samples, 100), .at_most = 1e9});
}
