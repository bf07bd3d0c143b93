/* The supervisor alone, with this program as its worker: what a sandbox adds to an op, and that none of it
 * stays. */
#include "tests/bench/support/measure.h"
#include "tests/support/footprint.h"

#define PERIOD_MS 20
#define AT_ONCE 4

TestSuite(supervisor, .fini = supervised_finish);

static void bare_bwrap(void *context) {
    (void)context;
    Texts line = TEXTS("bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--uid", "1000",
                       "--ro-bind", "/usr", "/usr", "--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64",
                       "/lib64", "--proc", "/proc", "--dev", "/dev", "/usr/bin/true");
    Child child;
    assert_ok(child_start(&(ChildPlan){.argv = line}, &child));
    cr_assert(child_wait(test_loop(), &child, FOREVER) && child.exit_code == 0);
}

static void sandboxed(void *rig) {
    supervised_output(rig, exec_op(TEXTS("/usr/bin/true")));
}

typedef struct {
    void (*step)(void *context);
    void *context;
    size_t left;
} Load;

static void work_through(void *context) {
    for (Load *load = context; load->left > 0;) {
        load->left--;
        load->step(load->context);
    }
}

static double rate_of(void (*step)(void *context), void *context) {
    size_t count = bench_rounds(1000);
    Load load = {step, context, count};
    TaskGroup group = {0};
    int64_t start = monotonic_ns();
    for (int i = 0; i < AT_ONCE; i++)
        task_group_spawn(test_loop(), &group, work_through, &load);
    task_group_wait(test_loop(), &group);
    return (double)count * 1e9 / (double)(monotonic_ns() - start);
}

static double median_of(void (*step)(void *context), void *context) {
    return samples_median(measure_calls(test_arena(), 5, bench_rounds(200), PERIOD_MS, step, context));
}

Test(supervisor, beside_bare_bwrap) {
    Supervised *rig = supervised_start((Texts){0}, false);
    double empty = median_of(sandboxed, rig);
    report_figure(&(Figure){"supervisor alone: /usr/bin/true, median", UNIT_NANOSECONDS, empty,
                            "bare cold bwrap", median_of(bare_bwrap, NULL)});
    report_figure(&(Figure){"supervisor alone: 4 at a time", UNIT_PER_SECOND, rate_of(sandboxed, rig),
                            "bare bwrap loop", rate_of(bare_bwrap, NULL)});
    for (size_t i = 0; i < bench_rounds(10000); i++)
        supervised_put(rig, format("%s/%zu", i % 2 ? "input" : "output", i), BYTES("unchanged"));
    report_figure(&(Figure){"supervisor alone: 10,000 unchanged files, median", UNIT_NANOSECONDS,
                            median_of(sandboxed, rig), "empty workspace", empty});
}

/* The op after it pays for putting the files into the run's tree. */
Test(supervisor, many_small_files) {
    const size_t counts[] = {bench_rounds(20000), bench_rounds(100000)};
    for (size_t i = 0; i < COUNT(counts); i++) {
        Supervised *rig = supervised_start((Texts){0}, false);
        rig->grant.limits.workspace_files_max = 200000;
        rig->grant.limits.workspace_output_max_bytes = GIB;
        const Json *op = PYTHON(format("import os\nfor n in range(%zu):\n"
                                       "    with open(f'output/{n}', 'w') as f: f.write(f'{n:2048}')",
                                       counts[i]));
        Exchange *exchange = exchange_prepare(rig, op);
        int64_t start = monotonic_ns();
        exchange_send(exchange);
        task_wait_fd(test_loop(), exchange->socket, READABLE, FOREVER);
        double reported = (double)(monotonic_ns() - start);
        double program = (double)int_at(exchange_finish(exchange).evidence, "/durationMs") * 1e6;
        report_figure(&(Figure){format("supervisor alone: an op writes %zu files", counts[i]),
                                UNIT_NANOSECONDS, reported, "its program", program});
        exchange = exchange_prepare(rig, exec_op(TEXTS("/usr/bin/true")));
        start = monotonic_ns();
        exchange_send(exchange);
        assert_ok(exchange_finish(exchange).outcome);
        report_figure(&(Figure){"supervisor alone: the op after that", UNIT_NANOSECONDS,
                                (double)(monotonic_ns() - start), "that program", program});
        supervised_finish();
    }
}

static Footprint after_ops(Supervised *rig, size_t count) {
    for (size_t round = 0; round < count; round++)
        supervised_mixed_op(rig, (int)round);
    supervised_drop_run(rig);
    task_sleep(test_loop(), 2 * SECOND_MS);
    return supervised_footprint(rig);
}

Test(supervisor, after_mixed_ops) {
    Supervised *rig = supervised_start((Texts){0}, false);
    rig->grant.allowed_executables = TEXTS("/usr/bin/cat", "/usr/bin/tail");
    Footprint before = after_ops(rig, 120), after = after_ops(rig, bench_rounds(10000));
    const struct {
        const char *what;
        Unit unit;
        int64_t before, after;
    } lines[] = {
        {"descriptors", UNIT_COUNT, before.descriptors, after.descriptors},
        {"mounts", UNIT_COUNT, before.mounts, after.mounts},
        {"cgroups", UNIT_COUNT, before.cgroups, after.cgroups},
        {"memory", UNIT_BYTES, before.memory_bytes, after.memory_bytes},
    };
    for (size_t i = 0; i < COUNT(lines); i++)
        if (lines[i].before > 0)
            report_figure(
                &(Figure){format("supervisor's %s after %zu mixed ops", lines[i].what, bench_rounds(10000)),
                          lines[i].unit, (double)lines[i].after, "before them", (double)lines[i].before,
                          .at_most = lines[i].unit == UNIT_BYTES ? 1.1 : 1});
}
