/* Where runs and approvals meet: telling the op that waits for a person how that ended.
 * The order of locks is the run, then the approval. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/runs.h"

typedef struct {
    const char *run_id;
    const char *op_id;
    Reason verdict;      /* REASON_OK, REASON_APPROVAL_DENIED or REASON_APPROVAL_EXPIRED */
    const char *comment; /* for the agent; may be NULL */
    Texts cleared_rules; /* these ask nobody for the rest of the run */
} Settlement;

/* In the transaction that records the verdict, whose approval.* event is the caller's to write. Flushes.
 * approval_voided if the op no longer waits. */
MUST_USE Result ops_settle_approval(Tx *tx, const Settlement *settlement);
/* After that commit: starts whatever can now start, in tasks of its own. Never waits. If the gateway dies
 * first, a sweeper does it. */
void ops_wake_run(Gateway *gateway, const char *org, const char *run_id);
