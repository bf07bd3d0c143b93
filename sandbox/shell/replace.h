/* The replacements of artifact_edit. Pure.
 *
 * - Every byte outside a match is kept, whatever the encoding.
 * - A model writes \n for any line end. So in a file whose lines all end in CRLF, an edit whose `old` has no
 *   \r of its own means CRLF by \n. In a mixed file it does so only if it matches in no other way.
 * - A refusal names lines and never quotes the file, whose content may be due for redaction. */
#pragma once

#include "lib/wire/op.h"

#define REPLACE_TEXT_MAX (64 * MIB)

/* Fails with invalid_request or too_large, and a message that says how to mend the edit. */
MUST_USE Result replace_in_order(Arena *arena, Bytes text, const Replacement *edits, size_t count,
                                 Bytes *result);
