/* Lists, a page at a time. A route's `list` reads one org's rows, and may yield. The one loop here goes
 * through the request's orgs and no others, puts their rows in order, and makes the cursor. A page takes
 * about the same memory however many orgs there are. */
#pragma once

#include "gateway/frame/gateway.h"

/* The query of a paged route starts with this. */
typedef struct {
    const char *cursor;
    int64_t limit;
} PageQuery;

// clang-format off
#define CURSOR_FIELD {TEXT_FIELD("cursor", PageQuery, cursor), .help = "The nextCursor of the page before."}
#define LIMIT_FIELD {INT_FIELD("limit", PageQuery, limit), .min = 1, .max = 1000, .fallback = 100}
#define PAGE_FIELDS CURSOR_FIELD, LIMIT_FIELD
// clang-format on

/* For a list with no filters. */
extern const Shape page_query_shape;

/* A cursor that is a number; NULL is 0. */
MUST_USE Result cursor_number(const char *cursor, int64_t *number);
const char *number_cursor(Arena *arena, int64_t number);

/* Answers as the route's `list` and `order` say. */
MUST_USE Result reply_list(Request *request);
/* For a handler that has more to do: one page of the route's list. *next is NULL if it is the last. */
MUST_USE Result page_read(Request *request, PageOrder order, PageQuery query, Json *rows, const char **next);
