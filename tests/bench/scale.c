/* What one org's flood costs another org, and what large tables cost an op and a listing. */
#include "tests/bench/support/load.h"
#include "tests/bench/support/measure.h"
#include "tests/support/agent.h"
#include "tests/support/visitor.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#define DENIED_OP "{'op':'artifact_read','args':{'path':'/etc/passwd'}}"
enum { SENDERS = 128, PERIOD_MS = 20 };

typedef struct {
    const Agent *agent;
    const char *op;
    const char *status;
} Load;

static void send_one(void *context) {
    Load *load = context;
    assert_json(agent_op(load->agent, load->op), "{'status':'%s'}", load->status);
}

/* It has a thread of its own, or the other org's ops would wait for it before they were even sent. */
typedef struct {
    const char *path, *op, *answer;
    Loop *loop;
    Poster *posters[SENDERS];
    size_t started;
    atomic_bool stop;
    atomic_size_t done;
} Flood;

static void send_until_stopped(void *context) {
    Flood *flood = context;
    for (Poster *poster = flood->posters[flood->started++]; !flood->stop; flood->done++)
        if (!bytes_contains(poster_post(poster, flood->loop, flood->path, flood->op),
                            bytes_of(flood->answer)))
            cr_assert_fail("an op of the flood did not end with %s", flood->answer);
}

static void *run_flood(void *context) {
    Flood *flood = context;
    TaskGroup senders = {0};
    for (int i = 0; i < SENDERS; i++)
        task_group_spawn(flood->loop, &senders, send_until_stopped, flood);
    task_group_wait(flood->loop, &senders);
    return NULL;
}

static double median_of(void (*step)(void *), void *context) {
    return samples_median(measure_calls(test_arena(), 5, bench_rounds(300) + 25, PERIOD_MS, step, context));
}

static void compare(const char *name, Load quiet, const Agent *loud) {
    Flood flood = {format("/v1/runs/%s/ops?waitMs=60000", loud->run), quoted("%s", quiet.op),
                   format("\"status\":\"%s\"", quiet.status), loop_new()};
    for (size_t i = 0; i < SENDERS; i++)
        flood.posters[i] = poster_connect(loud->runner);
    double alone = median_of(send_one, &quiet);
    task_sleep(test_loop(), 2 * SECOND_MS); /* so that the flood begins with the gateway to itself */
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, run_flood, &flood), 0);
    assert_eventually(flood.done >= 2 * (size_t)SENDERS);
    double rates[2], flooded = 0;
    for (size_t shared = 0; shared < COUNT(rates); shared++) {
        int64_t began = monotonic_ns();
        flood.done = 0;
        if (shared)
            flooded = median_of(send_one, &quiet);
        else
            task_sleep(test_loop(), (int64_t)(bench_rounds(150) + 25) * PERIOD_MS);
        rates[shared] = (double)flood.done * 1e9 / (double)(monotonic_ns() - began);
    }
    flood.stop = true;
    pthread_join(thread, NULL);
    loop_free(flood.loop);
    report_figure(&(Figure){format("%s while another org sends %d at a time, median", name, SENDERS),
                            UNIT_NANOSECONDS, flooded, "alone", alone, .at_most = 2});
    report_figure(&(Figure){"that flood meanwhile", UNIT_PER_SECOND, rates[1], "alone", rates[0]});
}

Test(scale, a_flood_of_programs_leaves_another_org_its_share) {
    Agent *quiet = agent_start(stack_org(NULL, NULL));
    compare("exec_argv", (Load){quiet, TRUE_OP, "ok"}, agent_start(stack_org(NULL, NULL)));
}

Test(scale, a_flood_of_denied_ops_leaves_another_org_its_share) {
    Agent *quiet = agent_start(stack_org(NULL, NULL));
    compare("a denied op", (Load){quiet, DENIED_OP, "denied"}, agent_start(stack_org(NULL, NULL)));
}

typedef struct {
    const Visitor *person;
    const char *path;
} Listing;

static void list_once(void *context) {
    const Listing *listing = context;
    answer_with(visit_get(listing->person, "%s", listing->path), 200);
}

/* Copies one row of the table, with the members that `changes` makes of n. */
static void multiply(const Stack *stack, const char *table, const char *filter, const char *changes,
                     size_t count) {
    stack_sql(
        stack,
        format("INSERT INTO %s SELECT copy.* FROM (SELECT t FROM %s t WHERE org = '%s' AND %s LIMIT 1) one,"
               " generate_series(1, %zu) n, jsonb_populate_record(t, jsonb_build_object(%s)) copy",
               table, table, stack->org, filter, count, changes));
}

Test(scale, large_tables_cost_what_small_ones_do) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    Load load = {agent, DENIED_OP, "denied"};
    send_one(&load);
    agent_call(agent, "POST", "/finish", NULL);
    agent_claim(agent, NULL);
    const char *const paths[] = {"/v1/runs?limit=1", "/v1/runs?state=failed", "/v1/runners?limit=1",
                                 "/v1/overview"};
    Visitor *admin = visitor_admin(stack);
    double figures[2][COUNT(paths) + 1];
    size_t rows = bench_rounds(200000);
    for (size_t large = 0; large < 2; large++) {
        if (large) {
            multiply(stack, "bootstrap_tokens", "true",
                     "'id', 'old' || n, 'secret_hash', sha256(n::text::bytea)", rows);
            multiply(stack, "runners", "true", "'id', 'old' || n, 'token_id', 'old' || n", rows);
            multiply(stack, "runs", "state = 'finished'",
                     "'id', 'old' || n, 'claimed_at', n, 'runner_id', 'old' || n", rows);
            multiply(stack, "ops", "true",
                     format("'id', 'old' || n, 'run_id', 'old' || (n %% %zu + 1)", rows), 5 * rows);
            stack_sql(stack, "VACUUM ANALYZE");
            stack_sql(stack, "CHECKPOINT");
        }
        for (size_t i = 0; i < COUNT(paths); i++)
            figures[large][i] = median_of(list_once, &(Listing){admin, paths[i]});
        figures[large][COUNT(paths)] = median_of(send_one, &load);
    }
    for (size_t i = 0; i <= COUNT(paths); i++)
        report_figure(&(Figure){format("%s among %zu runs and runners and %zu ops, median",
                                       i < COUNT(paths) ? paths[i] : "a denied op", rows, 5 * rows),
                                UNIT_NANOSECONDS, figures[1][i], "among a few", figures[0][i], .at_most = 2});
    stack_stop(stack, SIGTERM);
}
