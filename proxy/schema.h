/* JSON Schema, as a tool's input is written; docs/tools.md lists the keywords. Pure: a reference leads only
 * within the schema itself, and nothing is fetched.
 *
 * - Compiling is linear in the schema. It refuses by name whatever it could not check exactly.
 * - Checking is linear in the value, and fits a task's stack. Past that it fails with too_large, never with a
 *   guess. */
#pragma once

#include "lib/wire/shape.h"

typedef struct Schema Schema;

/* The first two are for what people write. They refuse a keyword that they do not know, since ignoring it
 * would let through what its author meant to stop. They enforce `format` and fill in defaults. */
typedef enum {
    SCHEMA_CLOSED,   /* with `properties` and no `additionalProperties`, other members are refused */
    SCHEMA_OPEN,     /* other members are taken: for conditions */
    SCHEMA_STANDARD, /* JSON Schema's own meaning: 2020-12, or the draft that `$schema` names */
} SchemaStyle;

/* It lives as long as the arena and points into `json`. On failure *culprit is the value at fault. */
MUST_USE Result schema_compile(Arena *arena, const Json *json, const char *path, SchemaStyle style,
                               const Schema **schema, const Json **culprit);
/* invalid_request, naming the field beneath `path`. */
MUST_USE Result schema_check(const Schema *schema, const Json *value, const char *path);
/* For a value that passed: fills in defaults, and writes integers such as 3.0 as 3. The result shares what
 * has not changed. It is left unfinished once the arena is past `arena_max`. */
Json *schema_complete(Arena *arena, const Schema *schema, const Json *value, size_t arena_max);

/* What a schema says of a value's parts. These look through `$ref`; in a standard schema also through
 * `allOf`, and a choice that leaves one way to be an object or an array. A schema may be its own part. */
const Schema *schema_property(const Schema *schema, const char *name); /* or NULL */
const Schema *schema_items(const Schema *schema);                      /* or NULL */
bool schema_is_open(const Schema *schema);                             /* to members that it does not name */
bool schema_always_has(const Schema *schema, const char *name);        /* required, or filled in */
bool schema_takes(const Schema *schema, JsonType type);                /* false if no such value can fit */
