#include "proxy/call_private.h"
#include "proxy/parameters.h"

#include <string.h>

/* Defaults and "$each" can make a request many times the size of its input. */
#define FILLED_MAX ((size_t)(64 * MIB))

static Result check_filled(const Arena *arena, const TemplateValues *values) {
    if (arena_size(arena) <= values->arena_max)
        return ok();
    return fail(REASON_TOO_LARGE, "input: the tool's defaults and templates make more than %zu MiB of it",
                (size_t)(FILLED_MAX / MIB));
}

void call_add_default_header(Arena *arena, Call *call, const char *name, const char *value) {
    if (!http_header(call->headers, name))
        PUSH(arena, &call->headers, (HttpHeader){name, value});
}

Result call_add_header(Arena *arena, Call *call, const char *name, Bytes value) {
    if (!http_header_value_valid(value))
        return fail(REASON_INVALID_REQUEST,
                    "The value for the header %s must not hold a line break or control character.", name);
    PUSH(arena, &call->headers, (HttpHeader){name, value.data});
    return ok();
}

Result call_fill_headers(Arena *arena, TextPairs headers, const TemplateValues *values, Call *call) {
    for (size_t i = 0; i < headers.count; i++) {
        Bytes value;
        TRY(template_fill(arena, headers.items[i].value, TEMPLATE_TEXT, values, &value));
        if (value.data)
            TRY(call_add_header(arena, call, headers.items[i].key, value));
    }
    return ok();
}

static Result fill_body(Arena *arena, const ToolRequest *request, const TemplateValues *values, Call *call) {
    if (request->form.count) {
        const char *form = "";
        TRY(parameters_encode(arena, call->tool, request->form, values, &form));
        call->body = bytes_of(form);
        call_add_default_header(arena, call, "Content-Type", "application/x-www-form-urlencoded");
    } else if (request->body) {
        Json *body;
        TRY(template_fill_json(arena, request->body, values, &body));
        /* An optional body that is left out is not an empty object, which might replace a record. */
        if (!body && json_text(request->body) && call->tool->input_dialect == DIALECT_JSON_SCHEMA)
            return ok();
        call_add_default_header(arena, call, "Content-Type", "application/json");
        bool as_text = json_type(body) == JSON_STRING &&
                       !http_media_type_is_json(http_header(call->headers, "Content-Type"));
        AUTO_BUFFER Buffer written = buffer_new(FILLED_MAX);
        if (!as_text)
            json_write(&written, body ? body : json_new_object(arena));
        TRY(buffer_check(&written, "The request's body"));
        call->body = as_text ? body->text : buffer_take(&written, arena);
    }
    return ok();
}

Result call_check_destination(Arena *arena, const Call *call) {
    const Tool *tool = call->tool;
    if (strlen(url_text(arena, &call->url)) > URL_SIZE_MAX)
        return fail(REASON_TOO_LARGE, "The URL would be past the limit of %zu bytes.", URL_SIZE_MAX);
    if (!text_equal(call->url.origin, tool->base.origin))
        return fail(REASON_INVALID_REQUEST, "The request would leave %s.", tool->base.origin);
    if (!tool->allow_private_address &&
        (!tool->base.secure || (tool->auth.token_url && !tool->token_url.secure)))
        return fail(
            REASON_ADDRESS_NOT_ALLOWED,
            "%s uses plain HTTP, which needs a private address and allowPrivateAddress in its definition.",
            tool->name);
    return ok();
}

static Result choose_case(const ToolRequest *request, const Json *input, ToolCase *chosen) {
    for (size_t i = 0; i < request->cases.count; i++) {
        *chosen = request->cases.items[i];
        Result fits = schema_check(chosen->schema, input, "input");
        if (fits.reason == REASON_INVALID_REQUEST)
            continue;
        chosen->url = chosen->url ? chosen->url : request->url;
        chosen->query = chosen->query.count ? chosen->query : request->query;
        return fits;
    }
    *chosen = (ToolCase){.url = request->url, .query = request->query, .paging = request->paging};
    return ok();
}

static Result fill_whole(Arena *arena, const char *template, TemplateKind kind, const TemplateValues *values,
                         const char **text) {
    Bytes filled;
    TRY(template_fill(arena, template, kind, values, &filled));
    if (!filled.data || strlen(filled.data) != filled.size)
        return fail(REASON_INVALID_REQUEST, "input: a value that the request needs is null or holds U+0000");
    *text = filled.data;
    return ok();
}

/* 1042, 1042.0 and 1.042e3 name one invoice. A number that no double holds keeps its digits. */
static const Json *respell_numbers(Arena *arena, const Json *value) {
    if (value->type == JSON_NUMBER && json_fits_double(arena, value))
        return json_new_double(arena, json_double(value));
    if (json_count(value) == 0)
        return value;
    Json *copy = json_clone_top(arena, value);
    for (size_t i = 0; i < copy->count; i++)
        copy->items[i].value = (Json *)respell_numbers(arena, copy->items[i].value);
    return copy;
}

static Result fill_key(Arena *arena, TemplateValues values, Call *call) {
    AUTO_ARENA Arena *scratch = arena_new();
    values.input = respell_numbers(scratch, call->input);
    const char *key = NULL;
    TRY(fill_whole(scratch, call->tool->idempotency_key, TEMPLATE_TEXT, &values, &key));
    call->idempotency_key = text_copy(arena, key);
    return ok();
}

Result call_to_server(Arena *arena, const Tool *tool, Call *call) {
    *call = (Call){.tool = tool, .effect = tool->effect, .method = "POST", .url = tool->base};
    TemplateValues values = {.vars = tool->vars, .arena_max = arena_size(arena) + FILLED_MAX};
    TRY(call_fill_headers(arena, tool->mcp->headers, &values, call));
    return call_check_destination(arena, call);
}

static Result call_from_arguments(Arena *arena, const Tool *tool, const Json *input, Call *call) {
    TRY(schema_check(tool->schema, input, "input"));
    *call = (Call){.tool = tool, .effect = tool->effect};
    if (tool->mcp->url)
        TRY(call_to_server(arena, tool, call));
    TemplateValues values = {.vars = tool->vars, .arena_max = arena_size(arena) + FILLED_MAX};
    values.input = call->input = schema_complete(arena, tool->schema, input, values.arena_max);
    TRY(check_filled(arena, &values));
    call->body = json_compact(arena, call->input);
    call->audit_keys = call_audit_keys(arena, call, (Bytes){0});
    return tool->idempotency_key ? fill_key(arena, values, call) : ok();
}

Result call_from_input(Arena *arena, const Tool *tool, const Json *input, const char *request_id,
                       Call *call) {
    const ToolRequest *request = tool->request;
    if (tool->mcp)
        return call_from_arguments(arena, tool, input, call);
    if (!request)
        return fail(REASON_INVALID_REQUEST, "%s is an HTTP profile; use http_request with it.", tool->name);
    TRY(schema_check(tool->schema, input, "input"));
    size_t arena_max = arena_size(arena) + FILLED_MAX;
    *call = (Call){.tool = tool,
                   .effect = tool->effect,
                   .method = request->method,
                   .input = schema_complete(arena, tool->schema, input, arena_max)};
    Json *own = json_new_object(arena);
    json_set_text(own, "id", request_id);
    TemplateValues values = {.input = call->input, .call = own, .vars = tool->vars, .arena_max = arena_max};
    TRY(check_filled(arena, &values));
    ToolCase variant;
    TRY(choose_case(request, call->input, &variant));
    call->paging = variant.paging;
    const char *url = NULL;
    TRY(fill_whole(arena, variant.url, TEMPLATE_URL, &values, &url));
    TRY(url_parse(arena, url, &call->url));
    TRY(parameters_encode(arena, tool, variant.query, &values, &call->url.query));
    TRY(call_fill_headers(arena, request->headers, &values, call));
    TRY(fill_body(arena, request, &values, call));
    TRY(call_fill_files(arena, &values, call));
    TRY(check_filled(arena, &values));
    call_add_default_header(arena, call, "Accept", "application/json");
    if (tool->idempotency_key)
        TRY(fill_key(arena, values, call));
    call->audit_keys = call_audit_keys(arena, call, (Bytes){0});
    return call_check_destination(arena, call);
}

Result call_set_id(Arena *arena, Call *call, const char *request_id) {
    return call_from_input(arena, call->tool, call->input, request_id, call);
}
