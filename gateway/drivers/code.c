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

/* The supervisor passes the shell's answer on as a string, so that it has nothing to parse. */
static void describe(Arena *arena, const Grant *grant, const Report *report, Outcome *outcome) {
    (void)grant, (void)report;
    Json *result = outcome->result, *answer = NULL;
    if (json_type(result) != JSON_OBJECT)
        return;
    Bytes text = json_bytes(json_get(result, "answer"));
    if (text.data && failed(json_parse(arena, text, &answer)))
        outcome->verdict = fail(REASON_INVALID_REPLY, "The code may have run, but its answer is not JSON.");
    json_remove(result, "answer");
    json_remove(result, "exitCode");
    json_remove(result, "signal");
    json_set(result, "value", json_new_null(arena));
    json_set(result, "error", json_new_null(arena));
    json_set_array(result, "images");
    json_set_from(result, answer, TEXTS("value", "error", "images", "interpreterEnded", "newInterpreter"));

    Result verdict = outcome->verdict;
    if (failed(verdict) && verdict.reason != REASON_INTERPRETER_ENDED && answer &&
        report->evidence.session_open)
        outcome->verdict = fail(
            verdict.reason, "%s %s", verdict.message,
            json_get(answer, "interpreterEnded")
                ? "The interpreter has ended, and its variables are gone; the next step starts a new one."
                : "The interpreter's variables are kept.");
}

static void redact(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    (void)op;
    redact_members(arena, patterns, outcome->result, TEXTS("stdout", "stderr", "value"));
    redact_members(arena, patterns, json_get(outcome->result, "error"),
                   TEXTS("name", "message", "traceback"));
}

const Driver exec_code_driver = {.executor = &sandbox_executor,
                                 .show = show,
                                 .session = process_session_terms,
                                 .describe = describe,
                                 .redact = redact};
