/* The steps of a session of processes, on their way through the pipeline.
 *
 * - One step of a session is open at a time. A later one stands behind it undecided, so its decision and its
 *   snapshot include all that the earlier ones did. The line is the ops' own rows, so any gateway moves it.
 * - A close cancels the steps before it.
 * - A step runs only in the session that it was decided for, and never in an empty one without being told.
 * - An agent's session holds the agent alone, so an approved step there has nothing else to freeze.
 * - A local MCP server's session opens anew if it has closed, and the call's line says so.
 *
 * Those functions that return a Result and take an edit can yield. */
#pragma once

#include "gateway/ops/session_memory.h"
#include "gateway/ops/terms.h"

/* The open steps that came before this op, oldest first; none unless it is a step. It may be a draft. */
MUST_USE Result steps_ahead(RunEdit *edit, const OpRecord *op, EditedOps *ahead);
/* For a step that has just arrived, and has some. */
MUST_USE Result step_defer(RunEdit *edit, const OpRecord *op, const Op *request, EditedOps ahead);
/* For an op that rules let go on: fails if it is a step that its session cannot take, and the op must then
 * end with that failure. It does not yield. */
MUST_USE Result step_check(RunEdit *edit, const OpRecord *op, const Op *request);
/* What step_check() would say to the run's next op. Pure. */
MUST_USE Result step_foresee(Arena *arena, const Run *run, const Op *request);
/* For an attempt of a step. It does not yield. */
StepTerms step_terms(Arena *arena, const Run *run, const OpRecord *op, const Op *request);
/* Takes in what the outcome says of the step's session, once its changes have been `merged` into the
 * workspace, or refused. `before` is the version before that. */
void step_conclude(RunEdit *edit, const OpRecord *op, const Op *request, const Outcome *outcome,
                   int64_t before, bool merged);
