#include "lib/wire/frame.h"
#include "lib/wire/frame_bytes.h"
#include "tests/fuzz/fuzz.h"

enum { LIMIT = 64 };

/* Whatever is taken for frames is written back as the same bytes. */
static void fuzz(Arena *arena, Bytes input) {
    (void)arena;
    AUTO_BUFFER Buffer again = buffer_new(BUFFER_ROOMY);
    Bytes rest = input;
    Frame frame;
    for (bool whole = false; succeeded(frame_split(&rest, LIMIT, &frame, &whole)) && whole;) {
        require(frame.parts[0].size + frame.parts[1].size + frame.parts[2].size <= LIMIT);
        frame_append(&again, &frame);
    }
    buffer_append(&again, rest);
    require(input.size == 0 || bytes_equal(buffer_bytes(&again), input));
}
