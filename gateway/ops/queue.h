/* Ops that had to wait: for a person, behind a pause, or for another attempt. Any gateway may start one, and
 * the run's lock lets only one succeed. It starts from its stored request, which must have the hash that was
 * decided. All of these yield. */
#pragma once

#include "gateway/ops/permit.h"

typedef struct {
    const char *run_id;
    const char *op_id;
    Reason verdict;      /* REASON_OK, REASON_APPROVAL_DENIED or REASON_APPROVAL_EXPIRED */
    const char *comment; /* for the agent; may be NULL */
    Texts cleared_rules; /* these ask nobody for the rest of the run */
    Event event;         /* approval.approved, .denied or .expired */
} Settlement;

/* In the transaction that records the verdict; call ops_wake_run() once that has committed. approval_voided
 * if the op no longer waits. */
MUST_USE Result ops_settle_approval(Tx *tx, const Settlement *settlement);
/* Begins an attempt under this draft, if the op's turn has come. The caller launches it. */
MUST_USE Result op_start_queued(Gateway *gateway, Permit *draft, const char *op_id);
/* A background task, for ops_wake_run(); the context is the Gateway. */
TaskFunction woken_runs_serve;
