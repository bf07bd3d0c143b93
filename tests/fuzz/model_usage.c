/* A model's reply: its counts are never negative, and do not depend on how it was cut. */
#include "proxy/model_usage.h"

#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    (void)arena;
    UsageReader whole = {0}, pieces = {0};
    usage_read(&whole, input, true);
    for (size_t size = 0; size < input.size; size += 1 + (unsigned char)input.data[size] % 32) {
        require(usage_read_cost(&pieces, bytes_slice(input, 0, size), false) <= size);
        usage_read(&pieces, bytes_slice(input, 0, size), false);
    }
    usage_read(&pieces, input, true);
    require(whole.usage.input_tokens >= 0 && whole.usage.output_tokens >= 0);
    require(whole.usage.input_tokens == pieces.usage.input_tokens &&
            whole.usage.final == pieces.usage.final &&
            whole.usage.output_tokens == pieces.usage.output_tokens);
    require(!usage_fills_line(input) || bytes_starts_with(input, "data:"));
}
