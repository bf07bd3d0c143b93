/* What every benchmark shares: samples and their percentiles, and printing a figure beside its peer's.
 * Each report is one line of text, or with CAPGATE_BENCH_JSON=1 one JSON object. */
#pragma once

#include "lib/base/clock.h"

/* Durations in nanoseconds, or any other measure. Zeroed is empty. */
typedef LIST(double) Samples;

#define samples_add(arena, samples, value) PUSH(arena, samples, (double)(value))
/* `percent` is 0 to 100, by the nearest rank. Sorts the samples, of which there must be some. */
double samples_percentile(Samples samples, double percent);
double samples_median(Samples samples);

/* Calls step(context) `warm_up` times unmeasured, then `count` times; with a `period_ms`, one each period. */
Samples measure_calls(Arena *arena, size_t warm_up, size_t count, int64_t period_ms,
                      void (*step)(void *context), void *context);
/* How many rounds to run: `usual`, or a twentieth of it (at least 3) with CAPGATE_BENCH_QUICK=1. */
size_t bench_rounds(size_t usual);

typedef enum { UNIT_NANOSECONDS, UNIT_PER_SECOND, UNIT_BYTES, UNIT_BYTES_PER_SECOND, UNIT_COUNT } Unit;

typedef struct {
    const char *work; /* "exec_argv of /usr/bin/true, median" */
    Unit unit;
    double ours;
    const char *peer; /* "bare cold bwrap"; NULL for a figure that stands alone */
    double theirs;
    double at_most; /* the target for ours / theirs, or without a peer for ours; 0 for none */
    double at_least;
} Figure;

/* report_figure(&(Figure){"decisions", UNIT_PER_SECOND, ours, "OPA", theirs, .at_least = 2}); */
void report_figure(const Figure *figure);
/* A line that could not be measured here, and what it needs. */
void report_skipped(const char *work, const char *need);
