/* Gives the state machine (machine.h) its inputs and carries out the effects, in the edit's transaction. This
 * is the only code that changes an op, so each change commits together with its events, the run's counts and
 * its paused clock. Nothing here starts an executor: a permit does, after the commit.
 *
 * These yield only to find the open ops of a run that ends, or the calls of an attempt that does. */
#pragma once

#include "gateway/ops/edit.h"
#include "gateway/ops/machine.h"

/* A holder that has been silent this long may be replaced. */
#define HOLD_MS INT64_C(30000)

/* Hints (lib/store/hints.h): some running attempt must stop; this op has a new status or more output. */
#define STOPS_TOPIC "attempt-stops"
const char *op_topic(Arena *arena, const char *org, const char *run_id, const char *op_id);

/* An input that the op's state refuses changes nothing, and is an internal_error. */
MUST_USE Result op_apply(RunEdit *edit, const OpRecord *op, const OpChange *change);
/* An op that waits is cancelled now, and one that runs as soon as its executor has stopped. Nothing happens
 * to one that has ended or been told already. */
MUST_USE Result op_stop(RunEdit *edit, const OpRecord *op, Reason why, Actor actor);
/* An op's level can rise while it runs, and never falls. For a step, which may have ended, its session's
 * does. */
MUST_USE Result op_mark_sensitive(RunEdit *edit, const OpRecord *op);
/* The event of a refusal that leaves no op behind, and its `denied` line. */
Bytes op_refuse_unstored(RunEdit *edit, const OpRecord *draft, Result refusal);

/* A run ends once, and in the same transaction each of its open ops is stopped. */
MUST_USE Result run_end(RunEdit *edit, RunState state, Reason reason, Actor actor);
/* Ends the run if it is revoked or past its last instant. */
MUST_USE Result run_enforce_end(RunEdit *edit);
/* What an op sent to an ended run is told. */
MUST_USE Result run_refusal(const Run *run);
