/* Listing and reading artifacts, and the files of a run's workspace. No content leaves before the policy has
 * decided the download, and a sensitive read has been recorded. For a runner, an agent's home does not exist.
 */
#include "gateway/approvals/telling.h"
#include "gateway/frame/claims.h"
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "gateway/ops/download.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/views.h"

typedef struct {
    PageQuery page;
    const char *run;
    const char *op;
    ArtifactKind kind;
    const char *path;
    const char *prefix;
    int64_t version;
    unsigned all_entries;
} Query;

static const Shape artifacts_query = SHAPE(
    Query, {TEXT_FIELD("runId", Query, run), .help = "Required of a runner."},
    {TEXT_FIELD("opId", Query, op)}, {ENUM_FIELD("kind", Query, kind, artifact_kind_names)}, PAGE_FIELDS);
static const char *const entries_names[] = {"files", "all", NULL};
static const Shape files_query =
    SHAPE(Query, {TEXT_FIELD("prefix", Query, prefix)},
          {ENUM_FIELD("entries", Query, all_entries, entries_names), .help = "`all` adds links and folders."},
          {INT_FIELD("version", Query, version), .fallback = INT64_MAX,
           .help = "Of the workspace, so that all pages show the same; by default the newest."},
          PAGE_FIELDS);
static const Shape file_query = SHAPE(Query, {TEXT_FIELD("path", Query, path), .required = true});

static WorkspaceView view_of_caller(const Request *request) {
    return request->caller.kind == CALLER_PERSON ? VIEW_WHOLE : VIEW_SHARED;
}

static Result artifacts_in(Request *request, ListPage *page) {
    const Query *query = request->query;
    Arena *arena = page->arena;
    ArtifactFilter filter = {query->run, query->op, query->kind, .limit = page->wanted,
                             .without_home = view_of_caller(request) == VIEW_SHARED};
    Artifacts artifacts;
    TRY(cursor_number(page->cursor, &filter.after));
    TRY(artifacts_list(request->db, arena, page->org, &filter, &artifacts));
    for (const Artifact *one = artifacts.items; one < artifacts.items + artifacts.count; one++)
        page_add(page, artifact_json(arena, one), (RowPlace){.cursor = number_cursor(arena, one->number)});
    bool versioned = query->run && request->caller.kind == CALLER_PERSON;
    return versioned ? artifacts_add_versions(request, query->run, page->rows) : ok();
}

static Result list_artifacts(Request *request) {
    const Query *query = request->query;
    Run run;
    if (query->run)
        TRY(request_run(request, query->run, &run));
    else if (request->caller.kind == CALLER_RUNNER)
        return fail(REASON_INVALID_REQUEST, "runId: a runner lists one run's artifacts at a time");
    return reply_list(request);
}

static Result find_artifact(Request *request, Artifact *artifact, Run *run) {
    const char *id = request_parameter(request, "artifact");
    TRY(artifact_find(request->db, request->arena, request->org, id, artifact));
    if (!view_shows(view_of_caller(request), artifact->path))
        return artifact_missing(id);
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

static Result files_in(Request *request, ListPage *page) {
    const Query *query = request->query;
    AUTO_TX Tx *tx = tx_begin(request->db, page->arena, page->org);
    Run run;
    WorkspaceFiles files;
    TRY(request_run_in(request, tx, &run));
    WorkspaceFilter filter = {query->prefix, page->cursor, page->wanted,
                              query->all_entries ? 0 : ~(1U << ENTRY_FILE), view_of_caller(request)};
    int64_t version = query->version < run.workspace.version ? query->version : run.workspace.version;
    TRY(workspace_list(tx, run.id, version, filter, &files));
    for (const WorkspaceFile *file = files.items; file < files.items + files.count; file++)
        page_add(page, workspace_file_json(page->arena, file), (RowPlace){.cursor = file->entry.path});
    return ok();
}

static Result find_file(Request *request, Run *run, WorkspaceFile *file) {
    const char *path;
    TRY(workspace_file_path(request->arena, ((const Query *)request->query)->path, &path));
    AUTO_TX Tx *tx = request_tx(request);
    TRY(request_run_in(request, tx, run));
    return workspace_file_find(tx, run->id, run->workspace.version, view_of_caller(request), path, file);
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

/* What has changed in a run's workspace, so that a copy of it is kept up to date at the cost of the changes.
 */

enum { CHANGES_MAX = 1000 };

typedef struct {
    int64_t version;
    bool complete;
    Json *files;
    Texts removed;
} Changes;

static const Shape changes_query = SHAPE(
    Query, {INT_FIELD("since", Query, version), .help = "The workspace's version that the caller knows."});
static const Shape changes_shape = REPLY(NULL, Changes, ALWAYS(INT, "version", Changes, version),
                                         ALWAYS(BOOL, "complete", Changes, complete),
                                         ALWAYS(TREES, "files", Changes, files, &workspace_file_shape),
                                         ALWAYS(TEXTS, "removed", Changes, removed));

static Result list_changes(Request *request) {
    const Query *query = request->query;
    AUTO_TX Tx *tx = request_tx(request);
    Run run;
    WorkspaceFiles changes = {0};
    TRY(request_run_in(request, tx, &run));
    if (query->version < run.workspace.version)
        TRY(workspace_changes(tx, run.id, query->version, run.workspace.version, CHANGES_MAX + 1, &changes));
    Changes reply = {run.workspace.version, changes.count <= CHANGES_MAX, json_new_array(request->arena)};
    for (size_t i = 0; i < changes.count && reply.complete; i++) {
        if (changes.items[i].entry.deleted)
            PUSH(request->arena, &reply.removed, changes.items[i].entry.path);
        else
            json_append(reply.files, workspace_file_json(request->arena, &changes.items[i]));
    }
    return reply_shape(request, 200, &changes_shape, &reply);
}

/* Many small files of a workspace in one reply. It holds only those that the rules plainly allow; the runner
 * downloads the others one at a time, and so hears what is the matter with each. */

#define REPLY_CONTENT_MAX (2 * MIB)
enum { PATHS_MAX = 1000, DECISIONS_PER_TURN = 50 };
/* From the database, as base64, as the reply's text and in the server's buffer. */
enum { COPIES_OF_CONTENT = 6, BYTES_PER_FILE = 2 * KIB };

typedef struct {
    Texts paths;
} Wanted;

static const Shape wanted_shape = SHAPE(Wanted, {TEXTS_FIELD("paths", Wanted, paths), .required = true,
                                                 .min = 1, .max = PATHS_MAX, .help = "As they are listed."});

/* Keeps nothing of other entries: links' targets could be many times the size of the request. */
static Result find_small_files(Request *request, const Run *run, WorkspaceFiles *small) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(request->db, arena, request->org);
    WorkspaceFiles found;
    TRY(workspace_files_find(tx, run->id, run->workspace.version, VIEW_SHARED,
                             ((const Wanted *)request->body)->paths, &found));
    for (WorkspaceFile *file = found.items; file < found.items + found.count; file++) {
        if (file->entry.kind != ENTRY_FILE || file->entry.size > (int64_t)BLOB_CHUNK_SIZE)
            continue;
        file->entry.path = text_copy(request->arena, file->entry.path);
        PUSH(request->arena, small, *file);
    }
    return ok();
}

static Result choose(Request *request, const Run *run, WorkspaceFiles *chosen, int64_t *bytes) {
    WorkspaceFiles found = {0};
    TRY(find_small_files(request, run, &found));
    for (const WorkspaceFile *file = found.items; file < found.items + found.count; file++) {
        const WorkspaceEntry *entry = &file->entry;
        bool plain = false;
        if ((file - found.items + 1) % DECISIONS_PER_TURN == 0)
            task_yield(request->gateway->loop);
        if (*bytes + entry->size <= REPLY_CONTENT_MAX)
            TRY(download_is_plain(request, run,
                                  &(Download){entry->path, entry->content_hash, file->sensitive}, &plain));
        if (plain) {
            PUSH(request->arena, chosen, *file);
            *bytes += entry->size;
        }
    }
    return ok();
}

typedef struct {
    const char *path;
    Bytes content;
} SmallFile;

static const Shape small_file_shape = REPLY("SmallFile", SmallFile, ALWAYS(TEXT, "path", SmallFile, path),
                                            ALWAYS(BASE64, "contentBase64", SmallFile, content));

static Result read_small_files(Request *request) {
    Arena *arena = request->arena;
    Run run;
    WorkspaceFiles chosen = {0};
    int64_t bytes = 0;
    TRY(request_run(request, request_parameter(request, "run"), &run));
    TRY(choose(request, &run, &chosen, &bytes));
    TRY(claim_more(request->claim, COPIES_OF_CONTENT * (size_t)bytes + BYTES_PER_FILE * chosen.count));

    Blob *blobs = NEW_ARRAY(arena, Blob, chosen.count);
    Json *sensitive = json_new_array(arena);
    for (size_t i = 0; i < chosen.count; i++) {
        blobs[i] = (Blob){chosen.items[i].entry.content_hash, chosen.items[i].entry.size};
        if (chosen.items[i].sensitive)
            json_append(sensitive, workspace_file_json(arena, &chosen.items[i]));
    }
    TRY(request_begin_read(request, &run, json_count(sensitive) > 0,
                           (Event){"artifact.read", .artifacts = sensitive}));
    Bytes *contents = NEW_ARRAY(arena, Bytes, chosen.count);
    if (chosen.count > 0)
        TRY(blobs_get_unchunked(request->db, arena, request->org, blobs, chosen.count, contents));

    Json *files = json_new_array(arena);
    for (size_t i = 0; i < chosen.count; i++)
        if (contents[i].data)
            json_append(files, shape_encode(arena, &small_file_shape,
                                            &(SmallFile){chosen.items[i].entry.path, contents[i]}));
    return reply_rows(request, 200, files);
}

const Route artifacts_routes[] = {
    {ON_BOTH("GET", "/v1/artifacts"), .allowed = ALLOW_RUNNER | ALLOW_READERS, .query = &artifacts_query,
     .handler = list_artifacts, .list = artifacts_in, .order = PAGE_ASCENDING,
     .reply = PAGE_OF("artifacts", &artifact_shape), .summary = "List artifacts, oldest first."},
    {ON_BOTH("GET", "/v1/artifacts/{artifact}"), .allowed = ALLOW_RUNNER | ALLOW_READERS,
     .handler = show_artifact, .reply = &artifact_shape, .summary = "Show an artifact."},
    {ON_BOTH("GET", "/v1/artifacts/{artifact}/content"), .allowed = ALLOW_CONTENT_READERS,
     .handler = read_artifact, .media_type = BYTES_MEDIA_TYPE, .summary = "Download an artifact."},
    {ON_BOTH("GET", "/v1/runs/{run}/files"), .allowed = ALLOW_RUNNER | ALLOW_READERS, .query = &files_query,
     .list = files_in, .order = PAGE_ASCENDING, .reply = PAGE_OF("files", &workspace_file_shape),
     .summary = "List a run's files, by path."},
    {ON_BOTH("GET", "/v1/runs/{run}/files/content"), .allowed = ALLOW_CONTENT_READERS, .query = &file_query,
     .handler = read_file, .media_type = BYTES_MEDIA_TYPE, .summary = "Download one of a run's files."},
    {ON_BOTH("GET", "/v1/runs/{run}/files/changes"), .allowed = ALLOW_RUNNER | ALLOW_READERS,
     .query = &changes_query, .handler = list_changes, .reply = &changes_shape,
     .summary = "List what was written or removed since a version of the workspace."},
    {ON_MACHINE("POST", "/v1/runs/{run}/files/content"), .allowed = ALLOW_RUNNER, .body = &wanted_shape,
     .handler = read_small_files, .reply = LIST_OF("files", &small_file_shape),
     .summary = "Download many small files. Any that is left out must be downloaded alone."},
    {0},
};
