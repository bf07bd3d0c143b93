/* What the dashboard's overview and banner read. */
#pragma once

#include "lib/store/row_json.h"

typedef struct {
    int64_t start;
    const char *measure; /* "requested", "denied" or "finished" */
    const char *label;   /* a denial's reason; a finished op's duration step */
    int64_t count;
} OpCount;
typedef LIST(OpCount) OpCounts;

/* Appends the org's counts from `since` on, in periods of `width_ms`: a minute or an hour. */
MUST_USE Result op_counts_read(Db *db, Arena *arena, const char *org, int64_t width_ms, int64_t since,
                               OpCounts *counts);
/* Appends {"org", "runId"} for a run with danger-full-access that is active, or had an op since then. */
MUST_USE Result dangerous_runs_list(Db *db, const char *org, int64_t since, Json *runs);
extern const Shape run_name_row;
