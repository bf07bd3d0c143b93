/* One op that writes many small files, beside the same program outside; and what a small op adds to the
 * database. */
#include "tests/bench/support/measure.h"
#include "tests/support/agent.h"

#include <signal.h>
#include <stdlib.h>

enum { FILES = 20000, MOST_FILES = 100000, OUTSIDE_ROUNDS = 3, SMALL_OPS = 400 };

/* It makes 100 folders, which count as files. */
static const char *writer_of(size_t files) {
    return format("import os\n"
                  "for n in range(100): os.makedirs(f'output/{n}')\n"
                  "for n in range(%zu):\n"
                  "    with open(f'output/{n %% 100}/{n}', 'wb') as file: file.write(os.urandom(2048))\n",
                  files);
}

static double outside_ns(size_t files) {
    Samples samples = {0};
    for (int round = 0; round < OUTSIDE_ROUNDS; round++) {
        const char *code = format("import os; os.chdir('%s')\n%s", scratch_folder(), writer_of(files));
        int64_t began = monotonic_ns();
        assert_exit(run("/usr/bin/python3", "-c", code), 0);
        samples_add(test_arena(), &samples, monotonic_ns() - began);
    }
    return samples_median(samples);
}

static double inside_ns(size_t files) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    assert_json(agent_op(agent, TRUE_OP), "{'status':'ok'}");
    int64_t began = monotonic_ns();
    Json *line = agent_send(agent, "write", python_op(writer_of(files)));
    while (texts_contain(TEXTS("queued", "running"), text_at(line, "/status")))
        line = agent_await(agent, "write");
    int64_t took = monotonic_ns() - began;
    assert_json(line, "{'status':'ok','result':{'exitCode':0}}");
    cr_assert_str_eq(stack_sql(stack, "select count(*) from artifacts"), format("%zu", files));
    stack_stop(stack, SIGTERM);
    return (double)took;
}

Test(files, a_many) {
    size_t files = bench_rounds(FILES), most = bench_rounds(MOST_FILES) - 100;
    double theirs = outside_ns(files), ours = inside_ns(files);
    report_figure(&(Figure){format("one op writes %zu files of 2 KiB, on a new database", files),
                            UNIT_NANOSECONDS, ours, "the same program outside", theirs, .at_most = 5});
    report_figure(&(Figure){format("the same for %zu files, for each file", most), UNIT_NANOSECONDS,
                            inside_ns(most) / (double)most, format("each of %zu", files),
                            ours / (double)files, .at_most = 1.25});
}

static double database_bytes(const Stack *stack) {
    assert_eventually(text_equal(stack_sql(stack, "select count(*) from pending_events"), "0"));
    return strtod(stack_sql(stack, "select pg_database_size(current_database())"), NULL);
}

static double growth_for_each(const Agent *agent, const char *prefix) {
    size_t ops = bench_rounds(SMALL_OPS);
    double before = database_bytes(agent->stack);
    for (size_t i = 0; i < ops; i++) {
        const char *path = format("output/%s-%zu", prefix, i);
        assert_json(agent_op(agent, python_op(format("open('%s', 'w').write('%s')", path, path))),
                    "{'status':'ok','artifacts':[{'path':'%s'}]}", path);
    }
    return (database_bytes(agent->stack) - before) / (double)ops;
}

/* An op also leaves dead rows, whose room later ops use once autovacuum has been by, as it is each minute. */
Test(files, b_database_growth) {
    Stack *stack = stack_private(TEXTS("--postgres-setting=autovacuum=off"));
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    double first = growth_for_each(agent, "first");
    stack_sql(stack, "VACUUM");
    report_figure(&(Figure){"database growth for one exec_argv that writes a short file", UNIT_BYTES,
                            growth_for_each(agent, "later"), .at_most = 12e3});
    report_figure(&(Figure){"the same on a new database, before its first vacuum", UNIT_BYTES, first});
}
