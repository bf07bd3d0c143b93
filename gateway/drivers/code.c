/* exec_code. An approver sees the code as text, line by line. */
#include "gateway/approvals/readable.h"
#include "gateway/drivers/drivers.h"
#include "lib/wire/code_answer.h"

static const char *show(Reading *reading, const Op *op, const Tool *tool) {
    (void)tool;
    Arena *arena = reading->outliner.arena;
    reading_argument(reading, "code", "Code");
    return text_format(arena, "Run Python in session %s: %s", op->session_id,
                       reading_shorten(arena, op->input, READABLE_SENTENCE_MAX));
}

/* The supervisor passes the shell's answer on as a string, so that it has nothing to parse. */
static void describe(Arena *arena, const Grant *grant, const Report *report, Outcome *outcome) {
    Json *result = outcome->result;
    if (json_type(result) != JSON_OBJECT)
        return;
    Bytes text = json_bytes(json_get(result, "answer"));
    CodeAnswer answer = {0};
    Result verdict = outcome->verdict;
    if (text.data && failed(code_answer_read(arena, text, grant->max_output_bytes, &answer)))
        outcome->verdict = fail(REASON_INVALID_REPLY, "The code may have run, but its answer is malformed.");
    else if (text.data && failed(verdict) && verdict.reason != REASON_INTERPRETER_ENDED &&
             report->evidence.session_open)
        outcome->verdict = fail(
            verdict.reason, "%s %s", verdict.message,
            answer.interpreter_ended
                ? "The interpreter has ended, and its variables are gone; the next step starts a new one."
                : "The interpreter's variables are kept.");
    json_remove(result, "answer");
    json_remove(result, "exitCode");
    json_remove(result, "signal");
    json_set(result, "value", json_new_null(arena));
    json_set(result, "error", json_new_null(arena));
    json_set_from(result, shape_encode(arena, &code_answer_shape, &answer),
                  TEXTS("value", "error", "images", "interpreterEnded", "newInterpreter"));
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
