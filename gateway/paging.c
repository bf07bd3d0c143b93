#include "gateway/paging.h"

#include <string.h>

static const Field page_query_fields[] = {PAGE_FIELDS, {0}};
const Shape page_query_shape = {sizeof(PageQuery), page_query_fields};

static Result bad_cursor(void) {
    return fail(REASON_INVALID_REQUEST, "cursor: give the nextCursor of the page before");
}

Result cursor_split(Arena *arena, const char *cursor, const char **name, int64_t *time, const char **key) {
    const char *first = strchr(cursor, '/'), *second = first ? strchr(first + 1, '/') : NULL;
    if (!second || !second[1])
        return bad_cursor();
    *name = text_from(arena, (Bytes){cursor, (size_t)(first - cursor)});
    *key = second + 1;
    return cursor_number(text_from(arena, (Bytes){first + 1, (size_t)(second - first - 1)}), time);
}

Result reply_page_of_orgs(Request *request, Texts orgs, const char *member, OrgLister *list) {
    const PageQuery *query = request->query;
    ListPage page = {.room = query->limit};
    size_t at = 0;
    if (query->cursor) {
        const char *org = NULL;
        TRY(cursor_split(request->arena, query->cursor, &org, &page.time, &page.key));
        while (at < orgs.count && !text_equal(orgs.items[at], org))
            at++;
        if (at == orgs.count)
            return bad_cursor();
    }
    Json *rows = json_new_array(request->arena);
    for (; at < orgs.count && !page.more; at++) {
        TRY(list(request, orgs.items[at], &page, rows));
        page.key = NULL;
    }
    return reply_page(request, member, rows, page.more ? page.last : NULL);
}
