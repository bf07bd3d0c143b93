#include "gateway/ops/lifetime.h"

#include "gateway/auth/revocation.h"
#include "gateway/ops/asking.h"
#include "gateway/ops/record.h"
#include "lib/store/dead_letters.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"
#include "lib/store/live_output.h"
#include "policy/lifecycle.h"

enum { ATTEMPTS_MAX = 3 };

static Manifest windows_of(const Run *run) {
    return (Manifest){.max_runtime_ms = run->max_runtime_ms,
                      .expires_at = run->manifest_expires_at,
                      .grace_ms = run->grace_ms};
}

static int64_t time_paused(const Run *run) {
    return run->paused_ms + (run->paused_at ? run->read_at - run->paused_at : 0);
}

int64_t run_ends_at(const Run *run) {
    Manifest windows = windows_of(run);
    return lifecycle_run_ends_at(&windows, run->claimed_at, time_paused(run));
}

void run_pause(RunEdit *edit) {
    edit->run.paused_at = edit->now;
    Event event = run_event(&edit->run, "run.paused");
    events_append(edit->tx, &event);
}

void run_continue(RunEdit *edit) {
    Run *run = &edit->run;
    run->paused_ms = time_paused(run);
    run->paused_at = 0;
    if (run->state != RUN_ACTIVE)
        return;
    /* A run that outlived its runner while paused waits for another, and is not taken for abandoned. */
    run->detached |= edit->now - run->seen_at >= HOLD_MS;
    edit_check_by(edit, edit->now);
    Event event = run_event(run, "run.continued");
    events_append(edit->tx, &event);
}

static void conclude_cancelled(RunEdit *edit, OpRecord *op, Reason why, const Actor *actor) {
    op_conclude(edit, op, &(Conclusion){fail_plainly(why), STATUS_CANCELLED, .actor = actor});
}

void op_stop(RunEdit *edit, OpRecord *op, Reason why, Actor actor) {
    if (op_status_final(op->status) || op->cancel_reason > REASON_OK)
        return;
    Event event =
        op_event(edit, op, op->status == STATUS_RUNNING ? "capability.stopping" : "approval.voided");
    event.reason = why;
    event.actor = actor;
    if (op->status == STATUS_RUNNING) {
        op->cancel_reason = why;
        edit_touch(edit, op);
        events_append(edit->tx, &event);
        hint_on_commit(edit->tx, STOPS_TOPIC);
        return;
    }
    if (op->status == STATUS_AWAITING_APPROVAL) {
        approval_void(edit->tx, op->approval_id, why);
        events_append(edit->tx, &event);
    }
    conclude_cancelled(edit, op, why, &actor);
}

Result op_stop_children(RunEdit *edit, const OpRecord *parent) {
    if (!parent->external || !op_is_sandboxed(parent->kind))
        return ok();
    EditedOps open;
    TRY(edit_open_ops(edit, &open));
    for (size_t i = 0; i < open.count; i++)
        if (text_equal(open.items[i]->parent_id, parent->id))
            op_stop(edit, open.items[i], REASON_CANCELLED, SYSTEM_ACTOR);
    return ok();
}

Result op_lose_attempt(RunEdit *edit, OpRecord *op, Result cause) {
    bool untaken = op_awaits_worker(op) && !op->offered;
    if (op->external && !untaken) {
        Result unknown = fail(REASON_OUTCOME_UNKNOWN,
                              "The op may or may not have taken effect (%s). Do not send it again; a person "
                              "must check, and record the answer with `capgate ops resolve`.",
                              reason_name(cause.reason));
        op_conclude(edit, op, &(Conclusion){unknown, .carried_out = true});
    } else if (op->cancel_reason > REASON_OK) {
        conclude_cancelled(edit, op, op->cancel_reason, NULL);
    } else if ((op->attempt >= ATTEMPTS_MAX && !untaken) || op->parent_id) {
        op_conclude(edit, op, &(Conclusion){cause, .carried_out = true});
    } else {
        op_move(edit, op, STATUS_QUEUED);
        edit->wake = true;
        Event event = op_event(edit, op, "capability.requeued");
        event.reason = cause.reason;
        event.actor = SYSTEM_ACTOR;
        events_append(edit->tx, &event);
    }
    return op_stop_children(edit, op);
}

Result run_end(RunEdit *edit, RunState state, Reason reason, Actor actor) {
    Run *run = &edit->run;
    if (run->state != RUN_ACTIVE)
        return ok();
    EditedOps open;
    TRY(edit_open_ops(edit, &open));
    run->state = state;
    run->reason = reason;
    run->ended_at = edit->now;
    run->check_at = 0;
    edit->changed = true;
    for (size_t i = 0; i < open.count; i++)
        op_stop(edit, open.items[i], state == RUN_FAILED ? reason : REASON_CANCELLED, actor);
    live_output_drop(edit->tx, run->id);

    Json *details = json_new_object(edit->arena);
    json_set_int(details, "ops", run->op_count);
    json_set_hash(details, "workspaceHash", run->workspace.hash);
    json_set_text(details, "revoked", reason == REASON_REVOKED ? run->revoked : NULL);
    Event event = run_event(run, text_format(edit->arena, "run.%s", run_state_names[state]));
    event.actor = actor;
    event.reason = reason;
    event.duration_ms = SOME(edit->now - run->claimed_at);
    event.details = details;
    events_append(edit->tx, &event);
    if (reason == REASON_MANIFEST_EXPIRED_WITH_GRACE_EXCEEDED) {
        dead_letter_insert(edit->tx, run->id, reason, edit->now);
        event.type = "run.dead_lettered";
        events_append(edit->tx, &event);
    }
    return ok();
}

Result run_enforce_end(RunEdit *edit) {
    const Run *run = &edit->run;
    if (run->state != RUN_ACTIVE)
        return ok();
    Manifest windows = windows_of(run);
    Result verdict = run->revoked
                         ? revocation_verdict(run->revoked)
                         : lifecycle_check_run(&windows, run->claimed_at, time_paused(run), edit->now);
    return failed(verdict) ? run_end(edit, RUN_FAILED, verdict.reason, SYSTEM_ACTOR) : ok();
}

Result run_refusal(const Run *run) {
    if (run->state == RUN_FAILED)
        return fail(run->reason, "%s Start another run.", reason_message(run->reason));
    return fail(REASON_RUN_ENDED, "The run is %s; start another.", run_state_names[run->state]);
}
