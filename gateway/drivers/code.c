/* exec_code. */
#include "gateway/drivers/drivers.h"

static void redact(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    (void)op;
    redact_members(arena, patterns, outcome->result, TEXTS("stdout", "stderr", "value", "error"));
}

const Driver exec_code_driver = {
    .executor = &sandbox_executor, .session = process_session_terms, .redact = redact};
