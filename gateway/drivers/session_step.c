/* session_step, and what every step of a session of processes shares. */
#include "gateway/approvals/readable.h"
#include "gateway/drivers/drivers.h"

SessionTerms process_session_terms(const PermitTerms *terms) {
    return terms->step.session;
}

static const char *show(Reading *reading, const Op *op, const Tool *tool) {
    (void)tool;
    if (op->step != STEP_WRITE)
        return NULL;
    Arena *arena = reading->outliner.arena;
    reading_argument(reading, "text", "Text");
    return text_format(arena, "In session %s, write to process %s: %s", op->session_id, op->process_id,
                       reading_shorten(arena, op->input, READABLE_SENTENCE_MAX));
}

static void redact(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    (void)op;
    redact_members(arena, patterns, outcome->result, TEXTS("stdout", "stderr"));
}

const Driver session_step_driver = {
    .executor = &sandbox_executor, .show = show, .session = process_session_terms, .redact = redact};
