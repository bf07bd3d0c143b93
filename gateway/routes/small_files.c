/* Many small files of a workspace in one reply. It holds only those that the rules plainly allow; the runner
 * downloads the others one at a time, and so hears what is the matter with each. */
#include "gateway/frame/claims.h"
#include "gateway/ops/access.h"
#include "gateway/ops/download.h"
#include "gateway/ops/views.h"

#define REPLY_CONTENT_MAX (2 * MIB)
enum { PATHS_MAX = 1000, DECISIONS_PER_TURN = 50 };
/* From the database, as base64, as the reply's text and in the server's buffer. */
enum { COPIES_OF_CONTENT = 6, BYTES_PER_FILE = 2 * KIB };

typedef struct {
    Texts paths;
} Wanted;

static const Field wanted_fields[] = {
    {TEXTS_FIELD("paths", Wanted, paths), .required = true, .min = 1, .max = PATHS_MAX,
     .help = "As they are listed."},
    {0},
};
static const Shape wanted_shape = {sizeof(Wanted), wanted_fields};

/* Keeps nothing of other entries: links' targets could be many times the size of the request. */
static Result find_small_files(Request *request, const Run *run, WorkspaceFiles *small) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(request->db, arena, request->org);
    WorkspaceFiles found;
    TRY(workspace_files_find(tx, run->id, run->workspace.version, ((const Wanted *)request->body)->paths,
                             &found));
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

    Json *reply = json_new_object(arena), *files = json_set_array(reply, "files");
    for (size_t i = 0; i < chosen.count; i++) {
        if (!contents[i].data)
            continue;
        Json *file = json_append_object(files);
        json_set_text(file, "path", chosen.items[i].entry.path);
        json_set_text(file, "contentBase64", base64_encode(arena, contents[i]));
    }
    return reply_json(request, 200, reply);
}

const Route small_files_routes[] = {
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/files/content", ALLOW_RUNNER, read_small_files,
     "Download many small files. Any that is left out must be downloaded alone.", .body = &wanted_shape},
    {0},
};
