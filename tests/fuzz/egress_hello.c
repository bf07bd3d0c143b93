#include "sandbox/egress/hello.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    const char *name = NULL, *earlier = NULL;
    HelloState state = hello_server_name(arena, input, &name);
    require(state != HELLO_WHOLE || !name || name_is_plain(name, 253, "-._"));
    /* Bytes that come later never change a verdict. */
    HelloState first = hello_server_name(arena, bytes_slice(input, 0, input.size / 2), &earlier);
    require(first == HELLO_INCOMPLETE || (first == state && text_equal(name, earlier)));
}
