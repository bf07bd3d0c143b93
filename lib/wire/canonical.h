/* RFC 8785 canonical JSON, and the hashes of documents. */
#pragma once

#include "lib/wire/hash.h"

typedef enum {
    NUMBERS_AS_DOUBLES, /* RFC 8785 itself; a number past a double's range is refused */
    NUMBERS_AS_WRITTEN, /* for an op's request, where two large ids must not round to one; never fails */
} NumberForm;

MUST_USE Result canonical_json(Arena *arena, const Json *value, NumberForm form, Bytes *text);
MUST_USE Result canonical_hash(const Json *value, NumberForm form, Hash *hash);
