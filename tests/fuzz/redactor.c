/* Whatever stands around them, a secret, and an address and a card number set off by punctuation, do not
 * get through. */
#include "lib/wire/scrub.h"
#include "proxy/redact.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "k3y/With+odd=\"signs\xc3\xa9"

/* A stream cut anywhere is cleaned as the whole is. */
static void scrub(Arena *arena, const Scrubber *scrubber, Bytes text, size_t cut) {
    Bytes whole = scrub_text(arena, scrubber, text);
    require(!bytes_contains(whole, BYTES(SECRET)));
    AUTO_BUFFER Buffer streamed = buffer_new(GIB);
    size_t settled = scrub_some(scrubber, bytes_slice(text, 0, cut), false, &streamed);
    scrub_some(scrubber, bytes_slice(text, settled, text.size), true, &streamed);
    require(bytes_equal(buffer_bytes(&streamed), whole));
}

static void fuzz(Arena *arena, Bytes input) {
    const uint32_t all = 1U << PATTERN_EMAIL | 1U << PATTERN_CARD | 1U << PATTERN_NATIONAL_ID;
    AUTO_BUFFER Buffer text = buffer_new(GIB);
    buffer_append(&text, input);
    buffer_append_text(&text, " <planted@mail.example> (4111 1111 1111 1111) " SECRET);
    buffer_append(&text, input);
    Bytes redacted = redact_text(arena, all, buffer_bytes(&text));
    require(bytes_contains(redacted, BYTES("<[redacted:email]> ([redacted:card])")));
    require(!utf8_valid(input) || utf8_valid(redacted));
    Scrubber *scrubber = scrubber_new(arena);
    scrubber_add(scrubber, BYTES(SECRET));
    scrub(arena, scrubber, buffer_bytes(&text), input.size / 2);
}
