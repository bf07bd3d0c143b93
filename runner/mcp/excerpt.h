/* Pieces of a text that fit a number of bytes once they are written as JSON. A piece never splits a
 * character, and is cut at a line end if one is near. Pure. */
#pragma once

#include "lib/base/text.h"

Bytes excerpt_head(Bytes text, int64_t room);
Bytes excerpt_tail(Bytes text, int64_t room);
/* Its start and its end, with a line between them that counts the rest. *head_size is where the start ends.
 */
Bytes excerpt_ends(Arena *arena, Bytes text, int64_t room, size_t *head_size);
/* What the text takes in a JSON string. */
int64_t excerpt_cost(Bytes text);
