#include "proxy/fault.h"

#include "proxy/selector.h"

#include <expat.h>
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

#define DEPTH_MAX 32
#define MEMBERS_MAX 256

typedef struct {
    Arena *arena;
    XML_Parser parser;
    Json *open[DEPTH_MAX];
    size_t depth;
    Buffer text;
    bool stopped;
} XmlReader;

static void add_member(Json *object, const char *name, const Json *value) {
    const char *colon = strrchr(name, ':');
    name = colon ? colon + 1 : name;
    if (object->count < MEMBERS_MAX && !json_get(object, name))
        json_set(object, name, value);
}

static void stop(XmlReader *reader) {
    reader->stopped = true;
    XML_StopParser(reader->parser, XML_FALSE);
}

static void on_start(void *context, const char *name, const char **attributes) {
    XmlReader *reader = context;
    if (reader->stopped || reader->depth == DEPTH_MAX) {
        stop(reader);
        return;
    }
    Json *element = json_new_object(reader->arena);
    for (; *attributes; attributes += 2)
        if (!text_starts_with(attributes[0], "xmlns"))
            add_member(element, attributes[0], json_new_text(reader->arena, attributes[1]));
    if (reader->depth > 0)
        add_member(reader->open[reader->depth - 1], name, element);
    reader->open[reader->depth++] = element;
    buffer_clear(&reader->text);
}

static void on_text(void *context, const char *text, int size) {
    buffer_append(&((XmlReader *)context)->text, (Bytes){text, (size_t)size});
}

static void on_end(void *context, const char *name) {
    (void)name;
    XmlReader *reader = context;
    if (reader->stopped)
        return;
    Json *element = reader->open[--reader->depth];
    if (element->count == 0)
        *element = *json_new_bytes(reader->arena, bytes_trim(buffer_bytes(&reader->text)));
    buffer_clear(&reader->text);
}

static void on_doctype(void *context, const char *name, const char *system, const char *public, int subset) {
    (void)name, (void)system, (void)public, (void)subset;
    stop(context);
}

/* The root element: its attributes and children are members, and an element with only text is a string. Of
 * children with one name the first is kept. NULL for what is not XML, has a DTD, or is past 1 MiB. */
static Json *xml_as_json(Arena *arena, Bytes text) {
    text = bytes_trim(text);
    XmlReader reader = {.arena = arena, .text = buffer_new(MIB)};
    if (text.size > MIB || !(reader.parser = XML_ParserCreate(NULL)))
        return NULL;
    XML_SetUserData(reader.parser, &reader);
    XML_SetElementHandler(reader.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reader.parser, on_text);
    XML_SetStartDoctypeDeclHandler(reader.parser, on_doctype);
    bool valid = XML_Parse(reader.parser, text.data, (int)text.size, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(reader.parser);
    buffer_free(&reader.text);
    return valid ? reader.open[0] : NULL;
}

Json *fault_find_in_xml(Arena *arena, const Tool *tool, const Scrubber *scrubber, Bytes text) {
    AUTO_ARENA Arena *scratch = arena_new();
    AUTO_BUFFER Buffer json = buffer_new(BUFFER_ROOMY);
    Json *xml = tool->reply.faults.count ? xml_as_json(scratch, text) : NULL;
    if (!xml || failed(redact_json(&tool->redact, scrubber, json_compact(scratch, xml), &json)))
        return NULL;
    return fault_find(arena, tool->reply.faults, buffer_bytes(&json));
}
