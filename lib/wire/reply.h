/* Field tables for replies. One table encodes a reply and describes it in schemas/openapi.json. Nothing is
 * ever decoded by one. Pure.
 *
 *   const Shape hold_shape = REPLY("Hold", Hold, ALWAYS(TEXT, "id", Hold, id),
 *                                  IF_SET(TEXT, "runId", Hold, run_id));
 *
 * TEXT stands for TEXT_FIELD of shape.h, and so on. A NULL, or an absent time or hash, is never written.
 * clients/python/tests/test_schemas.py holds real replies to these tables, with what handlers add. */
#pragma once

#include "lib/wire/shape.h"

/* `title` names it in the OpenAPI file; with NULL it is spelled out where it is used. */
#define REPLY(title, Struct, ...) \
    { .size = sizeof(Struct), .fields = FIELDS(__VA_ARGS__), .name = (title), .reply = true }
/* The members of `first` and then these. Struct must start with the struct of `first`. */
#define REPLY_AFTER(first, title, Struct, ...) \
    { .size = sizeof(Struct), .fields = FIELDS(__VA_ARGS__), .name = (title), .reply = true, .base = (first) }
/* For JSON that comes from no struct: a statement's rows (lib/store/row_json.h), or what a library makes. */
#define DOCUMENT(title, ...) \
    { .fields = FIELDS(__VA_ARGS__), .name = (title), .reply = true }
/* The same, for JSON that `first` describes and to which a handler adds these. */
#define DOCUMENT_AFTER(first, title, ...) \
    { .fields = FIELDS(__VA_ARGS__), .name = (title), .reply = true, .base = (first) }
/* A document that may have members besides these. */
#define PARTIAL_DOCUMENT(title, ...) \
    { .fields = FIELDS(__VA_ARGS__), .name = (title), .reply = true, .partial = true }

// clang-format off
/* A member of the struct. */
#define ALWAYS(type, ...) {type##_FIELD(__VA_ARGS__), .always = true}
/* One that is left out when it is empty, 0 or false. */
#define IF_SET(type, ...) {type##_FIELD(__VA_ARGS__)}
/* One that is left out unless `flag`, a bool of the struct, is true. */
#define WHEN(flag, type, name, Struct, ...) \
    {type##_FIELD(name, Struct, __VA_ARGS__), .always = true, .guard = 1 + MEMBER_OFFSET(Struct, flag, bool)}
/* A member that is in no struct, and that whoever has the JSON sets. */
#define HAS(type, name, ...) {name, FIELD_##type, .added = true, .always = true, __VA_ARGS__}
#define MAY_HAVE(type, name, ...) {name, FIELD_##type, .added = true, __VA_ARGS__}
// clang-format on

#define REASON_FIELD(name, Struct, member) name, FIELD_REASON, MEMBER_OFFSET(Struct, member, Reason)
/* A text that is one of these. */
#define CHOICE_FIELD(name, Struct, member, list) TEXT_FIELD(name, Struct, member), .names = (list)
/* A bool, written as the first or the second of these. */
#define EITHER_FIELD(name, Struct, member, list) \
    name, FIELD_EITHER, MEMBER_OFFSET(Struct, member, bool), .names = (list)
/* A Json * that holds an object, or an array of objects, of this shape. */
#define TREE_FIELD(name, Struct, member, of) OBJECT_FIELD(name, Struct, member, of), .tree = true
#define TREES_FIELD(name, Struct, member, of) \
    name, FIELD_OBJECTS, offsetof(Struct, member), .shape = (of), .tree = true
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* An object that a file of schemas/ describes: "Op", "Policy" or "Evidence". */
#define SCHEMA_FILE(title) (&(const Shape)PARTIAL_DOCUMENT(title, {0}))
/* An object with any members. */
extern const Shape any_object_shape;
