#include "gateway/ops/views.h"

#include "gateway/ops/lifetime.h"
#include "lib/ledger/ending.h"

#include <sys/stat.h>

static void set_reason(Json *object, Reason reason) {
    if (reason > REASON_OK)
        json_set_text(object, "reason", reason_name(reason));
}

Json *run_json(Arena *arena, const Run *run) {
    Json *json = json_new_object(arena);
    json_set_text(json, "id", run->id);
    json_set_text(json, "org", run->org);
    json_set_text(json, "specialist", run->specialist);
    json_set_text(json, "state", run->pending_approvals > 0 ? "paused" : run_state_names[run->state]);
    set_reason(json, run->reason);
    json_set_text(json, "runnerId", run->runner_id);
    json_set_hash(json, "runnerHash", run->runner_hash);
    json_set_hash(json, "manifestHash", run->manifest_hash);
    json_set_hash(json, "policyHash", run->policy_hash);
    json_set_text(json, "sandboxMode", sandbox_mode_names[run->mode]);
    json_set_text(json, "onBehalfOf", run->on_behalf_of);
    json_set_text(json, "correlationId", run->correlation_id);
    json_set_text(json, "fromRun", run->from_run);
    json_set(json, "labels", json_new_texts(arena, run->labels));
    json_set(json, "clearedRules", json_new_texts(arena, run->cleared_rules));
    json_set_bool(json, "detached", run->detached);
    json_set_int(json, "ops", run->op_count);
    json_set_int(json, "openOps", run->open_ops);
    json_set_int(json, "pendingApprovals", run->pending_approvals);
    Json *workspace = json_set_object(json, "workspace");
    json_set_int(workspace, "version", run->workspace.version);
    json_set_hash(workspace, "hash", run->workspace.hash);
    json_set_int(workspace, "files", run->workspace.files);
    json_set_time(json, "claimedAt", run->claimed_at);
    json_set_time(json, "seenAt", run->seen_at);
    json_set_time(json, "endsAt", run_ends_at(run));
    json_set_time(json, "endedAt", run->ended_at);
    return json;
}

Json *op_line_json(Arena *arena, const OpRecord *op) {
    Json *line = json_new_object(arena);
    json_set_text(line, "id", op->id);
    json_set_text(line, "runId", op->run_id);
    json_set_text(line, "status", op_status_names[op_awaits_worker(op) ? STATUS_QUEUED : op->status]);
    json_set_text(line, "waitingFor", op_awaits_worker(op) ? "worker" : NULL);
    set_reason(line, op->reason);
    json_set_text(line, "correlationId", op->correlation_id);
    if (op->number > 0)
        json_set_text(line, "policyDecisionRef", text_format(arena, "%s/%s", op->run_id, op->id));
    json_set_text(line, "ruleId", op->rule_id);
    json_set_text(line, "approvalId", op->approval_id);
    json_set_text(line, "approvalComment", op->approval_comment);
    json_set_array(line, "artifacts");
    return line;
}

Bytes op_line(Arena *arena, const OpRecord *op) {
    static const char *const messages[] = {
        [STATUS_AWAITING_APPROVAL] =
            "A person must approve this op. Do not send it again; wait for its result.",
        [STATUS_QUEUED] = "The op is waiting its turn. Do not send it again; wait for its result.",
        [STATUS_RUNNING] = "The op is running. Do not send it again; wait for its result.",
    };
    if (op->result.data)
        return op->result;
    Json *line = op_line_json(arena, op);
    if (op_status_final(op->status))
        json_set_bool(line, "erased", true);
    if (op->cut_short_at)
        json_set_text(
            line, "warning",
            text_format(arena,
                        "The run's manifest ends first, at %s; the op fails unless it is approved by then.",
                        time_text(op->cut_short_at).text));
    const char *message = op_status_final(op->status) ? reason_message(REASON_ERASED) : messages[op->status];
    if (op_awaits_worker(op))
        message = "The op is waiting for a worker. Do not send it again; wait for its result.";
    json_set_text(line, "message", message);
    return json_compact(arena, line);
}

Json *op_ending(Arena *arena, const OpRecord *op) {
    return ending_json(arena, (EndingFacts){op->status, op->reason, op->exit_code, op->http_status,
                                            op->resolution, op_awaits_worker(op)});
}

Json *op_summary(Arena *arena, const OpRecord *op) {
    Json *json = op_line_json(arena, op);
    json_remove(json, "artifacts");
    json_set(json, "ending", op_ending(arena, op));
    json_set_int(json, "number", op->number);
    json_set_text(json, "op", op->kind ? op_names[op->kind] : NULL);
    json_set_text(json, "tool", op->tool);
    json_set_text(json, "parentOpId", op->parent_id);
    json_set_text(json, "decision", op->decision);
    json_set_text(json, "redactionLevel", redaction_level_names[op->sensitive]);
    json_set_int(json, "attempt", op->attempt);
    json_set_time(json, "createdAt", op->created_at);
    json_set_time(json, "startedAt", op_awaits_worker(op) ? 0 : op->started_at);
    json_set_time(json, "endedAt", op->ended_at);
    if (op->resolution) {
        Json *resolution = json_set_object(json, "resolution");
        json_set_text(resolution, "outcome", op->resolution);
        json_set_text(resolution, "comment", op->resolution_comment);
        json_set_text(resolution, "resolvedBy", op->resolved_by);
        json_set_time(resolution, "resolvedAt", op->resolved_at);
    }
    return json;
}

Json *artifact_reference(Arena *arena, const Artifact *artifact) {
    Json *json = json_new_object(arena);
    json_set_text(json, "id", artifact->id);
    json_set_text(json, "kind", artifact_kind_names[artifact->kind]);
    json_set_text(json, "label", artifact->label);
    json_set_text(json, "path", artifact->path);
    json_set_hash(json, "contentHash", artifact->blob.hash);
    json_set_int(json, "size", artifact->blob.size);
    json_set_text(json, "redactionLevel", redaction_level_names[artifact->sensitive]);
    return json;
}

Json *artifact_json(Arena *arena, const Artifact *artifact) {
    Json *json = artifact_reference(arena, artifact), *metadata = NULL;
    json_set_text(json, "runId", artifact->run_id);
    json_set_text(json, "opId", artifact->op_id);
    if (artifact->metadata.data && succeeded(json_parse(arena, artifact->metadata, &metadata)))
        json_set(json, "metadata", metadata);
    json_set_time(json, "createdAt", artifact->created_at);
    return json;
}

Json *workspace_file_json(Arena *arena, const WorkspaceFile *file) {
    Json *json = json_new_object(arena);
    const WorkspaceEntry *entry = &file->entry;
    json_set_text(json, "path", entry->path);
    json_set_text(json, "kind", entry_kind_names[entry->kind]);
    if (entry->kind == ENTRY_FILE) {
        json_set_int(json, "size", entry->size);
        json_set_hash(json, "contentHash", entry->content_hash);
        json_set_bool(json, "executable", entry->mode & S_IXUSR);
    }
    json_set_text(json, "target", entry->target);
    json_set_int(json, "mode", entry->mode);
    json_set_time_ns(json, "modifiedAt", entry->modified_ns);
    json_set_text(json, "redactionLevel", redaction_level_names[file->sensitive]);
    return json;
}
