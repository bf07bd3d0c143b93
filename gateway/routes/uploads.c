/* Bytes that a runner brings into a run: a file of its workspace, or an artifact for an op to refer to. */
#include "gateway/auth/revocation.h"
#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/lifetime.h"
#include "gateway/ops/record.h"
#include "gateway/ops/views.h"
#include "store/events.h"

#include <inttypes.h>

typedef struct {
    const char *path;
    bool executable;
    unsigned sensitive;
    const char *label;
} Query;

#define LEVEL_FIELD \
    { ENUM_FIELD("redactionLevel", Query, sensitive, redaction_level_names) }
#define LABEL_FIELD \
    { TEXT_FIELD("label", Query, label), .max = 256 }

static const Field file_fields[] = {
    {TEXT_FIELD("path", Query, path), .required = true,
     .help = "Under input/, or output/ if the run may write there."},
    {BOOL_FIELD("executable", Query, executable)},
    LEVEL_FIELD,
    LABEL_FIELD,
    {0},
};
static const Shape file_query = {sizeof(Query), file_fields};
static const Field removal_fields[] = {{TEXT_FIELD("path", Query, path), .required = true}, {0}};
static const Shape removal_query = {sizeof(Query), removal_fields};
static const Field artifact_fields[] = {LEVEL_FIELD, LABEL_FIELD, {0}};
static const Shape artifact_query = {sizeof(Query), artifact_fields};

typedef struct {
    const Request *request;
    Artifact artifact;
    Bytes content; /* if it is small enough to commit with the rest */
    Json *shown;
} Upload;

static Result check_open(RunEdit *edit, void *context) {
    const Upload *upload = context;
    TRY(run_check_held(edit, &upload->request->caller));
    TRY(revocation_verdict(edit->run.revoked));
    if (edit->run.state != RUN_ACTIVE)
        return run_refusal(&edit->run);
    const char *path = upload->artifact.path;
    if (!path || workspace_area(path) == AREA_INPUT)
        return ok();
    if (workspace_area(path) != AREA_OUTPUT || !mode_lets_ops_write_output(edit->run.mode))
        return fail(REASON_PATH_NOT_WRITABLE,
                    "A runner may change input/, and output/ unless the run is read-only.");
    return ok();
}

static Result place_file(RunEdit *edit, const Upload *upload) {
    const Query *query = upload->request->query;
    const Artifact *artifact = &upload->artifact;
    WorkspaceEntry entry = {artifact->path, artifact->blob.hash, artifact->blob.size,
                            query->executable ? WORKSPACE_MODE_EXECUTABLE : WORKSPACE_MODE_FILE};
    WorkspaceMerge merge = {{&entry, 1},
                            artifact->sensitive,
                            .overwrite = true,
                            .files_max = upload->request->gateway->limits.workspace_files_max};
    Result merged;
    TRY(workspace_merge(edit->tx, edit->run.id, &merge, &edit->run.workspace, &merged));
    edit->changed = true;
    return merged;
}

static Result keep(RunEdit *edit, void *context) {
    Upload *upload = context;
    TRY(check_open(edit, upload));
    if (upload->content.data)
        upload->artifact.blob = blob_put(edit->tx, upload->content);
    int64_t version = edit->run.workspace.version;
    if (upload->artifact.path)
        TRY(place_file(edit, upload));
    Artifact artifact = upload->artifact;
    artifact.run_id = edit->run.id;
    if (edit->run.workspace.version == version) {
        edit_save(edit);
        TRY(artifact_find_twin(edit->tx, &artifact, &artifact));
    }
    if (!artifact.id)
        artifact_record(edit, NULL, &artifact);
    upload->shown = artifact_json(edit->arena, &artifact);
    return ok();
}

static Result stream_in(Request *request, int64_t limit, Blob *blob) {
    BlobWriter *writer = blob_writer_new(request->db, request->arena, request->org, limit);
    for (;;) {
        Bytes piece;
        TRY(http_read_piece(request->http, &piece));
        if (piece.size == 0)
            return blob_finish(writer, (Hash){0}, blob);
        TRY(blob_write(writer, piece));
    }
}

static Result receive(Request *request, const char *path) {
    const Query *query = request->query;
    int64_t size = request->http->content_length, limit = request->gateway->limits.artifact_max;
    if (size > limit)
        return fail(REASON_TOO_LARGE,
                    "An artifact may have %" PRId64 " bytes at most, and this has %" PRId64 ".", limit, size);
    Upload upload = {
        request,
        {.kind = ARTIFACT_INPUT, .label = query->label, .path = path, .sensitive = query->sensitive}};
    EditTarget target = request_target(request);
    if (size >= 0 && (size_t)size <= BLOB_CHUNK_SIZE) {
        TRY(http_read_body(request->http, BLOB_CHUNK_SIZE, &upload.content));
        if (!upload.content.data)
            upload.content = BYTES("");
    } else {
        TRY(run_edit(request->gateway, request->arena, target, check_open, &upload));
        TRY(stream_in(request, limit, &upload.artifact.blob));
    }
    TRY(run_edit(request->gateway, request->arena, target, keep, &upload));
    return reply_json(request, 201, upload.shown);
}

static Result remove_file(RunEdit *edit, void *context) {
    const Upload *upload = context;
    TRY(check_open(edit, context));
    WorkspaceEntry entry = {.path = upload->artifact.path, .deleted = true};
    WorkspaceMerge merge = {{&entry, 1}, .overwrite = true, .files_max = WORKSPACE_FILES_MAX};
    int64_t version = edit->run.workspace.version;
    Result merged;
    TRY(workspace_merge(edit->tx, edit->run.id, &merge, &edit->run.workspace, &merged));
    if (edit->run.workspace.version == version)
        return merged;
    edit->changed = true;
    Json *details = json_new_object(edit->arena);
    json_set_text(details, "path", entry.path);
    Event event = run_event(&edit->run, "run.file_removed");
    event.details = details;
    events_append(edit->tx, &event);
    return ok();
}

static Result delete_file(Request *request) {
    Upload upload = {request};
    TRY(workspace_file_path(request->arena, ((const Query *)request->query)->path, &upload.artifact.path));
    return run_edit(request->gateway, request->arena, request_target(request), remove_file, &upload);
}

static Result put_file(Request *request) {
    const char *path;
    TRY(workspace_file_path(request->arena, ((const Query *)request->query)->path, &path));
    return receive(request, path);
}

static Result post_artifact(Request *request) {
    return receive(request, NULL);
}

const Route uploads_routes[] = {
    {MACHINE_LISTENER, "PUT", "/v1/runs/{run}/files", ALLOW_RUNNER, put_file, "Upload a file.",
     .query = &file_query},
    {MACHINE_LISTENER, "DELETE", "/v1/runs/{run}/files", ALLOW_RUNNER, delete_file, "Remove a file.",
     .query = &removal_query},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/artifacts", ALLOW_RUNNER, post_artifact,
     "Upload an artifact for a contentRef or requestRef.", .query = &artifact_query},
    {0},
};
