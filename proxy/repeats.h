/* Finds the members of JSON objects that a later member of the same name replaces, with no tree. */
#pragma once

#include "lib/wire/json_reader.h"

typedef struct {
    const char *text;
    uint8_t *hidden; /* a bit for each byte of the text; NULL if no key is repeated */
    size_t size;
} Repeats;

/* Reads all of the reader's text, in at most `room` bytes of memory. Fails with too_large past that, and with
 * invalid_reply if the text is not JSON. */
MUST_USE Result repeats_find(Arena *arena, JsonReader reader, size_t room, Repeats *repeats);
/* For a key that was read from the same text. */
bool repeats_hide(const Repeats *repeats, const JsonToken *key);
