/* How long `capgate tool import` takes for GitHub's description, into a new folder and over its own files. */
#include "tests/bench/support/measure.h"
#include "tests/support/coding.h"

static void time_import(const char *folder, Samples *samples) {
    int64_t started = monotonic_ns();
    assert_exit(run(build_path("cmd/capgate"), "tool", "import", folder, "--openapi",
                    cache_path("github-api/api.github.com.json")),
                0);
    samples_add(test_arena(), samples, monotonic_ns() - started);
}

Test(import, githubs_description) {
    if (!file_exists(cache_path("github-api/fetched"))) {
        report_skipped("importing GitHub's description", "scripts/setup github-api");
        return;
    }
    Samples first = {0}, again = {0};
    for (size_t round = 0; round < bench_rounds(5); round++) {
        const char *folder = format("%s/config", scratch_folder());
        assert_exit(run(build_path("cmd/capgate"), "init", folder), 0);
        time_import(folder, &first);
        time_import(folder, &again);
    }
    report_figure(
        &(Figure){"importing GitHub's description", UNIT_NANOSECONDS, samples_median(first), .at_most = 5e9});
    report_figure(&(Figure){"importing it again", UNIT_NANOSECONDS, samples_median(again), .at_most = 5e9});
}
