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

/* A page being filled, from one org's rows after another's. */
typedef struct {
    int64_t time;     /* with `key`, the place of the row to continue after */
    const char *key;  /* NULL to start at the first row */
    int64_t room;     /* how many more rows fit */
    const char *last; /* the last row taken, as "ORG/TIME/KEY" */
    bool more;        /* a row did not fit */
} ListPage;

#define ONE_ROW (&(ListPage){.room = 1})
/* A paged statement's $1, $2 and $3. */
#define PAGE_PARAMS(page) (page)->time, (page)->key, (page)->room + 1

/* As db_list(), while the page has room. After the cells, the statement has a column with "TIME/KEY". */
MUST_USE Result db_list_page(Db *db, const char *org, const Statement *statement, Params params,
                             const Cell *cells, ListPage *page, Json *array);
