/* How soon an event is under a checkpoint, how fast an export verifies, and what a million events do to a
 * page. */
#include "tests/bench/support/measure.h"
#include "tests/support/agent.h"
#include "tests/support/visitor.h"

#include <stdlib.h>
#include <string.h>

enum { FLOODERS = 32, SMALL = 10000, WARM_UP = 5 };

typedef struct {
    Agent *agent;
    int64_t until;
} Flood;

static void flood(void *context) {
    const Flood *shared = context;
    Agent own = *shared->agent;
    agent_claim(&own, NULL);
    while (monotonic_ms() < shared->until)
        assert_json(agent_op(&own, "{'op':'exec_argv','args':{'argv':['/usr/bin/id']}}"),
                    "{'status':'denied'}");
}

static double sql_number(const Stack *stack, const char *sql) {
    return strtod(stack_sql(stack, sql), NULL);
}

/* Reads the database alone, since asking a gateway for a checkpoint would make it sign one. */
static void await_checkpoint(const Stack *stack) {
    const char *settled = "select not exists (table pending_events) and (select max(size) from checkpoints "
                          "where org = 'demo') = "
                          "(select position from ledger_heads where org = 'demo')";
    while (!text_equal(stack_sql(stack, settled), "t"))
        task_sleep(test_loop(), 300);
}

static double worst_lag_ns(const Stack *stack, double after) {
    await_checkpoint(stack);
    return 1e6 *
           sql_number(
               stack,
               format("select max((select signed_at from checkpoints where org = e.org and size >= position "
                      "order by size limit 1) - time) from events e where org = 'demo' and position > %.0f",
                      after));
}

Test(ledger, checkpoint_lag) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Flood shared = {agent_start(stack)};
    const char *head = "select position from ledger_heads where org = 'demo'";
    report_figure(&(Figure){"an event's wait for a checkpoint, worst", UNIT_NANOSECONDS,
                            worst_lag_ns(stack, 0), .at_most = 1e9});

    double before = sql_number(stack, head), seconds = (double)bench_rounds(10);
    shared.until = monotonic_ms() + (int64_t)seconds * SECOND_MS;
    TaskGroup group = {0};
    for (int i = 0; i < FLOODERS; i++)
        task_group_spawn(test_loop(), &group, flood, &shared);
    task_group_wait(test_loop(), &group);
    double lag = worst_lag_ns(stack, before);
    report_figure(&(Figure){format("the same, under a flood of %.0f events a second",
                                   (sql_number(stack, head) - before) / seconds),
                            UNIT_NANOSECONDS, lag, .at_most = 1e9});
}

/* Copies of a real op's events, as runs of a hundred events and one event each millisecond. One event in a
 * hundred is a denial, and in each run the first has an audit key. */
static void grow(const Stack *stack, size_t count) {
    stack_sql(
        stack,
        format("with model as (select row_number() over (order by position) - 1 as i, count(*) over () as "
               "models, type, "
               "convert_from(body, 'UTF8') as body, run_id from events where org = 'demo' and op_id = "
               "'model' and position < 100) "
               "insert into pending_events (org, time, type, run_id, op_id, reason, body) "
               "select 'demo', 2000000000000 + n, case when n %% 100 = 50 then 'path.denied' else type end, "
               "'run-' || n / 100, 'model', "
               "case when n %% 100 = 50 then 'path_not_writable' end, convert_to(case when n %% 100 = 0 then "
               "'{\"auditKeys\":{\"invoice\":[\"' || n / 100 || '\"]},' else '{' end || substr(replace(body, "
               "run_id, 'run-' || n / 100), 2), 'UTF8') "
               "from generate_series(0, %zu) n join model on i = n %% models order by n",
               count - 1));
    await_checkpoint(stack);
    stack_sql(stack, "vacuum analyze");
}

typedef struct {
    const Visitor *reader;
    const char *path;
} Reading;

static void read_once(void *context) {
    const Reading *reading = context;
    Answer answer = visit(reading->reader, "GET", reading->path, NULL);
    cr_assert(answer.status == 200 && !mentions(answer.text, "\"events\":[]") &&
                  !mentions(answer.text, "\"matches\":[]"),
              "%s: %.300s", reading->path, answer.text);
}

static const char *const page_names[] = {"the newest page", "a page in the middle", "one run",
                                         "one type",        "a family of types",    "one reason",
                                         "a span of time",  "an audit key",         "an inclusion proof"};

static Reading reading_of(const Stack *stack, size_t size, size_t page) {
    int64_t middle = (int64_t)size / 2;
    const char *paths[COUNT(page_names)] = {
        "/v1/events?order=newest",
        format("/v1/events?after=%ld", middle),
        format("/v1/events?runId=run-%ld", middle / 100),
        "/v1/events?type=path.denied&order=newest",
        "/v1/events?type=path.",
        "/v1/events?reason=path_not_writable&order=newest",
        format("/v1/events?since=%s&until=%s", time_text(2000000000000 + middle).text,
               time_text(2000000001000 + middle).text),
        format("/v1/audit?value=%ld", middle / 100),
        format("/v1/ledger/inclusion?position=%ld", middle),
    };
    return (Reading){visitor_admin(stack), paths[page]};
}

/* The two ledgers are read in turn, so that both meet the same noise. */
static void compare_page(const char *work, Reading readings[2]) {
    Samples took[2] = {0};
    for (size_t i = 0; i < 2 * (WARM_UP + bench_rounds(100)); i++) {
        int64_t began = monotonic_ns();
        read_once(&readings[i % 2]);
        if (i / 2 >= WARM_UP)
            samples_add(test_arena(), &took[i % 2], monotonic_ns() - began);
    }
    report_figure(&(Figure){work, UNIT_NANOSECONDS, samples_median(took[1]), "at 10,000",
                            samples_median(took[0]), .at_most = 2});
}

typedef struct {
    double ns, peak_bytes;
} Cost;

static Cost cost_of(Texts argv) {
    int64_t began = monotonic_ns();
    Background *program = background_start(argv, (Texts){0});
    const char *status = format("/proc/%d/status", background_pid(program));
    Cost cost = {0};
    for (const char *peak = ""; peak; task_sleep(test_loop(), 2)) {
        AUTO_ARENA Arena *arena = arena_new();
        Bytes text;
        peak = succeeded(file_read(arena, status, MIB, &text)) ? strstr(text.data, "VmHWM:") : NULL;
        if (peak)
            cost.peak_bytes = strtod(peak + strlen("VmHWM:"), NULL) * (double)KIB;
    }
    cost.ns = (double)(monotonic_ns() - began);
    assert_exit(background_finish(program, 0), 0);
    return cost;
}

static Cost export_and_verify(const Stack *stack, const char *file) {
    const char *command = build_path("cmd/capgate");
    assert_exit(run("/bin/sh", "-c", "\"$0\" ledger export --dir \"$1\" --org demo > \"$2\"", command,
                    stack->directory, file),
                0);
    return cost_of(TEXTS(command, "ledger", "verify", file, "--dir", stack->directory));
}

static Stack *stack_with_events(size_t count) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    assert_json(run_op(stack, "{'id':'model','op':'exec_argv','args':{'argv':['/usr/bin/true']}}"),
                "{'status':'ok'}");
    await_checkpoint(stack);
    grow(stack, count);
    return stack;
}

Test(ledger, a_million_events) {
    size_t large = bench_rounds(1000000);
    const Stack *young = stack_with_events(SMALL), *stack = stack_with_events(large);
    for (size_t i = 0; i < COUNT(page_names); i++)
        compare_page(format("%s at %zu events", page_names[i], large),
                     (Reading[]){reading_of(young, SMALL, i), reading_of(stack, large, i)});

    const char *file = format("%s/ledger.jsonl", scratch_folder());
    Cost small = export_and_verify(young, file);
    Cost big = export_and_verify(stack, file),
         hashing = cost_of(TEXTS(path_search(test_arena(), "sha256sum"), file));

    double rate = (double)large * 1e9 / big.ns;
    report_figure(&(Figure){"events verified", UNIT_PER_SECOND, rate, .at_least = 100000});
    report_figure(&(Figure){"the same", UNIT_PER_SECOND, rate, "sha256sum of the export",
                            (double)large * 1e9 / hashing.ns});
    report_figure(&(Figure){format("the verifier's memory at %zu events", large), UNIT_BYTES, big.peak_bytes,
                            "at 10,000", small.peak_bytes, .at_most = 1.2});
}
