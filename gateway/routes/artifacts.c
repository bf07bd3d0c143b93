/* Listing and reading artifacts, and the files of a run's workspace. */
#include "gateway/ops/access.h"
#include "gateway/ops/download.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/views.h"

typedef struct {
    const char *run;
    const char *op;
    ArtifactKind kind;
    const char *path;
    const char *prefix;
    const char *cursor;
    int64_t limit;
    int64_t version;
    unsigned all_entries;
} Query;

static const Field artifacts_fields[] = {
    {TEXT_FIELD("runId", Query, run), .help = "Required of a runner."},
    {TEXT_FIELD("opId", Query, op)},
    {ENUM_FIELD("kind", Query, kind, artifact_kind_names)},
    {TEXT_FIELD("cursor", Query, cursor)},
    LIMIT_FIELD(Query),
    {0},
};
static const Shape artifacts_query = {sizeof(Query), artifacts_fields};
static const char *const entries_names[] = {"files", "all", NULL};
static const Field files_fields[] = {
    {TEXT_FIELD("prefix", Query, prefix)},
    {ENUM_FIELD("entries", Query, all_entries, entries_names), .help = "`all` adds links and folders."},
    {INT_FIELD("version", Query, version), .fallback = INT64_MAX,
     .help = "Of the workspace, so that all pages show the same; by default the newest."},
    {TEXT_FIELD("cursor", Query, cursor)},
    LIMIT_FIELD(Query),
    {0},
};
static const Shape files_query = {sizeof(Query), files_fields};
static const Field file_fields[] = {{TEXT_FIELD("path", Query, path), .required = true}, {0}};
static const Shape file_query = {sizeof(Query), file_fields};

static Result list_artifacts(Request *request) {
    const Query *query = request->query;
    Run run;
    if (query->run)
        TRY(request_run(request, query->run, &run));
    else if (request->caller.kind == CALLER_RUNNER)
        return fail(REASON_INVALID_REQUEST, "runId: a runner lists one run's artifacts at a time");
    ArtifactFilter filter = {query->run, query->op, query->kind, .limit = query->limit + 1};
    Artifacts artifacts;
    TRY(cursor_number(query->cursor, &filter.after));
    TRY(artifacts_list(request->db, request->arena, request->org, &filter, &artifacts));
    Json *rows = json_new_array(request->arena);
    size_t limit = (size_t)query->limit;
    for (size_t i = 0; i < artifacts.count && i < limit; i++)
        json_append(rows, artifact_json(request->arena, &artifacts.items[i]));
    const char *cursor =
        artifacts.count > limit ? number_cursor(request->arena, artifacts.items[limit - 1].number) : NULL;
    return reply_page(request, "artifacts", rows, cursor);
}

static Result find_artifact(Request *request, Artifact *artifact, Run *run) {
    const char *id = request_parameter(request, "artifact");
    TRY(artifact_find(request->db, request->arena, request->org, id, artifact));
    Result visible = request_run(request, artifact->run_id, run);
    return visible.reason == REASON_NOT_FOUND ? artifact_missing(id) : visible;
}

static Result show_artifact(Request *request) {
    Artifact artifact;
    Run run;
    TRY(find_artifact(request, &artifact, &run));
    return reply_json(request, 200, artifact_json(request->arena, &artifact));
}

static Result stream_out(Request *request, const Run *run, const Download *download) {
    TRY(download_decide(request, run, download));
    Json *references = json_new_array(request->arena);
    json_append(references, download->reference);
    TRY(request_begin_read(request, run, download->sensitive,
                           (Event){"artifact.read", .artifacts = references}));
    return reply_blob(request, request->org, download->hash);
}

static Result read_artifact(Request *request) {
    Artifact artifact;
    Run run;
    TRY(find_artifact(request, &artifact, &run));
    const char *path = artifact.path;
    if (!path && !artifact.op_id)
        path = text_format(request->arena, "input/%s", artifact.id);
    return stream_out(request, &run,
                      &(Download){path, artifact.blob.hash, artifact.sensitive,
                                  artifact_reference(request->arena, &artifact)});
}

static Result find_visible_run(Request *request, Tx *tx, Run *run) {
    TRY(run_find(tx, request_parameter(request, "run"), run));
    return run_check_visible(run, &request->caller);
}

static Result list_files(Request *request) {
    const Query *query = request->query;
    AUTO_TX Tx *tx = request_tx(request);
    Run run;
    WorkspaceFiles files;
    TRY(find_visible_run(request, tx, &run));
    WorkspaceFilter filter = {query->prefix, query->cursor, query->limit + 1,
                              query->all_entries ? 0 : ~(1U << ENTRY_FILE)};
    int64_t version = query->version < run.workspace.version ? query->version : run.workspace.version;
    TRY(workspace_list(tx, run.id, version, filter, &files));
    Json *rows = json_new_array(request->arena);
    size_t limit = (size_t)query->limit;
    for (size_t i = 0; i < files.count && i < limit; i++)
        json_append(rows, workspace_file_json(request->arena, &files.items[i]));
    return reply_page(request, "files", rows, files.count > limit ? files.items[limit - 1].entry.path : NULL);
}

static Result find_file(Request *request, Run *run, WorkspaceFile *file) {
    const char *path;
    TRY(workspace_file_path(request->arena, ((const Query *)request->query)->path, &path));
    AUTO_TX Tx *tx = request_tx(request);
    TRY(find_visible_run(request, tx, run));
    return workspace_file_find(tx, run->id, run->workspace.version, path, file);
}

static Result read_file(Request *request) {
    Run run;
    WorkspaceFile file;
    TRY(find_file(request, &run, &file));
    if (file.entry.kind != ENTRY_FILE)
        return fail(REASON_INVALID_REQUEST, "%s is a %s, and only a file can be downloaded.", file.entry.path,
                    entry_kind_names[file.entry.kind]);
    return stream_out(request, &run,
                      &(Download){file.entry.path, file.entry.content_hash, file.sensitive,
                                  workspace_file_json(request->arena, &file)});
}

const Route artifacts_routes[] = {
    {BOTH_LISTENERS, "GET", "/v1/artifacts", ALLOW_RUNNER | ALLOW_READERS, list_artifacts,
     "List artifacts, oldest first.", .query = &artifacts_query},
    {BOTH_LISTENERS, "GET", "/v1/artifacts/{artifact}", ALLOW_RUNNER | ALLOW_READERS, show_artifact,
     "Show an artifact."},
    {BOTH_LISTENERS, "GET", "/v1/artifacts/{artifact}/content", ALLOW_CONTENT_READERS, read_artifact,
     "Download an artifact."},
    {BOTH_LISTENERS, "GET", "/v1/runs/{run}/files", ALLOW_RUNNER | ALLOW_READERS, list_files,
     "List a run's files, by path.", .query = &files_query},
    {BOTH_LISTENERS, "GET", "/v1/runs/{run}/files/content", ALLOW_CONTENT_READERS, read_file,
     "Download one of a run's files.", .query = &file_query},
    {0},
};
