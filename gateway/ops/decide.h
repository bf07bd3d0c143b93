/* The decision on an op. It is made under its run's lock, on facts read in that transaction, and is given to
 * the state machine as an input, so it commits together with what follows from it: an attempt, a wait or
 * the op's end. Both functions can yield. */
#pragma once

#include "gateway/ops/subject.h"
#include "gateway/ops/transition.h"

/* Applies the manifest, the policy and its caps to the run as it stands. `attempt` is the one to begin if the
 * op may start at once; it may be NULL for a held request, which never does. */
MUST_USE Result op_decide(RunEdit *edit, const OpRecord *op, const Subject *subject,
                          const OpAttempt *attempt);
/* For an approved op that is about to start: it yields to a deny rule of the newest policy. */
MUST_USE Result op_confirm(RunEdit *edit, const OpRecord *op, const Subject *subject, const Policy *newest,
                           const OpAttempt *attempt);
/* Turns the decision into a denial, which has no caps, if one of its caps is used up. It counts nothing. */
MUST_USE Result caps_apply(Tx *tx, const Run *run, Decision *decision);
