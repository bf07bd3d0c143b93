/* The subset of JSON Schema that a tool's input is written in; docs/tools.md lists it. A keyword outside the
 * subset is refused, since ignoring it would let through what its author meant to stop. Pure. */
#pragma once

#include "lib/wire/shape.h"

typedef struct Schema Schema;

typedef enum {
    SCHEMA_CLOSED, /* with `properties` and no `additionalProperties`, other members are refused */
    SCHEMA_OPEN,   /* as in JSON Schema itself: for conditions */
} SchemaStyle;

/* It lives as long as the arena and points into `json`. On failure *culprit is the value at fault. */
MUST_USE Result schema_compile(Arena *arena, const Json *json, const char *path, SchemaStyle style,
                               const Schema **schema, const Json **culprit);
/* invalid_request, naming the field beneath `path`. */
MUST_USE Result schema_check(const Schema *schema, const Json *value, const char *path);
/* For a value that passed: fills in defaults, and writes integers such as 3.0 as 3. The result shares what
 * has not changed. It is left unfinished once the arena is past `arena_max`. */
Json *schema_complete(Arena *arena, const Schema *schema, const Json *value, size_t arena_max);

const Schema *schema_property(const Schema *schema, const char *name); /* or NULL */
const Schema *schema_items(const Schema *schema);                      /* or NULL */
bool schema_is_open(const Schema *schema);                             /* to members that it does not name */
bool schema_always_has(const Schema *schema, const char *name);        /* required, or with a default */
