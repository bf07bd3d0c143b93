/* The reader of json.h. */
#include "wire/json.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Arena *arena;
    Bytes text;
    size_t at;
    /* Each string and number is decoded to the offset it had in the text, where it always fits. */
    char *pool;
    int depth_max;
    Result failure;
} Parser;

JsonPlace json_place(Bytes text, size_t offset) {
    JsonPlace place = {1, 1};
    for (size_t at = bytes_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0; at < offset && at < text.size; at++) {
        if (text.data[at] == '\n')
            place = (JsonPlace){place.line + 1, 1};
        else if ((text.data[at] & 0xC0) != 0x80)
            place.column++;
    }
    return place;
}

static bool refuse_with(Parser *parser, Result failure) {
    JsonPlace place = json_place(parser->text, parser->at);
    parser->failure = in_context(failure, "line %zu, column %zu", place.line, place.column);
    return false;
}

static bool refuse(Parser *parser, const char *problem) {
    return refuse_with(parser, fail(REASON_INVALID_REQUEST, "%s", problem));
}

static int peek(const Parser *parser) {
    return parser->at < parser->text.size ? (uint8_t)parser->text.data[parser->at] : -1;
}

static bool expected(Parser *parser, const char *wanted) {
    uint32_t found = 0;
    size_t length = utf8_decode(bytes_slice(parser->text, parser->at, 4), &found);
    const char *problem;
    if (peek(parser) < 0)
        problem = "the JSON ends here";
    else if (length == 0)
        problem = "this byte is not UTF-8";
    else if (found == '/' || found == '#')
        problem = "JSON has no comments";
    else if (found == '\'' || found == 0x201C || found == 0x201D)
        problem = "JSON needs straight double quotes";
    else if (found > ' ' && found < 0x7F)
        problem = text_format(parser->arena, "found '%c'", (char)found);
    else
        problem = text_format(parser->arena, "found U+%04X", found);
    return refuse_with(parser, fail(REASON_INVALID_REQUEST, "expected %s, but %s", wanted, problem));
}

static bool take(Parser *parser, char byte) {
    bool found = peek(parser) == byte;
    parser->at += found;
    return found;
}

static void skip_space(Parser *parser) {
    for (int byte; (byte = peek(parser)) == ' ' || byte == '\n' || byte == '\r' || byte == '\t';)
        parser->at++;
}

static bool take_digits(Parser *parser) {
    size_t start = parser->at;
    while (peek(parser) >= '0' && peek(parser) <= '9')
        parser->at++;
    return parser->at > start || expected(parser, "a digit");
}

static bool parse_number(Parser *parser, Bytes *digits) {
    size_t start = parser->at;
    take(parser, '-');
    if (!take(parser, '0') && !take_digits(parser))
        return false;
    if (take(parser, '.') && !take_digits(parser))
        return false;
    if (take(parser, 'e') || take(parser, 'E')) {
        if (!take(parser, '+'))
            take(parser, '-');
        if (!take_digits(parser))
            return false;
    }
    size_t size = parser->at - start;
    *digits = (Bytes){memcpy(parser->pool + start, parser->text.data + start, size), size};
    return true;
}

static bool take_unit(Parser *parser, uint32_t *unit) {
    *unit = 0;
    for (int i = 0; i < 4; i++, parser->at++) {
        int byte = peek(parser), letter = byte | 0x20;
        if (byte >= '0' && byte <= '9')
            *unit = *unit << 4 | (uint32_t)(byte - '0');
        else if (letter >= 'a' && letter <= 'f')
            *unit = *unit << 4 | (uint32_t)(letter - 'a' + 10);
        else
            return expected(parser, "four hex digits after \\u");
    }
    return true;
}

static bool parse_escape(Parser *parser, char **end) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = peek(parser) > 0 ? strchr(letters, peek(parser)) : NULL;
    if (letter) {
        parser->at++;
        *(*end)++ = meanings[letter - letters];
        return true;
    }
    uint32_t code_point, low;
    if (!take(parser, 'u'))
        return refuse(parser, "unknown escape; write a backslash as \\\\");
    if (!take_unit(parser, &code_point))
        return false;
    if ((code_point & 0xFC00) == 0xD800 && take(parser, '\\') && take(parser, 'u') &&
        take_unit(parser, &low) && (low & 0xFC00) == 0xDC00)
        code_point = 0x10000 + ((code_point & 0x3FF) << 10 | (low & 0x3FF));
    size_t length = utf8_encode(code_point, *end);
    *end += length;
    return length > 0 || refuse(parser, "a \\u escape is half of a surrogate pair");
}

/* How many bytes from here stand for themselves. */
static size_t plain_run(const Parser *parser) {
    size_t at = parser->at;
    while (at < parser->text.size) {
        uint8_t byte = (uint8_t)parser->text.data[at];
        uint32_t code_point;
        size_t length = byte < 0x80 ? (size_t)(byte >= ' ' && byte != '"' && byte != '\\')
                                    : utf8_decode(bytes_slice(parser->text, at, 4), &code_point);
        if (length == 0)
            break;
        at += length;
    }
    return at - parser->at;
}

static bool parse_string(Parser *parser, Bytes *string) {
    char *start = parser->pool + parser->at, *end = start;
    for (;;) {
        size_t run = plain_run(parser);
        end = mempcpy(end, parser->text.data + parser->at, run);
        parser->at += run;
        if (take(parser, '"'))
            break;
        if (peek(parser) >= 0 && peek(parser) < ' ')
            return refuse(parser, "a string holds a raw line end or control character; escape it, as in \\n");
        if (!take(parser, '\\'))
            return expected(parser, "the string's closing quote");
        if (!parse_escape(parser, &end))
            return false;
    }
    *string = (Bytes){start, (size_t)(end - start)};
    return true;
}

static bool refuse_repeat(Parser *parser, Bytes left, Bytes right) {
    parser->at = (size_t)((left.data > right.data ? left.data : right.data) - parser->pool) - 1;
    return refuse_with(parser, fail(REASON_INVALID_REQUEST, "duplicate key \"%s\"",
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

static bool parse_key(Parser *parser, Bytes *key) {
    if (!take(parser, '"'))
        return expected(parser, "a key in double quotes");
    if (!parse_string(parser, key))
        return false;
    skip_space(parser);
    return take(parser, ':') || expected(parser, "':'");
}

static bool parse_value(Parser *parser, int depth, Json **parsed);

static bool parse_container(Parser *parser, int depth, Json *container) {
    if (depth > parser->depth_max)
        return refuse_with(parser,
                           fail(REASON_TOO_LARGE, "JSON may be nested at most %d deep", parser->depth_max));
    bool object = container->type == JSON_OBJECT;
    char closer = object ? '}' : ']';
    container->arena = parser->arena;
    skip_space(parser);
    if (take(parser, closer))
        return true;
    do {
        JsonMember member = {0};
        skip_space(parser);
        if (peek(parser) == closer)
            return refuse(parser, "JSON allows no comma after the last item");
        if ((object && !parse_key(parser, &member.key)) || !parse_value(parser, depth, &member.value))
            return false;
        PUSH(parser->arena, container, member);
        skip_space(parser);
    } while (take(parser, ','));
    if (!take(parser, closer))
        return expected(parser, object ? "',' or '}'" : "',' or ']'");
    return !object || check_keys(parser, container);
}

static bool take_word(Parser *parser, const char *word) {
    bool found = bytes_starts_with(bytes_slice(parser->text, parser->at, SIZE_MAX), word);
    parser->at += found ? strlen(word) : 0;
    return found;
}

static bool parse_value(Parser *parser, int depth, Json **parsed) {
    skip_space(parser);
    Json *value = *parsed = NEW(parser->arena, Json);
    value->offset = (uint32_t)parser->at;
    int first = peek(parser);
    if (take(parser, '"')) {
        value->type = JSON_STRING;
        return parse_string(parser, &value->text);
    }
    if (take(parser, '{') || take(parser, '[')) {
        value->type = first == '{' ? JSON_OBJECT : JSON_ARRAY;
        return parse_container(parser, depth + 1, value);
    }
    if (first == '-' || (first >= '0' && first <= '9')) {
        value->type = JSON_NUMBER;
        return parse_number(parser, &value->text);
    }
    value->type = first == 'n' ? JSON_NULL : JSON_BOOL;
    value->truth = first == 't';
    return take_word(parser, "true") || take_word(parser, "false") || take_word(parser, "null") ||
           expected(parser, "a JSON value");
}

Result json_parse(Arena *arena, Bytes text, Json **value) {
    return json_parse_within(arena, text, JSON_DEPTH_MAX, value);
}

Result json_parse_within(Arena *arena, Bytes text, int depth_max, Json **value) {
    Parser parser = {arena, text, .pool = arena_alloc(arena, text.size + 4, 1),
                     .depth_max = depth_max < JSON_DEPTH_MAX ? depth_max : JSON_DEPTH_MAX};
    Json *parsed = NULL;
    *value = NULL;
    take_word(&parser, "\xEF\xBB\xBF");
    if (!parse_value(&parser, 0, &parsed))
        return parser.failure;
    skip_space(&parser);
    if (peek(&parser) >= 0 && !expected(&parser, "the end of the JSON"))
        return parser.failure;
    *value = parsed;
    return ok();
}
