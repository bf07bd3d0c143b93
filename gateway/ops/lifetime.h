/* How a run ends. A run ends once, by the database's clock, and in the same transaction each of its open ops
 * is cancelled or told to stop. The first two functions can yield. */
#pragma once

#include "gateway/ops/transition.h"

/* Does nothing to a run that has ended. */
MUST_USE Result run_end(RunEdit *edit, RunState state, Reason reason, Actor actor);
/* Ends the run if it is revoked or past its last instant. */
MUST_USE Result run_enforce_end(RunEdit *edit);
/* What an op sent to an ended run is told. */
MUST_USE Result run_refusal(const Run *run);
