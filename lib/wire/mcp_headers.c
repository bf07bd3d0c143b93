#include "lib/base/map.h"
#include "lib/wire/mcp_peer.h"

#include <string.h>

#define ANNOTATION "x-mcp-header"
#define WRAPPER_START "=?base64?"
enum { HEADER_NAME_MAX = 128 };

static bool is_primitive(const Json *type) {
    Texts legal = TEXTS("string", "integer", "boolean");
    for (size_t i = 0; i < json_count(type); i++) {
        const char *name = json_text(json_at(type, i));
        if (!name || (!texts_contain(legal, name) && !text_equal(name, "null")))
            return false;
    }
    return json_count(type) > 0 || (json_text(type) && texts_contain(legal, json_text(type)));
}

typedef enum { AT_ROOT, AT_PROPERTY, ELSEWHERE } Place;

static const char *annotation_flaw(Arena *arena, Map *names, const Json *schema, Place place) {
    const char *name = json_get_text(schema, ANNOTATION);
    if (place != AT_PROPERTY)
        return "it has an " ANNOTATION " that is not reached through properties alone";
    if (!name || !name_is_plain(name, HEADER_NAME_MAX, "!#$%&'*+-.^_`|~"))
        return "it has an " ANNOTATION " that is not a header's name";
    if (!is_primitive(json_get(schema, "type")))
        return "it has an " ANNOTATION " on what is not a string, an integer or a boolean";
    return map_put(names, bytes_of(text_lower(arena, name)), names) ? "it repeats an " ANNOTATION : NULL;
}

static const char *find_flaw(Arena *arena, Map *names, const Json *schema, Place place) {
    Texts values = TEXTS("const", "enum", "default", "examples"),
          maps = TEXTS("properties", "patternProperties", "dependentSchemas", "$defs", "definitions");
    const char *flaw = json_get(schema, ANNOTATION) ? annotation_flaw(arena, names, schema, place) : NULL;
    for (size_t i = 0; !flaw && i < json_count(schema); i++) {
        const char *keyword = schema->items[i].key.data ? schema->items[i].key.data : "";
        const Json *inner = schema->items[i].value;
        Place inside = place != ELSEWHERE && text_equal(keyword, "properties") ? AT_PROPERTY : ELSEWHERE;
        if (texts_contain(maps, keyword))
            for (size_t k = 0; !flaw && k < json_count(inner); k++)
                flaw = find_flaw(arena, names, json_at(inner, k), inside);
        else if (!texts_contain(values, keyword))
            flaw = find_flaw(arena, names, inner, ELSEWHERE);
    }
    return flaw;
}

const char *mcp_headers_flaw(const Json *input_schema) {
    AUTO_ARENA Arena *scratch = arena_new();
    return find_flaw(scratch, map_new_in(scratch), input_schema, AT_ROOT);
}

static const char *header_value(Arena *arena, Bytes text) {
    bool plain = bytes_trim(text).size == text.size &&
                 !(bytes_starts_with(text, WRAPPER_START) && text_ends_with(text.data, "?="));
    for (size_t i = 0; plain && i < text.size; i++)
        plain = text.data[i] >= ' ' && text.data[i] <= '~';
    return plain ? text.data : text_format(arena, WRAPPER_START "%s?=", base64_encode(arena, text));
}

static const char *argument_text(Arena *arena, const Json *value) {
    int64_t integer;
    if (json_to_int(value, &integer))
        return text_format(arena, "%lld", (long long)integer);
    if (json_type(value) == JSON_BOOL)
        return value->truth ? "true" : "false";
    return json_type(value) == JSON_STRING || json_type(value) == JSON_NUMBER
               ? header_value(arena, value->text)
               : NULL;
}

static void add_parameters(Arena *arena, const Json *schema, const Json *value, TextPairs *headers) {
    const char *name = json_get_text(schema, ANNOTATION), *text = name ? argument_text(arena, value) : NULL;
    if (text)
        PUSH(arena, headers, (TextPair){text_format(arena, "Mcp-Param-%s", name), text});
    const Json *properties = json_get(schema, "properties");
    for (size_t i = 0; json_type(properties) == JSON_OBJECT && json_count(value) && i < properties->count;
         i++) {
        const Json *inner = properties->items[i].value;
        if (json_get(inner, ANNOTATION) || json_get(inner, "properties"))
            add_parameters(arena, inner, json_get_bytes(value, properties->items[i].key), headers);
    }
}

TextPairs mcp_call_headers(Arena *arena, const char *name, const Json *input_schema, const Json *arguments) {
    TextPairs headers = {0};
    PUSH(arena, &headers, (TextPair){"Mcp-Name", header_value(arena, bytes_of(name))});
    add_parameters(arena, input_schema, arguments, &headers);
    return headers;
}
