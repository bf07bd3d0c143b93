#include "proxy/fault.h"

#include "proxy/selector.h"

#include <string.h>

#define FAULT_TEXT_MAX 2000

typedef struct {
    const char *name;
    JsonToken value;
    int depth;
} Part;
typedef LIST(Part) Parts;

static void offer(Part *part, Bytes key, JsonToken value, int depth) {
    if (bytes_is_any_case(key, part->name) && (!part->value.type || depth < part->depth))
        *part = (Part){part->name, value, depth};
}

/* For each, the shallowest plain value under its name, in any letter case. */
static void find_parts(JsonReader *reader, JsonToken *container, Parts parts) {
    for (JsonToken key, value;
         json_read_member(reader, container, &key) && json_read_value(reader, &value);) {
        if (json_token_is_container(&value))
            find_parts(reader, &value, parts);
        for (size_t i = 0; (value.type == JSON_STRING || value.type == JSON_NUMBER) && i < parts.count; i++)
            offer(&parts.items[i], key.text, value, reader->depth);
    }
}

static void set_brief(Json *fault, const char *name, JsonToken value) {
    if (value.text.size > 0 && !json_get(fault, name))
        json_set_bytes(fault, name, json_token_start(fault->arena, value, FAULT_TEXT_MAX));
}

static void add_report(Json *fault, Bytes json) {
    JsonReader reader = json_reader(json, JSON_DEPTH_MAX);
    JsonToken report;
    Part parts[] = {{"code"}, {"message"}, {"detail"}};
    if (json_read_value(&reader, &report) && json_token_is_container(&report))
        find_parts(&reader, &report, (Parts){parts, COUNT(parts)});
    else if (report.type == JSON_STRING)
        set_brief(fault, json_get(fault, "message") ? "detail" : "message", report);
    for (size_t i = 0; i < COUNT(parts); i++)
        set_brief(fault, parts[i].name, parts[i].value);
}

static bool says_something(Bytes json) {
    return json.size > strlen("{}") && (strchr("{[\"", json.data[0]) || bytes_is(json, "true"));
}

Json *fault_find(Arena *arena, Texts selectors, Bytes json) {
    Json *fault = NULL;
    for (size_t i = 0; i < selectors.count; i++) {
        Bytes report = selector_first(selectors.items[i], json, JSON_ABSENT);
        if (!says_something(report))
            continue;
        fault = fault ? fault : json_new_object(arena);
        add_report(fault, report);
    }
    return fault;
}

Result fault_verdict(Arena *arena, const char *host, int status, const Json *fault, int64_t retry_after_ms) {
    Texts parts = {0};
    for (size_t i = 0; i < json_count(fault); i++)
        PUSH(arena, &parts, json_at(fault, i)->text.data);
    const char *said = parts.count ? text_format(arena, ": %s", texts_join(arena, parts, "; ")) : ".";
    if (status == 429)
        return fail(REASON_RATE_LIMITED,
                    "%s is throttling calls; wait %lld ms and try again. It answered 429%s", host,
                    (long long)retry_after_ms, said);
    if (status == 401)
        return fail(REASON_VENDOR_AUTH_FAILED,
                    "%s refused the credential, which an operator must check. It answered 401%s", host, said);
    return fail(REASON_VENDOR_ERROR, "%s answered %d%s%s", host, status, status < 400 ? " with a fault" : "",
                said);
}
