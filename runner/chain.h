/* An agent's work as a whole: one run or, if continuous, a chain of them, each starting from the last
 * one's workspace and labels. It rolls over between ops, when the manifest is refreshed or the run has too
 * little time left for the op that is to start.
 *
 * - A run that has an open op is never left, and its sessions are closed before it is (sessions.h).
 * - A repeat of a pending op, by its id or by its request, is the same op, in whichever run it was sent.
 *
 * All yield but chain_leave(), pending_add() and pending_any(). */
#pragma once

#include "lib/base/map.h"
#include "runner/ops.h"

/* The ops that an agent has been told are pending, until it has been given their results. Zeroed is empty. */
typedef struct {
    Map *by_id;
    Map *by_request;
} PendingOps;

void pending_add(PendingOps *pending, const Op *op, const Json *result);
bool pending_any(const PendingOps *pending);
/* Says on stderr what has become of each. False if any is still open, or cannot be asked about. */
bool pending_report(const PendingOps *pending, Runner *runner);

typedef struct {
    HeldRun *run; /* the present one; it stays the same between chain_enter() and chain_leave() */
    RunOrder order;
    bool continuous;
    size_t entered;
    bool rolling_over;
    bool retired; /* it was idle as its run's time ran out, so the run has been finished */
    HttpCancel closing;
    TaskGroup watcher;
    int64_t rollover_not_before;
    Result rollover_failure; /* why the next run was last refused */
    Signal changed;
    PendingOps pending;
} RunChain;

MUST_USE Result chain_open(Runner *runner, const RunOrder *order, bool continuous, RunChain *chain);
void chain_close(RunChain *chain); /* frees; ending the run is the caller's choice */

/* For just before the run ends: what its background processes last wrote then reaches its files. */
void chain_close_sessions(RunChain *chain);

/* Brackets work on the run, moving on to the next run first if that is due. */
HeldRun *chain_enter(RunChain *chain);
/* The same, in a run that has time for the whole of this op's timeout, or as much as any run can give. `op`
 * is NULL for a line that is no op. */
HeldRun *chain_enter_for(RunChain *chain, const Op *op);
void chain_leave(RunChain *chain);
/* Moves now to a run under the manifest that the runner holds. No op may be under way. */
MUST_USE Result chain_catch_up(RunChain *chain);

/* Whether the op came to nothing because its run had ended, and should go to the next. Call it before
 * leaving.
 */
bool chain_outlived(RunChain *chain, const Op *op, const Json *result);
/* op_submit() so bracketed, and sent to the next run if need be. A repeat of a pending op joins it. */
Json *chain_submit(RunChain *chain, Arena *arena, const OpSubmission *submission);
