/* Lists that go through the caller's orgs one after another, a page at a time. */
#pragma once

#include "gateway/ops/access.h"
#include "store/row_json.h"

/* The start of such a route's query. */
typedef struct {
    const char *cursor;
    int64_t limit;
} PageQuery;

// clang-format off
#define PAGE_FIELDS \
    {TEXT_FIELD("cursor", PageQuery, cursor), .help = "The nextCursor of the page before."}, \
    LIMIT_FIELD(PageQuery)
// clang-format on

/* For a list with no filters. */
extern const Shape page_query_shape;

/* Splits a cursor of the form "NAME/TIME/KEY". */
MUST_USE Result cursor_split(Arena *arena, const char *cursor, const char **name, int64_t *time,
                             const char **key);

typedef Result OrgLister(Request *request, const char *org, ListPage *page, Json *rows);
MUST_USE Result reply_page_of_orgs(Request *request, Texts orgs, const char *member, OrgLister *list);
