/* session_step, and what every step of a session of processes shares. */
#include "gateway/drivers/drivers.h"

SessionTerms process_session_terms(const PermitTerms *terms) {
    return terms->step.session;
}

static void redact(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    (void)op;
    redact_members(arena, patterns, outcome->result, TEXTS("stdout", "stderr"));
}

const Driver session_step_driver = {
    .executor = &sandbox_executor, .session = process_session_terms, .redact = redact};
