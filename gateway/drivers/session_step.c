/* session_step, and what every step of a session of processes shares. */
#include "gateway/drivers/drivers.h"

SessionTerms process_session_terms(const PermitTerms *terms) {
    const Op *step = terms->op;
    return (SessionTerms){.kind = SESSION_PROCESS,
                          .id = step->session_id,
                          .opens = op_spec(step->kind)->runs_program,
                          .closes = step->step == STEP_CLOSE};
}

static void redact(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    (void)op;
    redact_members(arena, patterns, outcome->result, TEXTS("stdout", "stderr"));
}

const Driver session_step_driver = {
    .executor = &sandbox_executor, .session = process_session_terms, .redact = redact};
