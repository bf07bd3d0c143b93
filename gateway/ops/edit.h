/* An edit is a run, and those of its ops that have been read, as plain structs while the run's row is locked.
 * Every change to a run or an op is made to these, and is written back with its events in one transaction.
 * batch.h begins and commits edits.
 *
 * - The run is written back if it or any of its ops has changed, so that an optimistic edit which waits for
 *   the run's lock cannot miss a change to an op. A gateway of 1.0.0 relies on that too.
 * - Ops are handed out as const. Only transition.c asks for one that it can change.
 * - The order of locks is the run, then an approval.
 *
 * The functions that read rows can yield. */
#pragma once

#include "lib/base/map.h"
#include "lib/store/artifacts.h"
#include "lib/store/ops.h"
#include "lib/store/runs.h"

/* What an optimistic edit takes its op to be. One that expects nothing always reads. */
typedef enum { EXPECTS_NOTHING, EXPECTS_NEW_OP, EXPECTS_RUNNING_OP } EditExpectation;

typedef struct {
    const char *org;
    const char *run_id;
    const char *op_id; /* optional: an op to read along with the run */
    EditExpectation expects;
} EditTarget;

typedef struct {
    Tx *tx;
    Arena *arena; /* the transaction's; copy into it whatever `run` is to point at */
    Run run;
    int64_t now; /* the database's clock */
    bool wake;   /* some queued op may be able to start */
    Artifacts new_artifacts;

    /* edit.c's own. */
    Run stored;
    Map *ops;
    bool ops_changed;
    LIST(struct EditedOp *) unsaved;
} RunEdit;

/* Locks the targets' runs and reads their ops, in one round trip. *edits has a RunEdit for each run that
 * exists, by its id. */
MUST_USE Result edits_read(Tx *tx, const EditTarget *const *targets, size_t count, Map **edits);
/* The same for one target, with no round trip: the transaction checks those rows before it writes. */
Map *edits_presume(Tx *tx, RunPresumption *presumed);
/* Queues all that has changed in them. */
void edits_write(Tx *tx, const Map *edits);
/* Queues the ops and artifacts so far, for a statement that must see them. */
void edit_save(RunEdit *edit);

typedef LIST(const OpRecord *) EditedOps;

/* *op is NULL if the run has none of that id. */
MUST_USE Result edit_find_op(RunEdit *edit, const char *id, const OpRecord **op);
MUST_USE Result edit_require_op(RunEdit *edit, const char *id, const OpRecord **op); /* or not_found */
MUST_USE Result edit_open_ops(RunEdit *edit, EditedOps *ops);
/* The transaction fails unless the op is decided before it is saved. */
const OpRecord *edit_add_op(RunEdit *edit, const OpRecord *draft);
/* For an op got from the above. It is written at the next save. */
OpRecord *edit_change_op(RunEdit *edit, const OpRecord *op);

/* After the commit. *op is NULL unless the edit had the op in hand. False if nothing was written. */
bool edit_was_written(const RunEdit *edit, const char *op_id, const OpRecord **op);

/* Has a sweeper look at the run no later than this. */
void edit_check_by(RunEdit *edit, int64_t time);

/* As things stood when the run was read: its last instant, and the failure of a run that is past that. */
int64_t run_ends_at(const Run *run);
MUST_USE Result run_check_time(const Run *run);
