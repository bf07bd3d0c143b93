/* Permission to carry out one attempt of one op, and the task that does so.
 *
 * - A permit begins as a draft, which permits nothing. It gains an attempt only from an op's row that is
 *   running under the permit's own random token, and its executor starts only after that row has committed.
 * - The gateway renews the attempt's lease while the executor runs. A permit whose op is to stop, whose run
 *   is revoked, or whose lease cannot be renewed in time is stopped, and stays so.
 * - A launched permit ends by committing an outcome (outcome.h). If it cannot, its lease lapses.
 *
 * A function yields only if its comment says that it waits. */
#pragma once

#include "gateway/ops/edit.h"
#include "gateway/ops/machine.h"
#include "gateway/ops/terms.h"

struct Subject;

/* For executors. */

const PermitTerms *permit_terms(const Permit *permit);
/* Keeps it and its terms in memory until the arena is freed, though its attempt may end. */
void permit_hold(Permit *permit, Arena *holder);

/* Fails once the attempt must stop: cancelled, revoked, the run's own end, or lease_lapsed. */
MUST_USE Result permit_check(const Permit *permit);
/* Calls function(context) when that happens, at once if it has. It must not wait. One at a time; NULL removes
 * it, and so does the executor's return. */
void permit_on_stop(Permit *permit, void (*function)(void *context), void *context);

/* How far a sandboxed attempt has got. It is shown as running only once it is taken. An external one must be
 * recorded as offered or taken before any worker gets a grant, because one that is lost while it is recorded
 * as waiting is dispatched again. */
typedef enum { HANDOVER_UNKNOWN, HANDOVER_WAITING, HANDOVER_OFFERED, HANDOVER_TAKEN } Handover;

/* What is recorded; unknown after a failure to record it. */
Handover permit_handover(const Permit *permit);
/* Waits for the database only if that is a change. Fails with lease_lapsed if the attempt is over, and with
 * cancelled if it must go no further. */
MUST_USE Result permit_set_handover(Permit *permit, Handover handover);
/* A worker has a place for it now. If that worker takes it, this is when the op started. */
void permit_note_offer(Permit *permit);

/* A piece of a program's stdout and stderr, cut anywhere. A repeat of its number is ignored, unless that is
 * 0. It waits for the database. */
void permit_output(Permit *permit, int64_t number, Bytes output, Bytes errors);

/* For a worker whose gateway has died, and for serving a worker's blobs. These wait. */

/* Extends the leases. verdicts[i] is what permit_check() would say of keys[i]. */
MUST_USE Result attempts_renew(Gateway *gateway, const AttemptKey *keys, size_t count, Reason *verdicts);
/* The permit of an attempt that is running, here or elsewhere; otherwise lease_lapsed. It lives as long as
 * the arena, and nothing renews or stops it. */
MUST_USE Result permit_adopt(Gateway *gateway, Arena *arena, const AttemptKey *key, Permit **permit);
/* Commits an adopted attempt's outcome. Succeeds too if the attempt is over already. */
MUST_USE Result permit_complete(Permit *permit, const Outcome *outcome);

/* For the pipeline, in the order of their use. */

/* It lasts as long as `holder`, and as its own task. It shares the claim, or with NULL makes its own. */
Permit *permit_draft(Gateway *gateway, Arena *holder, const char *org, const char *run_id, MemoryClaim *claim,
                     const struct ReplySink *sink);
Arena *permit_arena(const Permit *permit);
/* rate_limited or overloaded if too many ops run. The place is given back when the op has ended, or when
 * permit_launch() finds nothing to start. */
MUST_USE Result permit_take_place(Permit *permit);
/* Gives the draft its op, which must be in its arena; or a stored one. They wait, outside any transaction. */
MUST_USE Result permit_prepare(Permit *permit, const Op *op, Bytes request, const struct Subject **subject);
MUST_USE Result permit_load(Permit *permit, const char *op_id, OpRecord *stored,
                            const struct Subject **subject);
/* What to offer the state machine. */
OpAttempt permit_attempt(const Permit *permit);
/* In an edit: whether the op, which may be NULL, is running under this permit; if so, that is its attempt.
 * Ask first of all, in case a commit that went unanswered began one, and again after the decision. */
bool permit_take_up(Permit *permit, const RunEdit *edit, const OpRecord *op);
/* After that edit has committed: starts the executor, if there is an attempt. */
bool permit_launch(Permit *permit);
/* Waits until the attempt is over, which gives true, or the deadline; and in any case until the op's row
 * tells truly whether a worker has it. *line is the op's final line, if the attempt gave it one. */
bool permit_await(Permit *permit, int64_t deadline, Bytes *line);

/* A background task that keeps the leases; the context is the Gateway. */
TaskFunction leases_keep;
