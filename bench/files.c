/* One op that writes many small files, beside the same program outside; and what a small op adds to the
 * database. */
#include "bench/support/measure.h"
#include "tests/support/agent.h"

#include <signal.h>
#include <stdlib.h>

enum { FILES = 20000, MOST_FILES = 100000, OUTSIDE_ROUNDS = 3, SMALL_OPS = 500, WARM_UP = 50 };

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
    while (text_equal(text_at(line, "/status"), "running"))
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

/* Rows that an op leaves dead count too. */
static double database_bytes(const Stack *stack) {
    assert_eventually(text_equal(stack_sql(stack, "select count(*) from pending_events"), "0"));
    return strtod(stack_sql(stack, "select pg_database_size(current_database())"), NULL);
}

Test(files, b_database_growth) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    Agent *agent = agent_start(stack);
    size_t ops = bench_rounds(SMALL_OPS);
    double before = 0;
    for (size_t i = 0; i < WARM_UP + ops; i++) {
        before = i == WARM_UP ? database_bytes(stack) : before;
        assert_json(agent_op(agent, python_op(format("open('output/%zu', 'w').write('line %zu')", i, i))),
                    "{'status':'ok','artifacts':[{'path':'output/%zu'}]}", i);
    }
    report_figure(&(Figure){"database growth for one exec_argv that writes a short file", UNIT_BYTES,
                            (database_bytes(stack) - before) / (double)ops, .at_most = 12e3});
}
