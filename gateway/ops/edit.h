/* Every change to a run or its ops is an edit: a function that changes plain structs while the run's row is
 * locked. Many requests' edits share one transaction, of two round trips: lock and read, then write and
 * commit.
 * Before any function sees a run, it has been ended if it is revoked or out of time. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/artifacts.h"
#include "lib/store/batcher.h"
#include "lib/store/ops.h"
#include "lib/store/runs.h"

typedef struct {
    Tx *tx;
    Arena *arena; /* the transaction's; copy into it whatever `run` is to point at */
    Run run;
    int64_t now;  /* the database's clock */
    bool changed; /* `run` must be written back */
    bool wake;    /* some queued op may be able to start */
    Artifacts new_artifacts;
    Run stored; /* this and the rest are for edit_rows.h's users */
    Map *ops;
    LIST(struct EditedOp *) unsaved;
} RunEdit;

/* It may run more than once, so it must overwrite its outputs. A refusal does not roll back what the function
 * did, nor disturb the others in its batch: refuse before changing anything that must not stay. */
typedef Result EditFunction(RunEdit *edit, void *context);

typedef struct {
    const char *org;
    const char *run_id;
    const char *op_id; /* optional: an op to read along with the run */
    /* What the op is likely to be, which lets the edit go by memory. If it was wrong, the edit is done again.
     */
    enum { EXPECT_NOTHING, EXPECT_NEW_OP, EXPECT_RUNNING_OP } expected;
} EditTarget;

/* Returns the function's result once that is committed; not_found if there is no such run. A commit that went
 * unanswered is settled by doing it all again, so the function must know its own earlier work. */
MUST_USE Result run_edit(Gateway *gateway, Arena *arena, EditTarget target, EditFunction *function,
                         void *context);
/* The same within the caller's transaction. The caller does the waking. */
MUST_USE Result run_edit_in(Tx *tx, const char *run_id, EditFunction *function, void *context);
BatchWork edits_apply;
/* Whether the database was out of reach, busy or full, so that trying again may succeed. */
bool failure_is_passing(Result result);

typedef LIST(OpRecord *) EditedOps;

/* *op is NULL if the run has none of that id. */
MUST_USE Result edit_find_op(RunEdit *edit, const char *id, OpRecord **op);
MUST_USE Result edit_require_op(RunEdit *edit, const char *id, OpRecord **op); /* or not_found */
MUST_USE Result edit_open_ops(RunEdit *edit, EditedOps *ops);
OpRecord *edit_add_op(RunEdit *edit, const OpRecord *op);
/* Says that an op got from the above has changed. */
void edit_touch(RunEdit *edit, OpRecord *op);
/* Queues what has changed so far, for a statement that must see it. */
void edit_save(RunEdit *edit);
/* Has a sweeper look at the run no later than this. */
void edit_check_by(RunEdit *edit, int64_t time);
