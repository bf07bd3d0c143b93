#include "tests/bench/support/measure.h"

#include "tests/support/stack.h"

#include "lib/wire/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

const bool stack_flushes_commits = true;

static int compare_samples(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double samples_percentile(Samples samples, double percent) {
    if (samples.count == 0)
        abort();
    qsort(samples.items, samples.count, sizeof *samples.items, compare_samples);
    double exact = percent / 100 * (double)samples.count;
    size_t rank = (size_t)exact;
    rank += (double)rank < exact;
    return samples.items[rank ? rank - 1 : 0];
}

double samples_median(Samples samples) {
    return samples_percentile(samples, 50);
}

Samples measure_calls(Arena *arena, size_t warm_up, size_t count, int64_t period_ms,
                      void (*step)(void *context), void *context) {
    Samples samples = {0};
    for (size_t i = 0; i < warm_up + count; i++) {
        int64_t began = monotonic_ns();
        step(context);
        int64_t took = monotonic_ns() - began, rest = period_ms * 1000000 - took;
        if (i >= warm_up)
            samples_add(arena, &samples, took);
        if (rest > 0)
            nanosleep(&(struct timespec){rest / 1000000000, rest % 1000000000}, NULL);
    }
    return samples;
}

static bool switched_on(const char *variable) {
    return text_equal(getenv(variable), "1");
}

size_t bench_rounds(size_t usual) {
    if (!switched_on("CAPGATE_BENCH_QUICK"))
        return usual;
    return usual / 20 > 3 ? usual / 20 : 3;
}

static const char *in_unit(Arena *arena, Unit unit, double value) {
    switch (unit) {
    case UNIT_NANOSECONDS:
        if (value < 1e6)
            return text_format(arena, "%.1f us", value / 1e3);
        return value < 1e9 ? text_format(arena, "%.2f ms", value / 1e6)
                           : text_format(arena, "%.2f s", value / 1e9);
    case UNIT_PER_SECOND:
        return text_format(arena, "%.0f/s", value);
    case UNIT_BYTES:
        return value < 1e6 ? text_format(arena, "%.1f KB", value / 1e3)
                           : text_format(arena, "%.1f MB", value / 1e6);
    case UNIT_BYTES_PER_SECOND:
        return text_format(arena, "%.0f MB/s", value / 1e6);
    default:
        return text_format(arena, "%.0f", value);
    }
}

static void print_json(Arena *arena, const Figure *figure, double ratio, bool met) {
    static const char *const units[] = {"ns", "perSecond", "bytes", "bytesPerSecond", "count"};
    Json *line = json_new_object(arena);
    json_set_text(line, "work", figure->work);
    json_set_text(line, "unit", units[figure->unit]);
    json_set(line, "ours", json_new_double(arena, figure->ours));
    if (figure->peer) {
        json_set_text(line, "peer", figure->peer);
        json_set(line, "theirs", json_new_double(arena, figure->theirs));
        json_set(line, "ratio", json_new_double(arena, ratio));
    }
    if (figure->at_most > 0 || figure->at_least > 0)
        json_set_bool(line, "targetMet", met);
    puts(json_compact(arena, line).data);
}

void report_figure(const Figure *figure) {
    AUTO_ARENA Arena *arena = arena_new();
    double judged = figure->peer ? figure->ours / figure->theirs : figure->ours;
    double target = figure->at_most > 0 ? figure->at_most : figure->at_least;
    bool met = figure->at_most > 0 ? judged <= target : judged >= target;
    if (switched_on("CAPGATE_BENCH_JSON")) {
        print_json(arena, figure, judged, met);
    } else {
        printf("%-60s %10s", figure->work, in_unit(arena, figure->unit, figure->ours));
        if (figure->peer)
            printf("  %5.2fx %s (%s)", judged, figure->peer, in_unit(arena, figure->unit, figure->theirs));
        if (target > 0)
            printf("  target %s %s: %s", figure->at_most > 0 ? "<=" : ">=",
                   figure->peer ? text_format(arena, "%gx", target) : in_unit(arena, figure->unit, target),
                   met ? "met" : "MISSED");
        putchar('\n');
    }
    (void)fflush(stdout);
}

void report_skipped(const char *work, const char *need) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *line = json_new_object(arena);
    json_set_text(line, "work", work);
    json_set_text(line, "needs", need);
    if (switched_on("CAPGATE_BENCH_JSON"))
        puts(json_compact(arena, line).data);
    else
        printf("%-60s skipped: needs %s\n", work, need);
    (void)fflush(stdout);
}
