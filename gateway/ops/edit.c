#include "gateway/ops/edit.h"

#include "policy/lifecycle.h"

#include <sys/param.h>

/* If the gateway that should wake a run dies, a sweeper does it after this long. */
enum { WAKE_BACKSTOP_MS = 2000 };
/* How far the database's clock may be past that of an optimistic edit. */
enum { CLOCK_SLACK_MS = 250 };

typedef struct EditedOp {
    OpRecord record; /* first, so that a record's address is this one's */
    OpRecord row;    /* as it is stored; without an id if it is not */
    bool unsaved;
} EditedOp;

/* Makes the slot if need be. An op whose slot stays empty is known not to exist. */
static EditedOp *slot_for(RunEdit *edit, const char *id) {
    EditedOp *slot = map_get(edit->ops, bytes_of(id));
    if (!slot) {
        slot = NEW(edit->arena, EditedOp);
        map_put(edit->ops, bytes_of(id), slot);
    }
    return slot;
}

/* What this transaction has made of an op wins over a later read of its row. */
static const OpRecord *take_in(RunEdit *edit, const OpRecord *read) {
    EditedOp *slot = slot_for(edit, read->id);
    if (!slot->record.id)
        *slot = (EditedOp){.record = *read, .row = *read};
    return &slot->record;
}

static RunEdit *add_edit(Map *edits, Tx *tx, const Run *run) {
    Arena *arena = tx_arena(tx);
    RunEdit *edit = NEW(arena, RunEdit);
    *edit = (RunEdit){tx, arena, *run, run->read_at, .stored = *run, .ops = map_new_in(arena)};
    map_put(edits, bytes_of(run->id), edit);
    return edit;
}

Map *edits_presume(Tx *tx, RunPresumption *presumed) {
    const Run *run = presumed->run;
    presumed->until = MIN(run->read_at + CLOCK_SLACK_MS, run_ends_at(run));
    run_presume(tx, presumed);
    Map *edits = map_new_in(tx_arena(tx));
    RunEdit *edit = add_edit(edits, tx, run);
    slot_for(edit, presumed->op_id);
    if (presumed->op)
        take_in(edit, presumed->op);
    return edits;
}

Result edits_read(Tx *tx, const EditTarget *const *targets, size_t count, Map **edits) {
    Arena *arena = tx_arena(tx);
    Texts run_ids = {0}, op_run_ids = {0}, op_ids = {0};
    for (size_t i = 0; i < count; i++) {
        if (!texts_contain(run_ids, targets[i]->run_id))
            PUSH(arena, &run_ids, targets[i]->run_id);
        if (targets[i]->op_id) {
            PUSH(arena, &op_run_ids, targets[i]->run_id);
            PUSH(arena, &op_ids, targets[i]->op_id);
        }
    }
    Rows run_rows, op_rows = {0};
    runs_lock(tx, run_ids, &run_rows);
    if (op_ids.count > 0)
        ops_find(tx, op_run_ids, op_ids, &op_rows);
    TRY(tx_flush(tx));

    *edits = map_new_in(arena);
    Runs runs = runs_from_rows(&run_rows);
    for (size_t i = 0; i < runs.count; i++)
        add_edit(*edits, tx, &runs.items[i]);
    for (size_t i = 0; i < op_ids.count; i++) {
        RunEdit *edit = map_get(*edits, bytes_of(op_run_ids.items[i]));
        if (edit)
            slot_for(edit, op_ids.items[i]);
    }
    OpRecords ops = ops_from_rows(&op_rows);
    for (size_t i = 0; i < ops.count; i++) {
        RunEdit *edit = map_get(*edits, bytes_of(ops.items[i].run_id));
        if (edit)
            take_in(edit, &ops.items[i]);
    }
    return ok();
}

/* Queues the edit's updates of ops, and adds its new rows to those that are inserted together. */
static void gather(RunEdit *edit, OpRecords *new_ops, Artifacts *new_artifacts) {
    for (size_t i = 0; i < edit->unsaved.count; i++) {
        EditedOp *slot = edit->unsaved.items[i];
        if (slot->row.id)
            op_update(edit->tx, &slot->row, &slot->record);
        else
            PUSH(edit->arena, new_ops, slot->record);
        slot->row = slot->record;
        slot->unsaved = false;
    }
    for (size_t i = 0; i < edit->new_artifacts.count; i++)
        PUSH(edit->arena, new_artifacts, edit->new_artifacts.items[i]);
    edit->unsaved.items = NULL;
    edit->unsaved.count = 0;
    edit->new_artifacts = (Artifacts){0};
}

void edit_save(RunEdit *edit) {
    OpRecords ops = {0};
    Artifacts artifacts = {0};
    gather(edit, &ops, &artifacts);
    ops_insert(edit->tx, ops);
    artifacts_insert(edit->tx, artifacts);
}

static bool has_changed(const RunEdit *edit) {
    return edit->ops_changed || !IDENTICAL(&edit->stored, &edit->run);
}

void edits_write(Tx *tx, const Map *edits) {
    OpRecords ops = {0};
    Artifacts artifacts = {0};
    for (MapCursor at = {0}; map_next(edits, &at);) {
        RunEdit *edit = at.value;
        if (edit->wake)
            edit_check_by(edit, edit->now + WAKE_BACKSTOP_MS);
        gather(edit, &ops, &artifacts);
        if (has_changed(edit))
            run_update(tx, &edit->stored, &edit->run);
    }
    ops_insert(tx, ops);
    artifacts_insert(tx, artifacts);
}

bool edit_was_written(const RunEdit *edit, const char *op_id, const OpRecord **op) {
    const EditedOp *slot = op_id ? map_get(edit->ops, bytes_of(op_id)) : NULL;
    *op = slot && slot->record.id ? &slot->record : NULL;
    return has_changed(edit);
}

Result edit_find_op(RunEdit *edit, const char *id, const OpRecord **op) {
    if (!map_get(edit->ops, bytes_of(id))) {
        Rows rows;
        ops_find(edit->tx, TEXTS(edit->run.id), TEXTS(id), &rows);
        TRY(tx_flush(edit->tx));
        if (rows.count > 0)
            take_in(edit, ops_from_rows(&rows).items);
    }
    const EditedOp *slot = slot_for(edit, id);
    *op = slot->record.id ? &slot->record : NULL;
    return ok();
}

Result edit_require_op(RunEdit *edit, const char *id, const OpRecord **op) {
    TRY(edit_find_op(edit, id, op));
    return *op ? ok() : op_missing(edit->run.id, id);
}

Result edit_open_ops(RunEdit *edit, EditedOps *ops) {
    *ops = (EditedOps){0};
    if (edit->run.open_ops == 0)
        return ok();
    edit_save(edit);
    OpRecords open;
    TRY(ops_open(edit->tx, edit->run.id, &open));
    for (size_t i = 0; i < open.count; i++)
        PUSH(edit->arena, ops, take_in(edit, &open.items[i]));
    return ok();
}

const OpRecord *edit_add_op(RunEdit *edit, const OpRecord *draft) {
    OpRecord *op = edit_change_op(edit, &slot_for(edit, draft->id)->record);
    *op = *draft;
    op->run_id = edit->run.id;
    op->number = ++edit->run.op_count;
    edit->run.open_ops++;
    return op;
}

OpRecord *edit_change_op(RunEdit *edit, const OpRecord *op) {
    EditedOp *slot = (EditedOp *)op;
    if (!slot->unsaved)
        PUSH(edit->arena, &edit->unsaved, slot);
    slot->unsaved = edit->ops_changed = true;
    return &slot->record;
}

void edit_check_by(RunEdit *edit, int64_t time) {
    if (edit->run.state == RUN_ACTIVE && time < edit->run.check_at)
        edit->run.check_at = time;
}

static Manifest windows_of(const Run *run) {
    return (Manifest){.max_runtime_ms = run->max_runtime_ms,
                      .expires_at = run->manifest_expires_at,
                      .grace_ms = run->grace_ms};
}

static int64_t time_paused(const Run *run) {
    return run->paused_ms + (run->paused_at ? run->read_at - run->paused_at : 0);
}

int64_t run_ends_at(const Run *run) {
    Manifest windows = windows_of(run);
    return lifecycle_run_ends_at(&windows, run->claimed_at, time_paused(run));
}

Result run_check_time(const Run *run) {
    Manifest windows = windows_of(run);
    return lifecycle_check_run(&windows, run->claimed_at, time_paused(run), run->read_at);
}
