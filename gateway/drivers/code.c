/* exec_code. An approver sees the code as text, line by line. */
#include "gateway/approvals/readable.h"
#include "gateway/drivers/drivers.h"

static const char *show(Reading *reading, const Op *op, const Tool *tool) {
    (void)tool;
    Arena *arena = reading->outliner.arena;
    reading_argument(reading, "code", "Code");
    return text_format(arena, "Run Python in session %s: %s", op->session_id,
                       reading_shorten(arena, op->input, READABLE_SENTENCE_MAX));
}

static void redact(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    (void)op;
    redact_members(arena, patterns, outcome->result, TEXTS("stdout", "stderr", "value"));
    redact_members(arena, patterns, json_get(outcome->result, "error"),
                   TEXTS("name", "message", "traceback"));
}

const Driver exec_code_driver = {
    .executor = &sandbox_executor, .show = show, .session = process_session_terms, .redact = redact};
