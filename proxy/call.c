#include "proxy/call_private.h"

#include "proxy/selector.h"

#include <string.h>

#define AUDIT_VALUES_MAX 100
#define AUDIT_VALUE_SIZE_MAX 256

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

/* Appends to *encoded, which may be NULL. */
static Result fill_parameters(Arena *arena, TextPairs pairs, const TemplateValues *values,
                              const char **encoded) {
    for (size_t i = 0; i < pairs.count; i++) {
        Bytes value;
        TRY(template_fill(arena, pairs.items[i].value, TEMPLATE_TEXT, values, &value));
        if (value.data)
            *encoded = url_query_add(arena, *encoded, pairs.items[i].key, value);
    }
    return ok();
}

static Result fill_body(Arena *arena, const ToolRequest *request, const TemplateValues *values, Call *call) {
    if (request->form.count) {
        const char *form = "";
        TRY(fill_parameters(arena, request->form, values, &form));
        call->body = bytes_of(form);
        call_add_default_header(arena, call, "Content-Type", "application/x-www-form-urlencoded");
    } else if (request->body) {
        Json *body;
        TRY(template_fill_json(arena, request->body, values, &body));
        call_add_default_header(arena, call, "Content-Type", "application/json");
        bool as_text = json_type(body) == JSON_STRING &&
                       !http_media_type_is_json(http_header(call->headers, "Content-Type"));
        call->body = as_text ? body->text : body ? json_compact(arena, body) : BYTES("{}");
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

static ToolCase choose_case(const ToolRequest *request, const Json *input) {
    for (size_t i = 0; i < request->cases.count; i++) {
        ToolCase variant = request->cases.items[i];
        if (failed(schema_check(variant.schema, input, "input")))
            continue;
        variant.url = variant.url ? variant.url : request->url;
        variant.query = variant.query.count ? variant.query : request->query;
        return variant;
    }
    return (ToolCase){.url = request->url, .query = request->query, .paging = request->paging};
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
static void respell_numbers(Arena *arena, Json *value) {
    for (size_t i = 0; i < json_count(value); i++)
        respell_numbers(arena, json_at(value, i));
    if (value->type == JSON_NUMBER && json_fits_double(arena, value))
        value->text = json_new_double(arena, json_double(value))->text;
}

static Result fill_key(Arena *arena, TemplateValues values, Call *call) {
    Json *input = json_clone(arena, call->input);
    respell_numbers(arena, input);
    values.input = input;
    return fill_whole(arena, call->tool->idempotency_key, TEMPLATE_TEXT, &values, &call->idempotency_key);
}

Result call_from_input(Arena *arena, const Tool *tool, const Json *input, const char *request_id,
                       Call *call) {
    const ToolRequest *request = tool->request;
    if (!request)
        return fail(REASON_INVALID_REQUEST, "%s is an HTTP profile; use http_request with it.", tool->name);
    TRY(schema_check(tool->schema, input, "input"));
    *call = (Call){
        .tool = tool, .effect = tool->effect, .method = request->method, .input = json_clone(arena, input)};
    schema_complete(arena, tool->schema, call->input);
    Json *own = json_new_object(arena);
    json_set_text(own, "id", request_id);
    TemplateValues values = {.input = call->input, .call = own, .vars = tool->vars};
    ToolCase variant = choose_case(request, call->input);
    call->paging = variant.paging;
    const char *url = NULL;
    TRY(fill_whole(arena, variant.url, TEMPLATE_URL, &values, &url));
    TRY(url_parse(arena, url, &call->url));
    TRY(fill_parameters(arena, variant.query, &values, &call->url.query));
    TRY(call_fill_headers(arena, request->headers, &values, call));
    TRY(fill_body(arena, request, &values, call));
    call_add_default_header(arena, call, "Accept", "application/json");
    if (tool->idempotency_key)
        TRY(fill_key(arena, values, call));
    return call_check_destination(arena, call);
}

Result call_set_id(Arena *arena, Call *call, const char *request_id) {
    return call->tool->uses_call_id ? call_from_input(arena, call->tool, call->input, request_id, call)
                                    : ok();
}

static void add_audit_values(Arena *arena, Json *values, const Json *found) {
    for (size_t i = 0; found->type == JSON_ARRAY && i < found->count; i++)
        add_audit_values(arena, values, json_at(found, i));
    if (found->type != JSON_STRING && found->type != JSON_NUMBER)
        return;
    Bytes text = found->text;
    if (text.size > 0 && text.size <= AUDIT_VALUE_SIZE_MAX && strlen(text.data) == text.size &&
        values->count < AUDIT_VALUES_MAX)
        json_append(values, json_new_bytes(arena, text));
}

Json *call_audit_keys(Arena *arena, const Call *call, const Json *body) {
    if (call->tool->audit_keys.count == 0)
        return NULL;
    Json *both = json_new_object(arena), *keys = json_new_object(arena);
    json_set(both, "input", call->input);
    json_set(both, "body", body);
    for (size_t i = 0; i < call->tool->audit_keys.count; i++) {
        TextPair key = call->tool->audit_keys.items[i];
        JsonList found = selector_find(arena, key.value, both);
        Json *values = json_new_array(arena);
        for (size_t each = 0; each < found.count; each++)
            add_audit_values(arena, values, found.items[each]);
        if (values->count > 0)
            json_set(keys, key.key, values);
    }
    return keys->count > 0 ? keys : NULL;
}
