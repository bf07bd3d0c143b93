#include "gateway/ops/transition.h"

#include "gateway/auth/revocation.h"
#include "gateway/ops/agent_ops.h"
#include "gateway/ops/asking.h"
#include "gateway/ops/record.h"
#include "gateway/ops/session_calls.h"
#include "gateway/ops/session_memory.h"
#include "gateway/ops/views.h"
#include "lib/ledger/ending.h"
#include "lib/ledger/receipt.h"
#include "lib/store/dead_letters.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"
#include "lib/store/live_output.h"

/* An op that ends sooner than this is answered by the gateway that took it, so others need no hint. */
enum { BRIEF_OP_MS = 50 };

const char *op_topic(Arena *arena, const char *org, const char *run_id, const char *op_id) {
    return text_format(arena, "op:%s/%s/%s", org, run_id, op_id);
}

static void log_with(RunEdit *edit, const OpRecord *op, const char *type, const Json *details) {
    Event event = op_event(edit, op, type);
    event.details = details;
    events_append(edit->tx, &event);
}

static void log_cause(RunEdit *edit, const OpRecord *op, const char *type, Reason reason, Actor actor) {
    Event event = op_event(edit, op, type);
    event.reason = reason;
    event.actor = actor;
    events_append(edit->tx, &event);
}

static void pin(RunEdit *edit, OpRecord *op, const OpChange *change) {
    const Decision *decision = change->decision;
    op->decision = effect_names[decision->effect];
    op->rule_id = text_copy(edit->arena, decision->rule_id);
    op->run_labels = edit->run.labels;
    op->cleared_rules = edit->run.cleared_rules;
    op->reads_sensitive = change->reads_sensitive;
    op->sensitive |= change->reads_sensitive || decision->mark_sensitive;
    op->external = change->external;
    op->workspace_version = edit->run.workspace.version;
    op->workspace_hash = edit->run.workspace.hash;
    if (op->session_id)
        session_pin(edit->arena, &edit->run, op, change->attempt->request);
    run_add_labels(edit, op, decision->add_labels);
}

static void log_granted(RunEdit *edit, const OpRecord *op, const Decision *decision) {
    Json *details = op_details(edit, op);
    if (decision && decision->cleared_by.count > 0)
        json_set(details, "clearedBy", json_new_texts(edit->arena, decision->cleared_by));
    json_set_hash(details, "workspaceHash", op->workspace_hash);
    log_with(edit, op, "capability.granted", details);
}

static void log_asked(RunEdit *edit, OpRecord *op, Requirements requirements) {
    op->approval_id = new_id(edit->arena, "apr");
    Json *details = op_details(edit, op), *rules = json_set_array(details, "ruleIds");
    for (size_t i = 0; i < requirements.count; i++)
        json_append(rules, json_new_text(edit->arena, requirements.items[i].rule_id));
    json_set_hash(details, "workspaceHash", op->workspace_hash);
    log_with(edit, op, "approval.requested", details);
}

static void open_approval(RunEdit *edit, OpRecord *op, const OpChange *change) {
    if (edit->run.pending_approvals++ == 0) {
        edit->run.paused_at = edit->now;
        run_record(edit->tx, &edit->run, "run.paused", NULL);
    }
    edit_save(edit);
    op->cut_short_at =
        approval_open(edit->tx, &edit->run, op, change->decision->requirements, change->refers);
}

static void continue_run(RunEdit *edit) {
    Run *run = &edit->run;
    if (--run->pending_approvals > 0)
        return;
    run->paused_ms += edit->now - run->paused_at;
    run->paused_at = 0;
    if (run->state != RUN_ACTIVE)
        return;
    /* A run that outlived its runner while paused waits for another, and is not taken for abandoned. */
    run->detached |= edit->now - run->seen_at >= HOLD_MS;
    edit_check_by(edit, edit->now);
    run_record(edit->tx, run, "run.continued", NULL);
}

static void log_started(RunEdit *edit, const OpRecord *op) {
    Json *details = op_details(edit, op);
    json_set_int(details, "attempt", op->attempt);
    log_with(edit, op, attempt_event_type(edit, op, "started"), details);
    if (edit->run.mode == SANDBOX_DANGER_FULL_ACCESS)
        log_with(edit, op, "sandbox.danger_full_access", details);
}

/* See the column in reasons.def. */
typedef enum { EVENT_GENERAL, EVENT_OWN, EVENT_NAMED } EventUse;

static EventUse event_use(const OpRecord *op) {
    static const EventUse uses[REASON_COUNT] = {
#define REASON(constant, name, http_status, op_status, event, use, ...) [REASON_##constant] = EVENT_##use,
#include "lib/base/reasons.def"
#undef REASON
    };
    return op->status == STATUS_CANCELLED ? EVENT_GENERAL : uses[op->reason];
}

static const char *general_event(const OpRecord *op) {
    return op->status == STATUS_DENIED      ? "capability.denied"
           : op->status == STATUS_CANCELLED ? "capability.cancelled"
                                            : "capability.failed";
}

/* An op that ends badly may have done part of its work outside, and must not read as if it had done none. */
static const char *lasting_effects(const OpRecord *op, const OpChange *change, bool carried_out) {
    if (op_spec(op->kind)->runs_program && op->external && change->result)
        return " The program ran with a network, and what it did there stays done; check before you repeat "
               "it.";
    if (op_spec(op->kind)->holds_requests && op->attempt > 1 && !carried_out)
        return " An earlier request of this step may have been sent; check before you repeat it.";
    return "";
}

static Bytes final_line(const RunEdit *edit, const OpRecord *op, const OpChange *change, bool carried_out) {
    LineContents line = {
        .artifacts = change->artifacts, .result = change->result, .evidence = change->evidence};
    if (op->status != STATUS_OK) {
        line.event_type = event_use(op) == EVENT_GENERAL ? general_event(op) : reason_event(op->reason);
        line.message = text_format(edit->arena, "%s%s", change->verdict.message,
                                   lasting_effects(op, change, carried_out));
    }
    line.warning = session_warning(edit->arena, &edit->run, op);
    if (!line.warning && edit->run.mode == SANDBOX_DANGER_FULL_ACCESS)
        line.warning = "This run has danger-full-access: any program may run.";
    return op_line_write(edit->arena, op, line);
}

static void log_finished(RunEdit *edit, const OpRecord *op, const OpChange *change, Event event) {
    Json *details = op_details(edit, op);
    for (size_t i = 0; i < json_count(change->details); i++)
        json_set(details, change->details->items[i].key.data, change->details->items[i].value);
    json_set_int(details, "attempt", op->attempt);
    json_set_text(details, "status", op_status_names[op->status]);
    event.type = attempt_event_type(edit, op, "finished");
    event.duration_ms = SOME(edit->now - op->started_at);
    event.exit_code = change->exit_code;
    event.artifacts = json_count(change->artifacts) > 0 ? change->artifacts : NULL;
    event.evidence = change->evidence;
    event.details = details;
    events_append(edit->tx, &event);
}

static void end(RunEdit *edit, OpRecord *op, const OpChange *change, bool carried_out) {
    Run *run = &edit->run;
    run->open_ops--;
    session_remember(edit, op, NULL);
    edit->wake |= (op->waited || op->session_id) && run->open_ops > 0 && run->state == RUN_ACTIVE;
    op->exit_code =
        json_truth(json_get(change->details, "isError")) ? EXIT_CODE_TOOL_ERROR : change->exit_code.value;
    op->http_status = json_int_or(json_get(change->details, "httpStatus"), 0);
    op->input_tokens = json_int_or(json_find(change->details, "/usage/inputTokens"), 0);
    op->output_tokens = json_int_or(json_find(change->details, "/usage/outputTokens"), 0);
    op->part = agent_part_at_end(op, change->result);
    op->result = final_line(edit, op, change, carried_out);

    Event event = op_event(edit, op, NULL);
    event.reason = op->reason;
    event.result_hash = salted_hash(op->salt, op->result);
    if (change->actor)
        event.actor = *change->actor;
    if (carried_out)
        log_finished(edit, op, change, event);
    else if (change->details)
        event.details = change->details;
    if (op->status == STATUS_OK)
        return;
    if (event_use(op) == EVENT_OWN) {
        event.type = reason_event(op->reason);
        events_append(edit->tx, &event);
    }
    if (event_use(op) != EVENT_OWN || op->status == STATUS_DENIED) {
        event.type = general_event(op);
        events_append(edit->tx, &event);
    }
}

/* Only a sandbox with a network can have sent any. */
static Result stop_children(RunEdit *edit, const OpRecord *parent) {
    EditedOps open = {0};
    if (parent->session_id)
        TRY(session_calls_left(edit, parent->session_id, &open));
    else if (parent->external && op_is_sandboxed(parent->kind))
        TRY(edit_open_ops(edit, &open));
    for (size_t i = 0; i < open.count; i++)
        if (parent->session_id || text_equal(open.items[i]->parent_id, parent->id))
            TRY(op_stop(edit, open.items[i], REASON_CANCELLED, SYSTEM_ACTOR));
    return ok();
}

static Result carry_out(RunEdit *edit, OpRecord *op, const OpChange *change, OpEffect effect) {
    switch (effect) {
    case DO_NOTHING:
        break;
    case DO_PIN:
        pin(edit, op, change);
        break;
    case DO_MARK_DENIED:
        op->decision = effect_names[EFFECT_DENY];
        if (change->decision)
            op->rule_id = text_copy(edit->arena, change->decision->rule_id);
        break;
    case DO_LOG_DEFERRED:
        log_with(edit, op, "capability.deferred", op_details(edit, op));
        break;
    case DO_LOG_GRANTED:
        log_granted(edit, op, change->decision);
        break;
    case DO_LOG_ASKED:
        log_asked(edit, op, change->decision->requirements);
        break;
    case DO_OPEN_APPROVAL:
        open_approval(edit, op, change);
        break;
    case DO_VOID_APPROVAL:
        approval_void(edit->tx, op->approval_id, change->verdict.reason);
        log_cause(edit, op, "approval.voided", change->verdict.reason, *change->actor);
        break;
    case DO_LOG_GIVEN:
        events_append(edit->tx, change->event);
        break;
    case DO_CONTINUE_RUN:
        continue_run(edit);
        break;
    case DO_START:
        log_started(edit, op);
        session_remember(edit, op, change->attempt->request);
        break;
    case DO_LOG_REQUEUED:
        log_cause(edit, op, "capability.requeued", change->verdict.reason, SYSTEM_ACTOR);
        break;
    case DO_SIGNAL_STOP:
        log_cause(edit, op, "capability.stopping", change->verdict.reason, *change->actor);
        hint_on_commit(edit->tx, STOPS_TOPIC);
        break;
    case DO_END:
    case DO_FINISH:
        end(edit, op, change, effect == DO_FINISH);
        break;
    case DO_STOP_CHILDREN:
        return stop_children(edit, op);
    case DO_WAKE:
        edit->wake = true;
        break;
    }
    return ok();
}

Result op_apply(RunEdit *edit, const OpRecord *op, const OpChange *change) {
    if (!op_accepts(op, &edit->run, change))
        return fail(REASON_INTERNAL, "op %s is in state %d, which refuses input %d", op->id, op_state(op),
                    change->input);
    OpState from = op_state(op);
    OpStatus shown = op->status;
    OpRecord *changed = edit_change_op(edit, op);
    OpChange taken = *change;
    const OpTransition *transition = op_step(changed, &edit->run, &taken);
    for (size_t i = 0; i < COUNT(transition->effects); i++)
        TRY(carry_out(edit, changed, &taken, transition->effects[i]));
    if (from != STATE_NEW && op->status != shown) {
        bool brief = op->started_at == op->created_at && !op->waited && !op->live &&
                     edit->now - op->created_at < BRIEF_OP_MS;
        tx_on_commit(edit->tx, brief ? hint_send_here : hint_send,
                     op_topic(edit->arena, edit->run.org, edit->run.id, op->id));
    }
    const char *agent = agent_exposed_by(edit, changed);
    if (!agent)
        return ok();
    TRY(edit_require_op(edit, agent, &op));
    return op_mark_sensitive(edit, op);
}

Result op_stop(RunEdit *edit, const OpRecord *op, Reason why, Actor actor) {
    OpChange change = {INPUT_CANCELLED, .verdict = fail_plainly(why), .status = STATUS_CANCELLED,
                       .actor = &actor};
    return op_accepts(op, &edit->run, &change) ? op_apply(edit, op, &change) : ok();
}

Result op_mark_sensitive(RunEdit *edit, const OpRecord *op) {
    const SessionMemory *session =
        op->session_id ? session_find(edit->arena, &edit->run, op->session_id) : NULL;
    if (session) /* what enters a session can reach the results of its newest step, and of no earlier one */
        TRY(edit_require_op(edit, session->last_step, &op));
    if (!op->sensitive && !(session && op->ended_at))
        edit_change_op(edit, op)->sensitive = true;
    OpRecord marked = *op;
    marked.sensitive = true;
    session_remember(edit, &marked, NULL);
    return ok();
}

Bytes op_refuse_unstored(RunEdit *edit, const OpRecord *draft, Result refusal) {
    OpRecord refused = *draft;
    refused.run_id = edit->run.id;
    refused.decision = effect_names[EFFECT_DENY];
    OpChange change = {INPUT_REFUSED, .verdict = refusal, .status = STATUS_DENIED};
    op_step(&refused, &edit->run, &change);
    log_cause(edit, &refused, "capability.denied", refusal.reason, (Actor){refused.runner_id, "runner"});
    return final_line(edit, &refused, &change, false);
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
    for (size_t i = 0; i < open.count; i++)
        TRY(op_stop(edit, open.items[i], state == RUN_FAILED ? reason : REASON_CANCELLED, actor));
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
    Result verdict = run->revoked ? revocation_verdict(run->revoked) : run_check_time(run);
    return failed(verdict) ? run_end(edit, RUN_FAILED, verdict.reason, SYSTEM_ACTOR) : ok();
}

Result run_refusal(const Run *run) {
    if (run->state == RUN_FAILED)
        return fail(run->reason, "%s Start another run.", reason_message(run->reason));
    return fail(REASON_RUN_ENDED, "The run is %s; start another.", run_state_names[run->state]);
}
