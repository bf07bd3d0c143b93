#include "lib/wire/op.h"

#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    Op op, again;
    if (refused(op_parse(arena, input, &op)))
        return;
    require(succeeded(op_parse(arena, op_request(arena, &op), &again)));
    require(again.kind == op.kind && text_equal(again.path, op.path));
    require(hash_equal(op_request_hash(&again), op_request_hash(&op)));
}
