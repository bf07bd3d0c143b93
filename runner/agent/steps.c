#include "runner/agent/steps.h"

#include "lib/base/clock.h"
#include "lib/wire/agent.h"

#define QUIET_MS SECOND_MS
#define BUSY_MAX_MS (15 * SECOND_MS)
#define REFRESH_WAIT_MS (15 * SECOND_MS)
enum { REFUSALS_MAX = 10 };

Result step_outcome(const Json *line) {
    if (result_status(line) == STATUS_OK)
        return ok();
    Reason reason = result_reason(line) == REASON_UNSET ? REASON_UNAVAILABLE : result_reason(line);
    const char *message = json_get_text(line, "message");
    return fail(reason, "%s", message ? message : reason_message(reason));
}

Json *steps_send(Steps *steps, Arena *arena, StepAction action, Json *more) {
    Json *op = JSON_OF(arena, {"op", op_names[OP_SESSION_STEP]}),
         *args = more ? more : json_new_object(arena);
    json_set_text(args, "sessionId", AGENT_SESSION_ID);
    json_set_text(args, "action", step_action_names[action]);
    if (action != STEP_LIST)
        json_set_text(args, "processId", steps->process_id);
    json_set(op, "args", args);
    Json *line = op_submit(steps->run, arena, &(OpSubmission){{json_compact(arena, op)}});
    if (result_reason(line) == REASON_SESSION_CLOSED && !steps->closed.reason)
        steps->closed = step_outcome(line);
    const Json *violations = json_find(line, "/result/violations");
    for (size_t i = 0; i < json_count(violations); i++) {
        const Json *violation = json_at(violations, i);
        const char *message = json_get_text(violation, "message");
        if (message && result_reason(violation) == REASON_WORKSPACE_CONFLICT)
            notice("%s", message);
        if (message && text_equal(json_get_text(violation, "kind"), "executable") &&
            steps->refusals.count < REFUSALS_MAX && !texts_contain(steps->refusals, message))
            PUSH(steps->run->arena, &steps->refusals, text_copy(steps->run->arena, message));
    }
    return line;
}

Result steps_exchange(void *steps) {
    AUTO_ARENA Arena *arena = arena_new();
    Result exchanged = step_outcome(steps_send(steps, arena, STEP_LIST, NULL));
    /* The changes have stayed in the session, and the next step keeps both versions. */
    if (exchanged.reason == REASON_WORKSPACE_CONFLICT)
        return step_outcome(steps_send(steps, arena, STEP_LIST, NULL));
    return exchanged;
}

/* The person's changes must be in the workspace before the step, and the agent's are there after it. */
static Result exchange_all(Steps *steps) {
    Result before = steps->workdir ? workdir_sync(steps->workdir, steps->run) : ok();
    TRY(steps_exchange(steps));
    return in_context(steps->workdir && succeeded(before) ? workdir_sync(steps->workdir, steps->run) : before,
                      "--workdir");
}

/* Its own tools may work in silence, so an exchange is followed by others, ever more rarely. */
static int64_t exchange_due_in(const Steps *steps, int64_t follow_up_at) {
    if (steps->refreshes_done != steps->refreshes_asked)
        return 0;
    if (!steps->active_at)
        return steps->follow_up_max_ms ? follow_up_at - monotonic_ms() : FOREVER;
    int64_t quiet = steps->active_at + QUIET_MS, busy = steps->active_since + BUSY_MAX_MS;
    return (quiet < busy ? quiet : busy) - monotonic_ms();
}

void steps_keep_exchanging(void *context) {
    Steps *steps = context;
    int64_t pause_ms = BUSY_MAX_MS, follow_up_at = monotonic_ms() + pause_ms;
    while (!steps->stopped && !steps->closed.reason) {
        int64_t due_in = exchange_due_in(steps, follow_up_at);
        if (due_in > 0) {
            signal_wait(steps->run->runner->loop, &steps->changed, due_in);
            continue;
        }
        uint64_t asked = steps->refreshes_asked;
        pause_ms = pause_after(steps->active_at ? 0 : pause_ms, BUSY_MAX_MS, steps->follow_up_max_ms);
        follow_up_at = monotonic_ms() + pause_ms;
        steps->active_since = steps->active_at = 0;
        Result exchanged = exchange_all(steps);
        if (failed(exchanged) && exchanged.reason != steps->complaint && !steps->stopped &&
            !steps->closed.reason)
            notice("the agent's files were not exchanged: %s", exchanged.message);
        steps->complaint = exchanged.reason;
        steps->refreshes_done = asked;
        signal_wake_all(&steps->changed);
    }
    steps_stop(steps);
}

void steps_note_activity(Steps *steps) {
    steps->active_at = monotonic_ms();
    if (steps->active_since)
        return;
    steps->active_since = steps->active_at;
    signal_wake_all(&steps->changed);
}

void steps_refresh(Steps *steps) {
    /* One that has outlasted its wait, as for a person, does not hold up all that is typed after it. */
    bool overdue = steps->refreshes_done != steps->refreshes_asked;
    if (!steps->workdir)
        return;
    uint64_t asked = ++steps->refreshes_asked;
    signal_wake_all(&steps->changed);
    int64_t deadline = monotonic_ms() + (overdue ? 0 : REFRESH_WAIT_MS);
    for (int64_t left;
         steps->refreshes_done < asked && !steps->stopped && (left = deadline - monotonic_ms()) > 0;)
        signal_wait(steps->run->runner->loop, &steps->changed, left);
}

void steps_stop(Steps *steps) {
    steps->stopped = true;
    signal_wake_all(&steps->changed);
}
