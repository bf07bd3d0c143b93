#include "gateway/ops/edit_rows.h"

EditedOp *edit_slot(RunEdit *edit, const char *id) {
    EditedOp *slot = map_get(edit->ops, bytes_of(id));
    if (!slot) {
        slot = NEW(edit->arena, EditedOp);
        map_put(edit->ops, bytes_of(id), slot);
    }
    return slot;
}

OpRecord *edit_take_in(RunEdit *edit, const OpRecord *read) {
    EditedOp *slot = edit_slot(edit, read->id);
    if (!slot->exists)
        *slot = (EditedOp){*read, *read, .exists = true, .stored = true};
    return &slot->record;
}

Result edit_find_op(RunEdit *edit, const char *id, OpRecord **op) {
    if (!map_get(edit->ops, bytes_of(id))) {
        Rows rows;
        ops_find(edit->tx, TEXTS(edit->run.id), TEXTS(id), &rows);
        TRY(tx_flush(edit->tx));
        if (rows.count > 0)
            edit_take_in(edit, ops_from_rows(&rows).items);
    }
    EditedOp *slot = edit_slot(edit, id);
    *op = slot->exists ? &slot->record : NULL;
    return ok();
}

Result edit_require_op(RunEdit *edit, const char *id, OpRecord **op) {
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
        PUSH(edit->arena, ops, edit_take_in(edit, &open.items[i]));
    return ok();
}

OpRecord *edit_add_op(RunEdit *edit, const OpRecord *op) {
    EditedOp *slot = edit_slot(edit, op->id);
    *slot = (EditedOp){*op, .exists = true};
    slot->record.run_id = edit->run.id;
    slot->record.number = ++edit->run.op_count;
    edit->run.open_ops++;
    edit->changed = true;
    edit_touch(edit, &slot->record);
    return &slot->record;
}

void edit_touch(RunEdit *edit, OpRecord *op) {
    EditedOp *slot = (EditedOp *)op;
    if (!slot->unsaved)
        PUSH(edit->arena, &edit->unsaved, slot);
    slot->unsaved = true;
}

void edit_check_by(RunEdit *edit, int64_t time) {
    if (edit->run.state != RUN_ACTIVE || edit->run.check_at <= time)
        return;
    edit->run.check_at = time;
    edit->changed = true;
}

void edit_gather_writes(RunEdit *edit, Inserts *inserts) {
    for (size_t i = 0; i < edit->unsaved.count; i++) {
        EditedOp *slot = edit->unsaved.items[i];
        if (slot->stored)
            op_update(edit->tx, &slot->row, &slot->record);
        else
            PUSH(edit->arena, &inserts->ops, slot->record);
        slot->row = slot->record;
        slot->stored = true;
        slot->unsaved = false;
    }
    for (size_t i = 0; i < edit->new_artifacts.count; i++)
        PUSH(edit->arena, &inserts->artifacts, edit->new_artifacts.items[i]);
    edit->unsaved.items = NULL;
    edit->unsaved.count = 0;
    edit->new_artifacts = (Artifacts){0};
}

void inserts_queue(Tx *tx, const Inserts *inserts) {
    ops_insert(tx, inserts->ops);
    artifacts_insert(tx, inserts->artifacts);
}

void edit_save(RunEdit *edit) {
    Inserts inserts = {0};
    edit_gather_writes(edit, &inserts);
    inserts_queue(edit->tx, &inserts);
}
