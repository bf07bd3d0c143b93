/* The file ops. Of what they read, only logs are redacted. */
#include "gateway/drivers/drivers.h"
#include "proxy/redact.h"

static void redact_log(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    const char *resolved = outcome->resolved_path;
    if (workspace_area(op->path) != AREA_LOGS && !(resolved && workspace_area(resolved) == AREA_LOGS))
        return;
    Json *result = outcome->result;
    redact_members(arena, patterns, result, TEXTS("content"));
    Bytes encoded = json_bytes(json_get(result, "contentBase64")), raw;
    if (encoded.data && base64_decode(arena, encoded, &raw))
        json_set_text(result, "contentBase64", base64_encode(arena, redact_text(arena, patterns, raw)));
}

const Driver artifact_read_driver = {.executor = &sandbox_executor, .redact = redact_log};
