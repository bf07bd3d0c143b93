/* Keeps the files that an op left: merges its changes into the run's workspace, and records its artifacts.
 * An ended run's files never change, and each artifact is at least as sensitive as its op. Both functions
 * can yield. */
#pragma once

#include "gateway/ops/machine.h"
#include "gateway/ops/session_memory.h"
#include "gateway/ops/subject.h"

/* Gives the change its result and artifacts, or says there why the files could not be kept. */
MUST_USE Result outputs_keep(Gateway *gateway, RunEdit *edit, const OpRecord *op, const Op *request,
                             const Outcome *outcome, OpChange *change);

/* Merges what a session changed after its last step, as that of the op which opened it. *verdict is the
 * merge's; files that it refuses are still kept as artifacts. */
MUST_USE Result outputs_keep_last_changes(Gateway *gateway, RunEdit *edit, const OpRecord *opener,
                                          const SessionMemory *session, WorkspaceDelta changes,
                                          Result *verdict);
