#include "gateway/ops/outcome.h"

#include "gateway/ops/agent_ops.h"
#include "gateway/ops/batch.h"
#include "gateway/ops/decide.h"
#include "gateway/ops/outputs.h"
#include "gateway/ops/record.h"
#include "gateway/ops/steps.h"
#include "gateway/ops/views.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/events.h"
#include "lib/store/revocations.h"
#include "lib/wire/report.h"

#define COMMIT_PATIENCE_MS (10 * MINUTE_MS)
enum { COMMIT_PAUSE_MS = 250 };

static void add_events(RunEdit *edit, const OpRecord *op, const Outcome *outcome) {
    for (size_t i = 0; i < outcome->events.count; i++) {
        const Event *given = &outcome->events.items[i];
        Event event = op_event(edit, op, given->type);
        event.reason = given->reason;
        event.duration_ms = given->duration_ms;
        event.exit_code = given->exit_code;
        event.details = given->details ? given->details : event.details;
        events_append(edit->tx, &event);
    }
}

/* The attempt is over, but the op is not: its request is decided, and then waits or goes on. */
static Result hold(RunEdit *edit, const OpRecord *op, Subject subject, const Outcome *outcome) {
    Result described = subject_hold(&subject, edit->arena, outcome->held);
    if (failed(described))
        return op_apply(edit, op,
                        &(OpChange){INPUT_UNREADABLE,
                                    .verdict = in_context(described, "The page's request was not sent"),
                                    .status = STATUS_FAILED});
    TRY(op_apply(edit, op, &(OpChange){INPUT_HELD}));
    TRY(op_decide(edit, op, &subject, NULL));
    for (size_t i = 0; i < outcome->contents.count; i++)
        blob_put(edit->tx, outcome->contents.items[i]);
    for (size_t i = 0; i < outcome->attachments.count; i++) {
        const Attachment *file = &outcome->attachments.items[i];
        Artifact artifact = {.kind = file->kind,
                             .label = file->label,
                             .blob = file->blob,
                             .sensitive = op->sensitive,
                             .metadata = json_compact(edit->arena, op_details(edit, op))};
        artifact_record(edit, op, &artifact);
    }
    Json *details = op_details(edit, op);
    json_set_int(details, "attempt", op->attempt);
    json_set_hash(details, "heldRequestHash", hash_of(outcome->held));
    Event event = op_event(edit, op, attempt_event_type(edit, op, "held"));
    event.evidence = outcome->evidence;
    event.details = details;
    events_append(edit->tx, &event);
    return ok();
}

static Result finish(RunEdit *edit, const EndedAttempt *attempt, const Outcome *outcome, Bytes *line) {
    const PermitTerms *terms = attempt->terms;
    const OpRecord *op;
    *line = (Bytes){0};
    TRY(edit_require_op(edit, terms->key.op_id, &op));
    if (!op_in_attempt(op, terms->key.attempt))
        return ok();
    const Caller *reporter = outcome->reporter;
    const char *revoked = NULL;
    if (reporter && reporter->identity_version != edit->run.identity_version)
        TRY(revocations_of_machine_in(edit->tx, reporter->name, reporter->certificate, &revoked));
    Outcome lost = {0};
    if (revoked) {
        lost.verdict = fail(REASON_WORKER_LOST, "Worker %s went away during the op.", reporter->name);
        outcome = &lost;
    }
    if (!outcome->untaken || outcome->verdict.reason == REASON_LEASE_LAPSED)
        TRY(op_apply(
            edit, op,
            &(OpChange){outcome->untaken ? INPUT_RETURNED : INPUT_ANSWERED,
                        .offered_ms = {monotonic_ms() - attempt->offered_at, attempt->offered_at != 0}}));

    OpChange change = op_judge(op, &edit->run,
                               &(OpReport){outcome->verdict, op_is_sandboxed(op->kind) || op->session_id,
                                           outcome->held.data != NULL});
    if (change.input == INPUT_UNSENT)
        change.details = outcome->details;
    if (change.input == INPUT_LOST || change.input == INPUT_UNSENT)
        return op_apply(edit, op, &change);
    add_events(edit, op, outcome);
    if (change.input == INPUT_HELD)
        return hold(edit, op, *attempt->subject, outcome);
    if (edit->run.revoked)
        step_conclude(edit, op, terms->op, outcome, edit->run.workspace.version, false);
    else
        TRY(outputs_keep(attempt->subject->gateway, edit, op, terms->op, outcome, &change));
    change.evidence = outcome->evidence;
    change.exit_code = agent_exit_code_or(op, outcome->result, outcome->exit_code);
    change.details =
        terms->driver->details ? terms->driver->details(edit->arena, terms->op, outcome) : outcome->details;
    TRY(op_apply(edit, op, &change));
    *line = op->result;
    return ok();
}

static Result commit_patiently(Arena *arena, const EndedAttempt *attempt, const Outcome *outcome,
                               bool waits_for_room, Bytes *line) {
    const AttemptKey *key = &attempt->terms->key;
    int64_t give_up_at = monotonic_ms() + COMMIT_PATIENCE_MS;
    for (;;) {
        EditLoop loop = {
            attempt->subject->gateway, arena, {key->org, key->run_id, key->op_id, EXPECTS_RUNNING_OP}};
        while (edit_begin(&loop))
            edit_commit(&loop, finish(loop.edit, attempt, outcome, line));
        if (failed(loop.result))
            *line = (Bytes){0};
        if (loop.result.reason == REASON_STORAGE_FULL && !waits_for_room)
            return loop.result;
        if (!failure_is_transient(loop.result) || monotonic_ms() >= give_up_at ||
            !task_sleep(loop.gateway->loop, COMMIT_PAUSE_MS))
            return loop.result;
    }
}

Result outcome_commit(Arena *arena, const EndedAttempt *attempt, const Outcome *outcome, Bytes *line) {
    const PermitTerms *terms = attempt->terms;
    uint32_t patterns = terms->publication->manifest.redact_patterns;
    if (terms->driver->redact && patterns && json_type(outcome->result) == JSON_OBJECT)
        terms->driver->redact(arena, patterns, terms->op, outcome);
    /* Only what happened outside is worth waiting for room for: anything else can be done again. */
    bool external = terms->external;
    Result result = commit_patiently(arena, attempt, outcome, external, line);
    bool no_room = result.reason == REASON_STORAGE_FULL && !external;
    if (no_room || (failed(result) && !failure_is_transient(result))) {
        log_failure(result, "storing an op's outputs");
        Result lost = no_room ? in_context(result, "The op ran, but what it left could not be stored")
                              : fail(external ? REASON_OUTCOME_UNKNOWN : REASON_INTERNAL,
                                     "The op ran, but what it left could not be stored.");
        Outcome bare = {lost,
                        .evidence = outcome->evidence,
                        .exit_code = outcome->exit_code,
                        .emptied = true,
                        .session = outcome->session,
                        .reporter = outcome->reporter};
        result = commit_patiently(arena, attempt, &bare, true, line);
    }
    if (succeeded(result) && outcome->acknowledge)
        outcome->acknowledge(outcome->acknowledge_context);
    return result;
}
