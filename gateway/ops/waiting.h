/* Where runs and approvals meet: asking a person, and telling the op that waits how that ended.
 * The order of locks is the run, then the approval. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/runs.h"
#include "policy/decision.h"

typedef struct {
    const char *id; /* the approval's */
    const Run *run; /* locked; its read_at is the database's clock */
    const char *op_id;
    const Op *op;
    Hash request_hash;
    int64_t workspace_version;
    Hash workspace_hash;
    Requirements requirements;
    bool names_files; /* see gateway/approvals/named_files.h */
} ApprovalRequest;

/* These two are in gateway/approvals/. They only queue statements, in the pipeline's transaction and after
 * the op's row; the pipeline writes approval.requested and approval.voided. This one gives the
 * time at which the run's manifest ends, if the approval would outlast it, and otherwise 0. */
int64_t approval_open(Tx *tx, const ApprovalRequest *request);
/* The op was cancelled, or its run ended, for this reason. An approval that is decided already stays so. */
void approval_void(Tx *tx, const char *approval_id, Reason why);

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
