/* Takes secrets out of what a vendor sends back: as they are, in base64 at any alignment, in hex, in another
 * letter case, and with any of their bytes escaped for a URL, JSON or HTML. Pure. */
#pragma once

#include "lib/wire/json.h"

#define SCRUBBED "[redacted:secret]"

/* Lives as long as the arena, and is wiped with it. */
typedef struct Scrubber Scrubber;

Scrubber *scrubber_new(Arena *arena);
void scrubber_add(Scrubber *scrubber, Bytes secret);

/* The same bytes if they hold no secret. */
Bytes scrub_text(Arena *arena, const Scrubber *scrubber, Bytes text);
/* Says how many secrets the text holds, and only if there are any, appends the scrubbed text to `out`. */
size_t scrub_into(const Scrubber *scrubber, Bytes text, Buffer *out);
/* In place, in every string, member name and number. A number that changes becomes a string. */
void scrub_json(Arena *arena, const Scrubber *scrubber, Json *value);
/* For a stream: appends to `out` as much of `text` as cannot be the start of a secret, and says how much that
 * was. Offer the rest again with what follows, and at the end with `last`. */
size_t scrub_some(const Scrubber *scrubber, Bytes text, bool last, Buffer *out);

/* Overwrites an arena's text when the arena is freed, and gives it back. */
const char *wiped_later(Arena *arena, const char *text);
