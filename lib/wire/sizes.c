#include "lib/wire/sizes.h"

#include <inttypes.h>

#define SIZE_FIELD(name, member) \
    { INT_FIELD(name, SizeLimits, member), .required = true, .min = 1 }

static const Field fields[] = {
    SIZE_FIELD("bodyMax", body_max),
    SIZE_FIELD("jsonDepthMax", json_depth_max),
    SIZE_FIELD("argvEntriesMax", argv_entries_max),
    SIZE_FIELD("argvBytesMax", argv_bytes_max),
    SIZE_FIELD("policyRulesMax", policy_rules_max),
    SIZE_FIELD("artifactMax", artifact_max),
    SIZE_FIELD("workspaceFilesMax", workspace_files_max),
    SIZE_FIELD("vendorReplyMax", vendor_reply_max),
    {0},
};
const Shape size_limits_shape = {sizeof(SizeLimits), fields, .open = true, .name = "SizeLimits"};

Result size_check(int64_t found, int64_t limit, const char *what, const char *flag) {
    if (found <= limit)
        return ok();
    return fail(REASON_TOO_LARGE, "%" PRId64 " %s are past the limit of %" PRId64 " (the gateway's --%s)",
                found, what, limit, flag);
}

static Result argv_check(const Json *argv, const SizeLimits *limits) {
    TRY(size_check((int64_t)json_count(argv), limits->argv_entries_max, "entries of argv",
                   "argv-entries-max"));
    int64_t total = 0;
    for (size_t i = 0; i < json_count(argv); i++)
        total += (int64_t)json_bytes(json_at(argv, i)).size;
    return size_check(total, limits->argv_bytes_max, "bytes of argv", "argv-bytes-max");
}

Result op_decode_within(Arena *arena, const Json *json, const SizeLimits *limits, Op *op) {
    Result decoded = op_decode(arena, json, op);
    if (!op_spec(op->kind)->runs_program)
        return decoded;
    Result sized = argv_check(json_get(op->args, "argv"), limits);
    return failed(sized) ? fail(sized.reason, "%s; pass the data as stdin or in a file", sized.message)
                         : decoded;
}

Result op_parse_within(Arena *arena, Bytes text, const SizeLimits *limits, Op *op) {
    *op = (Op){0};
    Json *json = NULL;
    TRY(in_context(json_parse_within(arena, text, (int)limits->json_depth_max, &json), OP_FORM));
    return op_decode_within(arena, json, limits, op);
}
