#include "runner/sessions.h"

#include "lib/base/clock.h"
#include "runner/ops.h"

/* How long a closing waits for a worker to take it. */
#define QUEUED_MAX_MS (30 * SECOND_MS)

typedef enum { SESSION_NAMED, SESSION_OPEN, SESSION_LOST, SESSION_LOST_AND_TOLD } SessionState;

static SessionState *state_of(const HeldRun *run, const char *id) {
    return run->sessions ? map_get(run->sessions, bytes_of(id)) : NULL;
}

static void state_set(HeldRun *run, const char *id, SessionState state) {
    static SessionState states[] = {SESSION_NAMED, SESSION_OPEN, SESSION_LOST, SESSION_LOST_AND_TOLD};
    if (!run->sessions)
        run->sessions = map_new_in(run->arena);
    map_put(run->sessions, bytes_of(id), &states[state]);
}

static Texts ids_in(const HeldRun *run, Arena *arena, SessionState first, SessionState last) {
    Texts ids = {0};
    for (MapCursor at = {0}; run->sessions && map_next(run->sessions, &at);)
        if (*(SessionState *)at.value >= first && *(SessionState *)at.value <= last)
            PUSH(arena, &ids, text_from(arena, at.key));
    return ids;
}

Result sessions_admit(const HeldRun *run, const Op *op) {
    const SessionState *state = op_in_process_session(op) ? state_of(run, op->session_id) : NULL;
    if (!state || *state < SESSION_LOST)
        return ok();
    return fail(REASON_SESSION_CLOSED,
                "Session %s closed when the work moved to a new run, so this step was not run. Its files are "
                "kept, but its processes and variables are gone; the next step opens a new one.",
                op->session_id);
}

void sessions_step_begun(HeldRun *run, const Op *op) {
    if (op_in_process_session(op) && !state_of(run, op->session_id))
        state_set(run, op->session_id, SESSION_NAMED);
}

void sessions_step_ended(HeldRun *run, const Op *op, const Json *result) {
    if (!op_in_process_session(op) || !run->sessions)
        return;
    const SessionState *state = state_of(run, op->session_id);
    OpStatus status = result_status(result);
    bool closed = result_reason(result) == REASON_SESSION_CLOSED;
    if (state && *state >= SESSION_LOST && !closed)
        return;
    if (closed || (op->step == STEP_CLOSE && status == STATUS_OK) ||
        (status == STATUS_DENIED && state && *state == SESSION_NAMED))
        map_remove(run->sessions, bytes_of(op->session_id));
    else if (status != STATUS_DENIED)
        state_set(run, op->session_id, SESSION_OPEN);
}

void sessions_inherit_step(HeldRun *run, const Json *listed) {
    int kind = name_index(op_names, json_get_text(listed, "op"));
    Op op = {.kind = kind > 0 ? (OpKind)kind : OP_UNSET, .session_id = json_get_text(listed, "sessionId")};
    if (op.kind == OP_UNSET)
        return;
    sessions_step_begun(run, &op);
    sessions_step_ended(run, &op, listed);
}

static void close_one(HeldRun *run, Arena *arena, const char *session) {
    Json *op = JSON_OF(arena, {"op", op_names[OP_SESSION_STEP]});
    json_set(op, "args", JSON_OF(arena, {"sessionId", session}, {"action", step_action_names[STEP_CLOSE]}));
    const char *id = new_id(arena, "op");
    Json *result = op_submit(run, arena, &(OpSubmission){{json_compact(arena, op)}, id, UNTIL_TAKEN});
    int64_t deadline = monotonic_ms() + QUEUED_MAX_MS;
    while (result_status(result) == STATUS_QUEUED && monotonic_ms() < deadline && !run->abort.cancelled) {
        signal_wait(run->runner->loop, &run->abort.signal, 100);
        result = op_follow(run, arena, id, UNTIL_TAKEN);
    }
    if (result_status(result) == STATUS_RUNNING)
        result = op_await(run, arena, result, UNTIL_FINAL);
    if (!op_status_final(result_status(result)))
        ignore(op_cancel(run, id));
    const char *why = json_get_text(result, "message");
    if (result_status(result) == STATUS_OK || result_reason(result) == REASON_SESSION_CLOSED)
        state_set(run, session, SESSION_LOST);
    else
        notice(
            "session %s was not closed in good order, so what it wrote since its last step may be lost: %s",
            session, why ? why : "no worker took the step");
}

bool sessions_is_open(const HeldRun *run, const char *id) {
    const SessionState *state = state_of(run, id);
    return state && *state <= SESSION_OPEN;
}

bool sessions_close(HeldRun *run) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts open = ids_in(run, arena, SESSION_NAMED, SESSION_OPEN);
    if (open.count == 0 || run->ended)
        return false;
    for (size_t i = 0; i < open.count; i++)
        close_one(run, arena, open.items[i]);
    return true;
}

Texts sessions_left_behind(const HeldRun *run, Arena *arena) {
    return ids_in(run, arena, SESSION_LOST, SESSION_LOST_AND_TOLD);
}

void sessions_inherit_loss(HeldRun *run, Texts ids) {
    for (size_t i = 0; i < ids.count; i++)
        state_set(run, ids.items[i], SESSION_LOST);
}

void sessions_take_notes(HeldRun *run, Arena *arena, Texts *notes) {
    Texts lost = ids_in(run, arena, SESSION_LOST, SESSION_LOST);
    for (size_t i = 0; i < lost.count; i++)
        state_set(run, lost.items[i], SESSION_LOST_AND_TOLD);
    if (lost.count > 0)
        PUSH(arena, notes,
             text_format(arena,
                         "The work has moved to a new run, which closed these sessions: %s. Their files are "
                         "kept; their processes and variables are gone.",
                         texts_join(arena, lost, ", ")));
}
