/* Bytes that a runner brings into a run: files of its workspace, or an artifact for an op to refer to. */
#include "gateway/auth/revocation.h"
#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/lifetime.h"
#include "gateway/ops/record.h"
#include "gateway/ops/views.h"
#include "store/events.h"

#include <inttypes.h>

enum { BATCH_FILES_MAX = 1000 };

typedef struct {
    const char *path;
    bool executable;
    unsigned sensitive;
    const char *label;
    Bytes content; /* in a batch */
} File;

typedef struct {
    LIST(File) files;
    unsigned sensitive;
} Batch;

#define PATH_FIELD \
    { \
        TEXT_FIELD("path", File, path), .required = true, \
                                        .help = "Under input/, or output/ if the run may write there." \
    }
#define LEVEL_FIELD(Struct) \
    { ENUM_FIELD("redactionLevel", Struct, sensitive, redaction_level_names) }
#define LABEL_FIELD \
    { TEXT_FIELD("label", File, label), .max = 256 }

static const Field file_fields[] = {
    PATH_FIELD, {BOOL_FIELD("executable", File, executable)}, LEVEL_FIELD(File), LABEL_FIELD, {0},
};
static const Shape file_query = {sizeof(File), file_fields};
static const Field removal_fields[] = {{TEXT_FIELD("path", File, path), .required = true}, {0}};
static const Shape removal_query = {sizeof(File), removal_fields};
static const Field artifact_fields[] = {LEVEL_FIELD(File), LABEL_FIELD, {0}};
static const Shape artifact_query = {sizeof(File), artifact_fields};
static const Field batched_fields[] = {
    PATH_FIELD,
    {BASE64_FIELD("contentBase64", File, content), .required = true, .max = BLOB_CHUNK_SIZE},
    {BOOL_FIELD("executable", File, executable)},
    LABEL_FIELD,
    {0},
};
static const Shape batched_shape = {sizeof(File), batched_fields};
static const Field batch_fields[] = {
    {OBJECTS_FIELD("files", Batch, files, &batched_shape), .required = true, .min = 1,
     .max = BATCH_FILES_MAX},
    LEVEL_FIELD(Batch),
    {0},
};
static const Shape batch_shape = {sizeof(Batch), batch_fields};

/* Files that commit together, or one artifact that has no path. */
typedef struct {
    const Request *request;
    const File *files;
    size_t count;
    bool sensitive;
    Blob *blobs;   /* one for each file */
    Bytes content; /* of a single file, if it is small enough to commit with the rest */
    Json *shown;   /* the artifacts */
} Upload;

static Result check_open(RunEdit *edit, void *context) {
    const Upload *upload = context;
    TRY(run_check_held(edit, &upload->request->caller));
    TRY(revocation_verdict(edit->run.revoked));
    if (edit->run.state != RUN_ACTIVE)
        return run_refusal(&edit->run);
    for (size_t i = 0; i < upload->count; i++) {
        const char *path = upload->files[i].path;
        if (path && workspace_area(path) != AREA_INPUT &&
            (workspace_area(path) != AREA_OUTPUT || !mode_lets_ops_write_output(edit->run.mode)))
            return fail(REASON_PATH_NOT_WRITABLE,
                        "A runner may change input/, and output/ unless the run is read-only; not %s.", path);
    }
    return ok();
}

static Result place_files(RunEdit *edit, const Upload *upload) {
    WorkspaceMerge merge = {.sensitive = upload->sensitive,
                            .overwrite = true,
                            .files_max = upload->request->gateway->limits.workspace_files_max};
    for (size_t i = 0; i < upload->count; i++)
        PUSH(edit->arena, &merge.changes,
             (WorkspaceEntry){upload->files[i].path, upload->blobs[i].hash, upload->blobs[i].size,
                              upload->files[i].executable ? WORKSPACE_MODE_EXECUTABLE : WORKSPACE_MODE_FILE});
    Result merged;
    TRY(workspace_merge(edit->tx, edit->run.id, &merge, &edit->run.workspace, &merged));
    edit->changed = true;
    return merged;
}

/* An upload that changes nothing is taken for one that was sent again, and gets its earlier artifacts. */
static Result keep(RunEdit *edit, void *context) {
    Upload *upload = context;
    TRY(check_open(edit, upload));
    if (upload->content.data)
        upload->blobs[0] = blob_put(edit->tx, upload->content);
    int64_t version = edit->run.workspace.version;
    if (upload->files[0].path)
        TRY(place_files(edit, upload));
    Artifacts artifacts = {0};
    for (size_t i = 0; i < upload->count; i++)
        PUSH(edit->arena, &artifacts,
             (Artifact){.run_id = edit->run.id,
                        .kind = ARTIFACT_INPUT,
                        .label = upload->files[i].label,
                        .path = upload->files[i].path,
                        .blob = upload->blobs[i],
                        .sensitive = upload->sensitive});
    if (edit->run.workspace.version == version) {
        edit_save(edit);
        TRY(artifacts_find_twins(edit->tx, artifacts));
    }
    upload->shown = json_new_array(edit->arena);
    for (Artifact *artifact = artifacts.items; artifact < artifacts.items + artifacts.count; artifact++) {
        if (!artifact->id)
            artifact_record(edit, NULL, artifact);
        json_append(upload->shown, artifact_json(edit->arena, artifact));
    }
    return ok();
}

static Result check_size(const Request *request, int64_t size) {
    int64_t limit = request->gateway->limits.artifact_max;
    if (size > limit)
        return fail(REASON_TOO_LARGE,
                    "An artifact may have %" PRId64 " bytes at most, and this has %" PRId64 ".", limit, size);
    return ok();
}

static Result receive(Request *request) {
    const File *file = request->query;
    int64_t size = request->http->content_length;
    TRY(check_size(request, size));
    Blob blob;
    Upload upload = {request, file, 1, file->sensitive, &blob};
    EditTarget target = request_target(request);
    if (size >= 0 && (size_t)size <= BLOB_CHUNK_SIZE) {
        TRY(http_read_body(request->http, BLOB_CHUNK_SIZE, &upload.content));
        if (!upload.content.data)
            upload.content = BYTES("");
    } else {
        TRY(run_edit(request->gateway, request->arena, target, check_open, &upload));
        TRY(request_store_body(request, request->gateway->limits.artifact_max, (Hash){0}, &blob));
    }
    TRY(run_edit(request->gateway, request->arena, target, keep, &upload));
    return reply_json(request, 201, json_at(upload.shown, 0));
}

/* The bytes are stored first and apart, so that the org's other work does not wait behind them. */
static Result post_files(Request *request) {
    const Batch *batch = request->body;
    size_t count = batch->files.count;
    Bytes *contents = NEW_ARRAY(request->arena, Bytes, count);
    for (size_t i = 0; i < count; i++) {
        File *file = &batch->files.items[i];
        Result fit = workspace_file_path(request->arena, file->path, &file->path);
        TRY(in_context(failed(fit) ? fit : check_size(request, (int64_t)file->content.size), "files[%zu]",
                       i));
        contents[i] = file->content;
    }
    Upload upload = {request, batch->files.items, count, batch->sensitive,
                     NEW_ARRAY(request->arena, Blob, count)};
    EditTarget target = request_target(request);
    TRY(run_edit(request->gateway, request->arena, target, check_open, &upload));
    TRY(blobs_store_small(request->db, request->org, contents, count, upload.blobs));
    TRY(run_edit(request->gateway, request->arena, target, keep, &upload));
    Json *reply = json_new_object(request->arena);
    json_set(reply, "artifacts", upload.shown);
    return reply_json(request, 201, reply);
}

static Result remove_file(RunEdit *edit, void *context) {
    const Upload *upload = context;
    TRY(check_open(edit, context));
    WorkspaceEntry entry = {.path = upload->files[0].path, .deleted = true};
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
    File *file = request->query;
    TRY(workspace_file_path(request->arena, file->path, &file->path));
    return run_edit(request->gateway, request->arena, request_target(request), remove_file,
                    &(Upload){request, file, 1});
}

static Result put_file(Request *request) {
    File *file = request->query;
    TRY(workspace_file_path(request->arena, file->path, &file->path));
    return receive(request);
}

const Route uploads_routes[] = {
    {MACHINE_LISTENER, "PUT", "/v1/runs/{run}/files", ALLOW_RUNNER, put_file, "Upload a file.",
     .query = &file_query},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/files", ALLOW_RUNNER, post_files,
     "Upload many small files: all of them, or none.", .body = &batch_shape},
    {MACHINE_LISTENER, "DELETE", "/v1/runs/{run}/files", ALLOW_RUNNER, delete_file, "Remove a file.",
     .query = &removal_query},
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/artifacts", ALLOW_RUNNER, receive,
     "Upload an artifact for a contentRef or requestRef.", .query = &artifact_query},
    {0},
};
