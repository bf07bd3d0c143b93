/* A gateway's limits on size. It tells them to each runner that registers, so that both refuse early.
 * Each can be raised only as far as the decoders of every program go: the *_MAX of json.h, op.h and so on. */
#pragma once

#include "lib/wire/op.h"

typedef struct {
    int64_t body_max;
    int64_t json_depth_max;
    int64_t argv_entries_max;
    int64_t argv_bytes_max;
    int64_t policy_rules_max;
    int64_t artifact_max;
    int64_t workspace_files_max;
    int64_t vendor_reply_max;
} SizeLimits;
extern const Shape size_limits_shape;

/* As flags write it. */
#define POLICY_RULES_DEFAULT "10000"

/* too_large if `found` is past `limit`; the message names `what`, in the plural, and the gateway's flag. */
MUST_USE Result size_check(int64_t found, int64_t limit, const char *what, const char *flag);
/* op_parse(), held to the limits. */
MUST_USE Result op_parse_within(Arena *arena, Bytes text, const SizeLimits *limits, Op *op);
/* The same for an op that is JSON already. */
MUST_USE Result op_decode_within(Arena *arena, const Json *json, const SizeLimits *limits, Op *op);
