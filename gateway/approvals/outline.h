/* An outline: JSON laid out for a person, as an array of fields. Each has a `label`, and one of
 *   value          text
 *   fields         an outline
 *   columns, rows  a table: each column has a `label` and may be `numeric`; a row is an array of texts.
 * Every value of the JSON is in it, until its room runs out. Pure. */
#pragma once

#include "proxy/display.h"

#define OUTLINE_VALUES_MAX 50000

typedef struct {
    Arena *arena;
    const Display *display; /* may be NULL */
    int64_t room;           /* how many more values fit; negative once one has been left out */
} Outliner;

/* A field for each member. `schema` is the object's JSON Schema as written, for titles and order, or NULL. */
void outline_members(Outliner *outliner, Json *fields, const Json *object, const Json *schema);
void outline_value(Outliner *outliner, Json *fields, const char *label, const Json *value);
/* As text if they are, and otherwise by size, hash and up to `excerpt_max` of them with escapes. */
void outline_bytes(Outliner *outliner, Json *fields, const char *label, Bytes bytes, size_t excerpt_max);
void outline_fingerprint(Outliner *outliner, Json *fields, Bytes bytes);
/* Gives the outline of the new field. */
Json *outline_group(Outliner *outliner, Json *fields, const char *label);

/* "postingType" and "posting_type" become "Posting type". */
const char *name_in_words(Arena *arena, const char *name);
