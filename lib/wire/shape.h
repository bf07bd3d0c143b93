/* Field tables: one Shape says how a JSON object and a plain struct correspond, for decoding, encoding and
 * JSON Schema alike. Decoding refuses unknown, missing and wrong-typed fields, and names each.
 *
 *   const Shape read_shape = SHAPE(Read,
 *       {TEXT_FIELD("path", Read, path), .required = true, .help = "The file to read."},
 *       {INT_FIELD("maxBytes", Read, max_bytes), .min = 1, .max = GIB, .fallback = MIB});
 *
 * reply.h has the tables of replies. Pure.
 */
#pragma once

#include "lib/wire/hash.h"

typedef enum {
    FIELD_TEXT,     /* const char *: a string without U+0000; NULL when absent */
    FIELD_BYTES,    /* Bytes: any string */
    FIELD_BASE64,   /* Bytes, decoded */
    FIELD_INT,      /* int64_t */
    FIELD_BOOL,     /* bool */
    FIELD_TIME,     /* int64_t milliseconds, written in RFC 3339; 0 when absent */
    FIELD_TIME_NS,  /* int64_t nanoseconds, written in RFC 3339; its fallback when absent */
    FIELD_HASH,     /* Hash */
    FIELD_ENUM,     /* any C enum: the index into `names` */
    FIELD_ENUM_SET, /* uint32_t: an array of `names`, as bits 1 << index */
    FIELD_TEXTS,    /* Texts */
    FIELD_TEXT_MAP, /* TextPairs: an object of strings */
    FIELD_OBJECT,   /* a struct in place; when absent, its fields' fallbacks */
    FIELD_POINTER,  /* a pointer to a struct; NULL when absent */
    FIELD_OBJECTS,  /* a LIST of structs */
    FIELD_JSON,     /* Json *: any value, for what has no fixed shape */
    FIELD_REASON,   /* Reason: its name; REASON_OK is absence. Only in replies */
    FIELD_EITHER,   /* bool: the first or the second of `names`. Only in replies */
} FieldType;

typedef struct {
    const char *key;
    const char *value;
} TextPair;
typedef LIST(TextPair) TextPairs;
bool text_pairs_have(TextPairs pairs, const char *key);

typedef struct Shape Shape;

typedef struct {
    const char *name;
    FieldType type;
    size_t offset;
    const Shape *shape;
    const char *const *names; /* ends with NULL; "" keeps an index, such as a zero, out of JSON */
    bool required;
    bool always;      /* encode it even when it equals what absence means */
    int64_t min, max; /* an integer's range, a string's bytes or a list's length; max 0 is no bound */
    int64_t fallback; /* an integer, bool or enum when absent; need not lie in the range */
    const char *help;
    /* For replies; see reply.h. */
    bool added;   /* it is in no struct */
    bool tree;    /* the struct holds it as a Json * */
    size_t guard; /* 1 + the offset of a bool without which it is left out */
} Field;

struct Shape {
    size_t size;
    const Field *fields; /* ends with {0} */
    /* Optional: runs on the decoded struct, for rules across fields. It may normalise. */
    Result (*check)(Arena *arena, void *value);
    /* For replies, which may grow: unknown fields are skipped, and null is absence. */
    bool open;
    const char *name; /* in the OpenAPI file; may be NULL */
    /* For replies; see reply.h. */
    bool reply;
    bool partial;      /* it may have members that are not listed */
    const Shape *base; /* whose members come first */
};

#define FIELDS(...) ((const Field[]){__VA_ARGS__, {0}})
#define SHAPE(Struct, ...) \
    { .size = sizeof(Struct), .fields = FIELDS(__VA_ARGS__) }

/* The member's offset; does not compile unless the member has the type that the field needs. */
#define MEMBER_OFFSET(Struct, member, Type) _Generic(((Struct *)0)->member, Type : offsetof(Struct, member))
#define TEXT_FIELD(name, Struct, member) name, FIELD_TEXT, MEMBER_OFFSET(Struct, member, const char *)
#define BYTES_FIELD(name, Struct, member) name, FIELD_BYTES, MEMBER_OFFSET(Struct, member, Bytes)
#define BASE64_FIELD(name, Struct, member) name, FIELD_BASE64, MEMBER_OFFSET(Struct, member, Bytes)
#define INT_FIELD(name, Struct, member) name, FIELD_INT, MEMBER_OFFSET(Struct, member, int64_t)
#define BOOL_FIELD(name, Struct, member) name, FIELD_BOOL, MEMBER_OFFSET(Struct, member, bool)
#define TIME_FIELD(name, Struct, member) name, FIELD_TIME, MEMBER_OFFSET(Struct, member, int64_t)
#define TIME_NS_FIELD(name, Struct, member) name, FIELD_TIME_NS, MEMBER_OFFSET(Struct, member, int64_t)
#define HASH_FIELD(name, Struct, member) name, FIELD_HASH, MEMBER_OFFSET(Struct, member, Hash)
#define TEXTS_FIELD(name, Struct, member) name, FIELD_TEXTS, MEMBER_OFFSET(Struct, member, Texts)
#define TEXT_MAP_FIELD(name, Struct, member) name, FIELD_TEXT_MAP, MEMBER_OFFSET(Struct, member, TextPairs)
#define JSON_FIELD(name, Struct, member) name, FIELD_JSON, offsetof(Struct, member)
#define ENUM_FIELD(name, Struct, member, list) \
    name, FIELD_ENUM, MEMBER_OFFSET(Struct, member, unsigned), .names = (list)
#define ENUM_SET_FIELD(name, Struct, member, list) \
    name, FIELD_ENUM_SET, MEMBER_OFFSET(Struct, member, uint32_t), .names = (list)
#define OBJECT_FIELD(name, Struct, member, of) name, FIELD_OBJECT, offsetof(Struct, member), .shape = (of)
#define POINTER_FIELD(name, Struct, member, of) name, FIELD_POINTER, offsetof(Struct, member), .shape = (of)
#define OBJECTS_FIELD(name, Struct, member, of) \
    name, FIELD_OBJECTS, offsetof(Struct, member.items), .shape = (of)

/* Zeroes *value, then fills it; strings point into `json`. Fails with invalid_request (too_large for a
 * string or list past `max`) and a message such as `limits.pidMax: unknown field; did you mean "pidsMax"?`.
 * Integers are at least `min`, so not negative unless it is. */
MUST_USE Result shape_decode(Arena *arena, const Shape *shape, const Json *json, void *value);
/* The same, with `path` ("args", or NULL) before field names. On failure *culprit, if given, is the value
 * at fault, for json_place(). */
MUST_USE Result shape_decode_at(Arena *arena, const Shape *shape, const Json *json, const char *path,
                                void *value, const Json **culprit);
MUST_USE Result shape_parse(Arena *arena, const Shape *shape, Bytes text, void *value);

/* Leaves out an optional field that equals what its absence means. */
Json *shape_encode(Arena *arena, const Shape *shape, const void *value);
Bytes shape_write(Arena *arena, const Shape *shape, const void *value);
/* JSON Schema 2020-12, with each field's help as its description. */
Json *shape_schema(Arena *arena, const Shape *shape);
/* The same for OpenAPI: each shape that has a name is put in `components`, and referred to. */
Json *shape_schema_shared(Arena *arena, const Shape *shape, Json *components);

/* The names that an enum field takes in JSON. */
Texts field_choices(Arena *arena, const Field *field);
/* How any LIST of structs is laid out. */
typedef LIST(char) ShapeList;
