#include "gateway/claims.h"

#include "base/clock.h"
#include "wire/json_reader.h"

#define ADMISSION_WAIT_MS (5 * SECOND_MS)
/* The text's strings, its canonical form, the vendor's request, and copies on their way to the database. */
#define COPIES_OF_TEXT 7
/* A Json, and its place in a container while that is built, once it is whole, and when it is sorted. */
#define BYTES_PER_VALUE 96

bool failure_is_crowding(Result result) {
    return result.reason == REASON_RATE_LIMITED || result.reason == REASON_OVERLOADED;
}

Result claim_more(MemoryClaim *claim, size_t more) {
    return claim_admit(claim, claim_size(claim) + more, ADMISSION_WAIT_MS);
}

typedef struct {
    Bytes text;
    size_t values;
} Counting;

static void count(void *context) {
    Counting *counting = context;
    counting->values = json_count_values(counting->text);
}

Result claim_for_json(MemoryClaim *claim, Bytes text) {
    Counting counting = {text};
    claim_work(claim, text.size, count, &counting);
    Result claimed = claim_more(claim, text.size * COPIES_OF_TEXT + counting.values * BYTES_PER_VALUE);
    if (claimed.reason != REASON_TOO_LARGE)
        return claimed;
    return in_context(claimed, "JSON of %zu values in %zu bytes", counting.values, text.size);
}

typedef struct {
    Arena *arena;
    Bytes text;
    int depth_max;
    Json *value;
    Result result;
} Parsing;

static void parse(void *context) {
    Parsing *parsing = context;
    parsing->result = json_parse_within(parsing->arena, parsing->text, parsing->depth_max, &parsing->value);
}

Result json_parse_claimed(MemoryClaim *claim, Arena *arena, Bytes text, int depth_max, Json **value) {
    TRY(claim_for_json(claim, text));
    Parsing parsing = {arena, text, depth_max};
    claim_work(claim, text.size, parse, &parsing);
    *value = parsing.value;
    return parsing.result;
}

Result op_parse_claimed(MemoryClaim *claim, Arena *arena, Bytes text, Op *op) {
    Json *json = NULL;
    TRY(json_parse_claimed(claim, arena, text, JSON_DEPTH_MAX, &json));
    return op_decode(arena, json, op);
}
