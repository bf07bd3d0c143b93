/* For listings that go straight from a statement to a reader: a table says what each column is called. */
#pragma once

#include "lib/store/db.h"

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

/* Where a row stands in its list: lists are ordered by time, and then by key. */
typedef struct {
    int64_t time;
    const char *key;    /* may be NULL, if the time alone decides or the list is of one org */
    const char *cursor; /* names this place to the list's reader */
} RowPlace;

/* One org's share of a page. */
typedef struct {
    const char *cursor; /* of the row to continue after; NULL to start at the first */
    int64_t time;       /* with `key`, that cursor taken apart, where it is "ORG/TIME/KEY" */
    const char *key;
    int64_t wanted;        /* how many rows to read at most */
    bool cut_short;        /* the reader took fewer, though more follow; only for a list of one org */
    LIST(RowPlace) places; /* of those that were read */
} ListPage;

void page_add(ListPage *page, Json *rows, const Json *row, RowPlace place);

#define ONE_ROW (&(ListPage){.wanted = 1})
/* A paged statement's $1, $2 and $3. */
#define PAGE_PARAMS(page) (page)->time, (page)->key, (page)->wanted

/* As db_list(), for a page. After the cells, the statement has a column with "TIME/KEY". */
MUST_USE Result db_list_page(Db *db, const char *org, const Statement *statement, Params params,
                             const Cell *cells, ListPage *page, Json *array);
