/* An agent's work as a whole: one run or, if continuous, a chain of them, each starting from the last one's
 * workspace and labels. The next begins between ops, when the manifest is refreshed, or the run has too
 * little time left for the op that is to start. A run that has an open op is never left. */
#pragma once

#include "runner/unsettled.h"

typedef struct {
    Run *run; /* the present one; it stays the same between session_enter() and session_leave() */
    RunOrder order;
    bool continuous;
    size_t entered;
    bool turning;
    bool retired; /* it was idle as its run's time ran out, so the run has been finished */
    HttpCancel closing;
    TaskGroup watcher;
    int64_t turn_not_before;
    Signal changed;
    Unsettled unsettled;
} Session;

MUST_USE Result session_open(Runner *runner, const RunOrder *order, bool continuous, Session *session);
void session_close(Session *session); /* frees; ending the run is the caller's choice */

/* Brackets work on the run, moving on to the next run first if that is due. */
Run *session_enter(Session *session);
/* The same, in a run that has time for the whole of this op's timeout, or as much as any run can give. `op`
 * is NULL for a line that is no op. */
Run *session_enter_for(Session *session, const Op *op);
void session_leave(Session *session);

/* Whether the op came to nothing because its run had ended, and should go to the next. Call it before
 * leaving.
 */
bool session_outlived(Session *session, const Op *op, const Json *result);
/* op_submit() so bracketed, and sent to the next run if need be. A repeat of a pending op joins it. */
Json *session_submit(Session *session, Arena *arena, const Submission *submission);
