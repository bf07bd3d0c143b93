#include "gateway/ops/outcome.h"

#include "gateway/ops/batch.h"
#include "gateway/ops/decide.h"
#include "gateway/ops/record.h"
#include "gateway/ops/steps.h"
#include "gateway/ops/views.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/events.h"
#include "lib/store/revocations.h"
#include "lib/wire/report.h"

#define COMMIT_PATIENCE_MS (10 * MINUTE_MS)
/* The rest are in the listing of artifacts, and in the op's receipt. */
enum { LISTED_ARTIFACTS_MAX = 1000, COMMIT_PAUSE_MS = 250 };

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
                             .sensitive = op->sensitive || path_in_agent_home(file->path)};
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

/* With a session, the changes are against what that last received, and not the op's own snapshot. */
static Result merge(Gateway *gateway, RunEdit *edit, const OpRecord *op, const SessionMemory *session,
                    WorkspaceDelta changes, Result *verdict) {
    *verdict = fail(op->cancel_reason > REASON_OK ? op->cancel_reason : REASON_CANCELLED,
                    "The run ended first, so the op's files were not kept.");
    WorkspaceMerge merge = {changes,
                            op->sensitive,
                            session ? session->received : op->workspace_version,
                            .files_max = gateway->limits.workspace_files_max,
                            .op_id = op->id,
                            .own = session ? session->merged : 0};
    bool active = edit->run.state == RUN_ACTIVE;
    return active ? workspace_merge(edit->tx, edit->run.id, &merge, &edit->run.workspace, verdict) : ok();
}

/* Adds what joins the workspace to `kept`, or says in the change why nothing could. */
static Result merge_changes(RunEdit *edit, const OpRecord *op, const EndedAttempt *attempt,
                            const Outcome *outcome, OpChange *change, WorkspaceDelta *kept, bool *postponed) {
    if (outcome->changes.count == 0)
        return ok();
    bool ended = edit->run.state != RUN_ACTIVE;
    Result merged;
    TRY(merge(attempt->subject->gateway, edit, op, NULL, outcome->changes, &merged));
    *postponed = merged.reason == REASON_WORKSPACE_CONFLICT && op->session_id && !outcome->session.closed;
    if (*postponed)
        merged = fail(
            REASON_WORKSPACE_CONFLICT,
            "The step ran, but another op changed one of the same files meanwhile. Do not repeat it: its "
            "changes stay in the session, whose next step merges them and names the conflict.");
    if (succeeded(merged))
        *kept = outcome->changes;
    else if (ended || succeeded(change->verdict))
        *change =
            (OpChange){INPUT_REPORTED, .verdict = merged, .status = ended ? STATUS_CANCELLED : STATUS_FAILED};
    return ok();
}

/* When a session's last changes are refused, those to an agent's home are tried alone, so that what it did to
 * the workspace does not cost it its conversation. Leaves in `changes` what is still not merged. */
static Result salvage_home(Gateway *gateway, RunEdit *edit, const OpRecord *op, const SessionMemory *session,
                           WorkspaceDelta *changes) {
    WorkspaceDelta home = {0}, rest = {0};
    for (size_t i = 0; i < changes->count; i++) {
        WorkspaceDelta *part = path_in_agent_home(changes->items[i].path) ? &home : &rest;
        PUSH(edit->arena, part, changes->items[i]);
    }
    Result merged;
    TRY(merge(gateway, edit, op, session, home, &merged));
    if (failed(merged))
        return ok();
    *changes = rest;
    return add_files(edit, op, NULL, home, json_new_array(edit->arena));
}

Result outcome_keep_last_changes(Gateway *gateway, RunEdit *edit, const OpRecord *opener,
                                 const SessionMemory *session, WorkspaceDelta changes, Result *verdict) {
    OpRecord op = *opener;
    op.sensitive |= session->sensitive;
    TRY(merge(gateway, edit, &op, session, changes, verdict));
    if (failed(*verdict))
        TRY(salvage_home(gateway, edit, &op, session, &changes));
    return add_files(edit, &op, succeeded(*verdict) ? NULL : "unfinished", changes,
                     json_new_array(edit->arena));
}

static void name_unfinished(Json *result, const Json *references) {
    Json *named = json_set_array(result, "unfinished");
    for (size_t i = 0; i < json_count(references); i++)
        if (json_get_text(json_at(references, i), "path"))
            json_set_from(json_append_object(named), json_at(references, i), TEXTS("path", "id"));
}

static Result keep_outputs(RunEdit *edit, const OpRecord *op, const EndedAttempt *attempt,
                           const Outcome *outcome, OpChange *change) {
    const Op *request = attempt->terms->op;
    for (size_t i = 0; i < outcome->contents.count; i++)
        blob_put(edit->tx, outcome->contents.items[i]);
    Json *references = json_new_array(edit->arena);
    add_attachments(edit, op, outcome, references);
    WorkspaceDelta files = {0};
    int64_t before = edit->run.workspace.version;
    bool postponed = false;
    TRY(merge_changes(edit, op, attempt, outcome, change, &files, &postponed));
    change->result = outcome->result;
    change->artifacts = references;
    bool merged = files.count == outcome->changes.count && !outcome->emptied;
    step_conclude(edit, op, request, outcome, before, merged);
    /* A session's next step offers refused changes again, but there may never be one. */
    bool stranded = postponed || (outcome->session.closed && !merged && edit->run.state == RUN_ACTIVE);
    bool stopped = !op->session_id && op_left_unfinished(request->kind, outcome->verdict.reason);
    if (!outcome->result || !(stranded || stopped))
        return add_files(edit, op, request->label, files, references);
    files = stranded ? outcome->changes : files;
    if (stranded && outcome->session.closed)
        TRY(salvage_home(attempt->subject->gateway, edit, op, NULL, &files));
    for (size_t i = 0; i < outcome->unfinished.count; i++)
        PUSH(edit->arena, &files, outcome->unfinished.items[i]);
    TRY(add_files(edit, op, "unfinished", files, references));
    name_unfinished(outcome->result, references);
    return ok();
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

    OpChange change = op_judge(
        op, &edit->run, &(OpReport){outcome->verdict, op_is_sandboxed(op->kind), outcome->held.data != NULL});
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
        TRY(keep_outputs(edit, op, attempt, outcome, &change));
    change.evidence = outcome->evidence;
    change.exit_code = outcome->exit_code;
    /* Only this wait can say how an agent ended. */
    if (op->part == PART_UPKEEP && op->workspace_view != VIEW_SHARED && json_get(outcome->result, "exitCode"))
        change.exit_code = SOME(json_int_or(json_get(outcome->result, "exitCode"), 0));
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
