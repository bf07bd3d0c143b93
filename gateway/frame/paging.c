#include "gateway/frame/paging.h"

#include <inttypes.h>
#include <string.h>

const Shape page_query_shape = SHAPE(PageQuery, PAGE_FIELDS);

static Result bad_cursor(void) {
    return fail(REASON_INVALID_REQUEST, "cursor: give the nextCursor of the page before");
}

Result cursor_number(const char *cursor, int64_t *number) {
    *number = 0;
    if (cursor && (!text_to_int(cursor, number) || *number < 0))
        return bad_cursor();
    return ok();
}

const char *number_cursor(Arena *arena, int64_t number) {
    return text_format(arena, "%" PRId64, number);
}

typedef struct {
    const Json *json;
    RowPlace place;
} PagedRow;

/* The first rows of all that have been read, in order. */
typedef struct {
    Arena *arena;
    PagedRow *items;
    size_t count;
    size_t room;
    bool cut_short;
} PagedRows;

static bool comes_before(RowPlace one, RowPlace other, PageOrder order) {
    int sign = (one.time > other.time) - (one.time < other.time);
    if (sign == 0 && one.key && other.key)
        sign = strcmp(one.key, other.key);
    return order == PAGE_ASCENDING ? sign < 0 : order == PAGE_DESCENDING && sign > 0;
}

/* Of rows in another arena, only one that gets in is copied, so a page costs about the same memory however
 * many orgs there are. */
static void merge(PagedRows *kept, const ListPage *page, PageOrder order) {
    for (size_t i = 0; i < page->places.count; i++) {
        RowPlace place = page->places.items[i];
        size_t at = kept->count;
        while (at > 0 && comes_before(place, kept->items[at - 1].place, order))
            at--;
        if (at == kept->room)
            continue;
        kept->count += kept->count < kept->room;
        memmove(&kept->items[at + 1], &kept->items[at], (kept->count - at - 1) * sizeof *kept->items);
        const Json *row = json_at(page->rows, i);
        kept->items[at] =
            (PagedRow){page->arena == kept->arena ? row : json_clone(kept->arena, row),
                       {place.time, text_copy(kept->arena, place.key), text_copy(kept->arena, place.cursor)}};
    }
    kept->cut_short = page->cut_short;
}

/* Moves to the org, and the place in it, that a cursor of the form "ORG/TIME/KEY" names. */
static Result resume_in_org(Arena *arena, Texts orgs, ListPage *page, size_t *at) {
    const char *first = strchr(page->cursor, '/'), *second = first ? strchr(first + 1, '/') : NULL;
    if (!second || !second[1])
        return bad_cursor();
    page->key = second + 1;
    TRY(cursor_number(text_from(arena, (Bytes){first + 1, (size_t)(second - first - 1)}), &page->time));
    while (*at < orgs.count &&
           !bytes_is((Bytes){page->cursor, (size_t)(first - page->cursor)}, orgs.items[*at]))
        ++*at;
    return *at < orgs.count ? ok() : bad_cursor();
}

Result page_read(Request *request, PageOrder order, PageQuery query, Json *rows, const char **next) {
    Arena *arena = rows->arena;
    Texts orgs = request->orgs;
    bool by_org = order == PAGE_BY_ORG;
    size_t limit = (size_t)query.limit, at = 0;
    /* One row more than the page shows whether another page follows. */
    PagedRows kept = {arena, NEW_ARRAY(arena, PagedRow, limit + 1), .room = limit + 1};
    ListPage start = {.cursor = query.cursor};
    if (by_org && start.cursor)
        TRY(resume_in_org(arena, orgs, &start, &at));
    for (; at < orgs.count && !(by_org && kept.count == kept.room); at++) {
        AUTO_ARENA Arena *scratch = arena_new();
        ListPage page = start;
        page.org = orgs.items[at];
        page.arena = orgs.count == 1 ? arena : scratch;
        page.rows = json_new_array(page.arena);
        page.wanted = (int64_t)(kept.room - (by_org ? kept.count : 0));
        TRY(request->route->list(request, &page));
        merge(&kept, &page, order);
        if (by_org)
            start = (ListPage){0};
    }
    for (size_t i = 0; i < kept.count && i < limit; i++)
        json_append(rows, kept.items[i].json);
    *next = kept.count > limit || kept.cut_short ? kept.items[rows->count - 1].place.cursor : NULL;
    return ok();
}

Result reply_list(Request *request) {
    const Route *route = request->route;
    Json *rows = json_new_array(request->arena), *reply = reply_around(request, rows);
    const char *next = NULL;
    if (route->order != PAGE_WHOLE)
        TRY(page_read(request, route->order, *(const PageQuery *)request->query, rows, &next));
    for (size_t i = 0; route->order == PAGE_WHOLE && i < request->orgs.count; i++)
        TRY(route->list(request,
                        &(ListPage){.org = request->orgs.items[i], .arena = rows->arena, .rows = rows}));
    json_set_text(reply, "nextCursor", next);
    return reply_json(request, 200, reply);
}
