/* Lists, a page at a time. A route says how to read one org's rows; the one loop here goes through the
 * caller's orgs, puts their rows in order, and makes the cursor. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/row_json.h"

/* The start of such a route's query. */
typedef struct {
    const char *cursor;
    int64_t limit;
} PageQuery;

#define LIMIT_FIELD(Struct) \
    { INT_FIELD("limit", Struct, limit), .min = 1, .max = 1000, .fallback = 100 }
// clang-format off
#define PAGE_FIELDS \
    {TEXT_FIELD("cursor", PageQuery, cursor), .help = "The nextCursor of the page before."}, \
    LIMIT_FIELD(PageQuery)
// clang-format on

/* For a list with no filters. */
extern const Shape page_query_shape;

/* A cursor that is a number; NULL is 0. */
MUST_USE Result cursor_number(const char *cursor, int64_t *number);
const char *number_cursor(Arena *arena, int64_t number);

/* Gives page_add() the org's next rows, in the list's order. What it makes goes in `rows->arena`. */
typedef Result OrgLister(Request *request, const char *org, ListPage *page, Json *rows);

typedef enum {
    PAGE_ASCENDING, /* by RowPlace, over all the orgs */
    PAGE_DESCENDING,
    PAGE_BY_ORG, /* one org's rows after another's; cursors are "ORG/TIME/KEY" */
} PageOrder;

typedef struct {
    const char *member; /* the reply's array */
    OrgLister *list;
    PageOrder order;
    const char *cursor;
    int64_t limit;
    Texts orgs; /* if not the request's */
} Pager;

/* Makes {member: [...], "nextCursor": ...}. */
MUST_USE Result page_read(Request *request, Arena *arena, const Pager *pager, Json **reply);
MUST_USE Result reply_paged(Request *request, const Pager *pager);
/* PAGE_BY_ORG, for a query that starts with a PageQuery. */
MUST_USE Result reply_page_of_orgs(Request *request, Texts orgs, const char *member, OrgLister *list);
