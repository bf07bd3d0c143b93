/* An agent's output on its way to a terminal: what passes is UTF-8 without stray controls, does not depend on
 * the pieces, and would pass again. The same bytes are also read as keys. */
#include "runner/agent/escapes.h"

#include "runner/agent/keys.h"
#include "tests/fuzz/fuzz.h"

static Bytes filtered(Arena *arena, bool interactive, Bytes input, size_t piece) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY), undo = buffer_new(ESCAPES_UNDO_MAX);
    Escapes escapes = {.interactive = interactive};
    for (size_t at = 0; at < input.size; at += piece)
        escapes_filter(&escapes, bytes_slice(input, at, piece), &out);
    escapes_undo(&escapes, &undo);
    require(!undo.overflowed && (interactive || !escapes.solicited));
    return bytes_copy(arena, buffer_bytes(&out));
}

static void fuzz(Arena *arena, Bytes input) {
    for (int interactive = 0; interactive <= 1; interactive++) {
        Bytes shown = filtered(arena, interactive, input, input.size);
        require(utf8_valid(shown) && bytes_equal(shown, filtered(arena, interactive, input, 1)));
        require(bytes_equal(shown, filtered(arena, interactive, shown, shown.size)));
        for (size_t i = 0; i < shown.size; i++) {
            unsigned char byte = (unsigned char)shown.data[i];
            require(byte >= ' ' || byte == '\033' || (byte >= '\a' && byte <= '\r'));
            require(byte != 0xc2 || (unsigned char)shown.data[i + 1] >= 0xa0);
        }
    }
    Keys keys = {0};
    for (size_t i = 0, size = 0; i < input.size; i++) {
        keys_take(&keys, input.data[i], &size);
        require(size >= 1 && size <= i + 1);
    }
}
