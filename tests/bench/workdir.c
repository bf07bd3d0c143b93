/* A shared folder: starting on many files, beside rsync; and edits to a large one, beside restic. */
#include "lib/base/file.h"
#include "tests/bench/support/measure.h"
#include "tests/support/stack.h"

#include <stdlib.h>
#include <unistd.h>

enum { FILES = 20000, OPS = 100, LARGE_MB = 200, APPENDS = 10, SETTLE_MS = 2500 };

static double call_ns(Background *server, const char *op) {
    int64_t began = monotonic_ns();
    Json *request = json("{'jsonrpc':'2.0','id':1,'method':'tools/call','params':{'name':'exec_argv'}}");
    json_set(json_get(request, "params"), "arguments", json_get(json("%s", op), "args"));
    background_send(server, json_compact(test_arena(), request).data);
    assert_mentions(background_line(server), "\"exitCode\":0");
    return (double)(monotonic_ns() - began);
}

static double program_ns(Texts argv) {
    int64_t began = monotonic_ns();
    assert_exit(run_program(argv, TEXTS("RESTIC_PASSWORD=bench"), NULL), 0);
    return (double)(monotonic_ns() - began);
}

static double disk_bytes(const char *folder) {
    /* The write-ahead log is reused, so it follows the rate of writing and not what is kept. */
    return strtod(run("du", "--summarize", "--block-size=1", "--exclude=pg_wal", folder).out, NULL);
}

static double event_count(const Stack *stack) {
    return strtod(stack_sql(stack, "select (select count(*) from events) + count(*) from pending_events"),
                  NULL);
}

static double database_bytes(const Stack *stack) {
    return strtod(stack_sql(stack, "select pg_database_size(current_database())"), NULL);
}

/* From the command to the result of a first op, which sees every file. */
static Background *start_on(const Stack *stack, const char *folder, double *took_ns) {
    int64_t began = monotonic_ns();
    Background *server = stack_background(stack, TEXTS("mcp", "--workdir", folder));
    call_ns(server, TRUE_OP);
    *took_ns = (double)(monotonic_ns() - began);
    return server;
}

static Stack *new_stack(void) {
    Stack *stack = stack_private((Texts){0});
    stack_apply(stack, NULL, NULL);
    return stack;
}

Test(workdir, a_many_files) {
    if (!path_search(test_arena(), "rsync"))
        return report_skipped("starting on a shared folder", "rsync");
    size_t files = bench_rounds(FILES);
    const char *folder = scratch_folder();
    program_ns(TEXTS("/usr/bin/python3", "-c",
                     format("import os; os.chdir('%s')\n"
                            "for n in range(100): os.mkdir(str(n))\n"
                            "for n in range(%zu): open(f'{n %% 100}/{n}', 'wb').write(os.urandom(2048))",
                            folder, files)));
    Stack *stack = new_stack();
    /* A file changed a moment ago cannot be told from one that is still changing, and would be read again. */
    task_sleep(test_loop(), SETTLE_MS);
    sync();
    Texts rsync = TEXTS("rsync", "-a", format("%s/", folder), scratch_folder());
    double theirs = program_ns(rsync), theirs_again = program_ns(rsync), ours = 0;

    assert_exit(background_finish(start_on(stack, folder, &ours), 0), 0);
    report_figure(&(Figure){format("first --workdir start on %zu files of 2 KiB, to an op's result", files),
                            UNIT_NANOSECONDS, ours, "rsync -a", theirs, .at_most = 6});
    double bytes = database_bytes(stack), events = event_count(stack);
    Background *full = start_on(stack, folder, &ours);
    report_figure(&(Figure){"a later start, with nothing changed", UNIT_NANOSECONDS, ours,
                            "a second rsync -a", theirs_again, .at_most = 5});
    report_figure(
        &(Figure){"what it adds to the database", UNIT_BYTES, database_bytes(stack) - bytes, .at_most = 1e6});
    report_figure(
        &(Figure){"the events that it adds", UNIT_COUNT, event_count(stack) - events, .at_most = 50});

    Background *empty = start_on(stack, scratch_folder(), &ours);
    Samples with = {0}, without = {0};
    for (size_t i = 0; i < bench_rounds(OPS); i++) {
        samples_add(test_arena(), &with, call_ns(full, TRUE_OP));
        samples_add(test_arena(), &without, call_ns(empty, TRUE_OP));
    }
    report_figure(&(Figure){"an op on that unchanged folder, median", UNIT_NANOSECONDS, samples_median(with),
                            "an op on an empty one", samples_median(without), .at_most = 2});
    assert_exit(background_finish(full, 0), 0);
    assert_exit(background_finish(empty, 0), 0);
}

Test(workdir, b_appends) {
    if (!path_search(test_arena(), "restic"))
        return report_skipped("appends to a large shared file", "restic");
    size_t megabytes = bench_rounds(LARGE_MB);
    const char *folder = scratch_folder(), *repository = scratch_folder();
    program_ns(TEXTS("dd", "if=/dev/urandom", format("of=%s/large", folder), "bs=1M", "iflag=fullblock",
                     format("count=%zu", megabytes)));
    Stack *stack = new_stack();
    Texts backup = TEXTS("restic", "--repo", repository, "--no-cache", "backup", folder);
    program_ns(TEXTS("restic", "--repo", repository, "--no-cache", "init"));
    program_ns(backup);
    double took = 0;
    Background *server = start_on(stack, folder, &took);
    double ours = disk_bytes(stack->directory), theirs = disk_bytes(repository);
    Samples times = {0};
    for (int i = 0; i < APPENDS; i++) {
        samples_add(test_arena(), &times,
                    call_ns(server, python_op(format("open('output/large', 'a').write('line %d')", i))));
        program_ns(backup);
    }
    call_ns(server, TRUE_OP);
    report_figure(&(Figure){format("disk growth for ten short appends to a shared file of %zu MiB, undo "
                                   "history included",
                                   megabytes),
                            UNIT_BYTES, disk_bytes(stack->directory) - ours, "restic",
                            disk_bytes(repository) - theirs, .at_most = 2});
    report_figure(&(Figure){"one such append, median", UNIT_NANOSECONDS, samples_median(times)});
    assert_exit(background_finish(server, 0), 0);
}
