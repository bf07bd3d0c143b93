/* Counting and searching ops by how they ended, in the kinds of lib/ledger/ending.h. */
#pragma once

#include "lib/store/db.h"

/* An SQL condition on a row of `ops`: it ended as the kind that follows, which is denied, failed or unknown.
 */
#define OP_ENDED_AS OP_TROUBLED " AND " OP_TROUBLE " = "
/* The predicate of the index ops_troubled. */
#define OP_TROUBLED \
    "(ops.status IN ('denied', 'failed', 'timeout') OR ops.exit_code <> 0 OR ops.http_status >= 400)"
#define OP_TROUBLE \
    "CASE WHEN ops.reason = 'outcome_unknown' AND ops.resolution IS NULL THEN 'unknown'" \
    " WHEN ops.resolution = 'happened' OR ops.status = 'cancelled' THEN NULL" \
    " WHEN ops.status = 'denied' THEN 'denied' ELSE 'failed' END"

typedef struct {
    int64_t denied, failed, unknown;
} EndingCounts;

/* Gives an array with an element for each run, in their order. */
MUST_USE Result endings_count(Db *db, Arena *arena, const char *org, Texts run_ids, EndingCounts **counts);
