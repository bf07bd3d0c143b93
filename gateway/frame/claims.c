#include "gateway/frame/claims.h"

#include "lib/base/clock.h"
#include "lib/store/blobs.h"
#include "lib/wire/json_reader.h"

#define ADMISSION_WAIT_MS (5 * SECOND_MS)
/* The text's strings, its canonical form, the vendor's request, and copies on their way to the database. */
#define COPIES_OF_TEXT 7
/* A Json, and its place in a container while that is built, once it is whole, and when it is sorted. */
#define BYTES_PER_VALUE 96
/* The strings of a tree that is only looked at, and one of them while it is decoded. */
#define COPIES_TO_READ 2

bool failure_is_crowding(Result result) {
    return result.reason == REASON_RATE_LIMITED || result.reason == REASON_OVERLOADED;
}

Result claim_more(MemoryClaim *claim, size_t more) {
    return claim_admit(claim, claim_size(claim) + more, ADMISSION_WAIT_MS);
}

Result claim_for_transfer(const Request *request, int64_t size) {
    return claim_more(request->claim, blob_stream_memory(request->db, size));
}

typedef struct {
    Bytes text;
    size_t values;
} Counting;

static void count(void *context) {
    Counting *counting = context;
    counting->values = json_count_values(counting->text);
}

static size_t values_in(MemoryClaim *claim, Bytes text) {
    Counting counting = {text};
    claim_work(claim, text.size, count, &counting);
    return counting.values;
}

static Result claim_for_tree(MemoryClaim *claim, Bytes text, size_t copies) {
    size_t values = values_in(claim, text);
    Result claimed = claim_more(claim, text.size * copies + values * BYTES_PER_VALUE);
    if (claimed.reason != REASON_TOO_LARGE)
        return claimed;
    return in_context(claimed, "JSON of %zu values in %zu bytes", values, text.size);
}

Result claim_more_for_report(MemoryClaim *claim, size_t more) {
    size_t size = claim_size(claim) + more;
    Result claimed = claim_await(claim, size < claim_max(claim) ? size : claim_max(claim),
                                 monotonic_ms() + ADMISSION_WAIT_MS, &(Signal){0}, &(bool){false});
    return failed(claimed) ? fail(REASON_OVERLOADED, "%s", claimed.message) : ok();
}

Result claim_for_report_json(MemoryClaim *claim, Bytes result, Bytes outputs) {
    size_t values = values_in(claim, result) + values_in(claim, outputs);
    return claim_more_for_report(claim,
                                 (result.size + outputs.size) * COPIES_OF_TEXT + values * BYTES_PER_VALUE);
}

Result claim_for_json(MemoryClaim *claim, Bytes text) {
    return claim_for_tree(claim, text, COPIES_OF_TEXT);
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

Result json_parse_to_read(MemoryClaim *claim, Arena *arena, Bytes text, const Json **value) {
    size_t held = claim_size(claim), before = arena_size(arena);
    Parsing parsing = {arena, text, JSON_DEPTH_MAX, .result = claim_for_tree(claim, text, COPIES_TO_READ)};
    if (succeeded(parsing.result))
        claim_work(claim, text.size, parse, &parsing);
    claim_set(claim, held + arena_size(arena) - before);
    *value = parsing.value;
    return parsing.result;
}

Result op_parse_claimed(MemoryClaim *claim, Arena *arena, Bytes text, Op *op) {
    /* The text is in memory already, so it may wait only if it is counted. */
    TRY(claim_admit(claim, claim_size(claim) + text.size, 0));
    Json *json = NULL;
    TRY(json_parse_claimed(claim, arena, text, JSON_DEPTH_MAX, &json));
    return op_decode(arena, json, op);
}
