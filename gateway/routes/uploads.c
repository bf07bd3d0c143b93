/* Bytes that a runner brings into a run: files of its workspace, or an artifact for an op to refer to. */
#include "gateway/auth/revocation.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/record.h"
#include "gateway/ops/transition.h"
#include "gateway/ops/views.h"
#include "lib/store/events.h"

#include <inttypes.h>

enum { BATCH_FILES_MAX = 1000, MODE_UNSET = -1, BASE_UNSET = -1 };

typedef struct {
    WorkspaceEntry entry; /* without a path, it is only an artifact */
    bool executable;
    unsigned sensitive;
    const char *label;
    int64_t base;  /* of a single file */
    Bytes content; /* in a batch */
} File;

typedef struct {
    LIST(File) files;
    unsigned sensitive;
    int64_t base;
} FileBatch;

#define PATH_FIELD \
    { \
        TEXT_FIELD("path", File, entry.path), \
            .required = true, .help = "Under input/; or output/ or state/, if the run may write there." \
    }
#define MODE_FIELD \
    { \
        INT_FIELD("mode", File, entry.mode), \
            .max = WORKSPACE_MODE_BITS, .fallback = MODE_UNSET, \
            .help = "Permission bits, in decimal: 384 is 0600. It overrides `executable`." \
    }
#define MODIFIED_FIELD \
    { \
        TIME_NS_FIELD("modifiedAt", File, entry.modified_ns), \
            .fallback = WORKSPACE_TIME_UNSET, \
            .help = "To the nanosecond. By default, when the entry last changed." \
    }
#define LEVEL_FIELD(Struct) \
    { ENUM_FIELD("redactionLevel", Struct, sensitive, redaction_level_names) }
#define BASE_FIELD(Struct) \
    { \
        INT_FIELD("baseVersion", Struct, base), \
            .fallback = BASE_UNSET, \
            .help = "Refuse to replace or remove what was written after this version of the workspace." \
    }
#define LABEL_FIELD \
    { TEXT_FIELD("label", File, label), .max = 256 }

static const Shape file_query =
    SHAPE(File, PATH_FIELD, {BOOL_FIELD("executable", File, executable)}, MODE_FIELD, MODIFIED_FIELD,
          LEVEL_FIELD(File), BASE_FIELD(File), LABEL_FIELD);
static const Shape removal_query = SHAPE(File, {TEXT_FIELD("path", File, entry.path), .required = true});
static const Shape artifact_query = SHAPE(File, LEVEL_FIELD(File), LABEL_FIELD);
static const Shape batched_shape = SHAPE(
    File, PATH_FIELD, {ENUM_FIELD("kind", File, entry.kind, entry_kind_names)},
    {BASE64_FIELD("contentBase64", File, content), .max = BLOB_CHUNK_SIZE, .help = "Required of a file."},
    {TEXT_FIELD("target", File, entry.target), .max = WORKSPACE_TARGET_MAX, .help = "Required of a link."},
    {BOOL_FIELD("executable", File, executable)}, MODE_FIELD, MODIFIED_FIELD,
    {BOOL_FIELD("deleted", File, entry.deleted), .help = "Remove the entry at this path."}, LABEL_FIELD);
static const Shape batch_shape = SHAPE(FileBatch,
                                       {OBJECTS_FIELD("files", FileBatch, files, &batched_shape),
                                        .required = true, .min = 1, .max = BATCH_FILES_MAX},
                                       LEVEL_FIELD(FileBatch), BASE_FIELD(FileBatch));

/* Entries that commit together, or one artifact that has no path. */
typedef struct {
    const Request *request;
    const File *files;
    size_t count;
    bool sensitive;
    Blob *blobs;   /* one for each entry that has content, in their order */
    Bytes content; /* of a single file, if it is small enough to commit with the rest */
    bool guarded;
    int64_t base;
} Upload;

static Result check_open(RunEdit *edit, const Upload *upload) {
    TRY(run_check_held(edit, &upload->request->caller));
    TRY(revocation_verdict(edit->run.revoked));
    if (edit->run.state != RUN_ACTIVE)
        return run_refusal(&edit->run);
    for (size_t i = 0; i < upload->count; i++) {
        const char *path = upload->files[i].entry.path;
        TRY(path_check_shared(path));
        if (path && workspace_area(path) != AREA_INPUT &&
            (!area_is_like_output(workspace_area(path)) || !mode_lets_ops_write_output(edit->run.mode)))
            return fail(
                REASON_PATH_NOT_WRITABLE,
                "A runner may change input/, and output/ and state/ unless the run is read-only; not %s.",
                path);
    }
    return ok();
}

static int64_t mode_of(const File *file) {
    if (file->entry.kind == ENTRY_LINK)
        return WORKSPACE_MODE_LINK;
    if (file->entry.mode != MODE_UNSET)
        return file->entry.mode;
    if (file->entry.kind == ENTRY_FOLDER)
        return WORKSPACE_MODE_FOLDER;
    return file->executable ? WORKSPACE_MODE_EXECUTABLE : WORKSPACE_MODE_FILE;
}

/* A file's event is its artifact's. Each removal has its own, and links and folders share one. */
static void record_other_changes(RunEdit *edit, WorkspaceDelta changes) {
    Json *placed = json_new_object(edit->arena), *entries = json_set_array(placed, "entries");
    for (size_t i = 0; i < changes.count; i++) {
        const WorkspaceEntry *change = &changes.items[i];
        if (change->deleted) {
            Event event = run_event(&edit->run, "run.file_removed");
            Json *details = json_new_object(edit->arena);
            json_set_text(details, "path", change->path);
            event.details = details;
            events_append(edit->tx, &event);
        } else if (change->kind != ENTRY_FILE) {
            Json *entry = json_append_object(entries);
            json_set_text(entry, "path", change->path);
            json_set_text(entry, "kind", entry_kind_names[change->kind]);
        }
    }
    if (json_count(entries) == 0)
        return;
    json_set_hash(placed, "workspaceHash", edit->run.workspace.hash);
    Event event = run_event(&edit->run, "run.entries_placed");
    event.details = placed;
    events_append(edit->tx, &event);
}

static Result place_files(RunEdit *edit, const Upload *upload) {
    WorkspaceMerge merge = {.sensitive = upload->sensitive,
                            .base = upload->base,
                            .overwrite = true,
                            .guarded = upload->guarded,
                            .files_max = upload->request->gateway->limits.workspace_files_max};
    for (size_t i = 0, stored = 0; i < upload->count; i++) {
        WorkspaceEntry entry = upload->files[i].entry;
        entry.mode = mode_of(&upload->files[i]);
        if (workspace_entry_has_content(&entry)) {
            entry.content_hash = upload->blobs[stored].hash;
            entry.size = upload->blobs[stored++].size;
        }
        PUSH(edit->arena, &merge.changes, entry);
    }
    int64_t version = edit->run.workspace.version;
    Result merged;
    TRY(workspace_merge(edit->tx, edit->run.id, &merge, &edit->run.workspace, &merged));
    if (edit->run.workspace.version != version)
        record_other_changes(edit, merge.changes);
    return merged;
}

/* An upload that changes nothing is taken for one that was sent again, and gets its earlier artifacts. */
static Result keep(RunEdit *edit, const Upload *upload, Json **shown) {
    TRY(check_open(edit, upload));
    if (upload->content.data)
        upload->blobs[0] = blob_put(edit->tx, upload->content);
    int64_t version = edit->run.workspace.version;
    if (upload->files[0].entry.path)
        TRY(place_files(edit, upload));
    Artifacts artifacts = {0};
    for (const File *file = upload->files; file < upload->files + upload->count; file++) {
        if (!workspace_entry_has_content(&file->entry))
            continue;
        Artifact artifact = {.run_id = edit->run.id,
                             .kind = ARTIFACT_INPUT,
                             .label = file->label,
                             .path = file->entry.path,
                             .blob = upload->blobs[artifacts.count],
                             .sensitive = upload->sensitive};
        PUSH(edit->arena, &artifacts, artifact);
    }
    if (edit->run.workspace.version == version && artifacts.count > 0) {
        edit_save(edit);
        TRY(artifacts_find_twins(edit->tx, artifacts));
    }
    size_t fresh = 0;
    for (size_t i = 0; i < artifacts.count; i++)
        fresh += !artifacts.items[i].id;
    AUTO_FILE_RECORDS FileRecords records = file_records_begin(edit, NULL, fresh);
    *shown = json_new_array(edit->arena);
    for (size_t i = 0; i < artifacts.count; i++) {
        Artifact *artifact = &artifacts.items[i];
        if (!artifact->id)
            TRY(file_records_add(&records, artifact, true));
        json_append(*shown, artifact_json(edit->arena, artifact));
    }
    file_records_finish(&records);
    return ok();
}

/* So that no bytes are stored for an upload that would be refused. */
static Result check_first(const Upload *upload) {
    EditLoop loop = request_edit(upload->request);
    while (edit_begin(&loop))
        edit_commit(&loop, check_open(loop.edit, upload));
    return loop.result;
}

static Result commit(const Upload *upload, Json **artifacts) {
    EditLoop loop = request_edit(upload->request);
    while (edit_begin(&loop))
        edit_commit(&loop, keep(loop.edit, upload, artifacts));
    return loop.result;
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
    Upload upload = {request,           file, 1, file->sensitive, &blob, .guarded = file->base != BASE_UNSET,
                     .base = file->base};
    if (size >= 0 && (size_t)size <= BLOB_CHUNK_SIZE) {
        TRY(claim_for_transfer(request, size));
        TRY(http_read_body(request->http, BLOB_CHUNK_SIZE, &upload.content));
        if (!upload.content.data)
            upload.content = BYTES("");
    } else {
        TRY(check_first(&upload));
        TRY(request_store_body(request, request->gateway->limits.artifact_max, (Hash){0}, &blob));
    }
    Json *artifacts = NULL;
    TRY(commit(&upload, &artifacts));
    return reply_json(request, 201, json_at(artifacts, 0));
}

static Result check_batched(Request *request, File *file) {
    TRY(workspace_file_path(request->arena, file->entry.path, &file->entry.path));
    if (workspace_entry_has_content(&file->entry) != (file->content.data != NULL))
        return fail(REASON_INVALID_REQUEST, "contentBase64 is required of a file, and of nothing else.");
    return check_size(request, (int64_t)file->content.size);
}

/* The bytes are stored first and apart, so that the org's other work does not wait behind them. */
static Result post_files(Request *request) {
    const FileBatch *batch = request->body;
    size_t count = batch->files.count, stored = 0;
    Bytes *contents = NEW_ARRAY(request->arena, Bytes, count);
    WorkspaceDelta changes = {0};
    for (size_t i = 0; i < count; i++) {
        File *file = &batch->files.items[i];
        TRY(in_context(check_batched(request, file), "files[%zu]", i));
        if (file->content.data)
            contents[stored++] = file->content;
        PUSH(request->arena, &changes, file->entry);
    }
    TRY(claim_more(request->claim, workspace_merge_memory(changes)));
    Upload upload = {request,
                     batch->files.items,
                     count,
                     batch->sensitive,
                     NEW_ARRAY(request->arena, Blob, count),
                     .guarded = batch->base != BASE_UNSET,
                     .base = batch->base};
    TRY(check_first(&upload));
    if (stored > 0)
        TRY(blobs_store_small(request->db, request->org, contents, stored, upload.blobs));
    Json *artifacts = NULL;
    TRY(commit(&upload, &artifacts));
    return reply_rows(request, 201, artifacts);
}

static Result delete_file(Request *request) {
    File *file = request->query;
    file->entry.deleted = true;
    TRY(workspace_file_path(request->arena, file->entry.path, &file->entry.path));
    Json *artifacts = NULL;
    Blob none = {0};
    return commit(&(Upload){request, file, 1, .blobs = &none}, &artifacts);
}

static Result put_file(Request *request) {
    File *file = request->query;
    TRY(workspace_file_path(request->arena, file->entry.path, &file->entry.path));
    return receive(request);
}

const Route uploads_routes[] = {
    {ON_MACHINE("PUT", "/v1/runs/{run}/files"), .allowed = ALLOW_RUNNER, .query = &file_query,
     .handler = put_file, .upload = BYTES_MEDIA_TYPE, .status = 201, .reply = &artifact_shape,
     .summary = "Upload a file."},
    {ON_MACHINE("POST", "/v1/runs/{run}/files"), .allowed = ALLOW_RUNNER, .body = &batch_shape,
     .handler = post_files, .status = 201, .reply = LIST_OF("artifacts", &artifact_shape),
     .summary = "Place or remove many small files, links and folders: all of them, or none."},
    {ON_MACHINE("DELETE", "/v1/runs/{run}/files"), .allowed = ALLOW_RUNNER, .query = &removal_query,
     .handler = delete_file, .summary = "Remove a file, a link or an empty folder."},
    {ON_MACHINE("POST", "/v1/runs/{run}/artifacts"), .allowed = ALLOW_RUNNER, .query = &artifact_query,
     .handler = receive, .upload = BYTES_MEDIA_TYPE, .status = 201, .reply = &artifact_shape,
     .summary = "Upload an artifact for a contentRef or requestRef."},
    {0},
};
