/* Inside gateway/ops: the making of a Permit, and the task that carries it out and commits its outcome. */
#pragma once

#include "gateway/ops/edit.h"
#include "gateway/ops/permit.h"
#include "gateway/ops/subject.h"

struct Permit {
    Gateway *gateway;
    Arena *arena;
    size_t holders;
    bool has_place;    /* among the gateway's running ops */
    const char *token; /* marks the attempt that this permit's edit began */
    Op op;
    Subject subject;
    PermitTerms terms;

    Result standing;
    void (*on_stop)(void *context);
    void *stop_context;
    Watch *lapse;
    int64_t lease_ends_at; /* by the monotonic clock */
    Buffer unsent[2];      /* live output, by LiveStream */
    int64_t last_piece;    /* of that */

    Handover handover;
    bool handover_guessed; /* its row says that a worker has it, and the executor has yet to find one */
    int64_t offered_at;    /* by the monotonic clock */

    bool done;
    Signal ended; /* also woken when the guess is settled */
    Bytes line;   /* the op's final line, if this attempt gave it one */
};

/* One that permits nothing yet. It lasts as long as `holder`, and as its own task. It shares the claim, or
 * with NULL makes its own. */
Permit *permit_draft(Gateway *gateway, Arena *holder, const char *org, const char *run_id,
                     MemoryClaim *claim);
/* Before any edit that may issue it: rate_limited or overloaded if too many ops run. The place is given back
 * when its op has ended, or when permit_launch() finds nothing to start. */
MUST_USE Result permit_take_place(Permit *permit);
/* Fills in op, subject and request from the stored op. Outside any transaction. */
MUST_USE Result permit_load(Permit *permit, const char *op_id, OpRecord *stored);
/* In an edit: begins an attempt under this permit. */
void permit_issue(Permit *permit, RunEdit *edit, OpRecord *op);
/* In an edit, first of all: takes up an attempt that this permit began under a commit that went unanswered,
 * and otherwise forgets what a batch that failed gave it. Says whether the permit now has an attempt. */
bool permit_recover(Permit *permit, const RunEdit *edit, const OpRecord *op);
/* After that edit has committed: starts the executor, if an attempt was issued. */
bool permit_launch(Permit *permit);
void permit_stop(Permit *permit, Result why);

/* outcome.c. Commits until the database has answered or the gateway stops, then acknowledges. */
MUST_USE Result outcome_commit(Permit *permit, const Outcome *outcome);
/* handover.c: what the row says of its running attempt; and, in an edit, a change to that. */
Handover handover_of(const OpRecord *op);
void handover_record(const Permit *permit, RunEdit *edit, OpRecord *op, Handover handover);
/* live.c: sends what permit_output() held back. */
void live_finish(Permit *permit);
/* leases.c: from launch until the outcome has been committed. */
void lease_track(Permit *permit);
void lease_untrack(Permit *permit);
/* queue.c. Starts a queued op if its turn has come; the permit then has an attempt. */
MUST_USE Result op_start_queued(Permit *permit, const char *op_id);
