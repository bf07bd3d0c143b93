/* Waiting for what becomes of an op that has been taken in: for its sender, or for a call from a sandbox. */
#include "gateway/frame/claims.h"
#include "gateway/ops/batch.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/queue.h"
#include "gateway/ops/record.h"
#include "gateway/ops/repeats.h"
#include "gateway/ops/submit.h"
#include "gateway/ops/transition.h"
#include "gateway/ops/views.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"
#include "lib/store/waiting_calls.h"

enum { POLL_EVERY_MS = 1000, INNER_LOOK_EVERY_MS = 250, LINE_LEVELS = 2 };

static bool still_wanted(const Awaited *awaited, int64_t deadline) {
    return monotonic_ms() < deadline && !(awaited->http && http_client_gone(awaited->http));
}

static int64_t pause_until(int64_t deadline) {
    int64_t left_ms = deadline - monotonic_ms();
    return left_ms < 0 ? 0 : left_ms < POLL_EVERY_MS ? left_ms : POLL_EVERY_MS;
}

Result op_await(Gateway *gateway, Arena *arena, const Awaited *awaited, Bytes *line) {
    int64_t deadline = monotonic_ms() + awaited->wait_ms;
    /* A gateway that is stopping still sees its own attempts through. */
    *line = (Bytes){0};
    while (awaited->permit && !permit_await(awaited->permit, monotonic_ms() + pause_until(deadline), line) &&
           still_wanted(awaited, deadline))
        continue;
    if (line->data)
        return ok();
    AUTO_HINT HintWatch *watch =
        hint_watch(gateway->db, op_topic(arena, awaited->org, awaited->run_id, awaited->op_id));
    for (OpStatus known = awaited->known;;) {
        AUTO_ARENA Arena *scratch = arena_new();
        OpRecord op;
        TRY(op_get(gateway->db, scratch, awaited->org, awaited->run_id, awaited->op_id, WITH_RESULT, &op));
        bool newly_asking =
            op.status == STATUS_AWAITING_APPROVAL && known != STATUS_UNSET && known != op.status;
        known = op.status;
        if (op_status_final(op.status) || newly_asking || !still_wanted(awaited, deadline) ||
            loop_stopping(gateway->loop)) {
            *line = bytes_copy(arena, op_line(scratch, &op));
            return ok();
        }
        hint_wait(watch, pause_until(deadline));
    }
}

/* Calls from inside a sandbox */

typedef struct {
    Gateway *gateway;
    Arena *arena;
    const InnerCall *call;
    EditTarget target;
    bool cancelled;
    int64_t extended_at; /* by the wall clock, as its lease is */
} Calling;

static Result cancel(RunEdit *edit, const char *op_id) {
    const OpRecord *op;
    TRY(edit_require_op(edit, op_id, &op));
    return op_stop(edit, op, REASON_CANCELLED, SYSTEM_ACTOR);
}

static bool caller_has_gone(const Calling *calling) {
    const InnerCall *call = calling->call;
    return loop_stopping(calling->gateway->loop) || (call->gone && call->gone(call->context));
}

static Result cancel_if_gone(Calling *calling) {
    if (!caller_has_gone(calling) || calling->cancelled)
        return ok();
    EditLoop loop = {calling->gateway, calling->arena, calling->target};
    while (edit_begin(&loop))
        edit_commit(&loop, cancel(loop.edit, calling->target.op_id));
    calling->cancelled = succeeded(loop.result);
    return loop.result;
}

/* While the call has not started. */
static Result keep_waiting(Calling *calling) {
    const EditTarget *call = &calling->target;
    int64_t lease_ms = pipeline_of(calling->gateway)->lease_ms;
    if (wall_ms() - calling->extended_at < lease_ms / 4)
        return ok();
    calling->extended_at = wall_ms();
    return waiting_call_extend(calling->gateway->db, call->org, call->run_id, call->op_id, lease_ms);
}

/* *permit stays NULL if its turn has not come, or it was decided again and may not start. */
static Result try_start(Calling *calling, const OpRecord *op, Permit **permit) {
    const EditTarget *target = &calling->target;
    AUTO_ARENA Arena *trial = arena_new();
    if (op_state(op) == STATE_QUEUED) {
        Texts due;
        TRY(ops_startable(calling->gateway->db, trial, target->org, target->run_id, op->id, &due));
        if (!texts_contain(due, op->id))
            return ok();
    }
    Permit *draft =
        permit_draft(calling->gateway, trial, target->org, target->run_id, NULL, calling->call->sink);
    Result started = op_start_queued(calling->gateway, draft, op->id);
    if (failed(started))
        return failure_is_crowding(started) ? ok() : started;
    if (permit_launch(draft)) {
        permit_hold(draft, calling->arena);
        *permit = draft;
    }
    return ok();
}

/* Waits for a person and for the run's queue, and starts the op. If submitted->permit is still NULL, *op has
 * ended, or another caller has started it, or the caller was only behind it. */
static Result start_when_due(Calling *calling, Submitted *submitted, OpRecord *op) {
    const EditTarget *target = &calling->target;
    Db *db = calling->gateway->db;
    AUTO_HINT HintWatch *watch =
        hint_watch(db, op_topic(calling->arena, target->org, target->run_id, target->op_id));
    for (;;) {
        if (submitted->repeatable && caller_has_gone(calling)) {
            TRY(waiting_call_extend(db, target->org, target->run_id, target->op_id, REPEAT_AWAITED_MS));
            return fail_plainly(REASON_CANCELLED);
        }
        TRY(keep_waiting(calling));
        if (!submitted->repeatable)
            TRY(cancel_if_gone(calling));
        AUTO_ARENA Arena *scratch = arena_new();
        OpRecord seen;
        TRY(op_get(db, scratch, target->org, target->run_id, target->op_id, 0, &seen));
        *op = (OpRecord){.status = seen.status, .reason = seen.reason, .attempt = seen.attempt};
        bool asking = seen.status == STATUS_AWAITING_APPROVAL;
        if (seen.ended_at || seen.attempt > 0 || (submitted->behind && !asking))
            return ok();
        if (!asking)
            TRY(try_start(calling, &seen, &submitted->permit));
        if (submitted->permit)
            return ok();
        hint_wait(watch, INNER_LOOK_EVERY_MS);
    }
}

static Result await_line(Calling *calling, Permit *permit, Json **line) {
    const EditTarget *target = &calling->target;
    Bytes text;
    while (permit && !permit_await(permit, monotonic_ms() + INNER_LOOK_EVERY_MS, &text))
        log_failure(cancel_if_gone(calling), "cancelling a call from a sandbox");
    /* A step that had to wait its turn is started by whoever ends the one before it. */
    Awaited awaited = {target->org, target->run_id, target->op_id, .permit = permit,
                       .wait_ms = permit ? 0 : INNER_LOOK_EVERY_MS};
    for (;;) {
        TRY(op_await(calling->gateway, calling->arena, &awaited, &text));
        TRY(json_parse_shallow(calling->arena, text, LINE_LEVELS, line));
        if (permit || op_status_final((OpStatus)name_index(op_status_names, json_get_text(*line, "status"))))
            return ok();
        TRY(cancel_if_gone(calling));
        if (calling->cancelled)
            return fail_plainly(REASON_CANCELLED);
    }
}

Result ops_call_from_sandbox(Gateway *gateway, Arena *arena, const AttemptKey *parent, const InnerCall *call,
                             Json **line) {
    Submission submission = {parent->org,        parent->run_id,       .parent = parent,
                             .sink = call->sink, .claim = call->claim, .body = call->op_json};
    submission.refusal = call->refusal;
    for (Result refusal;;) {
        Submitted submitted = {0};
        TRY(op_submit(gateway, arena, &submission, &submitted));
        if (op_status_final(submitted.status) && submitted.line.data)
            return json_parse_shallow(arena, submitted.line, LINE_LEVELS, line);
        Calling calling = {gateway, arena, call, {parent->org, parent->run_id, submitted.op_id}};
        if (submitted.permit)
            return await_line(&calling, submitted.permit, line);

        OpRecord op = {0};
        if (call->waiting)
            call->waiting(call->context, true);
        Result waited = start_when_due(&calling, &submitted, &op);
        if (call->waiting)
            call->waiting(call->context, false);
        TRY(waited);
        bool served_another = submitted.repeatable && op.attempt > 0;
        if (submitted.permit || !(submitted.behind || served_another))
            return await_line(&calling, submitted.permit, line);
        if (op.reason == REASON_APPROVAL_DENIED || op.reason == REASON_APPROVAL_EXPIRED) {
            refusal = in_context(fail_plainly(op.reason), "This call waited for the approval of op %s",
                                 submitted.op_id);
            submission.refusal = &refusal;
        }
    }
}
