#include "runner/ops.h"

#include "lib/base/clock.h"
#include "policy/ceiling.h"
#include "runner/sessions.h"

#include <inttypes.h>

#define PENDING "pending"
#define LONG_WAIT_MS (25 * SECOND_MS)
#define REFUSED_LINE_MAX ((size_t)(64 * KIB))
enum { SHORT_WAIT_MS = 100, WATCH_WAIT_MS = 1000, POLL_PAUSE_MS = 20 };

const char *op_route(Arena *arena, const char *id, const char *rest) {
    return text_format(arena, "/ops/%s%s", percent_encode(arena, bytes_of(id)), rest);
}

OpStatus result_status(const Json *result) {
    int status = name_index(op_status_names, json_get_text(result, "status"));
    return status < 0 ? STATUS_UNSET : (OpStatus)status;
}

Reason result_reason(const Json *result) {
    return reason_from_name(json_get_text(result, "reason"));
}

const char *result_artifact(const Json *result, const char *kind) {
    const Json *artifacts = json_get(result, "artifacts");
    for (size_t i = 0; i < json_count(artifacts); i++)
        if (text_equal(json_get_text(json_at(artifacts, i), "kind"), kind))
            return json_get_text(json_at(artifacts, i), "id");
    return NULL;
}

void result_announce_approval(const Json *result) {
    const char *approval = json_get_text(result, "approvalId");
    notice("op %s is awaiting approval; to give it: capgate approvals approve %s",
           json_get_text(result, "id"), approval ? approval : "ID");
    if (json_get_text(result, "warning"))
        notice("%s", json_get_text(result, "warning"));
}

static Json *result_new(const HeldRun *run, Arena *arena, const char *id, const char *status,
                        Result failure) {
    Json *result = JSON_OF(arena, {"id", id}, {"runId", run->id}, {"status", status},
                           {"reason", reason_name(failure.reason)}, {"message", failure.message});
    json_set_array(result, "artifacts");
    return result;
}

Json *result_from_failure(const HeldRun *run, Arena *arena, const char *id, Result failure) {
    OpStatus status = reason_status(failure.reason) < 500 ? STATUS_DENIED : STATUS_FAILED;
    if (failure.reason == REASON_CANCELLED) {
        status = STATUS_CANCELLED;
        failure = fail(REASON_CANCELLED, "It was cancelled before it was sent.");
    }
    Json *result = result_new(run, arena, id, op_status_names[status], failure);
    json_set_text(result, "eventType", reason_event(failure.reason));
    return result;
}

Json *result_in_doubt(const HeldRun *run, Arena *arena, const char *id, Result failure) {
    /* A revocation is for good, and an op goes missing only when its database is restored. */
    if (failure.reason == REASON_REVOKED || failure.reason == REASON_NOT_FOUND)
        return result_from_failure(run, arena, id,
                                   fail(REASON_OUTCOME_UNKNOWN,
                                        "The op may or may not have taken effect, and this runner cannot "
                                        "find out (%s). Do not send it "
                                        "again; a person must check with `capgate ops show %s %s`.",
                                        failure.message, run->id, id));
    if (failure.reason == REASON_CANCELLED)
        failure = fail(REASON_UNAVAILABLE, "the runner was stopped before the gateway answered");
    return result_new(run, arena, id, PENDING,
                      fail(failure.reason,
                           "The op may have happened, or may still. Send the same op again, with this id or "
                           "none, to get its result; it runs once. Its state is not known because: %s",
                           failure.message));
}

bool result_is_pending(const Json *result) {
    return text_equal(json_get_text(result, "status"), PENDING);
}

static Result result_fetch(HeldRun *run, Arena *arena, RemoteCall call, Json **result) {
    TRY(run_call(run, arena, call, result));
    if (result_status(*result) == STATUS_UNSET || !json_get_text(*result, "id"))
        return fail(REASON_INVALID_REPLY, "the gateway's reply is not a result line");
    return ok();
}

static int64_t wait_for(Until until) {
    return until == UNTIL_FINAL ? LONG_WAIT_MS : until == UNTIL_DECIDED ? WATCH_WAIT_MS : SHORT_WAIT_MS;
}

static bool is_paused(HeldRun *run) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *state = NULL;
    return succeeded(run_call(run, arena, (RemoteCall){"GET", ""}, &state)) &&
           text_equal(json_get_text(state, "state"), "paused");
}

static bool has_arrived(HeldRun *run, OpStatus status, Until until) {
    if (op_status_final(status) || until == UNTIL_TAKEN)
        return true;
    if (until == UNTIL_DECIDED)
        return status != STATUS_AWAITING_APPROVAL;
    return until == UNTIL_PERSON &&
           (status == STATUS_AWAITING_APPROVAL || (status == STATUS_QUEUED && is_paused(run)));
}

/* An approval may take days, so a poll that brings no news leaves nothing in the caller's arena. */
static Result poll_once(HeldRun *run, Arena *arena, int64_t wait_ms, Json **result) {
    AUTO_ARENA Arena *scratch = arena_new();
    const char *query = text_format(scratch, "?waitMs=%" PRId64, wait_ms);
    RemoteCall call = {"GET", op_route(scratch, json_get_text(*result, "id"), query), .wait_ms = wait_ms};
    Json *later = NULL;
    TRY(result_fetch(run, scratch, call, &later));
    if (result_status(later) == result_status(*result) &&
        !json_get(later, "waitingFor") == !json_get(*result, "waitingFor")) {
        signal_wait(run->runner->loop, &run->abort.signal, POLL_PAUSE_MS);
        return ok();
    }
    if (result_status(later) == STATUS_AWAITING_APPROVAL)
        result_announce_approval(later);
    *result = later;
    arena_adopt(arena, scratch);
    scratch = NULL;
    return ok();
}

static Json *await(HeldRun *run, Arena *arena, Json *result, Until until, const Json **latest) {
    while (!result_is_pending(result) && !has_arrived(run, result_status(result), until)) {
        bool awaiting = result_status(result) == STATUS_AWAITING_APPROVAL;
        /* The gateway holds its answer until the end, so only short waits show the steps before that. */
        bool watching = latest && result_status(result) != STATUS_RUNNING;
        if (latest)
            *latest = result;
        run->awaiting += awaiting;
        Result polled = poll_once(run, arena, watching ? WATCH_WAIT_MS : wait_for(until), &result);
        run->awaiting -= awaiting;
        if (polled.reason == REASON_CANCELLED)
            break;
        if (failed(polled)) {
            Json *lost = result_in_doubt(run, arena, json_get_text(result, "id"), polled);
            json_set_from(lost, result, TEXTS("correlationId", "approvalId"));
            return lost;
        }
    }
    return result;
}

Json *op_await(HeldRun *run, Arena *arena, Json *result, Until until) {
    return await(run, arena, result, until, NULL);
}

Json *op_watch(HeldRun *run, Arena *arena, Json *result, const Json **latest) {
    return await(run, arena, result, UNTIL_FINAL, latest);
}

static Result op_look_up(HeldRun *run, Arena *arena, const char *id, Json **result) {
    return result_fetch(run, arena, (RemoteCall){"GET", op_route(arena, id, "?waitMs=0")}, result);
}

Json *op_follow(HeldRun *run, Arena *arena, const char *id, Until until) {
    Json *result = NULL;
    Result found = op_look_up(run, arena, id, &result);
    if (failed(found))
        return found.reason == REASON_NOT_FOUND ? NULL : result_in_doubt(run, arena, id, found);
    return op_await(run, arena, result, until);
}

static Result check_locally(const HeldRun *run, Arena *arena, Line line, Op *op) {
    const SizeLimits *limits = &run->runner->limits;
    if (line.oversized || (int64_t)line.text.size > limits->body_max)
        return fail(REASON_TOO_LARGE,
                    "an op may have at most %lld bytes (the gateway's --body-max); send a large file with "
                    "--in instead",
                    (long long)limits->body_max);
    TRY(op_parse_within(arena, line.text, limits, op));
    TRY(sessions_admit(run, op));
    return ceiling_check(&run->manifest, run->mode, op);
}

static RemoteCall refusal_call(Arena *arena, const char *id, Bytes line, Result refusal) {
    Bytes shown =
        bytes_slice(utf8_repair(arena, bytes_slice(line, 0, REFUSED_LINE_MAX)), 0, REFUSED_LINE_MAX);
    Json *body =
        JSON_OF(arena, {"id", id}, {"reason", reason_name(refusal.reason)}, {"message", refusal.message});
    json_set_bytes(body, "line", bytes_slice(shown, 0, utf8_whole_prefix(shown)));
    return (RemoteCall){"POST", "/refusals", json_compact(arena, body)};
}

static RemoteCall submit_call(Arena *arena, const char *id, const OpSubmission *submission) {
    int64_t wait_ms = submission->latest ? WATCH_WAIT_MS : wait_for(submission->until);
    const char *path =
        text_format(arena, "/ops?waitMs=%" PRId64 "%s", wait_ms, submission->live ? "&live=true" : "");
    return (RemoteCall){"POST", path_with_query(arena, path, "id", id), submission->line.text,
                        .wait_ms = wait_ms};
}

/* `named` is whether the agent chose the id, which it may then have sent before. */
static Json *send_once(HeldRun *run, Arena *arena, const char *id, RemoteCall call, bool in_doubt,
                       bool named) {
    Json *result = NULL;
    call.in_doubt = &in_doubt;
    Result sent = result_fetch(run, arena, call, &result);
    if (succeeded(sent))
        return result;
    if (remote_failure_is_transient(sent) || sent.reason == REASON_CANCELLED)
        return in_doubt || named ? result_in_doubt(run, arena, id, sent)
                                 : result_from_failure(run, arena, id, sent);
    /* This try was refused, but an earlier one may have arrived. */
    result = in_doubt ? op_follow(run, arena, id, UNTIL_TAKEN) : NULL;
    return result ? result : result_from_failure(run, arena, id, sent);
}

Json *op_submit(HeldRun *run, Arena *arena, const OpSubmission *submission) {
    Op op = {0};
    Result checked = check_locally(run, arena, submission->line, &op);
    bool named = op.id && op_id_valid(op.id);
    const char *id = named ? op.id : submission->id ? submission->id : new_id(arena, "op");
    /* A refusal takes the id, so a request that is still on its way can no longer start the op. */
    if (submission->withdrawn)
        checked = fail(REASON_CANCELLED, "It was cancelled before it reached the gateway.");
    RemoteCall call = succeeded(checked) ? submit_call(arena, id, submission)
                                         : refusal_call(arena, id, submission->line.text, checked);
    if (succeeded(checked))
        sessions_step_begun(run, &op);
    Json *result = send_once(run, arena, id, call, submission->in_doubt, named);
    /* A refusal holds only the start of a long op, which then differs from the one that arrived. */
    Json *arrived = submission->withdrawn && result_reason(result) == REASON_OP_ID_CONFLICT
                        ? op_follow(run, arena, id, UNTIL_TAKEN)
                        : NULL;
    result = arrived ? arrived : result;
    if (result_status(result) == STATUS_AWAITING_APPROVAL)
        result_announce_approval(result);
    result = await(run, arena, result, submission->until, submission->latest);
    if (succeeded(checked) || checked.reason == REASON_SESSION_CLOSED)
        sessions_step_ended(run, &op, result);
    return result;
}

Result op_cancel(HeldRun *run, const char *id) {
    AUTO_ARENA Arena *arena = arena_new();
    return run_call(run, arena, (RemoteCall){"POST", op_route(arena, id, "/cancel")}, NULL);
}
