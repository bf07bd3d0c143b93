/* session_step: reading from, writing to, signalling and waiting for a session's processes, and closing it.
 */
#include "lib/wire/ops/session_step.h"

#include "lib/base/clock.h"
#include "lib/wire/ops/offer.h"
#include "lib/wire/session.h"

#include <signal.h>

const char *const step_action_names[] = {"", "read", "write", "signal", "wait", "list", "close", NULL};

/* The first is the default. SIGSTOP and SIGCONT are the supervisor's, for freezing a session. */
static const char *const signal_names[] = {"SIGTERM", "SIGINT",  "SIGKILL", "SIGHUP",
                                           "SIGQUIT", "SIGUSR1", "SIGUSR2", NULL};
static const int signal_numbers[] = {SIGTERM, SIGINT, SIGKILL, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

OpKind op_kind_lacking(const Manifest *manifest, const Op *op) {
    if (op->step != STEP_CLOSE && !manifest_allows_op(manifest, op->kind))
        return op->kind;
    if (op->body_file && !manifest_allows_op(manifest, OP_ARTIFACT_READ))
        return OP_ARTIFACT_READ;
    if (op->save_as && !manifest_allows_op(manifest, OP_ARTIFACT_WRITE))
        return OP_ARTIFACT_WRITE;
    bool sessions =
        manifest_allows_op(manifest, OP_SESSION_STEP) || manifest_allows_op(manifest, OP_EXEC_CODE);
    return sessions || op->server || !op_in_process_session(op) ? OP_UNSET : OP_SESSION_STEP;
}

static Result check_step(Arena *arena, void *value) {
    (void)arena;
    Op *op = value;
    if (!op->session_id)
        op->session_id = SESSION_ID_DEFAULT;
    if (!op->process_id && op->step != STEP_LIST && op->step != STEP_CLOSE)
        return fail(REASON_INVALID_REQUEST, "%s needs a processId; the action list shows them",
                    step_action_names[op->step]);
    if (op->step != STEP_WRITE && (op->input.size > 0 || op->closes_input))
        return fail(REASON_INVALID_REQUEST, "text and closeStdin are for the action write");
    op->signal = signal_numbers[op->signal_name];
    return op_check_session_id(op);
}

static const Field step_fields[] = {
    {TEXT_FIELD("sessionId", Op, session_id), .help = "Default \"default\"."},
    {ENUM_FIELD("action", Op, step, step_action_names), .required = true,
     .help = "read returns a process's output since the last read; write sends text to its stdin; signal "
             "sends it a signal; wait waits for it to end; list shows the session's processes; close ends "
             "the session."},
    {TEXT_FIELD("processId", Op, process_id), .min = 1, .max = OP_ID_MAX,
     .help = "What exec_argv returned when it started the process in the background."},
    {BYTES_FIELD("text", Op, input), .help = "For write. End a line with \\n."},
    {BOOL_FIELD("closeStdin", Op, closes_input), .help = "For write: then end the process's input."},
    {ENUM_FIELD("signal", Op, signal_name, signal_names),
     .help = "For signal; it reaches the process's children too. Default SIGTERM."},
    {INT_FIELD("timeoutMs", Op, timeout_ms), .min = 1, .max = 7 * DAY_MS, .fallback = OP_TIMEOUT_DEFAULT_MS,
     .help = "How long wait waits. Default 30000. If it is given, read and write wait so long for some "
             "output, and signal for the process to end."},
    {INT_FIELD("maxOutputBytes", Op, max_output_bytes), .min = 1,
     .help = "The most stdout and stderr to return."},
    {0},
};

static const char *summarise_step(Arena *arena, const Op *op) {
    return text_format(arena, "In session %s, %s%s%s", op->session_id, step_action_names[op->step],
                       op->process_id ? " " : "", op->process_id ? op->process_id : "");
}

static void offer_step(OpOffer *offer) {
    const Manifest *manifest = offer->manifest;
    bool has_processes = manifest_allows_op(manifest, OP_EXEC_ARGV);
    offer->unusable =
        !offer_has_programs(offer) || !(has_processes || manifest_allows_op(manifest, OP_EXEC_CODE));
    if (has_processes)
        buffer_append_text(&offer->description,
                           " Start one with exec_argv and background. Each step on a process returns only "
                           "its new output, and says whether it is still running.");
    bool has_network = manifest_network_ceiling(manifest, offer->mode) != NETWORK_OFF;
    offer->hints = (OpHints){.destructive = offer->has_workdir || has_network, .open_world = has_network};
}

const OpSpec session_step_spec = {
    .help = "Work with the background processes of a session, or close it.",
    .args = &(const Shape){.size = sizeof(Op), .fields = step_fields, .check = check_step},
    .handler = HANDLER_SHELL,
    .network = OP_NETWORK_AS_ASKED,
    .workspace = FILES_BY_MODE,
    .summary = summarise_step,
    .offer = offer_step,
};
