#include "proxy/reply.h"

#include "base/clock.h"
#include "proxy/links.h"
#include "proxy/selector.h"
#include "proxy/xml.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define PARSED_MAX ((size_t)(8 * MIB))
#define FAULT_TEXT_MAX 2000

int64_t retry_after_ms(const char *header, int64_t now) {
    int64_t seconds;
    if (!header)
        return -1;
    if (text_to_int(header, &seconds))
        return seconds < 0 ? -1 : seconds > 86400 ? DAY_MS : seconds * SECOND_MS;
    struct tm date = {0};
    const char *end = strptime(header, "%a, %d %b %Y %H:%M:%S GMT", &date);
    if (!end || *end)
        return -1;
    int64_t wait = timegm(&date) * SECOND_MS - now;
    return wait < 0 ? 0 : wait > DAY_MS ? DAY_MS : wait;
}

static Bytes clean_text(Arena *arena, const Call *call, const Scrubber *scrubber, Bytes text) {
    return redact_text(arena, call->tool->redact.patterns, scrub_text(arena, scrubber, text));
}

/* A cookie is a credential that the scrubber does not know, and the rest describe bytes that have changed. */
static bool header_is_shown(const char *name) {
    Texts hidden = TEXTS("set-cookie", "set-cookie2", "authorization", "content-encoding", "content-md5",
                         "content-digest", "digest", "accept-ranges", "alt-svc");
    return http_token_valid(name) && !header_is_reserved(name) && !texts_contain(hidden, name);
}

void reply_read_head(Arena *arena, const Call *call, const Scrubber *scrubber, int status,
                     HttpHeaders headers, VendorReply *reply) {
    *reply = (VendorReply){.status = status};
    for (size_t i = 0; call->paging && !reply->page_end.link && i < headers.count; i++)
        if (strcasecmp(headers.items[i].name, "Link") == 0)
            reply->page_end.link = link_header_next(
                arena, clean_text(arena, call, scrubber, bytes_of(headers.items[i].value)).data);
    for (size_t i = 0; !call->input && i < headers.count; i++) {
        const char *name =
            text_lower(arena, scrub_text(arena, scrubber, bytes_of(headers.items[i].name)).data);
        Bytes value = clean_text(arena, call, scrubber, bytes_of(headers.items[i].value));
        if (header_is_shown(name) && http_header_value_valid(value))
            PUSH(arena, &reply->headers, (HttpHeader){name, value.data});
    }
}

static bool needs_fields(const Tool *tool) {
    return redaction_names_fields(&tool->redact) || tool->reply.fields.count > 0;
}

bool reply_can_stream(const Tool *tool, const char *content_type) {
    return !needs_fields(tool) && tool->reply.faults.count == 0 &&
           !(tool->redact.patterns && http_media_type_is_json(content_type));
}

/* The shallowest plain value under that name, in any letter case. */
static const Json *find_named(const Json *value, const char *name) {
    for (size_t i = 0; value->type == JSON_OBJECT && i < value->count; i++) {
        const Json *member = value->items[i].value;
        if (strcasecmp(value->items[i].key.data, name) == 0 &&
            (member->type == JSON_STRING || member->type == JSON_NUMBER))
            return member;
    }
    const Json *found = NULL;
    for (size_t i = 0; !found && i < json_count(value); i++)
        found = find_named(value->items[i].value, name);
    return found;
}

static void set_brief(Json *fault, const char *name, const Json *value) {
    if (!value || value->text.size == 0 || json_get(fault, name))
        return;
    Bytes brief = bytes_slice(value->text, 0, FAULT_TEXT_MAX);
    json_set_bytes(fault, name, bytes_slice(brief, 0, utf8_whole_prefix(brief)));
}

static bool says_something(const Json *value) {
    return json_count(value) > 0 || json_truth(value) || json_bytes(value).size > 0;
}

static Json *find_fault(Arena *arena, Texts selectors, const Json *body) {
    Json *fault = NULL;
    for (size_t i = 0; i < selectors.count; i++) {
        JsonList found = selector_find(arena, selectors.items[i], body);
        if (found.count == 0 || !says_something(found.items[0]))
            continue;
        const Json *report = found.items[0];
        fault = fault ? fault : json_new_object(arena);
        if (report->type == JSON_STRING)
            set_brief(fault, json_get(fault, "message") ? "detail" : "message", report);
        set_brief(fault, "code", find_named(report, "code"));
        set_brief(fault, "message", find_named(report, "message"));
        set_brief(fault, "detail", find_named(report, "detail"));
    }
    return fault;
}

static const Json *last_found(Arena *arena, const char *selector, const Json *body) {
    JsonList found = selector ? selector_find(arena, selector, body) : (JsonList){0};
    return found.count ? found.items[found.count - 1] : NULL;
}

/* Faults and cursors are read before the list of fields to keep, which is written for the rows. */
static void clean_json(Arena *arena, const Call *call, const Scrubber *scrubber, Json *body,
                       VendorReply *reply) {
    const Tool *tool = call->tool;
    Redaction removing = tool->redact;
    removing.keep = (Texts){0};
    scrub_json(arena, scrubber, body);
    redact_json(arena, &removing, body);
    reply->fault = find_fault(arena, tool->reply.faults, body);
    if (call->paging) {
        reply->page_end.next = last_found(arena, call->paging->next, body);
        reply->page_end.more = last_found(arena, call->paging->more, body);
    }
    redact_json(arena, &(Redaction){.keep = tool->redact.keep}, body);
}

static const Json *pick(Arena *arena, const ToolReplyField *field, const Json *body) {
    for (size_t i = 0; i < field->from.count; i++) {
        JsonList found = selector_find(arena, field->from.items[i], body);
        for (size_t each = 0; each < found.count; each++)
            if (!field->type || found.items[each]->type == field->type)
                return found.items[each];
    }
    return field->fallback;
}

static Result rebuild(Arena *arena, const Call *call, VendorReply *reply) {
    const ToolReply *rules = &call->tool->reply;
    Json *rebuilt = json_new_object(arena);
    for (size_t i = 0; i < rules->fields.count; i++) {
        const ToolReplyField *field = &rules->fields.items[i];
        const Json *value = pick(arena, field, reply->body);
        if (!value && field->required)
            return fail(REASON_INVALID_REPLY, "The reply from %s lacks %s.", call->url.authority,
                        field->from.items[0]);
        json_set(rebuilt, field->name, value);
    }
    reply->body = rebuilt;
    return ok();
}

static Result fault_verdict(Arena *arena, const Call *call, const VendorReply *reply) {
    Texts parts = {0};
    for (size_t i = 0; i < json_count(reply->fault); i++)
        PUSH(arena, &parts, json_at(reply->fault, i)->text.data);
    const char *said = parts.count ? text_format(arena, ": %s", texts_join(arena, parts, "; ")) : ".";
    const char *host = call->url.authority;
    if (reply->status == 429)
        return fail(REASON_RATE_LIMITED,
                    "%s is throttling calls; wait %lld ms and try again. It answered 429%s", host,
                    (long long)reply->retry_after_ms, said);
    if (reply->status == 401)
        return fail(REASON_VENDOR_AUTH_FAILED,
                    "%s refused the credential, which an operator must check. It answered 401%s", host, said);
    return fail(REASON_VENDOR_ERROR, "%s answered %d%s%s", host, reply->status,
                reply->status < 400 ? " with a fault" : "", said);
}

/* Parsing costs many times a body's size, so a large one that needs no reading stays text. */
static bool worth_parsing(const Call *call, const char *content_type, Bytes body) {
    if (!reply_can_stream(call->tool, "application/json") || call->paging)
        return true;
    Bytes start = bytes_trim(body);
    bool looks_like_it = call->input && (bytes_starts_with(start, "{") || bytes_starts_with(start, "["));
    return body.size <= PARSED_MAX && (looks_like_it || http_media_type_is_json(content_type));
}

Result reply_read_body(Arena *arena, const Call *call, const Scrubber *scrubber, const char *content_type,
                       Bytes body, VendorReply *reply) {
    const Tool *tool = call->tool;
    bool empty = bytes_trim(body).size == 0, parsing = !empty && worth_parsing(call, content_type, body);
    Json *parsed = NULL;
    if (parsing &&
        succeeded(json_parse_within(arena, utf8_repair(arena, body), JSON_GIVEN_DEPTH_MAX, &parsed))) {
        clean_json(arena, call, scrubber, parsed, reply);
        reply->body = parsed;
    } else {
        Json *xml = tool->reply.faults.count && !empty ? xml_as_json(arena, body) : NULL;
        if (xml)
            clean_json(arena, call, scrubber, xml, reply);
        /* Fields cannot be found in text, so text cannot be shown. */
        if (body.size > 0 && !redaction_names_fields(&tool->redact))
            reply->text = clean_text(arena, call, scrubber, body);
    }
    if (reply->fault || (tool->reply.faults.count && reply->status >= 400))
        return fault_verdict(arena, call, reply);
    if (reply->status >= 300 || (empty && (tool->reply.fields.count == 0 || reply->status == 204)))
        return ok();
    /* The parser's own message is not used: it may quote the reply. */
    if (!reply->body &&
        (needs_fields(tool) || (parsing && call->input && http_media_type_is_json(content_type))))
        return fail(REASON_INVALID_REPLY, "The reply from %s is not valid JSON.", call->url.authority);
    if (tool->reply.fields.count > 0)
        TRY(rebuild(arena, call, reply));
    if (!call->paging)
        return ok();
    if (call->paging->rows)
        reply->page_end.rows = (int64_t)json_count(json_find(reply->body, call->paging->rows));
    return paging_next(arena, call, &reply->page_end, &reply->next_page);
}

Bytes reply_content(Arena *arena, const VendorReply *reply) {
    return reply->body ? json_compact(arena, reply->body) : reply->text.data ? reply->text : BYTES("");
}

Json *reply_encode(Arena *arena, const Call *call, const VendorReply *reply) {
    Json *result = json_new_object(arena);
    json_set_int(result, "status", reply->status);
    Json *headers = call->input ? NULL : json_set_object(result, "headers");
    for (size_t i = 0; headers && i < reply->headers.count; i++) {
        HttpHeader header = reply->headers.items[i];
        const char *earlier = json_get_text(headers, header.name);
        json_set_text(headers, header.name,
                      earlier ? text_format(arena, "%s, %s", earlier, header.value) : header.value);
    }
    const Json *body = reply->body ? reply->body : json_new_bytes(arena, reply->text);
    json_set(result, "body", body ? body : json_new_null(arena));
    json_set(result, "fault", reply->fault);
    json_set(result, "nextPage", reply->next_page);
    if (reply->retry_after_ms > 0)
        json_set_int(result, "retryAfterMs", reply->retry_after_ms);
    return result;
}
