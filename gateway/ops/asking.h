/* Opening and voiding the approval that an op waits for, and announcing its changes. These only queue
 * statements, in the caller's transaction and after the op's row; the caller writes the approval.* event. */
#pragma once

#include "lib/store/approvals.h"
#include "lib/store/runs.h"
#include "policy/decision.h"

/* A hint (lib/store/hints.h) that some approval has changed. */
#define APPROVALS_TOPIC "approvals"

typedef struct {
    const char *id; /* the approval's */
    const Run *run; /* locked; its read_at is the database's clock */
    const char *op_id;
    const Op *op;
    Hash request_hash;
    int64_t workspace_version;
    Hash workspace_hash;
    Requirements requirements;
    bool names_files; /* see gateway/ops/named_files.h */
} ApprovalRequest;

/* Gives the time at which the run's manifest ends, if the approval would outlast it, and otherwise 0. */
int64_t approval_open(Tx *tx, const ApprovalRequest *request);
/* The op was cancelled, or its run ended, for this reason. An approval that is decided already stays so. */
void approval_void(Tx *tx, const char *approval_id, Reason why);
/* Tells the inboxes, and the webhooks that want to know, of the approval's present state. */
void approval_announce(Tx *tx, const Approval *approval);
