#include "proxy/paging.h"

static int64_t rows_at(const Json *body, const char *pointer) {
    return (int64_t)json_count(json_find(body, pointer));
}

Json *paging_next(Arena *arena, const Call *call, const Json *body) {
    const ToolPaging *paging = call->paging;
    if (!paging)
        return NULL;
    int64_t rows = rows_at(body, paging->rows), next;
    if (rows == 0 || rows < json_int_or(json_get(call->input, paging->size), INT64_MAX) ||
        __builtin_add_overflow(json_int_or(json_get(call->input, paging->start), 0), rows, &next))
        return NULL;
    Json *page = json_new_object(arena);
    json_set_int(page, paging->start, next);
    return page;
}
