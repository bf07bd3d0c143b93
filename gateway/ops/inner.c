#include "gateway/ops/inner.h"

#include "gateway/frame/claims.h"
#include "gateway/ops/attempt.h"
#include "gateway/ops/lifetime.h"
#include "gateway/ops/record.h"
#include "gateway/ops/submit.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"

enum { LOOK_EVERY_MS = 250, LINE_LEVELS = 2 };

typedef struct {
    Gateway *gateway;
    Arena *arena;
    const InnerCall *call;
    EditTarget target;
    bool cancelled;
} Calling;

static Result cancel(RunEdit *edit, void *context) {
    const Calling *calling = context;
    OpRecord *op;
    TRY(edit_require_op(edit, calling->target.op_id, &op));
    op_stop(edit, op, REASON_CANCELLED, SYSTEM_ACTOR);
    return ok();
}

static Result cancel_if_gone(Calling *calling) {
    const InnerCall *call = calling->call;
    bool gone = loop_stopping(calling->gateway->loop) || (call->gone && call->gone(call->context));
    if (calling->cancelled || !gone)
        return ok();
    TRY(run_edit(calling->gateway, calling->arena, calling->target, cancel, calling));
    calling->cancelled = true;
    return ok();
}

static Result await_verdict(Calling *calling) {
    const EditTarget *target = &calling->target;
    Db *db = calling->gateway->db;
    AUTO_HINT HintWatch *watch =
        hint_watch(db, op_topic(calling->arena, target->org, target->run_id, target->op_id));
    for (;;) {
        TRY(cancel_if_gone(calling));
        AUTO_ARENA Arena *scratch = arena_new();
        OpRecord op;
        TRY(op_get(db, scratch, target->org, target->run_id, target->op_id, 0, &op));
        if (op.status != STATUS_AWAITING_APPROVAL)
            return ok();
        hint_wait(watch, LOOK_EVERY_MS);
    }
}

/* *permit is NULL if the op was not approved. */
static Result start_once_approved(Calling *calling, Permit **permit) {
    const InnerCall *call = calling->call;
    if (call->waiting)
        call->waiting(call->context, true);
    Result decided = await_verdict(calling);
    if (call->waiting)
        call->waiting(call->context, false);
    TRY(decided);
    for (;;) {
        AUTO_ARENA Arena *trial = arena_new();
        Permit *draft =
            permit_draft(calling->gateway, trial, calling->target.org, calling->target.run_id, NULL);
        draft->terms.sink = call->sink;
        Result started = op_start_queued(draft, calling->target.op_id);
        if (succeeded(started)) {
            permit_hold(draft, calling->arena);
            *permit = permit_launch(draft) ? draft : NULL;
        }
        if (!failure_is_crowding(started))
            return started;
        task_sleep(calling->gateway->loop, LOOK_EVERY_MS);
        TRY(cancel_if_gone(calling));
        if (calling->cancelled)
            return ok();
    }
}

Result ops_call_from_sandbox(Gateway *gateway, Arena *arena, const AttemptKey *parent, const InnerCall *call,
                             Json **line) {
    Submission submission = {parent->org,        parent->run_id,       .parent = parent,
                             .sink = call->sink, .claim = call->claim, .body = call->op_json};
    Submitted submitted;
    TRY(op_submit(gateway, arena, &submission, &submitted));
    if (op_status_final(submitted.status) && submitted.line.data)
        return json_parse_shallow(arena, submitted.line, LINE_LEVELS, line);

    Calling calling = {gateway, arena, call, {parent->org, parent->run_id, submitted.op_id}};
    Permit *permit = submitted.permit;
    if (!permit)
        TRY(start_once_approved(&calling, &permit));
    while (permit && !permit->done) {
        signal_wait(gateway->loop, &permit->ended, LOOK_EVERY_MS);
        if (!permit->done)
            log_failure(cancel_if_gone(&calling), "cancelling a call from a sandbox");
    }
    Bytes text;
    TRY(op_await(gateway, arena, &(Awaited){parent->org, parent->run_id, submitted.op_id, .permit = permit},
                 &text));
    return json_parse_shallow(arena, text, LINE_LEVELS, line);
}
