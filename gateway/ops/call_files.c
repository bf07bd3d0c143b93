#include "gateway/ops/call_files.h"

#include "lib/base/file.h"
#include "lib/store/workspaces.h"

#include <string.h>
#include <sys/stat.h>

typedef struct {
    Tx *tx;
    Arena *arena;
    const char *run_id;
    int64_t version;
    bool linked;
    CallFiles *files;
} Search;

/* The first flaw counts. The search goes on, so that rules see every path. */
static void note_flaw(const Search *search, Result flaw) {
    if (failed(flaw) && !search->files->flaw)
        search->files->flaw = memcpy(NEW(search->arena, Result), &flaw, sizeof flaw);
}

static Result resolve(const Search *search, const char *written, Texts *names, WorkspaceResolution *found) {
    *found = (WorkspaceResolution){0};
    if (search->linked)
        TRY(workspace_resolve(search->tx, search->run_id, search->version, written, found));
    PUSH(search->arena, names, written);
    if (found->elsewhere && *found->elsewhere)
        PUSH(search->arena, names, found->elsewhere);
    found->elsewhere = found->elsewhere ? found->elsewhere : written;
    note_flaw(search, path_check_shared(found->elsewhere));
    return ok();
}

static Result find_artifact(const Search *search, const char *id, SentFile *sent, FileContent *content) {
    Artifact artifact = {0};
    Result found = artifact_find_in(search->tx, id, &artifact);
    if (failed(found) && found.reason != REASON_NOT_FOUND)
        return found;
    if (!text_equal(artifact.run_id, search->run_id) || path_in_agent_home(artifact.path)) {
        artifact = (Artifact){0};
        note_flaw(search, artifact_missing(id));
    }
    /* An upload without a path has the one that its download is decided under. */
    const char *unplaced = artifact.id && !artifact.op_id ? text_format(search->arena, "input/%s", id) : id;
    PUSH(search->arena, &search->files->sent_paths, artifact.path ? artifact.path : unplaced);
    *sent = (SentFile){artifact.path, artifact.sensitive};
    *content =
        (FileContent){artifact.path ? path_base(artifact.path) : id, artifact.blob.hash, artifact.blob.size};
    return ok();
}

static const WorkspaceFile *entry_at(WorkspaceFiles entries, const char *path) {
    for (size_t i = 0; i < entries.count; i++)
        if (text_equal(entries.items[i].entry.path, path))
            return &entries.items[i];
    return NULL;
}

static Result find_sent(const Search *search, Texts named) {
    CallFiles *files = search->files;
    Texts paths = {0};
    for (size_t i = 0; i < named.count; i++) {
        if (call_file_is_artifact(named.items[i])) {
            TRY(find_artifact(search, named.items[i], &files->sent[i], &files->contents[i]));
            continue;
        }
        WorkspaceResolution resolution;
        TRY(resolve(search, named.items[i], &files->sent_paths, &resolution));
        files->sent[i] = (SentFile){resolution.elsewhere, resolution.sensitive};
        PUSH(search->arena, &paths, resolution.elsewhere);
    }
    WorkspaceFiles entries = {0};
    if (paths.count > 0)
        TRY(workspace_files_find(search->tx, search->run_id, search->version, VIEW_SHARED, paths, &entries));
    for (size_t i = 0; i < named.count; i++) {
        const char *written = named.items[i];
        const WorkspaceFile *file =
            call_file_is_artifact(written) ? NULL : entry_at(entries, files->sent[i].path);
        if (file && file->entry.kind == ENTRY_FILE) {
            files->sent[i].sensitive |= file->sensitive;
            files->contents[i] =
                (FileContent){path_base(written), file->entry.content_hash, file->entry.size};
        } else if (file && file->entry.kind == ENTRY_LINK) {
            note_flaw(search, fail(REASON_PATH_OUTSIDE_WORKSPACE,
                                   "%s is a link that leads to no file of the workspace.", written));
        } else if (file) {
            note_flaw(search, fail(REASON_INVALID_REQUEST, "%s is a folder; name a file.", written));
        } else if (!call_file_is_artifact(written)) {
            note_flaw(search, fail(REASON_NOT_FOUND, "The workspace has no file %s.", written));
        }
        files->sensitive |= files->sent[i].sensitive;
    }
    return ok();
}

/* As for an artifact_write, and known before anything is sent. */
static Result check_place(const char *path, WorkspaceFiles entries, int64_t *mode) {
    TRY(workspace_path_check(path));
    const WorkspaceFile *old = entry_at(entries, path), *holder = NULL;
    for (const WorkspaceFile *file = entries.items; file < entries.items + entries.count; file++) {
        if (file->entry.kind == ENTRY_LINK)
            return fail(REASON_PATH_OUTSIDE_WORKSPACE, "%s is a link that leads out of the workspace.",
                        file->entry.path);
        if ((file->entry.kind == ENTRY_FILE) != (file == old))
            return fail(REASON_INVALID_REQUEST, "%s is a %s; choose another path to save as.",
                        file->entry.path, entry_kind_names[file->entry.kind]);
        if (!holder || strlen(file->entry.path) > strlen(holder->entry.path))
            holder = file;
    }
    if (holder && !(holder->entry.mode & S_IWUSR))
        return fail(REASON_PATH_NOT_WRITABLE, "The permissions of %s forbid writing it.", holder->entry.path);
    *mode = old ? old->entry.mode : WORKSPACE_MODE_FILE;
    return ok();
}

static Result find_place(const Search *search, const char *written) {
    CallFiles *files = search->files;
    WorkspaceResolution resolution;
    TRY(resolve(search, written, &files->saved_paths, &resolution));
    const char *path = files->save_at = resolution.elsewhere;
    Texts way = {0};
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        PUSH(search->arena, &way, text_from(search->arena, (Bytes){path, (size_t)(slash - path)}));
    PUSH(search->arena, &way, path);
    WorkspaceFiles entries;
    TRY(workspace_files_find(search->tx, search->run_id, search->version, VIEW_SHARED, way, &entries));
    note_flaw(search, check_place(path, entries, &files->save_mode));
    return ok();
}

bool call_has_files(const Call *call) {
    return call && (call->files.count > 0 || call->save_as);
}

Result call_files_find(Tx *tx, const char *run_id, int64_t version, bool linked, const Call *call,
                       CallFiles *files) {
    *files = (CallFiles){0};
    if (!call_has_files(call))
        return ok();
    Search search = {tx, tx_arena(tx), run_id, version, linked, files};
    files->sent = NEW_ARRAY(search.arena, SentFile, call->files.count);
    files->contents = NEW_ARRAY(search.arena, FileContent, call->files.count);
    TRY(find_sent(&search, call->files));
    return call->save_as ? find_place(&search, call->save_as) : ok();
}
