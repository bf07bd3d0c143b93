/* Listing and reading artifacts, and the files of a run's workspace. */
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "gateway/ops/download.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/telling.h"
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

static Result artifacts_in(Request *request, const char *org, ListPage *page, Json *rows) {
    const Query *query = request->query;
    Arena *arena = rows->arena;
    ArtifactFilter filter = {query->run, query->op, query->kind, .limit = page->wanted};
    Artifacts artifacts;
    TRY(cursor_number(page->cursor, &filter.after));
    TRY(artifacts_list(request->db, arena, org, &filter, &artifacts));
    for (const Artifact *one = artifacts.items; one < artifacts.items + artifacts.count; one++)
        page_add(page, rows, artifact_json(arena, one),
                 (RowPlace){.cursor = number_cursor(arena, one->number)});
    bool versioned = query->run && request->caller.kind == CALLER_PERSON;
    return versioned ? artifacts_add_versions(request, query->run, rows) : ok();
}

static Result list_artifacts(Request *request) {
    const Query *query = request->query;
    Run run;
    if (query->run)
        TRY(request_run(request, query->run, &run));
    else if (request->caller.kind == CALLER_RUNNER)
        return fail(REASON_INVALID_REQUEST, "runId: a runner lists one run's artifacts at a time");
    return reply_paged(request,
                       &(Pager){"artifacts", artifacts_in, PAGE_ASCENDING, query->cursor, query->limit});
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

static Result files_in(Request *request, const char *org, ListPage *page, Json *rows) {
    const Query *query = request->query;
    AUTO_TX Tx *tx = tx_begin(request->db, rows->arena, org);
    Run run;
    WorkspaceFiles files;
    TRY(request_run_in(request, tx, &run));
    WorkspaceFilter filter = {query->prefix, page->cursor, page->wanted,
                              query->all_entries ? 0 : ~(1U << ENTRY_FILE)};
    int64_t version = query->version < run.workspace.version ? query->version : run.workspace.version;
    TRY(workspace_list(tx, run.id, version, filter, &files));
    for (const WorkspaceFile *file = files.items; file < files.items + files.count; file++)
        page_add(page, rows, workspace_file_json(rows->arena, file), (RowPlace){.cursor = file->entry.path});
    return ok();
}

static Result list_files(Request *request) {
    const Query *query = request->query;
    return reply_paged(request, &(Pager){"files", files_in, PAGE_ASCENDING, query->cursor, query->limit});
}

static Result find_file(Request *request, Run *run, WorkspaceFile *file) {
    const char *path;
    TRY(workspace_file_path(request->arena, ((const Query *)request->query)->path, &path));
    AUTO_TX Tx *tx = request_tx(request);
    TRY(request_run_in(request, tx, run));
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
