/* Ops that had to wait: for a person, behind a pause, or for another attempt. Any gateway may start them. */
#include "gateway/frame/claims.h"
#include "gateway/ops/attempt.h"
#include "gateway/ops/decide.h"
#include "gateway/ops/record.h"
#include "gateway/ops/waiting.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"

static Result settle(RunEdit *edit, void *context) {
    const Settlement *settlement = context;
    OpRecord *op;
    TRY(edit_require_op(edit, settlement->op_id, &op));
    if (op->status != STATUS_AWAITING_APPROVAL)
        return fail(REASON_APPROVAL_VOIDED, "The op no longer waits for approval: it is %s.",
                    op_status_names[op->status]);
    op->approval_comment = settlement->comment;
    edit->wake = true;
    if (settlement->verdict == REASON_OK) {
        op->approved = true;
        texts_extend(edit->arena, &edit->run.cleared_rules, settlement->cleared_rules);
        op_move(edit, op, STATUS_QUEUED);
        return ok();
    }
    Result verdict = settlement->comment ? fail(settlement->verdict, "%s Their comment: %s",
                                                reason_message(settlement->verdict), settlement->comment)
                                         : fail_plainly(settlement->verdict);
    op_conclude(edit, op, &(Conclusion){verdict});
    return ok();
}

Result ops_settle_approval(Tx *tx, const Settlement *settlement) {
    Settlement copy = *settlement;
    return run_edit_in(tx, settlement->run_id, settle, &copy);
}

typedef struct {
    Permit *permit;
    const char *op_id;
    Result loaded;
    const Policy *newest; /* for an approved op */
    int64_t attempt;      /* when it was loaded; -1 if it was not yet queued */
} Start;

static Result may_start(RunEdit *edit, OpRecord *op, const Start *start, bool *allowed) {
    const Subject *subject = &start->permit->subject;
    /* An op that held a request again since it was loaded is left for the next waking. */
    if (op_spec(op->kind)->holds_requests && op->attempt != start->attempt) {
        *allowed = false;
        return ok();
    }
    *allowed = op->attempt > 0 && !(op->approved && subject->held.method);
    if (*allowed)
        return ok();
    if (op->approved)
        return start->newest ? op_confirm(edit, op, subject, start->newest, allowed) : ok();
    bool moves;
    edit_save(edit);
    TRY(ops_queue_moves(edit->tx, edit->run.id, &moves));
    /* It is to see what the ops before it left, so it is decided again, on the workspace and labels of now.
     */
    return moves ? op_decide(edit, op, subject, allowed) : ok();
}

static Result start_op(RunEdit *edit, void *context) {
    const Start *start = context;
    OpRecord *op;
    TRY(edit_require_op(edit, start->op_id, &op));
    if (permit_recover(start->permit, edit, op) || op->status != STATUS_QUEUED)
        return ok();
    if (failed(start->loaded)) {
        op_conclude(edit, op, &(Conclusion){start->loaded, STATUS_FAILED});
        return ok();
    }
    bool allowed;
    TRY(may_start(edit, op, start, &allowed));
    if (allowed)
        permit_issue(start->permit, edit, op);
    return ok();
}

Result op_start_queued(Permit *permit, const char *op_id) {
    const AttemptKey *key = &permit->terms.key;
    OpRecord stored = {0};
    TRY(permit_take_place(permit));
    Start start = {permit, op_id, permit_load(permit, op_id, &stored)};
    if (failure_is_passing(start.loaded) || failure_is_crowding(start.loaded))
        return start.loaded;
    start.attempt = stored.status == STATUS_QUEUED ? stored.attempt : -1;
    if (succeeded(start.loaded) && stored.approved) {
        const Publication *newest;
        TRY(publication_current(permit->gateway, permit->arena, key->org,
                                permit->subject.publication->manifest.specialist, &newest));
        start.newest = newest->policy;
    }
    return run_edit(permit->gateway, permit->arena, (EditTarget){key->org, key->run_id, op_id}, start_op,
                    &start);
}

typedef struct {
    Gateway *gateway;
    Arena *arena;
    const char *org;
    const char *run_id;
} Waking;

static Result look_again_soon(RunEdit *edit, void *context) {
    (void)context;
    edit_check_by(edit, edit->now + SECOND_MS);
    return ok();
}

static void wake(void *context) {
    const Waking *waking = context;
    AUTO_ARENA Arena *arena = waking->arena;
    Texts ids;
    if (log_failure(ops_startable(waking->gateway->db, arena, waking->org, waking->run_id, &ids),
                    "finding ops to start"))
        return;
    for (size_t i = 0; i < ids.count && !loop_stopping(waking->gateway->loop); i++) {
        AUTO_ARENA Arena *holder = arena_new();
        Permit *permit = permit_draft(waking->gateway, holder, waking->org, waking->run_id, NULL);
        Result started = op_start_queued(permit, ids.items[i]);
        if (failure_is_crowding(started)) {
            log_failure(run_edit(waking->gateway, arena, (EditTarget){waking->org, waking->run_id},
                                 look_again_soon, NULL),
                        "putting off a queued op");
            return;
        }
        if (!log_failure(started, "starting a queued op"))
            permit_launch(permit);
    }
}

void ops_wake_run(Gateway *gateway, const char *org, const char *run_id) {
    Arena *arena = arena_new();
    Waking *waking = NEW(arena, Waking);
    *waking = (Waking){gateway, arena, text_copy(arena, org), text_copy(arena, run_id)};
    task_spawn(gateway->loop, wake, waking);
}
