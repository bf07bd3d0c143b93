/* Whatever a vendor writes as JSON comes out strict, with nothing that was to be hidden; and strict JSON that
 * no rule touches keeps its meaning. */
#include "proxy/redact.h"
#include "proxy/selector.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "k3y/With+odd"

static void fuzz(Arena *arena, Bytes input) {
    Scrubber *scrubber = scrubber_new(arena);
    AUTO_BUFFER Buffer plain = buffer_new(GIB), cleaned = buffer_new(4 * input.size);
    Json *strict, *value;
    bool is_strict = !refused(json_parse_within(arena, input, JSON_GIVEN_DEPTH_MAX, &strict));
    if (refused(redact_json(&(Redaction){0}, scrubber, input, &plain))) {
        require(!is_strict);
        return;
    }
    require(succeeded(json_parse(arena, buffer_bytes(&plain), &value)));
    require(!is_strict || bytes_contains(buffer_bytes(&plain), BYTES("[redacted:")) ||
            bytes_equal(json_compact(arena, strict), buffer_bytes(&plain)));

    scrubber_add(scrubber, BYTES(SECRET));
    Redaction redaction = {TEXTS("/a", "/n", "/**/id", "/rows/*"), TEXTS("/**/pin"), TEXTS("/rows/*/name"),
                           1U << PATTERN_EMAIL | 1U << PATTERN_CARD | 1U << PATTERN_NATIONAL_ID};
    if (refused(redact_json(&redaction, scrubber, input, &cleaned)))
        return;
    redact_keep(&redaction, &cleaned);
    require(succeeded(json_parse(arena, buffer_bytes(&cleaned), &value)));
    require(!bytes_contains(buffer_bytes(&cleaned), BYTES(SECRET)));
    require(!selector_first("/**/pin", buffer_bytes(&cleaned), JSON_ABSENT).data);
    Bytes name = selector_first("/rows/*/name", buffer_bytes(&cleaned), JSON_ABSENT);
    require(!name.data || bytes_is(name, "\"[redacted]\""));
}
