#include "gateway/frame/paging.h"

#include <inttypes.h>
#include <string.h>

static const Field page_query_fields[] = {PAGE_FIELDS, {0}};
const Shape page_query_shape = {sizeof(PageQuery), page_query_fields};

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

/* Splits a cursor of the form "ORG/TIME/KEY". */
static Result cursor_split(Arena *arena, const char *cursor, const char **name, int64_t *time,
                           const char **key) {
    const char *first = strchr(cursor, '/'), *second = first ? strchr(first + 1, '/') : NULL;
    if (!second || !second[1])
        return bad_cursor();
    *name = text_from(arena, (Bytes){cursor, (size_t)(first - cursor)});
    *key = second + 1;
    return cursor_number(text_from(arena, (Bytes){first + 1, (size_t)(second - first - 1)}), time);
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
static void merge(PagedRows *kept, const ListPage *page, const Json *rows, PageOrder order) {
    for (size_t i = 0; i < page->places.count; i++) {
        RowPlace place = page->places.items[i];
        size_t at = kept->count;
        while (at > 0 && comes_before(place, kept->items[at - 1].place, order))
            at--;
        if (at == kept->room)
            continue;
        kept->count += kept->count < kept->room;
        memmove(&kept->items[at + 1], &kept->items[at], (kept->count - at - 1) * sizeof *kept->items);
        const Json *row = json_at(rows, i);
        kept->items[at] =
            (PagedRow){rows->arena == kept->arena ? row : json_clone(kept->arena, row),
                       {place.time, text_copy(kept->arena, place.key), text_copy(kept->arena, place.cursor)}};
    }
    kept->cut_short = page->cut_short;
}

/* Moves to the org and the place in it that a PAGE_BY_ORG cursor names. */
static Result resume_in_org(Arena *arena, Texts orgs, ListPage *page, size_t *at) {
    const char *org = NULL;
    TRY(cursor_split(arena, page->cursor, &org, &page->time, &page->key));
    while (*at < orgs.count && !text_equal(orgs.items[*at], org))
        ++*at;
    return *at < orgs.count ? ok() : bad_cursor();
}

Result page_read(Request *request, Arena *arena, const Pager *pager, Json **reply) {
    Texts orgs = pager->orgs.count ? pager->orgs : request->orgs;
    bool by_org = pager->order == PAGE_BY_ORG;
    size_t limit = (size_t)pager->limit, at = 0;
    /* One row more than the page shows whether another page follows. */
    PagedRows kept = {arena, NEW_ARRAY(arena, PagedRow, limit + 1), .room = limit + 1};
    ListPage start = {.cursor = pager->cursor};
    if (by_org && start.cursor)
        TRY(resume_in_org(arena, orgs, &start, &at));
    for (; at < orgs.count && !(by_org && kept.count == kept.room); at++) {
        AUTO_ARENA Arena *scratch = arena_new();
        Json *rows = json_new_array(orgs.count == 1 ? arena : scratch);
        ListPage page = start;
        page.wanted = (int64_t)(kept.room - (by_org ? kept.count : 0));
        TRY(pager->list(request, orgs.items[at], &page, rows));
        merge(&kept, &page, rows, pager->order);
        if (by_org)
            start = (ListPage){0};
    }
    *reply = json_new_object(arena);
    Json *shown = json_set_array(*reply, pager->member);
    for (size_t i = 0; i < kept.count && i < limit; i++)
        json_append(shown, kept.items[i].json);
    if (kept.count > limit || kept.cut_short)
        json_set_text(*reply, "nextCursor", kept.items[shown->count - 1].place.cursor);
    return ok();
}

Result reply_paged(Request *request, const Pager *pager) {
    Json *reply = NULL;
    TRY(page_read(request, request->arena, pager, &reply));
    return reply_json(request, 200, reply);
}

Result reply_page_of_orgs(Request *request, Texts orgs, const char *member, OrgLister *list) {
    const PageQuery *query = request->query;
    return reply_paged(request, &(Pager){member, list, PAGE_BY_ORG, query->cursor, query->limit, orgs});
}
