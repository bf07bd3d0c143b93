/* A JSON file that a person wrote, kept with its text so that a fault can be given a line and a column. */
#pragma once

#include "lib/wire/json.h"

typedef struct {
    const char *path;
    Bytes text;
    Json *json;
} Source;

/* Takes a byte-order mark, CRLF and UTF-16. "-" is stdin. */
MUST_USE Result source_load(Arena *arena, const char *path, Source *source);
bool source_holds(const Source *source, const Json *value);
/* "policy.json:12:5", or just the path for a value that is not from this file. */
const char *source_place(Arena *arena, const Source *source, const Json *value);
/* Puts the place of *culprit before a failure's message. It is read only now, so the call that sets it can be
 * the argument. */
MUST_USE Result source_blame(const Source *source, const Json *const *culprit, Result result);

/* Only the text, as an editor or a shell saved it. `path` may be - for stdin. */
MUST_USE Result source_read(Arena *arena, const char *path, size_t limit, Bytes *text);
