/* exec_code: code for an interpreter that a session keeps. */
#include "lib/base/clock.h"
#include "lib/wire/ops/offer.h"
#include "lib/wire/session.h"

const char *const code_language_names[] = {"", "python", NULL};

static Result check_code(Arena *arena, void *value) {
    Op *op = value;
    if (!op->language)
        op->language = LANGUAGE_PYTHON;
    if (!op->session_id)
        op->session_id = SESSION_ID_DEFAULT;
    TRY(op_check_session_id(op));
    op->argv = texts_copy(arena, TEXTS("/usr/bin/python3"));
    return workspace_directory(arena, "", &op->cwd);
}

static const Field code_fields[] = {
    {BYTES_FIELD("code", Op, input), .required = true,
     .help = "The code. The value of its last expression is shown, as in a notebook."},
    {ENUM_FIELD("language", Op, language, code_language_names), .help = "Default python."},
    {TEXT_FIELD("sessionId", Op, session_id),
     .help = "Steps with the same id share one interpreter and its variables. Default \"default\"."},
    {ENUM_FIELD("network", Op, network, network_mode_names),
     .help = "The session's network, if this step opens it. Default off."},
    {INT_FIELD("timeoutMs", Op, timeout_ms), .min = 1, .max = 7 * DAY_MS, .fallback = OP_TIMEOUT_DEFAULT_MS,
     .help = "When to interrupt the code. Default 30000."},
    {INT_FIELD("maxOutputBytes", Op, max_output_bytes), .min = 1,
     .help = "The most stdout and stderr to return; the whole of a longer one becomes an artifact."},
    {0},
};

static const char *summarise_code(Arena *arena, const Op *op) {
    return text_format(arena, "Run %s code in session %s", code_language_names[op->language], op->session_id);
}

const OpSpec exec_code_spec = {
    .help = "Run Python in an interpreter that lasts: variables and imports stay from call to call.",
    .args = &(const Shape){.size = sizeof(Op), .fields = code_fields, .check = check_code},
    .handler = HANDLER_SHELL,
    .network = OP_NETWORK_AS_ASKED,
    .workspace = FILES_BY_MODE,
    .runs_program = true,
    .summary = summarise_code,
};
