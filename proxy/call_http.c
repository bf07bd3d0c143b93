#include "proxy/call_private.h"
#include "proxy/model_api.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define TEXT_TYPE "text/plain; charset=utf-8"

bool call_header_allowed(const Tool *tool, const char *given) {
    /* Servers in the style of CGI read '_' as '-'. */
    char name[128] = {0};
    if (!http_token_valid(given) || strlen(given) >= sizeof name)
        return false;
    for (size_t i = 0; given[i]; i++)
        name[i] = (char)(given[i] == '_' ? '-' : tolower((unsigned char)given[i]));
    const char *own[] = {"Authorization", tool->auth.name, tool->auth.timestamp_header};
    if (header_is_reserved(name) || texts_contain_any_case((Texts){own, COUNT(own)}, name) ||
        texts_contain_any_case((Texts){own, COUNT(own)}, given))
        return false;
    for (size_t i = 0; tool->profile && i < tool->profile->headers.count; i++)
        if (texts_contain_any_case(TEXTS(name, given), tool->profile->headers.items[i].key))
            return false;
    if (tool->profile && tool->profile->caller_headers.count)
        return texts_contain_any_case(tool->profile->caller_headers, given);
    if (tool->profile && tool->profile->model)
        return model_header_allowed(name) && !strchr(given, '_');
    /* Each could act as someone else, or undo the limits on method, path and host, or cut a reply so that
     * what is scrubbed from the whole escapes in parts. */
    static const char *const risky[] = {
        "cookie",       "forwarded",     "x-forwarded-",      "x-real-ip",
        "x-host",       "x-http-method", "x-method-override", "x-original-",
        "x-rewrite-",   "x-api-key",     "api-key",           "x-auth-",
        "x-amz-",       "range",         "if-range",          "base-url-override",
        "nango-proxy-", "retries",       "retry-on"};
    for (size_t i = 0; i < COUNT(risky); i++)
        if (text_starts_with(name, risky[i]))
            return false;
    return true;
}

/* What is common to a profile and a bare URL. */
static Result take_callers_parts(Arena *arena, const Op *op, Call *call) {
    call->method = op->method;
    bool safe = texts_contain(TEXTS("GET", "HEAD", "OPTIONS"), op->method);
    ToolEffect declared = call->tool->effect;
    call->effect = declared == TOOL_EXPORT || declared == TOOL_MODEL ? declared
                   : safe                                            ? TOOL_READ
                                                                     : TOOL_WRITE;
    for (size_t i = 0; i < op->headers.count; i++) {
        TextPair header = op->headers.items[i];
        if (!call_header_allowed(call->tool, header.key))
            return fail(REASON_INVALID_REQUEST, "headers: %.80s is not yours to set; leave it out.",
                        header.key);
        TRY(call_add_header(arena, call, header.key, bytes_of(header.value)));
    }
    TRY(call_take_files(arena, op, call));
    if (json_type(op->body) <= JSON_NULL)
        return ok();
    call->given_body = op->body;
    bool text = op->body->type == JSON_STRING;
    call->body = text ? op->body->text : json_compact(arena, op->body);
    call_add_default_header(arena, call, "Content-Type", text ? TEXT_TYPE : "application/json");
    return ok();
}

static Result check_path(Arena *arena, const char *path) {
    Bytes rest = {path, strcspn(path, "?")}, decoded;
    if (*path != '/' || path[1] == '/' || !percent_decode(arena, rest, &decoded))
        return fail(REASON_INVALID_REQUEST,
                    "path: must start with one / and be percent-encoded, as in /v1/items?q=a%%20b");
    for (Bytes segment; bytes_split(&rest, '/', &segment);)
        if (!url_segment_is_plain(arena, segment))
            return fail(REASON_INVALID_REQUEST, "path: must not have a step such as \"..\", in any encoding");
    return ok();
}

static bool within_prefixes(Texts prefixes, const char *path) {
    for (size_t i = 0; i < prefixes.count; i++) {
        const char *prefix = prefixes.items[i];
        if (text_starts_with(path, prefix) &&
            (text_ends_with(prefix, "/") || strchr("/?", path[strlen(prefix)])))
            return true;
    }
    return prefixes.count == 0;
}

static Result check_query(Arena *arena, const Tool *tool, const char *query) {
    Bytes rest = bytes_of(query);
    for (Bytes pair, name; tool->auth.type == AUTH_QUERY && query && bytes_split(&rest, '&', &pair);) {
        pair.size = strcspn(pair.data, "=&");
        if (percent_decode(arena, pair, &name) && strcasecmp(name.data, tool->auth.name) == 0)
            return fail(REASON_INVALID_REQUEST, "path: the parameter %s is not yours to set; leave it out.",
                        tool->auth.name);
    }
    return ok();
}

/* Escapes what a URL may not hold as it is, such as the braces that some proxies would expand. */
static const char *escape_strays(Arena *arena, const char *path) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
        if (*at <= ' ' || *at >= 0x7f || strchr("\"#<>\\^`{|}", *at))
            buffer_printf(&out, "%%%02X", *at);
        else
            buffer_append_byte(&out, (char)*at);
    }
    return buffer_take(&out, arena).data;
}

Result call_from_profile(Arena *arena, const Tool *tool, const Op *op, Call *call) {
    const ToolProfile *profile = tool->profile;
    if (!profile)
        return fail(REASON_INVALID_REQUEST, "%s is a tool; use tool_call with it.", tool->name);
    *call = (Call){.tool = tool};
    const char *path = escape_strays(arena, op->url_path && *op->url_path ? op->url_path : "/");
    TRY(check_path(arena, path));
    if (!texts_contain(profile->methods, op->method))
        return fail(REASON_TOOL_NOT_ALLOWED, "%s allows only %s.", tool->name,
                    texts_join(arena, profile->methods, ", "));
    if (!within_prefixes(profile->path_prefixes, path))
        return fail(REASON_TOOL_NOT_ALLOWED, "%s allows only paths under %s.", tool->name,
                    texts_join(arena, profile->path_prefixes, ", "));
    int kept = (int)strlen(tool->base.path) - text_ends_with(tool->base.path, "/");
    TRY(url_parse(arena, text_format(arena, "%s%.*s%s", tool->base.origin, kept, tool->base.path, path),
                  &call->url));
    TRY(check_query(arena, tool, call->url.query));
    TRY(call_fill_headers(arena, profile->headers, &(TemplateValues){.vars = tool->vars}, call));
    TRY(take_callers_parts(arena, op, call));
    return call_check_destination(arena, call);
}

static Result call_from_url(Arena *arena, const Manifest *manifest, const Op *op, Call *call) {
    static const Tool bare = {.timeout_ms = TOOL_TIMEOUT_DEFAULT_MS,
                              .retries = TOOL_RETRIES_DEFAULT,
                              .rate_limit.backoff_ms = 1000};
    *call = (Call){.tool = &bare, .address_ranges = manifest->allowed_address_ranges};
    if (text_equal(op->method, "CONNECT") || text_equal(op->method, "TRACE"))
        return fail(REASON_INVALID_REQUEST, "method: %s is not supported", op->method);
    TRY(url_parse(arena, op->url, &call->url));
    if (!domains_allow(manifest->allowed_domains, call->url.host, call->url.port))
        return fail(REASON_NETWORK_NOT_ALLOWED, "%s is not among the manifest's allowedDomains.",
                    call->url.authority);
    TRY(check_path(arena, call->url.path));
    return take_callers_parts(arena, op, call);
}

/* The file is decoded as the op's own arguments are, so it takes the same fields. */
static Result follow_reference(Arena *arena, Bytes content, Op *op) {
    Bytes text;
    Json *stored;
    TRY(text_from_saved(arena, content, &text));
    TRY(json_parse(arena, text, &stored));
    if (stored->type != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "must hold a JSON object");
    Texts of_the_op = TEXTS("profile", "url", "requestRef", "bodyFile", "saveAs");
    for (size_t i = 0; i < of_the_op.count; i++)
        if (json_get(stored, of_the_op.items[i]))
            return fail(REASON_INVALID_REQUEST, "%s: belongs in the op, not in the file", of_the_op.items[i]);
    json_set_text(stored, "saveAs", op->save_as);
    json_set_text(stored, "profile", op->tool);
    json_set_text(stored, "url", op->url);
    return shape_decode(arena, op_spec(op->kind)->args, stored, op);
}

static Result build(Arena *arena, const Manifest *manifest, Tools tools, const Op *op,
                    Bytes referenced_request, Call *call) {
    const char *name = op->tool;
    const Tool *tool = name ? tools_find(tools, name) : NULL;
    if (name && (!tool || !manifest_allows_tool(manifest, name)))
        return fail(REASON_TOOL_NOT_ALLOWED, "The manifest has no tool or profile named %s.", name);
    if (tool && !OP_TAKES(op_spec(op->kind), method))
        return call_from_input(arena, tool, op->body, "pending", call);
    if (op_spec(op->kind)->network != OP_NETWORK_GATEWAY)
        return fail(REASON_INVALID_REQUEST, "Only tool_call and http_request reach a vendor.");
    Op request = *op;
    if (request.reference)
        TRY(in_context(follow_reference(arena, referenced_request, &request), "requestRef"));
    return tool ? call_from_profile(arena, tool, &request, call)
                : call_from_url(arena, manifest, &request, call);
}

Result call_prepare(Arena *arena, const Manifest *manifest, Tools tools, const Op *op,
                    Bytes referenced_request, Call *call) {
    TRY(build(arena, manifest, tools, op, referenced_request, call));
    /* Only a definition can say that a reply is a file, and so is not masked. */
    if (op->save_as && manifest->redact_patterns)
        return fail(REASON_TOOL_NOT_ALLOWED,
                    "saveAs: the manifest's redactPatterns cannot be applied to a file; leave it out, or "
                    "use a tool that fetches files.");
    if (manifest->redact_patterns & ~call->tool->redact.patterns) {
        Tool *stricter = NEW(arena, Tool);
        *stricter = *call->tool;
        stricter->redact.patterns |= manifest->redact_patterns;
        call->tool = stricter;
    }
    return ok();
}

/* Read as a form, or in another character set, JSON can hold values that a rule never saw. */
static bool keeps_json_as_it_is(const char *content_type) {
    for (const char *at = content_type; (at = strcasestr(at, "charset")); at++)
        if (strncasecmp(at, "charset=utf-8", 13) != 0 && strncasecmp(at, "charset=\"utf-8\"", 15) != 0)
            return false;
    Bytes type = bytes_trim((Bytes){content_type, strcspn(content_type, ";")});
    return text_equal(content_type, TEXT_TYPE) ||
           (http_media_type_is_json(content_type) && !strchr(content_type, ',') &&
            !memchr(type.data, ' ', type.size) && !strcasestr(content_type, "urlencoded"));
}

void call_describe(const Call *call, Facts *facts) {
    facts->tool_effect = tool_effect_names[call->effect];
    facts->untrusted = call->tool->untrusted;
    facts->host = call->url.host;
    facts->method = call->method;
    facts->url_path = call->url.path;
    facts->url_query = call->input ? NULL : call->url.query;
    facts->referenced_body = call->given_body;
    if (facts->sent_paths.count + facts->saved_paths.count == 0) { /* there is no workspace to look in */
        facts->sent_paths = call->files;
        facts->saved_paths = (Texts){(const char **)&call->save_as, call->save_as != NULL};
    }
    facts->reply_max = call->tool->reply.max_bytes;
    facts->body_is_file = !call->input && call->files.count > 0;
    for (size_t i = 0; call->given_body && i < call->headers.count; i++) {
        HttpHeader header = call->headers.items[i];
        if (texts_contain_any_case(TEXTS("Content-Type", "Content_Type"), header.name))
            facts->body_mislabelled |= !keeps_json_as_it_is(header.value);
    }
}
