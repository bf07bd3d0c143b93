/* exec_argv of /usr/bin/true through the whole path, from a runner's stdin to its stdout, beside starting
 * bubblewrap by hand. Ours and the peer's rounds alternate, so that both meet the same noise. */
#include "tests/bench/support/measure.h"
#include "tests/bench/support/spawning.h"
#include "tests/support/agent.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define TRUE_LINE "{\"op\":\"exec_argv\",\"args\":{\"argv\":[\"/usr/bin/true\"]}}"
enum { PERIOD_MS = 20, AT_ONCE = 4, TURNS = 5, WARM_UP = 5, FILES = 10000 };

static void await_result(Background *runner) {
    const char *line = background_line(runner);
    cr_assert(mentions(line, "\"status\":\"ok\""), "%s", line);
}

static void run_true(void *runner) {
    background_send(runner, TRUE_LINE);
    await_result(runner);
}

static void measure_more(Samples *all, size_t count, void (*step)(void *), void *context) {
    Samples more = measure_calls(test_arena(), WARM_UP, count, PERIOD_MS, step, context);
    for (size_t i = 0; i < more.count; i++)
        samples_add(test_arena(), all, more.items[i]);
}

static Stack *stack_for_true(void) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    return stack;
}

static void beside_gvisor(double ours) {
    const char *work = "exec_argv of /usr/bin/true, median";
    const char *root = format("--root=%s", scratch_folder());
    char *const argv[] = {"runsc",         (char *)root, "--network=none", "--ignore-cgroups", "do",
                          "/usr/bin/true", NULL};
    if (!path_search(test_arena(), "runsc") || geteuid() != 0) {
        report_skipped(format("%s, beside gVisor", work), "runsc and root");
        return;
    }
    Samples theirs = measure_calls(test_arena(), 1, bench_rounds(30), 0, run_command, (void *)argv);
    report_figure(&(Figure){work, UNIT_NANOSECONDS, ours, "gVisor", samples_median(theirs)});
}

static void beside_sandbox_runtime(double ours) {
    const char *work = "exec_argv of /usr/bin/true, median";
    if (!file_exists(source_path("tests/bench/peers/node_modules/@anthropic-ai/sandbox-runtime")) ||
        !path_search(test_arena(), "socat") || !path_search(test_arena(), "rg")) {
        report_skipped(format("%s, beside sandbox-runtime", work),
                       "socat, ripgrep and npm ci in tests/bench/peers");
        return;
    }
    ChildPlan plan = {
        TEXTS("node", source_path("tests/bench/peers/sandbox-runtime.mjs"), format("%zu", bench_rounds(60))),
        .inherit_environment = true, .directory = scratch_folder()};
    ChildOutput output;
    assert_ok(child_run(test_loop(), test_arena(), &plan, BYTES(""), 5 * MINUTE_MS, &output));
    cr_assert_eq(output.exit_code, 0, "%s", output.err.data);
    report_figure(&(Figure){work, UNIT_NANOSECONDS, ours, "sandbox-runtime as a library",
                            strtod(output.out.data, NULL)});
}

Test(exec, a_paced) {
    Background *runner = stack_background(stack_for_true(), TEXTS("run"));
    Samples ours = {0}, theirs = {0};
    for (int turn = 0; turn < TURNS; turn++) {
        measure_more(&ours, bench_rounds(100), run_true, runner);
        measure_more(&theirs, bench_rounds(100), run_command, (void *)bare_bwrap);
    }
    assert_exit(background_finish(runner, 0), 0);
    double median = samples_median(ours), bare = samples_median(theirs);
    report_figure(&(Figure){"exec_argv of /usr/bin/true, one every 20 ms, median", UNIT_NANOSECONDS, median,
                            "bare cold bwrap", bare, .at_most = 1});
    report_figure(&(Figure){"the same, 99th percentile", UNIT_NANOSECONDS, samples_percentile(ours, 99),
                            "bare cold bwrap's median", bare, .at_most = 3});
    beside_sandbox_runtime(median);
    beside_gvisor(median);
}

static int64_t flat_out(Background *runner, size_t count) {
    int64_t began = monotonic_ns();
    pid_t running[AT_ONCE];
    for (size_t i = 0; i < count + AT_ONCE; i++) {
        if (i >= AT_ONCE && runner)
            await_result(runner);
        else if (i >= AT_ONCE)
            await_success(running[i % AT_ONCE]);
        if (i < count && runner)
            background_send(runner, TRUE_LINE);
        else if (i < count)
            running[i % AT_ONCE] = start_command(bare_bwrap);
    }
    return monotonic_ns() - began;
}

Test(exec, b_flat_out) {
    Background *runner =
        stack_background(stack_for_true(), TEXTS("run", "--parallel", format("%d", AT_ONCE)));
    size_t count = bench_rounds(400);
    int64_t ours = 0, theirs = 0;
    flat_out(runner, 20);
    for (int turn = 0; turn < TURNS; turn++) {
        ours += flat_out(runner, count);
        theirs += flat_out(NULL, count);
    }
    assert_exit(background_finish(runner, 0), 0);
    double total = 1e9 * TURNS * (double)count;
    report_figure(&(Figure){"exec_argv of /usr/bin/true, flat out, 4 at a time", UNIT_PER_SECOND,
                            total / (double)ours, "a bare bwrap loop", total / (double)theirs,
                            .at_least = 0.6});
}

static const char *full_folder(size_t files, size_t size) {
    const char *folder = scratch_folder();
    char *content = NEW_ARRAY(test_arena(), char, size);
    for (size_t i = 0; i < files; i++) {
        random_fill(content, size);
        AUTO_CLOSE int fd = open(write_file(folder, format("%zu/%zu", i % 100, i), ""), O_WRONLY | O_CLOEXEC);
        assert_ok(fd_write_all(fd, (Bytes){content, size}));
    }
    return folder;
}

static void run_true_as_agent(void *agent) {
    assert_json(agent_op(agent, TRUE_LINE), "{'status':'ok'}");
}

/* An agent whose run has these files, which its worker has fetched. */
static Agent *agent_with_files(const Stack *stack, size_t files, size_t size) {
    ChildPlan plan = {TEXTS(build_path("cmd/capgate"), "run", "--dir", stack->directory, "--org", stack->org,
                            "--in", full_folder(files, size)),
                      .inherit_environment = true};
    ChildOutput output;
    int64_t began = monotonic_ns();
    assert_ok(child_run(test_loop(), test_arena(), &plan, BYTES(""), HOUR_MS, &output));
    cr_assert_eq(output.exit_code, 0, "%s", output.err.data);
    report_figure(&(Figure){format("capgate run --in of %zu files of %zu KiB", files, size / KIB),
                            UNIT_NANOSECONDS, (double)(monotonic_ns() - began)});
    const char *filled = text_at(capgate(stack, "runs").lines, "/0/id");
    Agent *agent = agent_enrol(stack, NULL);
    cr_assert_geq(int_at(agent_claim(agent, format("'fromRun':'%s'", filled)), "/workspace/files"),
                  (int64_t)files);
    began = monotonic_ns();
    Json *line = agent_send(agent, "first", TRUE_LINE);
    while (texts_contain(TEXTS("queued", "running"), text_at(line, "/status")))
        line = agent_await(agent, "first");
    assert_json(line, "{'status':'ok'}");
    report_figure(&(Figure){"the first op, for which the worker fetches them", UNIT_NANOSECONDS,
                            (double)(monotonic_ns() - began)});
    return agent;
}

Test(exec, c_small_files) {
    agent_with_files(stack_for_true(), bench_rounds(FILES), KIB);
}

Test(exec, d_full_workspace) {
    Stack *stack = stack_for_true();
    size_t files = bench_rounds(FILES);
    Agent *full = agent_with_files(stack, files, (size_t)GIB / FILES + 1), *empty = agent_start(stack);
    stack_sql(stack, "CHECKPOINT");
    sync();

    Samples with = {0}, without = {0};
    for (int turn = 0; turn < TURNS; turn++) {
        measure_more(&with, bench_rounds(60), run_true_as_agent, full);
        measure_more(&without, bench_rounds(60), run_true_as_agent, empty);
    }
    report_figure(&(Figure){
        format("exec_argv with %zu files and %zu MiB unchanged, median", files, files * 1024 / FILES),
        UNIT_NANOSECONDS, samples_median(with), "the empty workspace", samples_median(without),
        .at_most = 2});
}
