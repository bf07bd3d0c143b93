#include "proxy/paging.h"

#include "lib/wire/schema_ref.h"

static Bytes scalar_text(const Json *value) {
    return value && (value->type == JSON_STRING || value->type == JSON_NUMBER) ? value->text : (Bytes){0};
}

const Json *paging_first(const Tool *tool, const ToolPaging *paging) {
    const Json *start =
        json_get(json_get(schema_of_parts(tool->input, tool->input), "properties"), paging->start);
    return json_get(json_get(start, "default") ? start : schema_target(tool->input, start), "default");
}

static Json *count_on(Arena *arena, const Call *call, const PageEnd *end) {
    const ToolPaging *paging = call->paging;
    int64_t full = paging->size ? json_int_or(json_get(call->input, paging->size), INT64_MAX) : 1;
    int64_t step = paging->style == PAGING_PAGE ? 1 : end->rows, next;
    const Json *start = json_get(call->input, paging->start);
    start = json_type(start) > JSON_NULL ? start : paging_first(call->tool, paging);
    int64_t from = json_int_or(start, 0);
    if (step == 0 || (!json_truth(end->more) && (end->rows == 0 || end->rows < full)) ||
        (json_text(start) && !text_to_int(json_text(start), &from)) ||
        __builtin_add_overflow(from, step, &next))
        return NULL;
    return json_new_int(arena, next);
}

/* A vendor may write as text what the input takes as a number, and the other way round. */
static Json *as_input(Arena *arena, const Call *call, const Json *given) {
    const Schema *schema = schema_property(call->tool->schema, call->paging->start);
    if (!schema || succeeded(schema_check(schema, given, "")))
        return json_clone(arena, given);
    Json *other = json_new_bytes(arena, given->text);
    if (given->type == JSON_STRING &&
        (failed(json_parse(arena, given->text, &other)) || other->type != JSON_NUMBER))
        return json_clone(arena, given);
    return succeeded(schema_check(schema, other, "")) ? other : json_clone(arena, given);
}

/* Only the one parameter is taken from a link, so the next request is still the tool's own. */
static Result from_link(Arena *arena, const Call *call, const PageEnd *end, const Json **start) {
    const ToolPaging *paging = call->paging;
    const char *link = paging->next ? json_text(end->next) : end->link;
    if (!link || !*link)
        return ok();
    Url url;
    if (succeeded(url_resolve(arena, &call->url, link, &url)))
        *start = json_new_bytes(arena, url_query_get(arena, url.query, paging->parameter));
    return *start ? ok()
                  : fail(REASON_INVALID_REPLY, "The link to the next page from %s lacks the parameter %s.",
                         call->url.authority, paging->parameter);
}

Result paging_next(Arena *arena, const Call *call, const PageEnd *end, Json **next_page) {
    const ToolPaging *paging = call->paging;
    *next_page = NULL;
    if (json_type(end->more) == JSON_BOOL && !json_truth(end->more))
        return ok();
    const Json *start = NULL;
    if (paging->style == PAGING_LINK)
        TRY(from_link(arena, call, end, &start));
    else
        start = paging->style == PAGING_CURSOR ? end->next : count_on(arena, call, end);
    /* Some vendors mark the end by giving back the cursor that they were sent. */
    Bytes text = scalar_text(start);
    if (text.size == 0 || bytes_equal(text, scalar_text(json_get(call->input, paging->start))))
        return json_truth(end->more)
                   ? fail(REASON_INVALID_REPLY, "The reply from %s says that more follows, but not where.",
                          call->url.authority)
                   : ok();
    *next_page = json_new_object(arena);
    json_set(*next_page, paging->start, as_input(arena, call, start));
    return ok();
}
