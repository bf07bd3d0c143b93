/* Carries out edits, many to a transaction: reads their runs, applies each, and writes the runs
 * back. */
#include "gateway/ops/edit_rows.h"
#include "gateway/ops/lifetime.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/waiting.h"
#include "lib/base/clock.h"

/* If the gateway that should wake a run dies, a sweeper does it after this long. */
#define WAKE_BACKSTOP_MS (2 * SECOND_MS)
enum { SETTLE_TRIES = 50, SETTLE_PAUSE_MS = 200 };

typedef struct {
    EditTarget target;
    EditFunction *function;
    void *context;
    Result verdict;
    bool wake;
} Change;

/* One transaction's edits. */
typedef struct {
    Tx *tx;
    Map *edits; /* by run id */
    Change *const *changes;
    size_t count;
} Batch;

static RunEdit *begin_edit(Batch *batch, const Run *run) {
    Arena *arena = tx_arena(batch->tx);
    RunEdit *edit = NEW(arena, RunEdit);
    *edit = (RunEdit){batch->tx, arena, *run, run->read_at, .stored = *run, .ops = map_new_in(arena)};
    map_put(batch->edits, bytes_of(run->id), edit);
    return edit;
}

/* Locks the changes' runs and reads their ops, in one round trip. */
static Result read_edits(Batch *batch) {
    Change *const *changes = batch->changes;
    Arena *arena = tx_arena(batch->tx);
    Map *named = map_new_in(arena);
    Texts run_ids = {0}, op_run_ids = {0}, op_ids = {0};
    for (size_t i = 0; i < batch->count; i++) {
        const EditTarget *target = &changes[i]->target;
        if (!map_put(named, bytes_of(target->run_id), changes[i]))
            PUSH(arena, &run_ids, target->run_id);
        if (target->op_id) {
            PUSH(arena, &op_run_ids, target->run_id);
            PUSH(arena, &op_ids, target->op_id);
        }
    }
    Rows run_rows, op_rows = {0};
    runs_lock(batch->tx, run_ids, &run_rows);
    if (op_ids.count > 0)
        ops_find(batch->tx, op_run_ids, op_ids, &op_rows);
    TRY(tx_flush(batch->tx));

    Runs runs = runs_from_rows(&run_rows);
    for (size_t i = 0; i < runs.count; i++) {
        begin_edit(batch, &runs.items[i]);
    }
    for (size_t i = 0; i < op_ids.count; i++) {
        RunEdit *edit = map_get(batch->edits, bytes_of(op_run_ids.items[i]));
        if (edit)
            edit_slot(edit, op_ids.items[i]);
    }
    OpRecords ops = ops_from_rows(&op_rows);
    for (size_t i = 0; i < ops.count; i++) {
        RunEdit *edit = map_get(batch->edits, bytes_of(ops.items[i].run_id));
        if (edit)
            edit_take_in(edit, &ops.items[i]);
    }
    return ok();
}

static void close_edits(Batch *batch) {
    Inserts inserts = {0};
    Runs counted = {0};
    for (MapCursor at = {0}; map_next(batch->edits, &at);) {
        RunEdit *edit = at.value;
        if (edit->wake)
            edit_check_by(edit, edit->now + WAKE_BACKSTOP_MS);
        edit_gather_writes(edit, &inserts);
        if (edit->changed && run_differs_beyond_counts(&edit->stored, &edit->run))
            run_update(batch->tx, &edit->run);
        else if (edit->changed)
            PUSH(edit->arena, &counted, edit->run);
    }
    if (counted.count > 0)
        runs_update_counts(batch->tx, counted);
    inserts_queue(batch->tx, &inserts);
}

Result edits_apply(Tx *tx, void *const *items, size_t count, void *context) {
    Change *const *changes = (Change *const *)items;
    Batch *batch = NEW(tx_arena(tx), Batch);
    (void)context;
    *batch = (Batch){tx, map_new_in(tx_arena(tx)), .changes = changes, .count = count};
    TRY(read_edits(batch));
    for (MapCursor at = {0}; map_next(batch->edits, &at);)
        TRY(run_enforce_end(at.value));
    /* A function that fails because the database did has spoiled the transaction, and the commit says so. */
    for (size_t i = 0; i < count; i++) {
        Change *change = changes[i];
        RunEdit *edit = map_get(batch->edits, bytes_of(change->target.run_id));
        bool woken = edit && edit->wake;
        change->verdict = edit ? change->function(edit, change->context) : run_missing(change->target.run_id);
        change->wake = edit && edit->wake && !woken;
    }
    close_edits(batch);
    return ok();
}

Result run_edit(Gateway *gateway, Arena *arena, EditTarget target, EditFunction *function, void *context) {
    Change change = {target, function, context};
    Batcher *batcher = pipeline_of(gateway)->edits;
    Result result = batcher_submit(batcher, arena, target.org, &change);
    /* Taking the run's lock again waits for the commit in doubt to end, one way or the other. */
    bool in_doubt = result.reason == REASON_COMMIT_UNKNOWN;
    for (int tries = 0; in_doubt && failure_is_transient(result) && tries < SETTLE_TRIES; tries++) {
        if (!task_sleep(gateway->loop, SETTLE_PAUSE_MS))
            break;
        result = batcher_submit(batcher, arena, target.org, &change);
    }
    /* Callers take that to mean that nothing was written. */
    if (in_doubt && result.reason == REASON_STORAGE_FULL)
        return fail_plainly(REASON_COMMIT_UNKNOWN);
    TRY(result);
    if (change.wake || in_doubt)
        ops_wake_run(gateway, target.org, target.run_id);
    return change.verdict;
}

Result run_edit_in(Tx *tx, const char *run_id, EditFunction *function, void *context) {
    Change change = {{tx_org(tx), run_id}, function, context};
    TRY(edits_apply(tx, (void *const[]){&change}, 1, NULL));
    return change.verdict;
}

bool failure_is_passing(Result result) {
    return failure_is_transient(result);
}
