#include "proxy/reply.h"

#include "lib/base/clock.h"
#include "policy/spelling.h"
#include "proxy/charset.h"
#include "proxy/fault.h"
#include "proxy/links.h"
#include "proxy/selector.h"

#include <string.h>
#include <strings.h>
#include <time.h>

#define PARSED_MAX ((size_t)(8 * MIB))
#define CURSOR_MAX ((size_t)MIB)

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
    AUTO_ARENA Arena *scratch = arena_new();
    bool needs_decoding =
        http_media_type_is_json(content_type) || charset_declared(scratch, content_type, (Bytes){0});
    return !needs_fields(tool) && tool->reply.faults.count == 0 && !(tool->redact.patterns && needs_decoding);
}

/* A body goes through stages, each of which may make a new copy of it. Two copies are alive at most. */
typedef struct {
    Arena *arena;
    const Call *call;
    const Scrubber *scrubber;
    VendorReply *reply;
    size_t room;
    Bytes given;
    Buffer current; /* has no data while the body is still as it was given */
    Buffer next;
} Cleaner;

static Bytes current(const Cleaner *cleaner) {
    return cleaner->current.data ? buffer_bytes(&cleaner->current) : cleaner->given;
}

static Buffer *begin_copy(Cleaner *cleaner) {
    buffer_free(&cleaner->next);
    cleaner->next = buffer_new(cleaner->room - cleaner->current.size);
    return &cleaner->next;
}

static Result keep_copy(Cleaner *cleaner) {
    if (cleaner->next.overflowed)
        return fail_plainly(REASON_TOO_LARGE);
    buffer_free(&cleaner->current);
    cleaner->current = cleaner->next;
    cleaner->current.limit = cleaner->room;
    cleaner->next = buffer_new(0);
    return ok();
}

static size_t count_secrets(const Scrubber *scrubber, Bytes text) {
    return scrub_into(scrubber, text, &(Buffer){0});
}

static bool hides_other_than_ascii(const Redaction *redaction) {
    const Texts lists[] = {redaction->drop, redaction->mask};
    for (size_t list = 0; list < COUNT(lists); list++)
        for (size_t i = 0; i < lists[list].count; i++)
            if (!spelling_is_ascii(lists[list].items[i]))
                return true;
    return false;
}

/* Under a wrong label, what is to be hidden would become other letters, which anyone could turn back. */
static bool conversion_disguises(const Cleaner *cleaner, Bytes converted) {
    const Redaction *redaction = &cleaner->call->tool->redact;
    Bytes given = cleaner->given;
    size_t secrets = count_secrets(cleaner->scrubber, given);
    if (secrets > 0 && count_secrets(cleaner->scrubber, converted) < secrets)
        return true;
    size_t matches = redact_into(redaction->patterns, given, &(Buffer){0});
    if (matches > 0 && redact_into(redaction->patterns, converted, &(Buffer){0}) < matches)
        return true;
    /* UTF-16 and ISO-2022 can pass for UTF-8, but for these two bytes. */
    return hides_other_than_ascii(redaction) && utf8_valid(given) && !memchr(given.data, '\0', given.size) &&
           !memchr(given.data, '\x1b', given.size);
}

static Result convert(Cleaner *cleaner, const char *content_type) {
    const char *charset = charset_declared(cleaner->arena, content_type, cleaner->given);
    if (!charset)
        return ok();
    if (!charset_convert(charset, cleaner->given, begin_copy(cleaner)))
        return cleaner->next.overflowed ? fail_plainly(REASON_TOO_LARGE) : ok();
    if (conversion_disguises(cleaner, buffer_bytes(&cleaner->next)))
        return ok();
    HttpHeaders given = cleaner->reply->headers;
    cleaner->reply->headers = (HttpHeaders){0};
    for (size_t i = 0; i < given.count; i++) {
        HttpHeader header = given.items[i];
        if (text_equal(header.name, "content-type"))
            header.value = charset_relabel(cleaner->arena, header.value);
        PUSH(cleaner->arena, &cleaner->reply->headers, header);
    }
    return keep_copy(cleaner);
}

static bool keep_last(void *context, Bytes value) {
    *(Bytes *)context = value;
    return true;
}

static Result last_scalar(const Cleaner *cleaner, const char *selector, const Json **scalar) {
    AUTO_ARENA Arena *scratch = arena_new();
    Bytes last = {0};
    if (selector)
        selection_visit(selection_at_root(scratch, TEXTS(selector)), current(cleaner), keep_last, &last);
    JsonToken token = json_first_token(last);
    if (!token.type || json_token_is_container(&token))
        return ok();
    if (last.size > CURSOR_MAX)
        return fail(REASON_INVALID_REPLY, "In the reply from %s, %s is too long for a cursor.",
                    cleaner->call->url.authority, selector);
    return json_parse(cleaner->arena, last, (Json **)scalar);
}

/* Faults and cursors are read before the list of fields to keep, which is written for the rows. */
static Result read_json(Cleaner *cleaner) {
    const Call *call = cleaner->call;
    VendorReply *reply = cleaner->reply;
    reply->fault = fault_find(cleaner->arena, call->tool->reply.faults, current(cleaner));
    if (call->paging) {
        TRY(last_scalar(cleaner, call->paging->next, &reply->page_end.next));
        TRY(last_scalar(cleaner, call->paging->more, &reply->page_end.more));
    }
    redact_keep(&call->tool->redact, &cleaner->current);
    reply->form = BODY_JSON;
    return ok();
}

static Result read_text(Cleaner *cleaner) {
    const Redaction *redaction = &cleaner->call->tool->redact;
    cleaner->reply->fault =
        fault_find_in_xml(cleaner->arena, cleaner->call->tool, cleaner->scrubber, current(cleaner));
    /* Fields cannot be found in text, so text cannot be shown. */
    if (current(cleaner).size == 0 || redaction_names_fields(redaction))
        return ok();
    if (scrub_into(cleaner->scrubber, current(cleaner), begin_copy(cleaner)) > 0)
        TRY(keep_copy(cleaner));
    if (redact_into(redaction->patterns, current(cleaner), begin_copy(cleaner)))
        TRY(keep_copy(cleaner));
    cleaner->reply->form = utf8_valid(current(cleaner)) ? BODY_TEXT : BODY_BINARY;
    return ok();
}

static const Json *pick(const Cleaner *cleaner, const ToolReplyField *field) {
    Bytes found = {0};
    for (size_t i = 0; !found.data && i < field->from.count; i++)
        found = selector_first(field->from.items[i], current(cleaner), field->type);
    return found.data ? json_new_encoded(cleaner->arena, found) : field->fallback;
}

static Result rebuild(Cleaner *cleaner) {
    const Call *call = cleaner->call;
    const ToolReply *rules = &call->tool->reply;
    Json *rebuilt = json_new_object(cleaner->arena);
    for (size_t i = 0; i < rules->fields.count; i++) {
        const ToolReplyField *field = &rules->fields.items[i];
        const Json *value = pick(cleaner, field);
        if (!value && field->required)
            return fail(REASON_INVALID_REPLY, "The reply from %s lacks %s.", call->url.authority,
                        field->from.items[0]);
        json_set(rebuilt, field->name, value);
    }
    json_write(begin_copy(cleaner), rebuilt);
    return keep_copy(cleaner);
}

/* A large body that needs no reading is passed on as the vendor wrote it. */
static bool worth_parsing(const Call *call, const char *content_type, Bytes body) {
    if (!reply_can_stream(call->tool, "application/json") || call->paging)
        return true;
    Bytes start = bytes_trim(body);
    bool looks_like_it = call->input && (bytes_starts_with(start, "{") || bytes_starts_with(start, "["));
    return (body.size <= PARSED_MAX || call->tool->audit_keys.count > 0) &&
           (looks_like_it || http_media_type_is_json(content_type));
}

static Result clean(Cleaner *cleaner, const char *content_type) {
    const Call *call = cleaner->call;
    const Tool *tool = call->tool;
    VendorReply *reply = cleaner->reply;
    TRY(convert(cleaner, content_type));
    bool empty = bytes_trim(current(cleaner)).size == 0;
    bool parsing = !empty && worth_parsing(call, content_type, current(cleaner));
    Result parsed = parsing
                        ? redact_json(&tool->redact, cleaner->scrubber, current(cleaner), begin_copy(cleaner))
                        : fail_plainly(REASON_INVALID_REPLY);
    if (parsed.reason == REASON_TOO_LARGE)
        return parsed;
    if (succeeded(parsed))
        TRY(keep_copy(cleaner));
    TRY(succeeded(parsed) ? read_json(cleaner) : read_text(cleaner));
    if (reply->fault || (tool->reply.faults.count && reply->status >= 400))
        return fault_verdict(cleaner->arena, call->url.authority, reply->status, reply->fault,
                             reply->retry_after_ms);
    if (reply->status >= 300 || (empty && (tool->reply.fields.count == 0 || reply->status == 204)))
        return ok();
    /* The parser's own message is not used: it may quote the reply. */
    if (failed(parsed) &&
        (needs_fields(tool) || (parsing && call->input && http_media_type_is_json(content_type))))
        return fail(REASON_INVALID_REPLY, "The reply from %s is not valid JSON.", call->url.authority);
    if (tool->reply.fields.count > 0)
        TRY(rebuild(cleaner));
    if (!call->paging)
        return ok();
    if (call->paging->rows && reply->form == BODY_JSON)
        reply->page_end.rows =
            (int64_t)json_count_encoded(json_find_encoded(current(cleaner), call->paging->rows));
    return paging_next(cleaner->arena, call, &reply->page_end, &reply->next_page);
}

Result reply_read_body(Arena *arena, const Call *call, const Scrubber *scrubber, const char *content_type,
                       Bytes body, size_t room, VendorReply *reply) {
    Cleaner cleaner = {arena, call, scrubber, reply, room, body};
    Result verdict = clean(&cleaner, content_type);
    if (verdict.reason == REASON_TOO_LARGE)
        reply->form = BODY_NONE;
    if (reply->form != BODY_NONE)
        reply->content = cleaner.current.data ? buffer_take(&cleaner.current, arena) : body;
    if (reply->form == BODY_JSON)
        reply->audit_keys = call_audit_keys(arena, call, reply->content);
    buffer_free(&cleaner.current);
    buffer_free(&cleaner.next);
    return verdict;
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
    const Json *body = reply->form == BODY_JSON ? json_new_encoded(arena, reply->content)
                                                : json_new_bytes(arena, reply->content);
    json_set(result, "body", body ? body : json_new_null(arena));
    if (hash_present(reply->file.hash)) {
        json_set_int(result, "bodySize", reply->file.size);
        json_set_hash(result, "bodyHash", reply->file.hash);
        json_set_text(result, "contentType", reply->file.content_type);
        json_set_text(result, "path", call->save_as);
    }
    json_set(result, "fault", reply->fault);
    json_set(result, "nextPage", reply->next_page);
    if (reply->retry_after_ms > 0)
        json_set_int(result, "retryAfterMs", reply->retry_after_ms);
    return result;
}
