/* JSON's grammar, read one token at a time in constant memory. json_parse() builds its trees on this, and a
 * text that is too large for a tree is walked with it directly. It does not look for repeated keys.
 * After a failure every call returns false, so a caller may check once, with json_read_end(). */
#pragma once

#include "lib/wire/json.h"

typedef struct {
    JsonType type;
    Bytes text;   /* as written: a string without its quotes, and a container's opening bracket */
    bool plain;   /* a string whose text stands for itself */
    size_t count; /* of a container's members, so far */
} JsonToken;

typedef struct {
    Bytes text;
    size_t at;
    int depth;
    int depth_max;
    /* Also takes what other programs often write: raw control characters in a string; bytes that are not
     * UTF-8 and halves of surrogate pairs, as U+FFFD; and NaN, Infinity and -Infinity, as strings. */
    bool lenient;
    size_t values; /* read so far */
    bool broken;
    Result failure;
} JsonReader;

/* Skips a byte-order mark. */
JsonReader json_reader(Bytes text, int depth_max);
/* A whole scalar, or the start of a container. */
bool json_read_value(JsonReader *reader, JsonToken *value);
/* Moves to the container's next member, which json_read_value() then reads; false once it has closed. `key`
 * is zeroed in an array. */
bool json_read_member(JsonReader *reader, JsonToken *container, JsonToken *key);
/* Reads whatever is left of a value, and gives all of its text. */
Bytes json_read_rest(JsonReader *reader, JsonToken *value);
/* The first failure, which names line and column; it is one too if more than white space is left. */
MUST_USE Result json_read_end(JsonReader *reader);
/* Fails the reading at that place in the text. Returns false. */
bool json_read_refuse(JsonReader *reader, size_t at, Result failure);

static inline bool json_token_is_container(const JsonToken *token) {
    return token->type == JSON_ARRAY || token->type == JSON_OBJECT;
}

/* What a scalar stands for: its own text, or for a string that is not plain, what is put in `scratch`. */
Bytes json_token_text(const JsonToken *token, Buffer *scratch);

/* A copy of as many of its characters as fit in `size` bytes. */
Bytes json_token_start(Arena *arena, JsonToken token, size_t size);
/* The token that valid JSON starts with; JSON_ABSENT for absent text. */
JsonToken json_first_token(Bytes text);

/* How many values json_parse() would make of the text, up to its first mistake. */
size_t json_count_values(Bytes text);
/* The text of the value that an RFC 6901 pointer names in valid JSON; absent if there is none. */
Bytes json_find_encoded(Bytes text, const char *pointer);
/* The members of the container that the valid text is; 0 for a scalar or absent text. */
size_t json_count_encoded(Bytes text);
