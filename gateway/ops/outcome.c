/* Commits what an executor brought back, with its files, artifacts and events, for the current attempt only.
 */
#include "gateway/ops/attempt.h"
#include "gateway/ops/decide.h"
#include "gateway/ops/lifetime.h"
#include "gateway/ops/record.h"
#include "gateway/ops/views.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/events.h"
#include "lib/wire/report.h"

#define COMMIT_PATIENCE_MS (10 * MINUTE_MS)
/* The rest are in the listing of artifacts, and in the op's receipt. */
enum { LISTED_ARTIFACTS_MAX = 1000, COMMIT_PAUSE_MS = 250 };

typedef struct {
    Permit *permit;
    const Outcome *outcome;
} Finishing;

static void add_artifact(RunEdit *edit, const OpRecord *op, Artifact *artifact, Json *references) {
    artifact->sensitive = op->sensitive;
    Json *reference = artifact_record(edit, op, artifact);
    /* A report is about the op, and not something that it made. */
    bool report = artifact->kind == ARTIFACT_VALIDATION_REPORT || artifact->kind == ARTIFACT_DENIAL_REPORT;
    if (!report && json_count(references) < LISTED_ARTIFACTS_MAX)
        json_append(references, reference);
}

static void add_attachments(RunEdit *edit, const OpRecord *op, const Outcome *outcome, Json *references) {
    for (size_t i = 0; i < outcome->attachments.count; i++) {
        const Attachment *attachment = &outcome->attachments.items[i];
        Artifact artifact = {.kind = attachment->kind, .label = attachment->label, .blob = attachment->blob};
        if (attachment->metadata)
            artifact.metadata = json_compact(edit->arena, attachment->metadata);
        add_artifact(edit, op, &artifact, references);
        if (attachment->result_member && outcome->result)
            json_set_text(outcome->result, attachment->result_member, artifact.id);
    }
}

static Result add_files(RunEdit *edit, const OpRecord *op, const char *label, WorkspaceDelta changes,
                        Json *references) {
    size_t count = 0;
    for (size_t i = 0; i < changes.count; i++)
        count += workspace_entry_has_content(&changes.items[i]);
    AUTO_FILE_RECORDS FileRecords records = file_records_begin(edit, op, count);
    for (size_t i = 0; i < changes.count; i++) {
        const WorkspaceEntry *file = &changes.items[i];
        if (!workspace_entry_has_content(file))
            continue;
        Artifact artifact = {.kind = workspace_area(file->path) == AREA_LOGS ? ARTIFACT_LOG : ARTIFACT_OUTPUT,
                             .label = label,
                             .path = file->path,
                             .blob = {file->content_hash, file->size},
                             .sensitive = op->sensitive};
        bool listed =
            json_count(references) < LISTED_ARTIFACTS_MAX && workspace_area(file->path) != AREA_STATE;
        TRY(file_records_add(&records, &artifact, listed));
        if (listed)
            json_append(references, artifact_reference(edit->arena, &artifact));
    }
    file_records_finish(&records);
    return ok();
}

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

/* Adds what joins the workspace to `kept`, or says in the conclusion why nothing could. */
static Result merge_changes(RunEdit *edit, const OpRecord *op, const Finishing *finishing,
                            Conclusion *conclusion, WorkspaceDelta *kept) {
    WorkspaceDelta changes = finishing->outcome->changes;
    if (changes.count == 0)
        return ok();
    if (edit->run.state != RUN_ACTIVE) {
        conclusion->verdict = fail(op->cancel_reason > REASON_OK ? op->cancel_reason : REASON_CANCELLED,
                                   "The run ended first, so the op's files were not kept.");
        conclusion->status = STATUS_CANCELLED;
        return ok();
    }
    WorkspaceMerge merge = {changes, op->sensitive, op->workspace_version,
                            .files_max = finishing->permit->gateway->limits.workspace_files_max,
                            .op_id = op->id};
    Result merged;
    TRY(workspace_merge(edit->tx, edit->run.id, &merge, &edit->run.workspace, &merged));
    edit->changed = true;
    if (succeeded(merged))
        *kept = changes;
    else if (succeeded(conclusion->verdict))
        *conclusion = (Conclusion){merged, STATUS_FAILED, .artifacts = conclusion->artifacts};
    return ok();
}

static void name_unfinished(Json *result, const Json *references) {
    Json *named = json_set_array(result, "unfinished");
    for (size_t i = 0; i < json_count(references); i++)
        if (json_get_text(json_at(references, i), "path"))
            json_set_from(json_append_object(named), json_at(references, i), TEXTS("path", "id"));
}

static Result keep_outputs(RunEdit *edit, const OpRecord *op, const Finishing *finishing,
                           Conclusion *conclusion) {
    const Op *request = &finishing->permit->op;
    const Outcome *outcome = finishing->outcome;
    for (size_t i = 0; i < outcome->contents.count; i++)
        blob_put(edit->tx, outcome->contents.items[i]);
    Json *references = json_new_array(edit->arena);
    conclusion->artifacts = references;
    add_attachments(edit, op, outcome, references);
    WorkspaceDelta files = {0};
    TRY(merge_changes(edit, op, finishing, conclusion, &files));
    if (!outcome->result || !op_left_unfinished(request->kind, outcome->verdict.reason))
        return add_files(edit, op, request->label, files, references);
    for (size_t i = 0; i < outcome->unfinished.count; i++)
        PUSH(edit->arena, &files, outcome->unfinished.items[i]);
    TRY(add_files(edit, op, "unfinished", files, references));
    name_unfinished(outcome->result, references);
    return ok();
}

static Conclusion withheld(const OpRecord *op, const Outcome *outcome) {
    if (outcome->verdict.reason == REASON_OUTCOME_UNKNOWN)
        return (Conclusion){outcome->verdict};
    if (op->external && succeeded(outcome->verdict))
        return (Conclusion){fail(REASON_REVOKED, "The op was carried out, but its result is withheld: an "
                                                 "operator revoked the run's runner or manifest."),
                            STATUS_FAILED};
    return (Conclusion){fail_plainly(REASON_REVOKED), STATUS_CANCELLED};
}

/* The step's attempt is over, but the step is not: its request is decided, and then waits or goes on. */
static Result hold(RunEdit *edit, OpRecord *op, const Permit *permit, const Outcome *outcome) {
    Subject subject = permit->subject;
    Result described = subject_hold(&subject, edit->arena, outcome->held);
    if (failed(described)) {
        op_conclude(edit, op,
                    &(Conclusion){in_context(described, "The page's request was not sent"), STATUS_FAILED});
        return ok();
    }
    op->approved = false;
    op->approval_id = op->approval_comment = NULL;
    bool allowed;
    TRY(op_decide(edit, op, &subject, &allowed));
    if (allowed) {
        op_move(edit, op, STATUS_QUEUED);
        edit->wake = true;
    }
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
    Event event = op_event(edit, op, text_format(edit->arena, "%s.held", op_event_family(op->kind)));
    event.evidence = outcome->evidence;
    event.details = details;
    events_append(edit->tx, &event);
    return ok();
}

static Result finish(RunEdit *edit, void *context) {
    const Finishing *finishing = context;
    const Outcome *outcome = finishing->outcome;
    Permit *permit = finishing->permit;
    permit->line = (Bytes){0};
    OpRecord *op;
    TRY(edit_require_op(edit, permit->terms.key.op_id, &op));
    if (op->status != STATUS_RUNNING || op->attempt != permit->terms.key.attempt)
        return ok();
    Reason reason = outcome->verdict.reason;
    if (!outcome->untaken || reason == REASON_LEASE_LAPSED)
        handover_record(permit, edit, op, outcome->untaken ? HANDOVER_WAITING : HANDOVER_TAKEN);
    if (reason == REASON_WORKER_LOST || reason == REASON_LEASE_LAPSED)
        return op_lose_attempt(edit, op, outcome->verdict);
    /* Nobody asked for that: the sandbox was stopped by a gateway that had lost its lease on it. */
    if (reason == REASON_CANCELLED && op->cancel_reason <= REASON_OK && op_is_sandboxed(op->kind))
        return op_lose_attempt(edit, op, fail_plainly(REASON_LEASE_LAPSED));
    /* The commit in doubt was one of the executor's own, such as a look-up, made before anything was sent. */
    if (reason == REASON_COMMIT_UNKNOWN || reason == REASON_UNAVAILABLE) {
        Result away =
            fail(REASON_UNAVAILABLE, "The op was not carried out; send it again with a new id (%s).",
                 outcome->verdict.message);
        if (!op->external)
            return op_lose_attempt(edit, op, away);
        op_conclude(edit, op, &(Conclusion){away, .carried_out = true, .details = outcome->details});
        return op_stop_children(edit, op);
    }

    Conclusion conclusion = {reason == REASON_UNSET ? fail_plainly(REASON_INTERNAL) : outcome->verdict};
    if (op->cancel_reason > REASON_OK && (reason == REASON_CANCELLED || reason == op->cancel_reason))
        conclusion = (Conclusion){fail_plainly(op->cancel_reason), STATUS_CANCELLED};
    if (reason == REASON_EVIDENCE_INVALID && op->external)
        conclusion.verdict = fail(REASON_OUTCOME_UNKNOWN,
                                  "The op could reach outside and may have taken effect, so do not repeat "
                                  "it; a person must check. (%s: %s)",
                                  reason_name(reason), outcome->verdict.message);
    if (reason == REASON_TOO_LARGE && !op_is_sandboxed(op->kind))
        conclusion.status = STATUS_FAILED; /* it was the reply */
    add_events(edit, op, outcome);
    if (outcome->held.data && succeeded(outcome->verdict)) {
        if (edit->run.state == RUN_ACTIVE && op->cancel_reason <= REASON_OK)
            return hold(edit, op, permit, outcome);
        conclusion = (Conclusion){fail_plainly(REASON_CANCELLED), STATUS_CANCELLED};
    }
    if (edit->run.revoked) {
        conclusion = withheld(op, outcome);
    } else {
        TRY(keep_outputs(edit, op, finishing, &conclusion));
        conclusion.result = outcome->result;
    }
    conclusion.carried_out = true;
    conclusion.evidence = outcome->evidence;
    conclusion.exit_code = outcome->exit_code;
    const Driver *driver = permit->terms.driver;
    conclusion.details =
        driver->details ? driver->details(edit->arena, &permit->op, outcome) : outcome->details;
    op_conclude(edit, op, &conclusion);
    permit->line = op->result;
    return op_stop_children(edit, op);
}

static Result commit_patiently(Permit *permit, const Outcome *outcome, bool waits_for_room) {
    const AttemptKey *key = &permit->terms.key;
    int64_t give_up_at = monotonic_ms() + COMMIT_PATIENCE_MS;
    for (;;) {
        Result result = run_edit(permit->gateway, permit->arena,
                                 (EditTarget){key->org, key->run_id, key->op_id, EXPECT_RUNNING_OP}, finish,
                                 &(Finishing){permit, outcome});
        if (failed(result))
            permit->line = (Bytes){0};
        if (result.reason == REASON_STORAGE_FULL && !waits_for_room)
            return result;
        if (!failure_is_passing(result) || monotonic_ms() >= give_up_at ||
            !task_sleep(permit->gateway->loop, COMMIT_PAUSE_MS))
            return result;
    }
}

Result outcome_commit(Permit *permit, const Outcome *outcome) {
    const Driver *driver = permit->terms.driver;
    uint32_t patterns = permit->terms.publication->manifest.redact_patterns;
    if (driver->redact && patterns && json_type(outcome->result) == JSON_OBJECT)
        driver->redact(permit->arena, patterns, &permit->op, outcome);
    /* Only what happened outside is worth waiting for room for: anything else can be done again. */
    bool external = permit->terms.external;
    Result result = commit_patiently(permit, outcome, external);
    bool no_room = result.reason == REASON_STORAGE_FULL && !external;
    if (no_room || (failed(result) && !failure_is_passing(result))) {
        log_failure(result, "storing an op's outputs");
        Result lost = no_room ? in_context(result, "The op ran, but what it left could not be stored")
                              : fail(external ? REASON_OUTCOME_UNKNOWN : REASON_INTERNAL,
                                     "The op ran, but what it left could not be stored.");
        Outcome bare = {lost, .evidence = outcome->evidence, .exit_code = outcome->exit_code};
        result = commit_patiently(permit, &bare, true);
    }
    if (succeeded(result) && outcome->acknowledge)
        outcome->acknowledge(outcome->acknowledge_context);
    return result;
}
