#include "lib/wire/json_reader.h"

#include "lib/base/json_plain.h"

#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define REPLACEMENT_CHARACTER 0xFFFD

JsonPlace json_place(Bytes text, size_t offset) {
    JsonPlace place = {1, 1};
    for (size_t at = bytes_starts_with(text, BYTE_ORDER_MARK) ? 3 : 0; at < offset && at < text.size; at++) {
        if (text.data[at] == '\n')
            place = (JsonPlace){place.line + 1, 1};
        else if ((text.data[at] & 0xC0) != 0x80)
            place.column++;
    }
    return place;
}

bool json_read_refuse(JsonReader *reader, size_t at, Result failure) {
    JsonPlace place = json_place(reader->text, at);
    reader->failure = in_context(failure, "line %zu, column %zu", place.line, place.column);
    reader->broken = true;
    return false;
}

static bool refuse(JsonReader *reader, const char *problem) {
    return json_read_refuse(reader, reader->at, fail(REASON_INVALID_REQUEST, "%s", problem));
}

static int peek(const JsonReader *reader) {
    return reader->at < reader->text.size ? (uint8_t)reader->text.data[reader->at] : -1;
}

static bool expected(JsonReader *reader, const char *wanted) {
    uint32_t found = 0;
    size_t length = utf8_decode(bytes_slice(reader->text, reader->at, 4), &found);
    char character[24];
    const char *problem = character;
    if (peek(reader) < 0)
        problem = "the JSON ends here";
    else if (length == 0)
        problem = "this byte is not UTF-8";
    else if (found == '/' || found == '#')
        problem = "JSON has no comments";
    else if (found == '\'' || found == 0x201C || found == 0x201D)
        problem = "JSON needs straight double quotes";
    else
        snprintf(character, sizeof character, found > ' ' && found < 0x7F ? "found '%c'" : "found U+%04X",
                 found);
    return json_read_refuse(reader, reader->at,
                            fail(REASON_INVALID_REQUEST, "expected %s, but %s", wanted, problem));
}

static bool take(JsonReader *reader, char byte) {
    bool found = peek(reader) == byte;
    reader->at += found;
    return found;
}

static bool take_word(JsonReader *reader, const char *word) {
    bool found = peek(reader) == (uint8_t)*word &&
                 bytes_starts_with(bytes_slice(reader->text, reader->at, SIZE_MAX), word);
    reader->at += found ? strlen(word) : 0;
    return found;
}

static void skip_space(JsonReader *reader) {
    for (int byte; (byte = peek(reader)) == ' ' || byte == '\n' || byte == '\r' || byte == '\t';)
        reader->at++;
}

static bool take_digits(JsonReader *reader) {
    size_t start = reader->at;
    while (peek(reader) >= '0' && peek(reader) <= '9')
        reader->at++;
    return reader->at > start || expected(reader, "a digit");
}

static bool take_number(JsonReader *reader) {
    take(reader, '-');
    if (!take(reader, '0') && !take_digits(reader))
        return false;
    if (take(reader, '.') && !take_digits(reader))
        return false;
    if (!take(reader, 'e') && !take(reader, 'E'))
        return true;
    if (!take(reader, '+'))
        take(reader, '-');
    return take_digits(reader);
}

/* How many of the first four bytes are hex digits. */
static size_t read_hex(Bytes text, uint32_t *unit) {
    size_t digits = 0;
    for (*unit = 0; digits < 4 && digits < text.size; digits++) {
        int byte = (uint8_t)text.data[digits], letter = byte | 0x20;
        if (byte >= '0' && byte <= '9')
            *unit = *unit << 4 | (uint32_t)(byte - '0');
        else if (letter >= 'a' && letter <= 'f')
            *unit = *unit << 4 | (uint32_t)(letter - 'a' + 10);
        else
            break;
    }
    return digits;
}

/* What follows a backslash. */
static bool take_escape(JsonReader *reader, uint32_t *code_point) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = peek(reader) > 0 ? strchr(letters, peek(reader)) : NULL;
    if (letter) {
        reader->at++;
        *code_point = (uint8_t)meanings[letter - letters];
        return true;
    }
    if (!take(reader, 'u'))
        return refuse(reader, "unknown escape; write a backslash as \\\\");
    size_t digits = read_hex(bytes_slice(reader->text, reader->at, 4), code_point);
    reader->at += digits;
    if (digits < 4)
        return expected(reader, "four hex digits after \\u");
    if ((*code_point & 0xF800) != 0xD800)
        return true;
    Bytes next = bytes_slice(reader->text, reader->at, 6);
    uint32_t low = 0;
    if (*code_point < 0xDC00 && bytes_starts_with(next, "\\u") &&
        read_hex(bytes_slice(next, 2, 4), &low) == 4 && (low & 0xFC00) == 0xDC00) {
        reader->at += next.size;
        *code_point = 0x10000 + ((*code_point & 0x3FF) << 10 | (low & 0x3FF));
        return true;
    }
    *code_point = REPLACEMENT_CHARACTER;
    return reader->lenient || refuse(reader, "a \\u escape is half of a surrogate pair");
}

/* A character of a string that does not stand for itself. */
static bool take_special(JsonReader *reader, uint32_t *code_point) {
    if (take(reader, '\\'))
        return take_escape(reader, code_point);
    int byte = peek(reader);
    if (byte >= 0 && reader->lenient) {
        reader->at++;
        *code_point = byte < ' ' ? (uint32_t)byte : REPLACEMENT_CHARACTER;
        return true;
    }
    if (byte >= 0 && byte < ' ')
        return refuse(reader, "a string holds a raw line end or control character; escape it, as in \\n");
    return expected(reader, "the string's closing quote");
}

/* The bytes from here that stand for themselves. */
static Bytes take_plain(JsonReader *reader) {
    size_t start = reader->at;
    reader->at = json_plain_end(reader->text, start);
    return (Bytes){reader->text.data + start, reader->at - start};
}

/* What follows an opening quote. */
static bool take_string(JsonReader *reader, JsonToken *string) {
    *string = (JsonToken){.type = JSON_STRING, .text = take_plain(reader), .plain = true};
    for (uint32_t code_point; !take(reader, '"'); take_plain(reader)) {
        string->plain = false;
        if (!take_special(reader, &code_point))
            return false;
    }
    string->text.size = (size_t)(reader->text.data + reader->at - 1 - string->text.data);
    return true;
}

Bytes json_token_text(const JsonToken *token, Buffer *scratch) {
    if (token->type != JSON_STRING || token->plain)
        return token->text;
    JsonReader reader = {.text = token->text, .lenient = true};
    buffer_clear(scratch);
    buffer_append(scratch, take_plain(&reader));
    for (uint32_t code_point = 0; peek(&reader) >= 0 && take_special(&reader, &code_point);) {
        char encoded[4];
        buffer_append(scratch, (Bytes){encoded, utf8_encode(code_point, encoded)});
        buffer_append(scratch, take_plain(&reader));
    }
    return buffer_bytes(scratch);
}

Bytes json_token_start(Arena *arena, JsonToken token, size_t size) {
    AUTO_BUFFER Buffer scratch = buffer_new(SIZE_MAX);
    token.text = bytes_slice(token.text, 0, (size + 2) * strlen("\\u0000"));
    Bytes start = bytes_slice(json_token_text(&token, &scratch), 0, size);
    return bytes_copy(arena, bytes_slice(start, 0, utf8_whole_prefix(start)));
}

JsonReader json_reader(Bytes text, int depth_max) {
    JsonReader reader = {.text = text, .depth_max = depth_max < JSON_DEPTH_MAX ? depth_max : JSON_DEPTH_MAX};
    take_word(&reader, BYTE_ORDER_MARK);
    return reader;
}

static bool descend(JsonReader *reader) {
    return ++reader->depth <= reader->depth_max ||
           json_read_refuse(reader, reader->at,
                            fail(REASON_TOO_LARGE, "JSON may be nested at most %d deep", reader->depth_max));
}

/* JSON_ABSENT after a failure. */
static JsonType take_unquoted(JsonReader *reader) {
    int first = peek(reader);
    if (take(reader, '{') || take(reader, '['))
        return !descend(reader) ? JSON_ABSENT : first == '{' ? JSON_OBJECT : JSON_ARRAY;
    if (reader->lenient &&
        (take_word(reader, "NaN") || take_word(reader, "Infinity") || take_word(reader, "-Infinity")))
        return JSON_STRING;
    if (first == '-' || (first >= '0' && first <= '9'))
        return take_number(reader) ? JSON_NUMBER : JSON_ABSENT;
    if (take_word(reader, "true") || take_word(reader, "false"))
        return JSON_BOOL;
    return take_word(reader, "null") || expected(reader, "a JSON value") ? JSON_NULL : JSON_ABSENT;
}

bool json_read_value(JsonReader *reader, JsonToken *value) {
    *value = (JsonToken){0};
    if (reader->broken)
        return false;
    reader->values++;
    skip_space(reader);
    if (take(reader, '"'))
        return take_string(reader, value);
    size_t start = reader->at;
    JsonType type = take_unquoted(reader);
    *value = (JsonToken){
        .type = type, .text = bytes_slice(reader->text, start, reader->at - start), .plain = true};
    return type != JSON_ABSENT;
}

bool json_read_member(JsonReader *reader, JsonToken *container, JsonToken *key) {
    *key = (JsonToken){0};
    if (reader->broken)
        return false;
    bool object = container->type == JSON_OBJECT;
    char closer = object ? '}' : ']';
    skip_space(reader);
    if (take(reader, closer)) {
        reader->depth--;
        return false;
    }
    if (container->count++ > 0 && !take(reader, ','))
        return expected(reader, object ? "',' or '}'" : "',' or ']'");
    skip_space(reader);
    if (peek(reader) == closer)
        return refuse(reader, "JSON allows no comma after the last item");
    if (!object)
        return true;
    if (!take(reader, '"'))
        return expected(reader, "a key in double quotes");
    if (!take_string(reader, key))
        return false;
    skip_space(reader);
    return take(reader, ':') || expected(reader, "':'");
}

Bytes json_read_rest(JsonReader *reader, JsonToken *value) {
    JsonToken key, member;
    while (json_token_is_container(value) && json_read_member(reader, value, &key) &&
           json_read_value(reader, &member))
        json_read_rest(reader, &member);
    if (reader->broken)
        return (Bytes){0};
    const char *end = reader->text.data + reader->at;
    const char *start = value->text.data - (value->type == JSON_STRING && end[-1] == '"');
    return (Bytes){start, (size_t)(end - start)};
}

Result json_read_end(JsonReader *reader) {
    skip_space(reader);
    if (!reader->broken && peek(reader) >= 0)
        expected(reader, "the end of the JSON");
    return reader->broken ? reader->failure : ok();
}

JsonToken json_first_token(Bytes text) {
    JsonReader reader = json_reader(text, JSON_DEPTH_MAX);
    JsonToken token;
    return json_read_value(&reader, &token) ? token : (JsonToken){0};
}

size_t json_count_values(Bytes text) {
    JsonReader reader = json_reader(text, JSON_DEPTH_MAX);
    JsonToken value;
    if (json_read_value(&reader, &value))
        json_read_rest(&reader, &value);
    return reader.values;
}

size_t json_count_encoded(Bytes text) {
    JsonReader reader = json_reader(text, JSON_DEPTH_MAX);
    JsonToken value;
    if (json_read_value(&reader, &value))
        json_read_rest(&reader, &value);
    return value.count;
}

/* Leaves *value at the member that one step of a pointer names. */
static bool enter(JsonReader *reader, JsonToken *value, Bytes step) {
    AUTO_BUFFER Buffer scratch = buffer_new(SIZE_MAX);
    JsonToken container = *value, key;
    while (json_token_is_container(&container) && json_read_member(reader, &container, &key) &&
           json_read_value(reader, value)) {
        if (json_step_names(step, json_token_text(&key, &scratch), container.count - 1))
            return true;
        json_read_rest(reader, value);
    }
    return false;
}

Bytes json_find_encoded(Bytes text, const char *pointer) {
    JsonReader reader = json_reader(text, JSON_DEPTH_MAX);
    JsonToken value;
    bool found = json_read_value(&reader, &value);
    while (found && *pointer == '/') {
        Bytes step = {pointer + 1, strcspn(pointer + 1, "/")};
        found = enter(&reader, &value, step);
        pointer = step.data + step.size;
    }
    return found && !*pointer ? json_read_rest(&reader, &value) : (Bytes){0};
}
