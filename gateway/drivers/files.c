/* The file ops. Of what they read, only logs are redacted. */
#include "gateway/approvals/readable.h"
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

static const char *show_write(Reading *reading, const Op *op, const Tool *tool) {
    (void)tool;
    reading_argument(reading, "path", "File");
    reading_argument(reading, "contentRef", "Copied from");
    if (op->content.data)
        outline_bytes(&reading->outliner, reading->fields, "Content", op->content, 0);
    json_remove(reading->rest, "content");
    json_remove(reading->rest, "contentBase64");
    return NULL;
}

static const char *show_edit(Reading *reading, const Op *op, const Tool *tool) {
    (void)tool;
    Outliner *outliner = &reading->outliner;
    reading_argument(reading, "path", "File");
    for (size_t i = 0; i < op->edits.count; i++) {
        const Replacement *edit = &op->edits.items[i];
        Json *group =
            outline_group(outliner, reading->fields, text_format(outliner->arena, "Edit %zu", i + 1));
        outline_bytes(outliner, group, edit->all ? "Replace every" : "Replace", edit->old_text, SIZE_MAX);
        outline_bytes(outliner, group, "With", edit->new_text, SIZE_MAX);
    }
    json_remove(reading->rest, "edits");
    return NULL;
}

const Driver artifact_edit_driver = {.executor = &sandbox_executor, .show = show_edit};
const Driver artifact_write_driver = {.executor = &sandbox_executor, .show = show_write};
const Driver artifact_read_driver = {.executor = &sandbox_executor, .redact = redact_log};
