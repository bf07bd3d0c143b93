#include "runner/run.h"

#include "lib/base/clock.h"
#include "runner/streams.h"

#define HEARTBEAT_MS (10 * SECOND_MS)
enum { CLAIM_TRIES = 8 };

static const char *run_path(Arena *arena, const char *id, const char *rest) {
    return text_format(arena, "/v1/runs/%s%s", percent_encode(arena, bytes_of(id)), rest);
}

static Result call_as_holder(HeldRun *run, Arena *arena, const RemoteCall *call, Json **reply) {
    Result result = runner_call(run->runner, arena, call, reply);
    if (result.reason != REASON_RUN_NOT_HELD || run->released)
        return result;
    RemoteCall reclaim = {"POST", run_path(arena, run->id, "/reclaim"), .once = call->once,
                          .cancel = call->cancel};
    Result reclaimed = runner_call(run->runner, arena, &reclaim, NULL);
    if (succeeded(reclaimed))
        return runner_call(run->runner, arena, call, reply);
    run->ended |= reclaimed.reason != REASON_CANCELLED && reason_status(reclaimed.reason) < 500 &&
                  !remote_failure_is_transient(reclaimed);
    return reclaimed;
}

Result run_call(HeldRun *run, Arena *arena, RemoteCall call, Json **reply) {
    call.path = run_path(arena, run->id, call.path);
    call.cancel = &run->abort;
    return call_as_holder(run, arena, &call, reply);
}

Result run_fetch_artifact(HeldRun *run, const char *id, Transfer *download) {
    AUTO_ARENA Arena *arena = arena_new();
    RemoteCall call = {"GET",
                       text_format(arena, "/v1/artifacts/%s/content", percent_encode(arena, bytes_of(id))),
                       .download = download, .cancel = &run->abort};
    return runner_call(run->runner, arena, &call, NULL);
}

Result run_each(HeldRun *run, const char *path, const char *member, RunRowFunction *function, void *context) {
    AUTO_ARENA Arena *cursors = arena_new();
    const char *cursor = NULL;
    do {
        AUTO_ARENA Arena *arena = arena_new();
        Json *page = NULL;
        TRY(run_call(run, arena, (RemoteCall){"GET", path_with_query(arena, path, "cursor", cursor)}, &page));
        const Json *rows = json_get(page, member);
        for (size_t i = 0; i < json_count(rows); i++)
            TRY(function(json_at(rows, i), context));
        cursor = text_copy(cursors, json_get_text(page, "nextCursor"));
    } while (cursor);
    return ok();
}

static void state_note(HeldRun *run, const Json *state) {
    const char *ends_at = json_get_text(state, "endsAt");
    if (!ends_at || failed(time_parse(ends_at, &run->ends_at)))
        run->ends_at = INT64_MAX;
    run->ended = run->ended || json_get_text(state, "endedAt");
    run->open_ops = json_int_or(json_get(state, "openOps"), 0);
    run->heard_at = wall_ms();
}

Result run_check_in(HeldRun *run, bool patiently) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *state = NULL;
    TRY(run_call(run, arena, (RemoteCall){"POST", "/heartbeat", .once = !patiently}, &state));
    state_note(run, state);
    return ok();
}

static void beat(void *context) {
    HeldRun *run = context;
    while (!run->abort.cancelled && !run->ended) {
        signal_wait(run->runner->loop, &run->abort.signal, HEARTBEAT_MS);
        ignore(run_check_in(run, false));
    }
}

/* A refresh may free the runner's own while the run is being claimed. */
static Result manifest_pin(HeldRun *run) {
    return manifest_parse(run->arena, run->runner->held.envelope.payload, &run->manifest);
}

static Result claim_once(HeldRun *run, const RunOrder *order, Json **state) {
    TRY(manifest_pin(run));
    Json *body = JSON_OF(run->arena, {"id", run->id});
    json_set_hash(body, "manifestHash", run->manifest.manifest_hash);
    json_set_text(body, "sandboxMode", run->runner->settings.sandbox_mode);
    json_set_text(body, "onBehalfOf", order->on_behalf_of);
    json_set_text(body, "correlationId", order->correlation_id);
    json_set_text(body, "fromRun", order->from_run);
    if (order->keep_counts)
        json_set_bool(body, "keepCounts", true);
    RemoteCall call = {"POST", "/v1/runs", json_compact(run->arena, body)};
    return runner_call(run->runner, run->arena, &call, state);
}

static Result claim(HeldRun *run, const RunOrder *order, Json **state) {
    for (int tries = 1;; tries++) {
        Result claimed = claim_once(run, order, state);
        if (!refresh_may_cure(claimed.reason) || tries == CLAIM_TRIES)
            return claimed;
        Result refreshed = runner_refresh(run->runner, true);
        if (failed(refreshed) && refreshed.reason != claimed.reason)
            return fail(claimed.reason, "%s; the refresh failed: %s", claimed.message, refreshed.message);
        if (hash_equal(run->manifest.manifest_hash, run->runner->held.manifest.manifest_hash))
            return claimed;
    }
}

static Result resume(HeldRun *run, Json **state) {
    TRY(manifest_pin(run));
    TRY(run_call(run, run->arena, (RemoteCall){"GET", ""}, state));
    const char *seen_at = json_get_text(*state, "seenAt");
    if (seen_at)
        TRY(time_parse(seen_at, &run->left_at));
    return run_call(run, run->arena, (RemoteCall){"POST", "/resume"}, state);
}

static Result take_hold(HeldRun *run, const RunOrder *order) {
    Json *state = NULL;
    Result held = order->resume ? resume(run, &state) : claim(run, order, &state);
    if (order->from_run && order->or_afresh &&
        (held.reason == REASON_NOT_FOUND || held.reason == REASON_ERASED)) {
        notice("starting afresh: %s", held.message);
        RunOrder afresh = *order;
        afresh.from_run = NULL;
        held = claim(run, &afresh, &state);
    }
    if (held.reason == REASON_NOT_FOUND && (order->resume || order->from_run))
        held = fail(held.reason, "%s A person's run is seen only with --on-behalf-of that person.",
                    held.message);
    TRY(order->resume ? in_context(held, "cannot resume %s", run->id)
                      : in_context(held, "cannot start a run"));
    run->from_run = json_get_text(state, "fromRun");
    run->first_version = json_int_or(json_find(state, "/workspace/version"), 0);
    int mode = name_index(sandbox_mode_names, json_get_text(state, "sandboxMode"));
    if (mode < 0)
        return fail(REASON_INVALID_REPLY, "the gateway gave the run no sandbox mode that this build knows");
    run->mode = (SandboxMode)mode;
    state_note(run, state);
    return ok();
}

Result run_begin(Runner *runner, const RunOrder *order, HeldRun **run) {
    Arena *arena = arena_new();
    HeldRun *begun = NEW(arena, HeldRun);
    *begun = (HeldRun){runner, arena, order->resume ? text_copy(arena, order->resume) : new_id(arena, "run")};
    Result held = take_hold(begun, order);
    if (failed(held)) {
        arena_free(arena);
        return held;
    }
    task_group_spawn(runner->loop, &begun->heartbeat, beat, begun);
    if (order->begun)
        order->begun(order->context, begun);
    *run = begun;
    return ok();
}

Result run_end(HeldRun *run, RunEnding ending) {
    static const struct {
        const char *path, *state;
    } endings[] = {[RUN_FINISH] = {"/finish", "finished"},
                   [RUN_CANCEL] = {"/cancel", "cancelled"},
                   [RUN_DETACH] = {"/detach"}};
    AUTO_ARENA Arena *arena = arena_new();
    RemoteCall call = {"POST", run_path(arena, run->id, endings[ending].path)};
    Json *reply = NULL;
    run->released |= ending == RUN_DETACH;
    TRY(in_context(call_as_holder(run, arena, &call, &reply), "run %s", run->id));
    state_note(run, reply);
    const char *state = json_get_text(reply, "state");
    if (!run->ended || text_equal(state, endings[ending].state))
        return ok();
    Reason reason = reason_from_name(json_get_text(reply, "reason"));
    if (reason == REASON_UNSET)
        reason = REASON_RUN_ENDED;
    if (reason == REASON_CANCELLED || reason == REASON_RUN_ENDED)
        return fail(reason, "run %s was %s by someone else", run->id, state ? state : "ended");
    return fail(reason, "run %s did not finish: %s", run->id, reason_message(reason));
}

void run_leave(HeldRun *run) {
    http_cancel(&run->abort);
    task_group_wait(run->runner->loop, &run->heartbeat);
    run->abort.cancelled = false;
    run->left = run->released = true;
}

void run_free(HeldRun *run) {
    if (!run)
        return;
    http_cancel(&run->abort);
    task_group_wait(run->runner->loop, &run->heartbeat);
    arena_free(run->arena);
}
