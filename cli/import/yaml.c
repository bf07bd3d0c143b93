#include "cli/import/yaml.h"

#include "lib/base/map.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <yaml.h>

#define DIGITS "0123456789"
#define AUTO_EVENT __attribute__((cleanup(yaml_event_delete)))

enum { VALUE_WEIGHT = 16 };

typedef struct {
    Json *json;
    Bytes spelling; /* of a scalar */
    bool merges;    /* it is the key << */
    size_t weight;
    int height;
} YamlNode;

typedef struct {
    Arena *arena;
    yaml_parser_t parser;
    Map *anchors;
    size_t expanded;
} YamlReader;

static Result refuse(Reason reason, yaml_mark_t mark, const char *problem) {
    return fail(reason, "line %zu, column %zu: %s", mark.line + 1, mark.column + 1, problem);
}

static Result next_event(YamlReader *reader, yaml_event_t *event) {
    const yaml_parser_t *parser = &reader->parser;
    if (yaml_parser_parse(&reader->parser, event))
        return ok();
    const char *problem = parser->problem ? parser->problem : "it is not YAML";
    if (parser->error == YAML_READER_ERROR)
        return fail(REASON_INVALID_REQUEST, "byte %zu: %s", parser->problem_offset, problem);
    return refuse(REASON_INVALID_REQUEST, parser->problem_mark, problem);
}

/* As JSON spells that number; NULL if the text is none. */
static const char *number_spelling(Arena *arena, const char *text) {
    bool hex = text_starts_with(text, "0x");
    if (hex || text_starts_with(text, "0o")) {
        if (!text[2] || text[2 + strspn(text + 2, hex ? DIGITS "abcdefABCDEF" : "01234567")])
            return NULL;
        errno = 0;
        unsigned long long value = strtoull(text + 2, NULL, hex ? 16 : 8);
        return errno ? NULL : text_format(arena, "%llu", value);
    }
    const char *start = text + (*text == '-' || *text == '+');
    Bytes whole = {start, strspn(start, DIGITS)};
    const char *point = start + whole.size + (start[whole.size] == '.');
    Bytes fraction = {point, strspn(point, DIGITS)};
    const char *exponent = point + fraction.size;
    if (whole.size + fraction.size == 0 || (*exponent && *exponent != 'e' && *exponent != 'E'))
        return NULL;
    if (*exponent) {
        const char *power = exponent + 1 + (exponent[1] == '-' || exponent[1] == '+');
        if (!*power || power[strspn(power, DIGITS)])
            return NULL;
    }
    whole = bytes_slice(whole, strspn(start, "0"), SIZE_MAX);
    return text_format(arena, "%s%s%.*s%s%.*s%s", *text == '-' ? "-" : "", whole.size ? "" : "0",
                       BYTES_FORMAT(whole), fraction.size ? "." : "", BYTES_FORMAT(fraction), exponent);
}

static YamlNode read_scalar(Arena *arena, const yaml_event_t *event) {
    Json *json =
        json_new_bytes(arena, (Bytes){(const char *)event->data.scalar.value, event->data.scalar.length});
    YamlNode node = {json, json->text, .weight = VALUE_WEIGHT + json->text.size};
    const char *tag = (const char *)event->data.scalar.tag, *text = json_text(json);
    bool typed = tag ? texts_contain(TEXTS(YAML_INT_TAG, YAML_FLOAT_TAG, YAML_BOOL_TAG, YAML_NULL_TAG), tag)
                     : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (!typed || !text)
        return node;
    const char *number = number_spelling(arena, text);
    node.merges = text_equal(text, "<<");
    if (number)
        *json = (Json){JSON_NUMBER, .text = bytes_of(number)};
    else if (texts_contain(TEXTS("", "~", "null", "Null", "NULL"), text))
        node.json = json_new_null(arena);
    else if (texts_contain(TEXTS("true", "True", "TRUE", "false", "False", "FALSE"), text))
        node.json = json_new_bool(arena, *text == 't' || *text == 'T');
    return node;
}

static Result read_node(YamlReader *reader, int depth, YamlNode *node, yaml_mark_t *mark);

/* A mapping's own keys win over those that it merges, and earlier merges over later ones. */
static Result merge_into(Json *object, Map *keys, const Json *merged, yaml_mark_t mark) {
    bool many = merged->type == JSON_ARRAY;
    for (size_t i = 0; i < (many ? merged->count : 1); i++) {
        const Json *source = many ? json_at(merged, i) : merged;
        if (source->type != JSON_OBJECT)
            return refuse(REASON_INVALID_REQUEST, mark, "<< takes a mapping, or a list of them");
        for (size_t k = 0; k < source->count; k++)
            if (!map_put(keys, source->items[k].key, object))
                json_add_member(object, source->items[k].key, json_at(source, k));
    }
    return ok();
}

static Result read_members(YamlReader *reader, int depth, YamlNode *node) {
    AUTO_ARENA Arena *scratch = arena_new();
    Map *keys = map_new_in(scratch);
    bool mapping = node->json->type == JSON_OBJECT;
    LIST(const Json *) merges = {0};
    yaml_mark_t mark = {0}, merge_mark = {0};
    for (;;) {
        YamlNode key = {0}, value = {0};
        TRY(read_node(reader, depth, mapping ? &key : &value, &mark));
        if (!key.json && !value.json)
            break;
        if (mapping && !key.spelling.data)
            return refuse(REASON_INVALID_REQUEST, mark, "a key must be text or a number");
        if (mapping && !key.merges && map_put(keys, key.spelling, node))
            return refuse(REASON_INVALID_REQUEST, mark,
                          text_format(scratch, "the key \"%.100s\" is repeated", key.spelling.data));
        if (mapping)
            TRY(read_node(reader, depth, &value, &mark));
        node->weight += key.weight + value.weight;
        node->height = MAX(node->height, value.height + 1);
        if (key.merges) {
            PUSH(scratch, &merges, value.json);
            merge_mark = mark;
        } else if (mapping) {
            json_add_member(node->json, key.spelling, value.json);
        } else {
            json_append(node->json, value.json);
        }
    }
    for (size_t i = 0; i < merges.count && merges.items[i]; i++)
        TRY(merge_into(node->json, keys, merges.items[i], merge_mark));
    return ok();
}

static Result read_alias(YamlReader *reader, const yaml_event_t *event, YamlNode *node) {
    const YamlNode *anchored = map_get(reader->anchors, bytes_of((const char *)event->data.alias.anchor));
    if (!anchored)
        return refuse(REASON_INVALID_REQUEST, event->start_mark,
                      "this alias names no anchor whose value has ended");
    *node = *anchored;
    reader->expanded += node->weight;
    if (reader->expanded > YAML_EXPANSION_MAX)
        return refuse(REASON_TOO_LARGE, event->start_mark,
                      text_format(reader->arena, "aliases expand to more than %zu MiB",
                                  (size_t)(YAML_EXPANSION_MAX / MIB)));
    return ok();
}

/* node->json is NULL at the end of what is around it. */
static Result read_node(YamlReader *reader, int depth, YamlNode *node, yaml_mark_t *mark) {
    AUTO_EVENT yaml_event_t event = {0};
    Arena *arena = reader->arena;
    const yaml_char_t *anchor = NULL;
    TRY(next_event(reader, &event));
    *mark = event.start_mark;
    *node = (YamlNode){0};
    bool opens = event.type == YAML_MAPPING_START_EVENT || event.type == YAML_SEQUENCE_START_EVENT;
    if (event.type == YAML_ALIAS_EVENT) {
        TRY(read_alias(reader, &event, node));
    } else if (event.type == YAML_SCALAR_EVENT) {
        *node = read_scalar(arena, &event);
        anchor = event.data.scalar.anchor;
    } else if (opens) {
        bool mapping = event.type == YAML_MAPPING_START_EVENT;
        *node = (YamlNode){mapping ? json_new_object(arena) : json_new_array(arena), .weight = VALUE_WEIGHT,
                           .height = 1};
        anchor = mapping ? event.data.mapping_start.anchor : event.data.sequence_start.anchor;
    }
    if (depth + node->height > JSON_GIVEN_DEPTH_MAX)
        return refuse(REASON_TOO_LARGE, *mark,
                      text_format(arena, "it is nested more than %d deep", JSON_GIVEN_DEPTH_MAX));
    if (opens)
        TRY(read_members(reader, depth + 1, node));
    if (anchor) {
        YamlNode *kept = NEW(arena, YamlNode);
        *kept = *node;
        map_put(reader->anchors, bytes_of((const char *)anchor), kept);
    }
    return ok();
}

/* Passes the start of the stream and the edges of documents, until a document starts or the stream ends. */
static Result find_document(YamlReader *reader, bool *found, yaml_mark_t *mark) {
    for (;;) {
        AUTO_EVENT yaml_event_t event = {0};
        TRY(next_event(reader, &event));
        *mark = event.start_mark;
        *found = event.type == YAML_DOCUMENT_START_EVENT;
        if (event.type != YAML_STREAM_START_EVENT && event.type != YAML_DOCUMENT_END_EVENT)
            return ok();
    }
}

static Result read_stream(YamlReader *reader, Json **value) {
    *value = NULL;
    for (;;) {
        bool found = false;
        yaml_mark_t mark = {0};
        YamlNode node = {0};
        TRY(find_document(reader, &found, &mark));
        if (!found)
            return *value ? ok() : fail(REASON_INVALID_REQUEST, "it is empty");
        TRY(read_node(reader, 0, &node, &mark));
        if (*value && json_type(node.json) != JSON_NULL)
            return refuse(REASON_INVALID_REQUEST, mark, "a second document starts here");
        *value = *value ? *value : node.json;
    }
}

Result yaml_parse(Arena *arena, Bytes text, Json **value) {
    YamlReader reader = {arena, .anchors = map_new_in(arena)};
    if (!yaml_parser_initialize(&reader.parser))
        return fail(REASON_INTERNAL, "there is no memory for a YAML parser");
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)(text.data ? text.data : ""),
                                 text.size);
    Result result = read_stream(&reader, value);
    yaml_parser_delete(&reader.parser);
    return result;
}
