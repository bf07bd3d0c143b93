#include "runner/mcp/errand.h"

#include "runner/mcp/content.h"

enum { ASK_AGAIN_MS = 500, CANCEL_RETRY_MS = 50 };

bool errand_reaches_outside(const Errand *errand) {
    return !errand->line.data || (errand->op && op_reaches_outside(errand->op));
}

/* False, without a pause, once nobody is left to take the answer. */
static bool pause_to_ask_again(Errand *errand, int64_t ms) {
    const McpServer *server = errand->server;
    if (server->client_left || server->job->stop.cancelled)
        return false;
    signal_wait(server->loop, &errand->woken, ms);
    return true;
}

/* Only a run's holder may cancel its ops, so a joined op's run is held for that long. */
static Result cancel_once(Errand *errand) {
    Run *run = errand->run;
    if (run != &errand->earlier)
        return op_cancel(run, errand->id);
    AUTO_ARENA Arena *arena = arena_new();
    TRY(run_call(run, arena, (RemoteCall){"POST", "/resume"}, NULL));
    TRY(op_cancel(run, errand->open.op_id));
    return run_call(run, arena, (RemoteCall){"POST", "/detach"}, NULL);
}

static void cancel_op(void *context) {
    Errand *errand = context;
    while (errand->run && !errand->run->abort.cancelled) {
        Result cancelled = cancel_once(errand);
        if (cancelled.reason == REASON_NOT_FOUND) /* the op is still on its way to the gateway */
            signal_wait(errand->server->loop, &errand->woken, CANCEL_RETRY_MS);
        else if (!remote_failure_is_transient(cancelled) || !pause_to_ask_again(errand, ASK_AGAIN_MS))
            return;
    }
}

void errand_cancel(Errand *errand) {
    if (!errand->cancelled && errand->run)
        task_group_spawn(errand->server->loop, &errand->canceller, cancel_op, errand);
    errand->cancelled = true;
}

void errand_abandon(Errand *errand) {
    http_cancel(&errand->earlier.abort);
    signal_wake_all(&errand->woken);
}

static void stop_cancelling(Errand *errand) {
    errand->run = NULL;
    signal_wake_all(&errand->woken);
    task_group_wait(errand->server->loop, &errand->canceller);
}

/* An outage may last for hours, so only the first pending line is kept. */
static Json *ask_until_known(Errand *errand, Run *run, Json *pending,
                             Json *(*ask)(Errand *errand, Run *run, Arena *arena)) {
    for (errand->latest = pending; pause_to_ask_again(errand, ASK_AGAIN_MS);) {
        AUTO_ARENA Arena *scratch = arena_new();
        Json *line = ask(errand, run, scratch);
        errand->latest = pending;
        if (!result_is_pending(line)) {
            arena_adopt(errand->arena, scratch);
            scratch = NULL;
            return line;
        }
    }
    return pending;
}

static Json *submit_again(Errand *errand, Run *run, Arena *arena) {
    Submission submission = {.line = {errand->line},
                             .id = errand->id,
                             .in_doubt = true,
                             .withdrawn = errand->cancelled,
                             .latest = &errand->latest};
    return op_submit(run, arena, &submission);
}

static Json *submit(Errand *errand, Run *run) {
    errand->run = run;
    Json *line =
        op_submit(run, errand->arena, &(Submission){{errand->line}, errand->id, .latest = &errand->latest});
    if (result_is_pending(line)) {
        run->awaiting++;
        line = ask_until_known(errand, run, line, submit_again);
        run->awaiting--;
    }
    stop_cancelling(errand);
    return line;
}

static Json *follow_once(Errand *errand, Run *run, Arena *arena) {
    Json *line = op_follow(run, arena, errand->open.op_id, UNTIL_TAKEN);
    if (!line)
        return result_from_failure(
            run, arena, errand->open.op_id,
            fail(REASON_NOT_FOUND, "The call never reached the gateway; make it again."));
    return op_watch(run, arena, line, &errand->latest);
}

/* Outside the session, whose own run is not paused meanwhile and must be free to give way to the next. */
static Json *follow_joined(Errand *errand) {
    Run *run = errand->run = &errand->earlier;
    run->id = errand->open.run_id;
    if (errand->cancelled)
        task_group_spawn(errand->server->loop, &errand->canceller, cancel_op, errand);
    Json *line = follow_once(errand, run, errand->arena);
    if (result_is_pending(line))
        line = ask_until_known(errand, run, line, follow_once);
    stop_cancelling(errand);
    return line;
}

static Workdir *workdir_of(const Errand *errand) {
    return errand->op && op_spec(errand->op->kind)->workspace != FILES_NONE ? errand->server->workdir : NULL;
}

static Result prepare_once(Errand *errand, Run *run) {
    if (errand->open.op_id)
        return open_call_open(run, errand->arena, errand->open.op_id, (Hash){0}, &errand->open);
    if (workdir_of(errand))
        TRY(workdir_sync(workdir_of(errand), run));
    if (!errand_reaches_outside(errand))
        return ok();
    errand->opened = true;
    Hash request = errand->op ? op_request_hash(errand->op) : (Hash){0};
    return open_call_open(run, errand->arena, errand->id, request, &errand->open);
}

/* Until the gateway has answered, a call that reaches the outside may be the repeat of one that is under way,
 * so it cannot be said to have failed. */
static Json *prepare(Errand *errand, Run *run) {
    for (;;) {
        Result prepared = prepare_once(errand, run);
        bool unknown = succeeded(prepared)
                           ? errand->open.undecided
                           : errand_reaches_outside(errand) && remote_failure_is_transient(prepared);
        if (errand->cancelled && errand->line.data && !errand->open.op_id)
            return result_from_failure(run, errand->arena, errand->id, fail_plainly(REASON_CANCELLED));
        if (!unknown)
            return succeeded(prepared) ? NULL : result_from_failure(run, errand->arena, errand->id, prepared);
        Result cause = failed(prepared) ? prepared : fail_plainly(REASON_CANCELLED);
        if (failed(prepared) && !result_is_pending(errand->latest))
            errand->latest = result_in_doubt(run, errand->arena, errand->id, cause);
        if (!pause_to_ask_again(errand, ASK_AGAIN_MS))
            return result_in_doubt(run, errand->arena, errand->id, cause);
    }
}

static Json *carry_out(Errand *errand, Run *run, Texts *notes) {
    errand->latest = NULL;
    Json *line = submit(errand, run);
    if (!workdir_of(errand) || op_spec(errand->op->kind)->workspace == FILES_READ ||
        result_status(line) == STATUS_DENIED)
        return line;
    Result synced = workdir_sync(workdir_of(errand), run);
    if (failed(synced))
        PUSH(errand->arena, notes,
             text_format(errand->arena, "The changes have not reached the person's folder yet: %s.",
                         synced.message));
    return line;
}

/* The op's run may have gained labels while it ran, and this run must have them before the agent has the
 * result.
 */
static Json *joined_result(Errand *errand, const Json **line) {
    Session *session = &errand->server->job->session;
    *line = follow_joined(errand);
    for (bool first = true;; first = false) {
        Run *run = session_enter(session);
        Json *refusal = op_status_final(result_status(*line)) ? prepare(errand, run) : NULL;
        bool again = refusal && session_outlived(session, NULL, refusal) && first;
        if (refusal && !again)
            *line = result_in_doubt(&errand->earlier, errand->arena, errand->open.op_id,
                                    fail(result_reason(refusal), "%s", json_get_text(refusal, "message")));
        Texts notes =
            TEXTS("This is the result of the same call made through an earlier server; it was not run "
                  "again. Its files and browser pages stay in that run. One more call would run it anew.");
        Json *result = again ? NULL : content_of_result(run, errand->arena, *line, notes);
        session_leave(session);
        if (result)
            return result;
    }
}

Json *errand_run(Errand *errand, const Json **line) {
    Session *session = &errand->server->job->session;
    errand->earlier.runner = session->run->runner;
    Texts notes = {0};
    for (bool first = true;; first = false) {
        Run *run = session_enter_for(session, errand->op);
        *line = prepare(errand, run);
        if (errand->open.op_id) {
            session_leave(session);
            return joined_result(errand, line);
        }
        if (!*line)
            *line = carry_out(errand, run, &notes);
        if (workdir_of(errand))
            workdir_take_notes(workdir_of(errand), *line, errand->arena, &notes);
        bool again = session_outlived(session, errand->op, *line) && first;
        Json *result = again ? NULL : content_of_result(run, errand->arena, *line, notes);
        session_leave(session);
        if (result)
            return result;
    }
}
