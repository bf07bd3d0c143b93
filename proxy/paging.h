/* Paging: what an agent puts into a tool's input to get the rows that follow. Pure. */
#pragma once

#include "proxy/call.h"

/* What a reply says of the pages after it. */
typedef struct {
    int64_t rows;     /* how many items are at paging.rows */
    const Json *next; /* the last value that paging.next selects; may be NULL */
    const Json *more; /* the same for paging.more */
    const char *link; /* the Link header's next URL; may be NULL */
} PageEnd;

/* For a call that has paging. *next_page is NULL after the last page. Fails with invalid_reply if more
 * follows and the tool cannot ask for it, since the rows so far would pass for all of them. */
MUST_USE Result paging_next(Arena *arena, const Call *call, const PageEnd *end, Json **next_page);
/* The default of the input `start`, or NULL. Where defaults are not filled in, it is what the vendor assumes.
 */
const Json *paging_first(const Tool *tool, const ToolPaging *paging);
