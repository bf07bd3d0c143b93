/* Builds the trees of json.h from the tokens of json_reader.h. */
#include "lib/wire/json_reader.h"

#include <string.h>

typedef struct {
    Arena *arena;
    JsonReader reader;
    /* Each string and number is decoded to the offset it had in the text, where it always fits. */
    char *pool;
    int levels;
    Buffer members; /* of the containers that are open, so that each can get an array of the right size */
    Buffer scratch;
} Parser;

static size_t offset_of(const Parser *parser, const JsonToken *token) {
    return (size_t)(token->text.data - parser->reader.text.data);
}

static Bytes keep(Parser *parser, const JsonToken *token, Bytes text) {
    return (Bytes){memcpy(parser->pool + offset_of(parser, token), text.data, text.size), text.size};
}

static Bytes keep_text(Parser *parser, const JsonToken *token) {
    return keep(parser, token, json_token_text(token, &parser->scratch));
}

static bool refuse_repeat(Parser *parser, Bytes left, Bytes right) {
    size_t later = (size_t)((left.data > right.data ? left.data : right.data) - parser->pool) - 1;
    return json_read_refuse(&parser->reader, later,
                            fail(REASON_INVALID_REQUEST, "duplicate key \"%s\"",
                                 text_printable(parser->arena, bytes_slice(left, 0, 100))));
}

static bool check_keys(Parser *parser, const Json *object) {
    if (object->count <= 16) {
        for (size_t i = 1; i < object->count; i++)
            for (size_t j = 0; j < i; j++)
                if (bytes_equal(object->items[i].key, object->items[j].key))
                    return refuse_repeat(parser, object->items[i].key, object->items[j].key);
        return true;
    }
    AUTO_ARENA Arena *scratch = arena_new();
    const JsonMember *sorted = json_sorted_members(scratch, object);
    for (size_t i = 1; i < object->count; i++)
        if (bytes_equal(sorted[i - 1].key, sorted[i].key))
            return refuse_repeat(parser, sorted[i - 1].key, sorted[i].key);
    return true;
}

static Json *parse_value(Parser *parser);

static void parse_members(Parser *parser, JsonToken *token, Json *container) {
    size_t first = parser->members.size;
    for (JsonToken key; json_read_member(&parser->reader, token, &key);) {
        JsonMember member = {key.type ? keep_text(parser, &key) : (Bytes){0}};
        member.value = parse_value(parser);
        buffer_append(&parser->members, (Bytes){(const char *)&member, sizeof member});
    }
    container->arena = parser->arena;
    if (parser->reader.broken || token->count == 0)
        return;
    container->count = token->count;
    container->items = memcpy(NEW_ARRAY(parser->arena, JsonMember, token->count),
                              parser->members.data + first, parser->members.size - first);
    parser->members.size = first;
    if (container->type == JSON_OBJECT)
        check_keys(parser, container);
}

static Json *parse_value(Parser *parser) {
    JsonToken token;
    if (!json_read_value(&parser->reader, &token))
        return NULL;
    Json *value = NEW(parser->arena, Json);
    value->type = token.type;
    value->offset = (uint32_t)(offset_of(parser, &token) - (token.type == JSON_STRING));
    if (token.type == JSON_BOOL) {
        value->truth = token.text.data[0] == 't';
    } else if (token.type == JSON_STRING || token.type == JSON_NUMBER) {
        value->text = keep_text(parser, &token);
    } else if (token.type != JSON_NULL && parser->reader.depth <= parser->levels) {
        parse_members(parser, &token, value);
    } else if (token.type != JSON_NULL) {
        Bytes whole = json_read_rest(&parser->reader, &token);
        value->type = JSON_ENCODED;
        value->text = whole.data ? keep(parser, &token, whole) : whole;
    }
    return value;
}

static Result parse(Arena *arena, Bytes text, int depth_max, int levels, Json **value) {
    Parser parser = {.arena = arena,
                     .reader = json_reader(text, depth_max),
                     .pool = arena_alloc(arena, text.size + 1, 1),
                     .levels = levels,
                     .members = buffer_new(SIZE_MAX),
                     .scratch = buffer_new(SIZE_MAX)};
    Json *parsed = parse_value(&parser);
    buffer_free(&parser.members);
    buffer_free(&parser.scratch);
    Result result = json_read_end(&parser.reader);
    *value = succeeded(result) ? parsed : NULL;
    return result;
}

Result json_parse(Arena *arena, Bytes text, Json **value) {
    return parse(arena, text, JSON_DEPTH_MAX, JSON_DEPTH_MAX, value);
}

Result json_parse_within(Arena *arena, Bytes text, int depth_max, Json **value) {
    return parse(arena, text, depth_max, JSON_DEPTH_MAX, value);
}

Result json_parse_shallow(Arena *arena, Bytes text, int levels, Json **value) {
    return parse(arena, text, JSON_DEPTH_MAX, levels, value);
}
