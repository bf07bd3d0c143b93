/* What one org's largest requests and replies cost the gateway in memory, and another org in time. */
#include "lib/net/client_private.h"
#include "tests/bench/support/measure.h"
#include "tests/bench/support/process.h"
#include "tests/support/agent.h"
#include "tests/support/vendors.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#define DENIED_OP "{'op':'artifact_read','args':{'path':'/etc/passwd'}}"
#define MASKING "{'timeoutMs':300000,'redact':{'mask':['/**/email']}}"
#define MEMORY_TARGET 512e6
#define SLOWEST_TARGET_NS 100e6
enum { PERIOD_MS = 10 };

/* It has a thread of its own, or the other org's ops would wait for it before they were even sent. */
typedef struct {
    Bytes op;
    size_t count;
    const char *answer;
    const char *url;
    Loop *loop;
    HttpClient *client;
    atomic_bool done;
} Burst;

/* As a runner does, it sends again what found no room. */
static void send_until_taken(void *context) {
    Burst *burst = context;
    for (HttpReply reply = {0}; reply.status != 200;) {
        AUTO_ARENA Arena *arena = arena_new();
        task_sleep(burst->loop, reply.status ? SECOND_MS : 0);
        HttpCall call = {"POST", burst->url, .body = burst->op, .timeout_ms = 5 * MINUTE_MS,
                         .reach = REACH_PRIVATE};
        assert_ok(http_send(burst->client, arena, &call, &reply));
        cr_assert(reply.status == 429 || bytes_contains(reply.body, bytes_of(burst->answer)), "%.500s",
                  reply.body.data);
    }
}

static void *send_burst(void *context) {
    Burst *burst = context;
    TaskGroup senders = {0};
    for (size_t i = 0; i < burst->count; i++)
        task_group_spawn(burst->loop, &senders, send_until_taken, burst);
    task_group_wait(burst->loop, &senders);
    burst->done = true;
    return NULL;
}

static void send_denied(void *agent) {
    assert_json(agent_op(agent, DENIED_OP), "{'status':'denied'}");
}

static void measure_burst(const char *name, Burst burst) {
    const char *vendor = mock_start("replies", CANARY, (Texts){0});
    Stack *stack = stack_private((Texts){0});
    apply_tools(stack, tool_at("tiny", format("%s/tiny/60000000", vendor), MASKING),
                tool_at("rows", format("%s/rows/60000000", vendor), MASKING));
    Agent *loud = agent_start(stack), *quiet = agent_start(stack_add_org(stack, "quiet"));
    Samples alone = measure_calls(test_arena(), 20, 200, PERIOD_MS, send_denied, quiet), beside = {0};
    burst.url = format("%s/v1/runs/%s/ops?waitMs=300000", loud->runner->remote.url, loud->run);
    burst.loop = loop_new();
    burst.client = http_client_new(burst.loop, loud->runner->remote.client->tls);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, send_burst, &burst), 0);
    do {
        samples_add(test_arena(), &beside, measure_calls(test_arena(), 0, 1, 0, send_denied, quiet).items[0]);
        task_sleep(test_loop(), PERIOD_MS);
    } while (!burst.done);
    pthread_join(thread, NULL);
    http_client_free(burst.client);
    loop_free(burst.loop);
    report_figure(&(Figure){format("the gateway's peak memory with %s", name), UNIT_BYTES,
                            process_peak_bytes(stack_pid(stack, "gateway")), .at_most = MEMORY_TARGET});
    double slowest = samples_percentile(beside, 100);
    report_figure(&(Figure){format("the slowest of another org's %zu ops meanwhile", beside.count),
                            UNIT_NANOSECONDS, slowest, .at_most = SLOWEST_TARGET_NS});
    report_figure(&(Figure){"the same", UNIT_NANOSECONDS, slowest, "its slowest of 200 alone",
                            samples_percentile(alone, 100)});
    stack_stop(stack, SIGTERM);
}

static Bytes op_of(const char *token, size_t count) {
    AUTO_BUFFER Buffer op = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&op, quoted("{'op':'tool_call','args':{'tool':'other','input':{'rows':["));
    while (count-- > 0)
        buffer_append_text(&op, token);
    buffer_append_text(&op, "0]}}}");
    return buffer_take(&op, test_arena());
}

Test(memory, ops_with_too_many_values) {
    measure_burst("32 ops of 4,000,000 numbers in 8 MB", (Burst){op_of("0,", 4000000), 32, "too_large"});
}

Test(memory, ops_with_nearly_too_many_values) {
    measure_burst("32 ops of 1,330,000 numbers in 8 MB",
                  (Burst){op_of("10000,", 1330000), 32, "tool_not_allowed"});
}

Test(memory, compressed_replies) {
    measure_burst("8 replies of 58 KB that inflate to 60 MB",
                  (Burst){bytes_of(quoted("%s", tool_op("tiny", "{}"))), 8, "bodyRef"});
}

Test(memory, an_ordinary_large_reply) {
    measure_burst("one ordinary reply of 60 MB",
                  (Burst){bytes_of(quoted("%s", tool_op("rows", "{}"))), 1, "bodyRef"});
}
