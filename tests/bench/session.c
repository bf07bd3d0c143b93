/* exec_argv of /usr/bin/true in an open session, from a runner's stdin to its stdout: beside starting
 * bubblewrap by hand, and with many files in the workspace. The rounds alternate, so that all meet the same
 * noise. */
#include "tests/bench/support/measure.h"
#include "tests/bench/support/spawning.h"
#include "tests/support/stack.h"

#include <unistd.h>

#define STEP_LINE "{\"op\":\"exec_argv\",\"args\":{\"argv\":[\"/usr/bin/true\"],\"sessionId\":\"bench\"}}"
enum { PERIOD_MS = 20, TURNS = 5, WARM_UP = 5, FILES = 20000 };

static void run_line(Background *runner, const char *line) {
    background_send(runner, line);
    const char *result = background_line(runner);
    cr_assert(mentions(result, "\"status\":\"ok\"") && mentions(result, "\"exitCode\":0"), "%.2000s", result);
}

static void run_step(void *runner) {
    run_line(runner, STEP_LINE);
}

static void measure_more(Samples *all, void (*step)(void *), void *context) {
    Samples more = measure_calls(test_arena(), WARM_UP, bench_rounds(100), PERIOD_MS, step, context);
    for (size_t i = 0; i < more.count; i++)
        samples_add(test_arena(), all, more.items[i]);
}

static Stack *stack_with_sessions(void) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, "{'allowedOps':['exec_argv','session_step']}",
                "{'rules':[{'id':'all','effect':'allow','when':{'op':['exec_argv','session_step']}}]}");
    return stack;
}

Test(session, a_step) {
    Background *runner = stack_background(stack_with_sessions(), TEXTS("run"));
    Samples ours = {0}, theirs = {0};
    for (int turn = 0; turn < TURNS; turn++) {
        measure_more(&ours, run_step, runner);
        measure_more(&theirs, run_command, (void *)bare_bwrap);
    }
    assert_exit(background_finish(runner, 0), 0);
    report_figure(&(Figure){"exec_argv of /usr/bin/true in an open session, median", UNIT_NANOSECONDS,
                            samples_median(ours), "bare cold bwrap", samples_median(theirs), .at_most = 1});
}

/* A runner whose run has that many files, which its session or a plain op wrote. */
static Background *runner_with_files(const Stack *stack, size_t files, bool by_session) {
    Json *op =
        json("{'op':'exec_argv','args':{'timeoutMs':300000%s}}", by_session ? ",'sessionId':'bench'" : "");
    const char *code = format("import os\n"
                              "for n in range(%zu):\n"
                              "    os.makedirs(f'state/{n // 20}', exist_ok=True)\n"
                              "    open(f'state/{n // 20}/{n}', 'wb').write(os.urandom(1024))",
                              files);
    json_set(json_get(op, "args"), "argv",
             json_new_texts(test_arena(), TEXTS("/usr/bin/python3", "-c", code)));
    Background *runner = stack_background(stack, TEXTS("run"));
    run_line(runner, shown(op));
    return runner;
}

Test(session, b_many_files) {
    Stack *stack = stack_with_sessions();
    size_t files = bench_rounds(FILES);
    Background *runners[] = {stack_background(stack, TEXTS("run")), runner_with_files(stack, files, false),
                             runner_with_files(stack, files, true)};
    stack_sql(stack, "CHECKPOINT");
    sync();
    Samples samples[COUNT(runners)] = {0};
    for (int turn = 0; turn < TURNS; turn++)
        for (size_t i = 0; i < COUNT(runners); i++)
            measure_more(&samples[i], run_step, runners[i]);
    for (size_t i = 0; i < COUNT(runners); i++)
        assert_exit(background_finish(runners[i], 0), 0);
    double empty = samples_median(samples[0]);
    report_figure(&(Figure){format("the same with %zu files that the session did not write", files),
                            UNIT_NANOSECONDS, samples_median(samples[1]), "an empty session", empty,
                            .at_most = 2});
    report_figure(&(Figure){format("the same with %zu files that it wrote", files), UNIT_NANOSECONDS,
                            samples_median(samples[2]), "an empty session", empty});
}
