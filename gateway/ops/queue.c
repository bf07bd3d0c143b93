#include "gateway/ops/queue.h"

#include "gateway/frame/claims.h"
#include "gateway/ops/batch.h"
#include "gateway/ops/decide.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/record.h"
#include "gateway/ops/steps.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

Result ops_settle_approval(Tx *tx, const Settlement *settlement) {
    Map *edits;
    RunEdit *edit;
    const OpRecord *op;
    TRY(edit_begin_in(tx, &(EditTarget){tx_org(tx), settlement->run_id, settlement->op_id}, &edits, &edit));
    TRY(edit_require_op(edit, settlement->op_id, &op));
    if (op_state(op) != STATE_ASKING)
        return fail(REASON_APPROVAL_VOIDED, "The op no longer waits for approval: it is %s.",
                    op_status_names[op->status]);
    OpChange change = {INPUT_REJECTED, .comment = settlement->comment, .event = &settlement->event};
    if (settlement->verdict == REASON_OK) {
        change.input = INPUT_APPROVED;
        texts_extend(edit->arena, &edit->run.cleared_rules, settlement->cleared_rules);
    } else if (settlement->comment) {
        change.verdict = fail(settlement->verdict, "%s Their comment: %s",
                              reason_message(settlement->verdict), settlement->comment);
    } else {
        change.verdict = fail_plainly(settlement->verdict);
    }
    TRY(op_apply(edit, op, &change));
    edits_write(tx, edits);
    return ok();
}

/* What is read before the run is locked. */
typedef struct {
    Result loaded;
    OpRecord stored;
    const Subject *subject;
    const Policy *newest; /* if it had been approved by then */
} QueuedOp;

/* An op that has moved on since it was read is left for the waking that followed. */
static Result start(RunEdit *edit, const OpRecord *op, const QueuedOp *queued, const OpAttempt *attempt) {
    if (op_spec(op->kind)->holds_requests &&
        (queued->stored.status != STATUS_QUEUED || queued->stored.attempt != op->attempt))
        return ok();
    OpChange retry = {INPUT_RETRIED, attempt};
    if (op_accepts(op, &edit->run, &retry))
        return op_apply(edit, op, &retry);
    if (op_state(op) == STATE_BEHIND) {
        EditedOps ahead;
        TRY(steps_ahead(edit, op, &ahead));
        if (ahead.count)
            return ok();
        if (!op->waited || edit->run.pending_approvals > 0)
            return op_decide(edit, op, queued->subject, attempt);
    } else if (op_state(op) != STATE_QUEUED) {
        return queued->newest ? op_confirm(edit, op, queued->subject, queued->newest, attempt) : ok();
    }
    bool moves;
    edit_save(edit);
    TRY(ops_queue_moves(edit->tx, edit->run.id, &moves));
    /* It is to see what the ops before it left, so it is decided again, on the files and labels of now. */
    return moves ? op_decide(edit, op, queued->subject, attempt) : ok();
}

static Result take_turn(RunEdit *edit, const char *op_id, const QueuedOp *queued, Permit *permit) {
    const OpRecord *op;
    TRY(edit_require_op(edit, op_id, &op));
    if (permit_take_up(permit, edit, op) || op->status != STATUS_QUEUED)
        return ok();
    if (failed(queued->loaded))
        return op_apply(edit, op,
                        &(OpChange){INPUT_UNREADABLE, .verdict = queued->loaded, .status = STATUS_FAILED});
    OpAttempt attempt = permit_attempt(permit);
    TRY(start(edit, op, queued, &attempt));
    permit_take_up(permit, edit, op);
    return ok();
}

Result op_start_queued(Gateway *gateway, Permit *draft, const char *op_id) {
    const AttemptKey *key = &permit_terms(draft)->key;
    Arena *arena = permit_arena(draft);
    TRY(permit_take_place(draft));
    QueuedOp queued = {0};
    queued.loaded = permit_load(draft, op_id, &queued.stored, &queued.subject);
    if (failure_is_transient(queued.loaded) || failure_is_crowding(queued.loaded))
        return queued.loaded;
    if (succeeded(queued.loaded) && queued.stored.approved) {
        const Publication *newest;
        TRY(publication_current(gateway, arena, key->org, queued.subject->publication->manifest.specialist,
                                &newest));
        queued.newest = newest->policy;
    }
    EditLoop loop = {gateway, arena, {key->org, key->run_id, op_id}};
    while (edit_begin(&loop))
        edit_commit(&loop, take_turn(loop.edit, op_id, &queued, draft));
    return loop.result;
}

static Result look_again_soon(const WokenRun *run) {
    EditLoop loop = {run->gateway, run->arena, {run->org, run->run_id}};
    while (edit_begin(&loop)) {
        edit_check_by(loop.edit, loop.edit->now + SECOND_MS);
        edit_commit(&loop, ok());
    }
    return loop.result;
}

static void start_ops(void *context) {
    const WokenRun *run = context;
    Gateway *gateway = run->gateway;
    AUTO_ARENA Arena *arena = run->arena;
    Texts ids;
    if (log_failure(ops_startable(gateway->db, arena, run->org, run->run_id, NULL, &ids),
                    "finding ops to start"))
        return;
    for (size_t i = 0; i < ids.count && !loop_stopping(gateway->loop); i++) {
        AUTO_ARENA Arena *holder = arena_new();
        Permit *draft = permit_draft(gateway, holder, run->org, run->run_id, NULL, NULL);
        Result started = op_start_queued(gateway, draft, ids.items[i]);
        if (failure_is_crowding(started)) {
            log_failure(look_again_soon(run), "putting off a queued op");
            return;
        }
        if (!log_failure(started, "starting a queued op"))
            permit_launch(draft);
    }
}

void woken_runs_serve(void *context) {
    Gateway *gateway = context;
    Pipeline *pipeline = pipeline_of(gateway);
    do {
        for (; pipeline->woken; pipeline->woken = pipeline->woken->next)
            task_spawn(gateway->loop, start_ops, pipeline->woken);
    } while (signal_wait_idle(gateway->loop, &pipeline->woke, FOREVER) || pipeline->woken);
}
