/* Strict JSON (RFC 8259, UTF-8, no repeated keys) in an arena. Numbers keep the digits they were written
 * with, strings may hold U+0000, and every parsed value knows its place in the source. */
#pragma once

#include "lib/base/buffer.h"

/* The most that a gateway can be set to take (lib/wire/sizes.h), and that with room for what we wrap it in.
 */
#define JSON_GIVEN_DEPTH_MAX 128
#define JSON_DEPTH_MAX (JSON_GIVEN_DEPTH_MAX + 16)
#define JSON_BODY_MAX ((size_t)(32 * MIB))

/* JSON_ABSENT is the type of a NULL pointer, so readers chain without checks. */
typedef enum {
    JSON_ABSENT,
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
    JSON_ENCODED /* valid JSON that is kept as its text, only to be written again */
} JsonType;

typedef struct Json Json;

typedef struct {
    Bytes key; /* absent in an array; otherwise ends in an uncounted NUL */
    Json *value;
} JsonMember;

struct Json {
    JsonType type;
    uint32_t offset; /* where it starts in the parsed text; see json_place() */
    union {
        bool truth;
        Bytes text; /* a string's content, a number's digits or encoded JSON; ends in an uncounted NUL */
        struct {    /* an array or an object, in written order */
            JsonMember *items;
            size_t count;
            Arena *arena;
        };
    };
};

/* Copies what it needs. Skips a byte-order mark. Fails with invalid_request, naming line and column, or
 * too_large past JSON_DEPTH_MAX. The caller caps the size. */
MUST_USE Result json_parse(Arena *arena, Bytes text, Json **value);
MUST_USE Result json_parse_within(Arena *arena, Bytes text, int depth_max, Json **value);
/* For passing on what may be large: a container beneath the first `levels` becomes JSON_ENCODED, so that it
 * costs only its text. Its keys are not checked for repeats. */
MUST_USE Result json_parse_shallow(Arena *arena, Bytes text, int levels, Json **value);

typedef struct {
    size_t line;
    size_t column;
} JsonPlace;
JsonPlace json_place(Bytes text, size_t offset);

/* Writing. Strings that are not UTF-8 are written with U+FFFD. Returned bytes end in an uncounted NUL. */
void json_write(Buffer *out, const Json *value);
Bytes json_compact(Arena *arena, const Json *value);
Bytes json_line(Arena *arena, const Json *value);   /* compact, with a final newline */
Bytes json_pretty(Arena *arena, const Json *value); /* indented, with a final newline */

/* Reading. All take NULL, and give the fallback shown for any other type. */
JsonType json_type(const Json *value);
const char *json_type_name(JsonType type);              /* "a string" */
size_t json_count(const Json *container);               /* 0 */
Json *json_at(const Json *container, size_t index);     /* NULL */
Json *json_get(const Json *object, const char *key);    /* NULL; linear in the members */
Json *json_get_bytes(const Json *object, Bytes key);    /* NULL */
Json *json_find(const Json *root, const char *pointer); /* NULL; an RFC 6901 pointer such as "/a/0" */
const char *json_text(const Json *string);              /* NULL, also if it holds U+0000 */
/* Whether one step of a pointer names this key, or if the key is absent, this element of an array. */
bool json_step_names(Bytes step, Bytes key, size_t index);
/* json_text() of a member, and of what a pointer names. */
const char *json_get_text(const Json *object, const char *key);
const char *json_find_text(const Json *root, const char *pointer);
Bytes json_bytes(const Json *string); /* absent */
bool json_truth(const Json *value);   /* false */
int64_t json_int_or(const Json *number, int64_t fallback);
/* True for a number whose exact value is an integer that fits: 3, 3.0 and 3e0 alike. */
MUST_USE bool json_to_int(const Json *number, int64_t *integer);
double json_double(const Json *number); /* 0 */
/* Whether a number has the same value once it has been through a double. */
bool json_fits_double(Arena *arena, const Json *number);
/* Orders two numbers by exact decimal value, never through a double. */
int json_compare_numbers(const Json *left, const Json *right);
/* The members of an object in the order of RFC 8785: by the UTF-16 units of their keys. */
const JsonMember *json_sorted_members(Arena *arena, const Json *object);
/* Deep equality: numbers by value, members in any order. */
bool json_same(const Json *left, const Json *right);

/* Building. Keys and strings are copied; values are shared. */
Json *json_new_object(Arena *arena);
Json *json_new_array(Arena *arena);
Json *json_new_null(Arena *arena);
Json *json_new_bool(Arena *arena, bool truth);
Json *json_new_int(Arena *arena, int64_t number);
Json *json_new_double(Arena *arena, double number);  /* shortest digits; null if not finite */
Json *json_new_text(Arena *arena, const char *text); /* NULL gives NULL */
Json *json_new_bytes(Arena *arena, Bytes text);      /* absent gives NULL */
Json *json_new_texts(Arena *arena, Texts texts);
/* JSON_OF(arena, {"id", id}, {"name", name}): an object of texts, without those that are NULL. */
#define JSON_OF(arena, ...) json_new_members(arena, (const char *[][2]){__VA_ARGS__, {NULL}})
Json *json_new_members(Arena *arena, const char *(*members)[2]);
Json *json_new_encoded(Arena *arena, Bytes json); /* not copied; absent gives NULL */
Json *json_clone(Arena *arena, const Json *value);
/* A container that can be changed, whose members are still shared. */
Json *json_clone_top(Arena *arena, const Json *container);

/* Setters replace a member of the same name, and do nothing for a NULL or absent value. */
void json_set(Json *object, const char *key, const Json *value);
void json_set_text(Json *object, const char *key, const char *text);
void json_set_bytes(Json *object, const char *key, Bytes text);
void json_set_int(Json *object, const char *key, int64_t number);
void json_set_bool(Json *object, const char *key, bool truth);
void json_set_time(Json *object, const char *key, int64_t ms); /* RFC 3339; nothing for 0 */
void json_set_time_ns(Json *object, const char *key, int64_t ns);
Json *json_set_object(Json *object, const char *key); /* returns the new, empty member */
Json *json_set_array(Json *object, const char *key);
/* Sets each of these members that `from` has. */
void json_set_from(Json *object, const Json *from, Texts keys);
/* In constant time, for a key known to be new. */
void json_add_member(Json *object, Bytes key, const Json *value);
void json_remove(Json *object, const char *key);
void json_append(Json *array, const Json *value);
Json *json_append_object(Json *array);
