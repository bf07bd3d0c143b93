/* exec_argv. */
#include "gateway/drivers/drivers.h"

static void describe(Arena *arena, const Grant *grant, const Report *report, Outcome *outcome) {
    (void)arena, (void)grant;
    if (outcome->result)
        outcome->exit_code = SOME(report->evidence.exit_code);
}

static void redact(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    (void)op;
    redact_members(arena, patterns, outcome->result, TEXTS("stdout", "stderr"));
}

const Driver exec_argv_driver = {.executor = &sandbox_executor, .describe = describe, .redact = redact};
