#include "lib/ledger/ending.h"
#include "lib/wire/reply.h"

#include <signal.h>
#include <string.h>

#define TROUBLE_NAMES "", "denied", "failed", "unknown"
const char *const ending_kind_names[] = {TROUBLE_NAMES, "succeeded", "cancelled", "pending", NULL};
const char *const ending_trouble_names[] = {TROUBLE_NAMES, NULL};

typedef struct {
    EndingKind kind;
    const char *text;
} Ending;

const Shape ending_shape = REPLY("Ending", Ending, ALWAYS(ENUM, "kind", Ending, kind, ending_kind_names),
                                 ALWAYS(TEXT, "text", Ending, text));

static const Ending by_status[] = {
    [STATUS_OK] = {ENDING_SUCCEEDED, "ok"},
    [STATUS_DENIED] = {ENDING_DENIED, "denied"},
    [STATUS_FAILED] = {ENDING_FAILED, "failed"},
    [STATUS_TIMEOUT] = {ENDING_FAILED, "timed out"},
    [STATUS_CANCELLED] = {ENDING_CANCELLED, "cancelled"},
    [STATUS_AWAITING_APPROVAL] = {ENDING_PENDING, "awaiting approval"},
    [STATUS_QUEUED] = {ENDING_PENDING, "queued"},
    [STATUS_RUNNING] = {ENDING_PENDING, "running"},
};

/* A program that a signal killed has the exit code 128 + that signal. */
static const char *exit_text(Arena *arena, int64_t code) {
    static const int faults[] = {SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS};
    if (code == EXIT_CODE_TOOL_ERROR)
        return "tool reported an error";
    for (size_t i = 0; i < COUNT(faults); i++)
        if (code == 128 + faults[i])
            return text_format(arena, "crashed (SIG%s)", sigabbrev_np(faults[i]));
    return text_format(arena, "exited %ld", code);
}

/* lib/store/endings.h says the same in SQL, for counting and searching. */
static Ending ending_of(Arena *arena, EndingFacts op) {
    if (op.awaits_worker)
        return (Ending){ENDING_PENDING, "waiting for a worker"};
    if (op.reason == REASON_OUTCOME_UNKNOWN && !op.resolution)
        return (Ending){ENDING_UNKNOWN, "outcome unknown"};
    if (op.reason == REASON_OUTCOME_UNKNOWN)
        return text_equal(op.resolution, "happened") ? (Ending){ENDING_SUCCEEDED, "resolved: it happened"}
                                                     : (Ending){ENDING_FAILED, "resolved: it did not happen"};
    bool refused = op.http_status >= 400;
    if ((op.status == STATUS_OK && op.http_status >= 300) || (op.status == STATUS_FAILED && refused))
        return (Ending){refused ? ENDING_FAILED : ENDING_SUCCEEDED,
                        text_format(arena, "vendor answered %ld", op.http_status)};
    if (op.status == STATUS_OK && op.exit_code != 0)
        return (Ending){ENDING_FAILED, exit_text(arena, op.exit_code)};
    return by_status[op.status];
}

Json *ending_json(Arena *arena, EndingFacts facts) {
    Ending ending = ending_of(arena, facts);
    return shape_encode(arena, &ending_shape, &ending);
}

Json *ending_of_record(Arena *arena, const Json *record) {
    int status = name_index(op_status_names, json_get_text(record, "status"));
    if (status < STATUS_OK)
        return NULL;
    const char *reason = json_get_text(record, "reason");
    EndingFacts facts = {
        .status = (OpStatus)status,
        .reason = reason ? reason_from_name(reason) : REASON_OK,
        .exit_code = json_truth(json_get(record, "isError")) ? EXIT_CODE_TOOL_ERROR
                                                             : json_int_or(json_get(record, "exitCode"), 0),
        .http_status = json_int_or(json_get(record, "httpStatus"), 0),
        .resolution = json_find_text(record, "/resolution/outcome"),
    };
    return ending_json(arena, facts);
}
