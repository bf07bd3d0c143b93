/* Keeps an op's row true to whether a worker has its attempt. The decision writes its best guess, so an op
 * that finds a worker at once costs nothing here. */
#include "gateway/ops/attempt.h"
#include "gateway/ops/record.h"
#include "lib/base/clock.h"

Handover handover_of(const OpRecord *op) {
    return !op_awaits_worker(op) ? HANDOVER_TAKEN : op->offered ? HANDOVER_OFFERED : HANDOVER_WAITING;
}

void handover_record(const Permit *permit, RunEdit *edit, OpRecord *op, Handover handover) {
    if (handover == handover_of(op))
        return;
    if (handover == HANDOVER_TAKEN && permit->offered_at)
        op->started_at = edit->now - (monotonic_ms() - permit->offered_at);
    op->waiting_attempt = handover == HANDOVER_TAKEN ? 0 : op->attempt;
    op->offered = handover == HANDOVER_OFFERED;
    edit_touch(edit, op);
}

typedef struct {
    const Permit *permit;
    Handover handover;
} HandoverChange;

static Result change_handover(RunEdit *edit, void *context) {
    const HandoverChange *change = context;
    const AttemptKey *key = &change->permit->terms.key;
    OpRecord *op;
    TRY(edit_require_op(edit, key->op_id, &op));
    if (op->status != STATUS_RUNNING || op->attempt != key->attempt)
        return fail_plainly(REASON_LEASE_LAPSED);
    if (op->cancel_reason > REASON_OK && change->handover != HANDOVER_WAITING)
        return fail_plainly(REASON_CANCELLED);
    handover_record(change->permit, edit, op, change->handover);
    return ok();
}

Handover permit_handover(const Permit *permit) {
    return permit->handover;
}

void permit_note_offer(Permit *permit) {
    permit->offered_at = monotonic_ms();
}

Result permit_set_handover(Permit *permit, Handover handover) {
    Result recorded = ok();
    if (permit->handover != handover) {
        AUTO_ARENA Arena *arena = arena_new();
        const AttemptKey *key = &permit->terms.key;
        recorded = run_edit(permit->gateway, arena,
                            (EditTarget){key->org, key->run_id, key->op_id, EXPECT_RUNNING_OP},
                            change_handover, &(HandoverChange){permit, handover});
        permit->handover = succeeded(recorded) ? handover : HANDOVER_UNKNOWN;
    }
    if (permit->handover_guessed) {
        permit->handover_guessed = false;
        signal_wake_all(&permit->ended);
    }
    return recorded;
}
