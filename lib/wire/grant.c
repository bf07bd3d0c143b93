#include "lib/wire/grant.h"

static const Field grant_fields[] = {
    {TEXT_FIELD("org", Grant, org), .required = true},
    {TEXT_FIELD("runId", Grant, run_id), .required = true},
    {TEXT_FIELD("opId", Grant, op_id), .required = true},
    {INT_FIELD("attempt", Grant, attempt), .required = true, .min = 1},
    {ENUM_FIELD("op", Grant, op, op_names), .required = true},
    {ENUM_FIELD("environment", Grant, environment, environment_names), .required = true},
    {HASH_FIELD("requestHash", Grant, request_hash), .required = true},
    {HASH_FIELD("manifestHash", Grant, manifest_hash), .required = true},
    {HASH_FIELD("workspaceHash", Grant, workspace_hash), .required = true},
    {HASH_FIELD("baseHash", Grant, base_hash), .required = true},
    {HASH_FIELD("deltaHash", Grant, delta_hash), .required = true},
    {HASH_FIELD("contentHash", Grant, content_hash)},
    {INT_FIELD("contentSize", Grant, content_size)},
    {TEXT_FIELD("fromRun", Grant, from_run)},
    {TEXT_FIELD("resolvedPath", Grant, resolved_path)},
    {ENUM_FIELD("mode", Grant, mode, sandbox_mode_names), .required = true},
    {ENUM_FIELD("network", Grant, network, network_mode_names), .required = true},
    {TEXTS_FIELD("allowedDomains", Grant, allowed_domains)},
    {TEXTS_FIELD("allowedAddressRanges", Grant, allowed_address_ranges)},
    {TEXTS_FIELD("allowedExecutables", Grant, allowed_executables)},
    {TEXTS_FIELD("helperExecutables", Grant, helper_executables)},
    {TEXTS_FIELD("runtimePaths", Grant, runtime_paths)},
    {TEXT_MAP_FIELD("env", Grant, env)},
    {HASH_FIELD("image", Grant, image)},
    {OBJECT_FIELD("limits", Grant, limits, &limits_shape), .required = true},
    {INT_FIELD("timeoutMs", Grant, timeout_ms), .required = true, .min = 1},
    {INT_FIELD("maxOutputBytes", Grant, max_output_bytes), .required = true},
    {INT_FIELD("stdioMaxBytes", Grant, stdio_max_bytes), .required = true},
    {BOOL_FIELD("live", Grant, live)},
    {BOOL_FIELD("redacted", Grant, redacted)},
    {POINTER_FIELD("session", Grant, session, &session_terms_shape)},
    {TEXT_FIELD("worker", Grant, worker)},
    {TEXT_FIELD("startId", Grant, start_id), .required = true, .min = 1},
    {TEXT_FIELD("nonce", Grant, nonce), .required = true, .min = 1},
    {TIME_FIELD("expiresAt", Grant, expires_at), .required = true},
    {0},
};
const Shape grant_shape = {.size = sizeof(Grant), .fields = grant_fields};

Bytes grant_seal(Arena *arena, const SigningKey *key, const Grant *grant) {
    return envelope_seal(arena, key, GRANT_KIND, GRANT_VERSION, &grant_shape, grant);
}

Result grant_open(Arena *arena, Bytes text, PublicKeys trusted, Grant *grant) {
    return envelope_open(arena, text, GRANT_KIND, GRANT_VERSION, trusted, &grant_shape, grant);
}

Result grant_peek(Arena *arena, Bytes text, Grant *grant) {
    Envelope envelope;
    TRY(shape_parse(arena, &envelope_shape, text, &envelope));
    return shape_parse(arena, &grant_shape, envelope.payload, grant);
}

Result grant_check(const Grant *grant, const char *start_id, Hash request_hash, int64_t now) {
    if (!text_equal(grant->start_id, start_id))
        return fail(REASON_GRANT_INVALID,
                    "The grant is for another supervisor, or an earlier start of this one.");
    if (!hash_equal(grant->request_hash, request_hash))
        return fail(REASON_GRANT_INVALID, "The grant is for another request.");
    if (now >= grant->expires_at)
        return fail(REASON_GRANT_EXPIRED, "The grant expired at %s and it is %s here; check both clocks.",
                    time_text(grant->expires_at).text, time_text(now).text);
    return ok();
}
