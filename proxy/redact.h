/* Redaction of personal data: by pattern in any text, and by field in JSON. Pure, and linear in its input. */
#pragma once

#include "lib/wire/modes.h"
#include "lib/wire/scrub.h"
#include "lib/wire/shape.h"

/* In the order of redact_pattern_names. */
typedef enum { PATTERN_EMAIL, PATTERN_CARD, PATTERN_NATIONAL_ID } RedactPattern;

/* `patterns` has the bits 1 << RedactPattern. Each match becomes "[redacted:email]" or the like. Takes any
 * bytes, and gives back the same ones if nothing matched. */
Bytes redact_text(Arena *arena, uint32_t patterns, Bytes text);
/* Says how many matches there are, and only if there are any, appends the redacted text to `out`. */
size_t redact_into(uint32_t patterns, Bytes text, Buffer *out);

/* Fields are selectors; see selector.h. */
typedef struct {
    Texts keep; /* if any, all else is dropped */
    Texts drop;
    Texts mask;
    uint32_t patterns;
} Redaction;

extern const Shape redaction_shape;

bool redaction_names_fields(const Redaction *redaction);

/* Scrubs, masks, drops and applies the patterns, with no tree. It reads JSON as vendors write it (see
 * JsonReader's `lenient`; of repeated keys the last counts) and writes it strict and compact. A number that
 * changes becomes a string. All that it allocates stays within the limit of `out`, which must be empty.
 * Fails with too_large past that, and with invalid_reply if the text is not JSON. */
MUST_USE Result redact_json(const Redaction *redaction, const Scrubber *scrubber, Bytes text, Buffer *out);
/* Then removes, in place, all that `keep` does not name. */
void redact_keep(const Redaction *redaction, Buffer *json);
