/* Between edit.c and batch.c: the rows that an edit has read, and those that it has yet to write. */
#pragma once

#include "gateway/ops/edit.h"

typedef struct EditedOp {
    OpRecord record; /* first, so that a record's address is this one's */
    OpRecord row;    /* as it is stored */
    bool exists;
    bool stored;
    bool unsaved;
} EditedOp;

typedef struct {
    OpRecords ops;
    Artifacts artifacts;
} Inserts;

/* Makes the slot if need be. An op whose slot stays empty is known not to exist. */
EditedOp *edit_slot(RunEdit *edit, const char *id);
/* What this transaction has made of an op wins over a later read of its row. */
OpRecord *edit_take_in(RunEdit *edit, const OpRecord *read);
/* Queues the edit's updates, and adds its new rows to those that several edits insert together. */
void edit_gather_writes(RunEdit *edit, Inserts *inserts);
void inserts_queue(Tx *tx, const Inserts *inserts);
