/* The process sessions that a run's steps have named, as far as its runner has seen.
 *
 * - They are closed before the run is finished, so that what their processes last wrote is in its files.
 * - A session that the runner has closed is *lost*, in that run and those that go on from it. Its next step
 *   is refused, so that none runs unawares in an empty one. For any other closing, the gateway does that.
 *
 * Only sessions_close() yields. */
#pragma once

#include "runner/run.h"

/* session_closed for a step of a lost session. */
MUST_USE Result sessions_admit(const HeldRun *run, const Op *op);
/* These bracket the sending of any op. `result` is its last line. */
void sessions_step_begun(HeldRun *run, const Op *op);
void sessions_step_ended(HeldRun *run, const Op *op, const Json *result);
/* For each op in the listing of a run that was resumed, oldest first. */
void sessions_inherit_step(HeldRun *run, const Json *listed);

bool sessions_is_open(const HeldRun *run, const char *id);
/* Closes each open session, which stops its steps. False if there was none. */
bool sessions_close(HeldRun *run);
/* The ids of those that a run which goes on from this one has lost, and telling that run so. */
Texts sessions_left_behind(const HeldRun *run, Arena *arena);
void sessions_inherit_loss(HeldRun *run, Texts ids);
/* Adds a sentence on the lost ones of which the agent has not heard yet. */
void sessions_take_notes(HeldRun *run, Arena *arena, Texts *notes);
