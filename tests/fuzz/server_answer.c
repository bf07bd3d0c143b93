/* A sandbox's answer for a local MCP server that the gateway accepts is written and read again the same. */
#include "lib/wire/server.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    ServerAnswer answer, again;
    if (refused(server_answer_read(arena, input, &answer)))
        return;
    require(answer.result.size < input.size);
    Bytes written = server_answer_write(arena, &answer);
    require(succeeded(server_answer_read(arena, written, &again)));
    require(bytes_equal(written, server_answer_write(arena, &again)));
}
