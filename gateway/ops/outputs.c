#include "gateway/ops/outputs.h"

#include "gateway/ops/record.h"
#include "gateway/ops/steps.h"
#include "gateway/ops/views.h"
#include "lib/wire/report.h"

/* The rest are in the listing of artifacts, and in the op's receipt. */
enum { LISTED_ARTIFACTS_MAX = 1000 };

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

/* A write that happened must not look as if it had not, and one that is in doubt stays so. */
static void note_unsaved(Arena *arena, const OpRecord *op, const Outcome *outcome, Result merged,
                         bool postponed) {
    if (failed(outcome->verdict) && op->session_id)
        return;
    const char *what = !op->session_id ? "Its reply is in bodyRef, but could not be saved"
                       : postponed     ? "The files that it changed are merged only at the server's next call"
                                       : "The files that it changed could not be saved";
    json_set_text(outcome->result, "notSaved",
                  text_format(arena, "The write took effect, so do not repeat it. %s (%s).", what,
                              reason_name(merged.reason)));
}

/* Adds what joins the workspace to `kept`, or says in the change why nothing could. */
static Result merge_changes(Gateway *gateway, RunEdit *edit, const OpRecord *op, const Outcome *outcome,
                            OpChange *change, WorkspaceDelta *kept, bool *postponed) {
    if (outcome->changes.count == 0)
        return ok();
    bool ended = edit->run.state != RUN_ACTIVE;
    Result merged;
    TRY(merge(gateway, edit, op, NULL, outcome->changes, &merged));
    *postponed = merged.reason == REASON_WORKSPACE_CONFLICT && op->session_id && !outcome->session.closed;
    if (*postponed)
        merged = fail(
            REASON_WORKSPACE_CONFLICT,
            "The step ran, but another op changed one of the same files meanwhile. Do not repeat it: its "
            "changes stay in the session, whose next step merges them and names the conflict.");
    if (failed(merged) && outcome->saves_reply)
        json_remove(outcome->result, "path");
    if (succeeded(merged))
        *kept = outcome->changes;
    else if (op->external && (outcome->saves_reply || (op->session_id && op_spec(op->kind)->calls_servers)))
        note_unsaved(edit->arena, op, outcome, merged, *postponed);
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

Result outputs_keep_last_changes(Gateway *gateway, RunEdit *edit, const OpRecord *opener,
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

Result outputs_keep(Gateway *gateway, RunEdit *edit, const OpRecord *op, const Op *request,
                    const Outcome *outcome, OpChange *change) {
    for (size_t i = 0; i < outcome->contents.count; i++)
        blob_put(edit->tx, outcome->contents.items[i]);
    Json *references = json_new_array(edit->arena);
    add_attachments(edit, op, outcome, references);
    WorkspaceDelta files = {0};
    int64_t before = edit->run.workspace.version;
    bool postponed = false;
    TRY(merge_changes(gateway, edit, op, outcome, change, &files, &postponed));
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
        TRY(salvage_home(gateway, edit, op, NULL, &files));
    for (size_t i = 0; i < outcome->unfinished.count; i++)
        PUSH(edit->arena, &files, outcome->unfinished.items[i]);
    TRY(add_files(edit, op, "unfinished", files, references));
    name_unfinished(outcome->result, references);
    return ok();
}
