/* Listings that go straight from a statement to a reply. The statement's columns are the first fields of a
 * DOCUMENT table (lib/wire/reply.h), in order, and a NULL is left out. Both db_ functions yield. */
#pragma once

#include "lib/store/db.h"
#include "lib/wire/reply.h"

/* Runs the statement in `org` and appends each row to `array`, in whose arena the rows are put. */
MUST_USE Result db_list(Db *db, const char *org, const Statement *statement, Params params,
                        const Shape *shape, Json *array);

/* Where a row stands in its list: lists are ordered by time, and then by key. */
typedef struct {
    int64_t time;
    const char *key;    /* may be NULL, if the time alone decides or the list is of one org */
    const char *cursor; /* names this place to the list's reader */
} RowPlace;

/* One org's share of a page. */
typedef struct {
    const char *org;
    const char *cursor; /* of the row to continue after; NULL to start at the first */
    int64_t time;       /* with `key`, that cursor taken apart, where it is "ORG/TIME/KEY" */
    const char *key;
    int64_t wanted; /* how many rows to read at most */
    Arena *arena;   /* for the rows and their places */
    Json *rows;
    LIST(RowPlace) places;
    bool cut_short; /* the reader took fewer, though more follow; only for a list of one org */
} ListPage;

void page_add(ListPage *page, const Json *row, RowPlace place);
/* For reading one row through a list's statement. */
ListPage page_of_one(Arena *arena, const char *org);

/* A paged statement's $1, $2 and $3. */
#define PAGE_PARAMS(page) (page)->time, (page)->key, (page)->wanted

/* As db_list(), for a page. The statement has one more column, the last, with "TIME/KEY". */
MUST_USE Result db_list_page(Db *db, const Statement *statement, Params params, const Shape *shape,
                             ListPage *page);
