#include "gateway/ops/views.h"

#include "gateway/ops/edit.h"
#include "lib/ledger/ending.h"

#include <sys/stat.h>

typedef struct {
    Run run;
    const char *state;
    int64_t ends_at;
    const EndingCounts *endings;
    bool verified;
} RunView;

static const Shape workspace_shape =
    REPLY("Workspace", WorkspaceHead, ALWAYS(INT, "version", WorkspaceHead, version),
          ALWAYS(HASH, "hash", WorkspaceHead, hash), ALWAYS(INT, "files", WorkspaceHead, files));
static const Shape counts_shape =
    REPLY("EndingCounts", EndingCounts, ALWAYS(INT, "denied", EndingCounts, denied),
          ALWAYS(INT, "failed", EndingCounts, failed), ALWAYS(INT, "unknown", EndingCounts, unknown));
const Shape run_tokens_shape =
    REPLY("ModelTokens", RunTokens, ALWAYS(INT, "input", RunTokens, own.input),
          ALWAYS(INT, "output", RunTokens, own.output), ALWAYS(INT, "charged", RunTokens, own.charged),
          ALWAYS(INT, "chain", RunTokens, chain), IF_SET(INT, "max", RunTokens, max));
const Shape run_shape = REPLY(
    "Run", RunView, ALWAYS(TEXT, "id", Run, id), ALWAYS(TEXT, "org", Run, org),
    ALWAYS(TEXT, "specialist", Run, specialist),
    ALWAYS(CHOICE, "state", RunView, state, NAMES("active", "paused", "finished", "cancelled", "failed")),
    IF_SET(REASON, "reason", Run, reason), IF_SET(TEXT, "runnerId", Run, runner_id),
    IF_SET(HASH, "runnerHash", Run, runner_hash), ALWAYS(HASH, "manifestHash", Run, manifest_hash),
    ALWAYS(HASH, "policyHash", Run, policy_hash), ALWAYS(ENUM, "sandboxMode", Run, mode, sandbox_mode_names),
    IF_SET(TEXT, "onBehalfOf", Run, on_behalf_of), IF_SET(BOOL, "onBehalfOfVerified", RunView, verified),
    IF_SET(TEXT, "correlationId", Run, correlation_id), IF_SET(TEXT, "fromRun", Run, from_run),
    ALWAYS(TEXTS, "labels", Run, labels), ALWAYS(TEXTS, "clearedRules", Run, cleared_rules),
    ALWAYS(BOOL, "detached", Run, detached), ALWAYS(INT, "ops", Run, op_count),
    ALWAYS(INT, "openOps", Run, open_ops), ALWAYS(INT, "pendingApprovals", Run, pending_approvals),
    ALWAYS(OBJECT, "workspace", Run, workspace, &workspace_shape), ALWAYS(TIME, "claimedAt", Run, claimed_at),
    ALWAYS(TIME, "seenAt", Run, seen_at), ALWAYS(TIME, "endsAt", RunView, ends_at),
    IF_SET(TIME, "endedAt", Run, ended_at), IF_SET(POINTER, "endings", RunView, endings, &counts_shape),
    MAY_HAVE(OBJECT, "modelTokens", .shape = &run_tokens_shape));

Json *run_json(Arena *arena, const Run *run, const EndingCounts *endings) {
    const char *state = run->pending_approvals > 0 ? "paused" : run_state_names[run->state];
    return shape_encode(arena, &run_shape,
                        &(RunView){*run, state, run_ends_at(run), endings, run->person != NULL});
}

typedef struct {
    OpRecord op;
    OpStatus status;
    int64_t started_at;
    const char *waiting_for;
    const char *decision_ref;
    LineContents line;
    const Json *ending;
    const OpRecord *resolved;
} OpView;

static const Shape op_head_shape = REPLY(
    NULL, OpView, ALWAYS(TEXT, "id", OpRecord, id), ALWAYS(TEXT, "runId", OpRecord, run_id),
    ALWAYS(ENUM, "status", OpView, status, op_status_names), IF_SET(TEXT, "waitingFor", OpView, waiting_for),
    IF_SET(REASON, "reason", OpRecord, reason), IF_SET(TEXT, "correlationId", OpRecord, correlation_id),
    IF_SET(TEXT, "policyDecisionRef", OpView, decision_ref), IF_SET(TEXT, "ruleId", OpRecord, rule_id),
    IF_SET(TEXT, "approvalId", OpRecord, approval_id),
    IF_SET(TEXT, "approvalComment", OpRecord, approval_comment));
const Shape op_line_shape = REPLY_AFTER(
    &op_head_shape, "ResultLine", OpView,
    ALWAYS(TREES, "artifacts", OpView, line.artifacts, &artifact_reference_shape),
    IF_SET(BOOL, "erased", OpView, line.erased), IF_SET(TEXT, "eventType", OpView, line.event_type),
    IF_SET(TEXT, "message", OpView, line.message), IF_SET(TEXT, "warning", OpView, line.warning),
    IF_SET(JSON, "result", OpView, line.result),
    IF_SET(TREE, "evidence", OpView, line.evidence, SCHEMA_FILE("Evidence")));
static const Shape resolution_shape = REPLY(
    "Resolution", OpRecord,
    ALWAYS(CHOICE, "outcome", OpRecord, resolution, NAMES("happened", "did_not_happen")),
    IF_SET(TEXT, "comment", OpRecord, resolution_comment), ALWAYS(TEXT, "resolvedBy", OpRecord, resolved_by),
    ALWAYS(TIME, "resolvedAt", OpRecord, resolved_at));
const Shape op_summary_shape = REPLY_AFTER(
    &op_head_shape, NULL, OpView, ALWAYS(TREE, "ending", OpView, ending, &ending_shape),
    ALWAYS(INT, "number", OpRecord, number), IF_SET(ENUM, "op", OpRecord, kind, op_names),
    IF_SET(TEXT, "tool", OpRecord, tool), IF_SET(ENUM, "part", OpRecord, part, op_part_names),
    IF_SET(INT, "inputTokens", OpRecord, input_tokens), IF_SET(INT, "outputTokens", OpRecord, output_tokens),
    IF_SET(TEXT, "parentOpId", OpRecord, parent_id), IF_SET(TEXT, "sessionId", OpRecord, session_id),
    IF_SET(TEXT, "decision", OpRecord, decision),
    ALWAYS(EITHER, "redactionLevel", OpRecord, sensitive, redaction_level_names),
    ALWAYS(INT, "attempt", OpRecord, attempt), ALWAYS(TIME, "createdAt", OpRecord, created_at),
    IF_SET(TIME, "startedAt", OpView, started_at), IF_SET(TIME, "endedAt", OpRecord, ended_at),
    IF_SET(POINTER, "resolution", OpView, resolved, &resolution_shape));

/* An attempt that no worker has taken is shown as if it had not begun. */
static OpView op_view(Arena *arena, const OpRecord *op) {
    bool untaken = op_awaits_worker(op);
    return (OpView){*op,
                    .status = untaken ? STATUS_QUEUED : op->status,
                    .started_at = untaken ? 0 : op->started_at,
                    .waiting_for = untaken ? "worker" : NULL,
                    .decision_ref = op->number > 0 ? text_format(arena, "%s/%s", op->run_id, op->id) : NULL,
                    .resolved = op->resolution ? op : NULL};
}

Bytes op_line_write(Arena *arena, const OpRecord *op, LineContents contents) {
    OpView view = op_view(arena, op);
    view.line = contents;
    if (!contents.artifacts)
        view.line.artifacts = json_new_array(arena);
    return json_compact(arena, shape_encode(arena, &op_line_shape, &view));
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
    LineContents line = {.erased = op_status_final(op->status)};
    line.message = line.erased ? reason_message(REASON_ERASED) : messages[op->status];
    if (op_awaits_worker(op))
        line.message = "The op is waiting for a worker. Do not send it again; wait for its result.";
    if (op->behind)
        line.message = "The step is waiting for an earlier step of its session. Do not send it again; wait "
                       "for its result.";
    if (op->cut_short_at)
        line.warning = text_format(
            arena, "The run's manifest ends first, at %s; the op fails unless it is approved by then.",
            time_text(op->cut_short_at).text);
    return op_line_write(arena, op, line);
}

Json *op_ending(Arena *arena, const OpRecord *op) {
    return ending_json(arena, (EndingFacts){op->status, op->reason, op->exit_code, op->http_status,
                                            op->resolution, op_awaits_worker(op)});
}

Json *op_summary(Arena *arena, const OpRecord *op) {
    OpView view = op_view(arena, op);
    view.ending = op_ending(arena, op);
    return shape_encode(arena, &op_summary_shape, &view);
}

typedef struct {
    Artifact artifact;
    Json *metadata;
} ArtifactView;

const Shape artifact_reference_shape =
    REPLY("ArtifactReference", Artifact, ALWAYS(TEXT, "id", Artifact, id),
          ALWAYS(ENUM, "kind", Artifact, kind, artifact_kind_names), IF_SET(TEXT, "label", Artifact, label),
          IF_SET(TEXT, "path", Artifact, path), ALWAYS(HASH, "contentHash", Artifact, blob.hash),
          ALWAYS(INT, "size", Artifact, blob.size),
          ALWAYS(EITHER, "redactionLevel", Artifact, sensitive, redaction_level_names),
          MAY_HAVE(TEXT, "version", .names = NAMES("current", "replaced", "removed")));
const Shape artifact_shape =
    REPLY_AFTER(&artifact_reference_shape, "Artifact", ArtifactView, ALWAYS(TEXT, "runId", Artifact, run_id),
                IF_SET(TEXT, "opId", Artifact, op_id),
                IF_SET(TREE, "metadata", ArtifactView, metadata, &any_object_shape),
                ALWAYS(TIME, "createdAt", Artifact, created_at));

Json *artifact_reference(Arena *arena, const Artifact *artifact) {
    return shape_encode(arena, &artifact_reference_shape, artifact);
}

Json *artifact_json(Arena *arena, const Artifact *artifact) {
    ArtifactView view = {*artifact};
    if (artifact->metadata.data && failed(json_parse(arena, artifact->metadata, &view.metadata)))
        view.metadata = NULL;
    return shape_encode(arena, &artifact_shape, &view);
}

typedef struct {
    WorkspaceEntry entry;
    bool sensitive, is_file, executable;
} FileView;

const Shape workspace_file_shape =
    REPLY("File", FileView, ALWAYS(TEXT, "path", FileView, entry.path),
          ALWAYS(ENUM, "kind", FileView, entry.kind, entry_kind_names),
          WHEN(is_file, INT, "size", FileView, entry.size),
          WHEN(is_file, HASH, "contentHash", FileView, entry.content_hash),
          WHEN(is_file, BOOL, "executable", FileView, executable),
          IF_SET(TEXT, "target", FileView, entry.target), ALWAYS(INT, "mode", FileView, entry.mode),
          {TIME_NS_FIELD("modifiedAt", FileView, entry.modified_ns), .required = true},
          ALWAYS(EITHER, "redactionLevel", FileView, sensitive, redaction_level_names));

Json *workspace_file_json(Arena *arena, const WorkspaceFile *file) {
    FileView view = {file->entry, file->sensitive, file->entry.kind == ENTRY_FILE,
                     file->entry.mode & S_IXUSR};
    return shape_encode(arena, &workspace_file_shape, &view);
}
