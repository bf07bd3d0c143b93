/* exec_code: code for an interpreter that a session keeps. */
#include "lib/base/clock.h"
#include "lib/wire/ops/offer.h"
#include "lib/wire/session.h"

#include <string.h>

const char *const code_language_names[] = {"", "python", NULL};

static bool is_python(const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash || !text_starts_with(slash, "/python"))
        return false;
    const char *version = slash + strlen("/python");
    return !*version || (*version == '3' && !version[strspn(version, ".0123456789")]);
}

static Texts first_python(Texts executables) {
    for (size_t i = 0; i < executables.count; i++)
        if (is_python(executables.items[i]))
            return (Texts){executables.items + i, 1};
    return (Texts){0};
}

const char *op_interpreter(Texts executables) {
    Texts found = first_python(executables);
    return found.count ? found.items[0] : NULL;
}

/* Where no Python is listed it is the system's, for the ceiling to refuse unless the mode allows any. */
Texts op_argv(const Op *op, Texts executables) {
    static const char *usual[] = {"/usr/bin/python3"};
    if (op->argv.count || !op->language)
        return op->argv;
    Texts found = first_python(executables);
    return found.count ? found : (Texts){usual, 1};
}

static Result check_code(Arena *arena, void *value) {
    Op *op = value;
    if (!op->language)
        op->language = LANGUAGE_PYTHON;
    if (!op->session_id)
        op->session_id = SESSION_ID_DEFAULT;
    TRY(op_check_session_id(op));
    if (op->interpreter && !is_python(op->interpreter))
        return fail(REASON_INVALID_REQUEST,
                    "interpreter must be the absolute path of a program named python, python3 or python3.N");
    if (op->interpreter)
        op->argv = texts_copy(arena, TEXTS(op->interpreter));
    return workspace_directory(arena, "", &op->cwd);
}

static const Field code_fields[] = {
    {BYTES_FIELD("code", Op, input), .required = true,
     .help = "The code. The value of its last expression is shown, as in a notebook."},
    {ENUM_FIELD("language", Op, language, code_language_names), .help = "Default python."},
    {TEXT_FIELD("sessionId", Op, session_id),
     .help = "Steps with the same id share one interpreter and its variables. Default \"default\"."},
    {TEXT_FIELD("interpreter", Op, interpreter), .max = 4096,
     .help =
         "The path of another allowed Python, such as a virtualenv's. Give it in each step of its session."},
    {ENUM_FIELD("network", Op, network, network_mode_names),
     .help = "The session's network, if this step opens it. Default off."},
    {INT_FIELD("timeoutMs", Op, timeout_ms), .min = 1, .max = 7 * DAY_MS, .fallback = OP_TIMEOUT_DEFAULT_MS,
     .help = "When to interrupt the code. Default 30000."},
    {INT_FIELD("maxOutputBytes", Op, max_output_bytes), .min = 1,
     .help = "The most to return of stdout, stderr, the value and the traceback."},
    {0},
};

static const char *summarise_code(Arena *arena, const Op *op) {
    return text_format(arena, "Run %s code in session %s", code_language_names[op->language], op->session_id);
}

static void offer_code(OpOffer *offer) {
    Texts python = first_python(offer->manifest->allowed_executables);
    offer->unusable = python.count == 0 && offer->mode != SANDBOX_DANGER_FULL_ACCESS;
    offer_list(offer, "The interpreter is", python);
    buffer_append_text(&offer->description,
                       mode_lets_programs_write_output(offer->mode)
                           ? " Save files under output/; /workspace and input/ are read-only."
                           : " In this run it cannot write output/.");
    NetworkMode ceiling = manifest_network_ceiling(offer->manifest, offer->mode);
    offer_choices(
        offer, "network",
        (Texts){(const char **)network_mode_names, ceiling == NETWORK_OFF ? 0 : (size_t)ceiling + 1});
    offer->hints = (OpHints){.destructive = offer->has_workdir || ceiling != NETWORK_OFF,
                             .open_world = ceiling != NETWORK_OFF};
}

const OpSpec exec_code_spec = {
    .help = "Run Python in an interpreter that lasts: variables and imports stay from call to call, so load "
            "data once. It starts in /workspace. Open matplotlib figures come back as images. There are no "
            "% or ! lines.",
    .args = &(const Shape){.size = sizeof(Op), .fields = code_fields, .check = check_code},
    .handler = HANDLER_SHELL,
    .network = OP_NETWORK_AS_ASKED,
    .workspace = FILES_BY_MODE,
    .runs_program = true,
    .combines = OP_BIT(OP_EXEC_ARGV),
    .summary = summarise_code,
    .offer = offer_code,
};
