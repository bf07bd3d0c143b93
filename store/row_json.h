/* For listings that go straight from a statement to a reader: a table says what each column is called. */
#pragma once

#include "store/db.h"

typedef enum { CELL_TEXT, CELL_INT, CELL_BOOL, CELL_TIME, CELL_HASH, CELL_TEXTS } CellKind;

/* One for each column, in order, ending with {0}. */
typedef struct {
    const char *name;
    CellKind kind;
} Cell;

/* Runs the statement in `org` and appends each row to `array`, in whose arena the rows are put. NULL columns
 * are left out. */
MUST_USE Result db_list(Db *db, const char *org, const Statement *statement, Params params, const Cell *cells,
                        Json *array);
