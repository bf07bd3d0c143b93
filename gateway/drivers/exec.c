/* exec_argv. An approver sees each argument apart, and quoted in the sentence where it is not a plain word.
 */
#include "gateway/approvals/readable.h"
#include "gateway/drivers/drivers.h"

#include <string.h>

static const char *in_quotes(Arena *arena, Bytes text) {
    return json_compact(arena, json_new_text(arena, reading_shorten(arena, text, READABLE_SENTENCE_MAX)))
        .data;
}

static const char *show(Reading *reading, const Op *op, const Tool *tool) {
    (void)tool;
    Arena *arena = reading->outliner.arena;
    const char *slash = strrchr(op->argv.items[0], '/');
    const char *sentence = text_format(arena, "Run %s", slash ? slash + 1 : op->argv.items[0]);
    reading_text(reading, reading->fields, "Program", op->argv.items[0]);
    for (size_t i = 1; i < op->argv.count; i++) {
        const char *word = op->argv.items[i];
        reading_text(reading, reading->fields, text_format(arena, "Argument %zu", i), word);
        if (strlen(sentence) <= READABLE_SENTENCE_MAX)
            sentence = text_format(
                arena, "%s %s", sentence,
                name_is_plain(word, SIZE_MAX, "_@%+=:,./-") ? word : in_quotes(arena, bytes_of(word)));
    }
    if (op->input.size > 0)
        sentence = text_format(arena, "%s with input %s", sentence, in_quotes(arena, op->input));
    json_remove(reading->rest, "argv");
    reading_argument(reading, "stdin", "Standard input");
    reading_argument(reading, "cwd", "Working folder");
    return sentence;
}

/* The start of a program in the background has no exit code of its own. */
static void describe(Arena *arena, const Grant *grant, const Report *report, Outcome *outcome) {
    (void)arena, (void)grant;
    if (outcome->result && !json_get(outcome->result, "processId"))
        outcome->exit_code = SOME(report->evidence.exit_code);
}

static void redact(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome) {
    (void)op;
    redact_members(arena, patterns, outcome->result, TEXTS("stdout", "stderr"));
}

const Driver exec_argv_driver = {.executor = &sandbox_executor,
                                 .show = show,
                                 .session = process_session_terms,
                                 .describe = describe,
                                 .redact = redact};
