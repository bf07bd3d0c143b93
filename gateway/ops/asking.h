/* Opening and voiding the approval that an op waits for, and announcing its changes. These only queue
 * statements, in the caller's transaction and after the op's row; the caller writes the approval.* event. */
#pragma once

#include "lib/store/approvals.h"
#include "lib/store/ops.h"
#include "lib/store/runs.h"
#include "policy/decision.h"

/* A hint (lib/store/hints.h) that some approval has changed. */
#define APPROVALS_TOPIC "approvals"

/* With the op's approval_id. Gives the time at which the run's manifest ends, if the approval would outlast
 * it, and otherwise 0. */
int64_t approval_open(Tx *tx, const Run *run, const OpRecord *op, Requirements requirements, bool refers);
/* The op was cancelled, or its run ended, for this reason. An approval that is decided already stays so. */
void approval_void(Tx *tx, const char *approval_id, Reason why);
/* Tells the inboxes, and the webhooks that want to know, of the approval's present state. */
void approval_announce(Tx *tx, const Approval *approval);
