#include "runner/workdir/workdir.h"

#include "runner/crew.h"
#include "runner/outputs.h"
#include "runner/streams.h"
#include "runner/workdir/history.h"
#include "runner/workdir/scan.h"
#include "wire/workspace.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOTES_MAX = 20, CONFLICT_HASH_DIGITS = 8 };

struct Workdir {
    Scan scan;
    History history;
    Hash listed; /* the workspace's hash when `remote` was last read */
    Semaphore syncing;
};

typedef struct {
    Workdir *workdir;
    Run *run;
    Arena *arena;
    Texts *notes;
    LIST(Tracked *) due;
} Sync;

static void workdir_release(void *object) {
    Workdir *workdir = object;
    for (MapCursor at = {0}; map_next(workdir->scan.tracked, &at);)
        free(at.value);
    map_free(workdir->scan.tracked);
}

Result workdir_open(Arena *arena, const RunnerOptions *options, Workdir **workdir) {
    Workdir *opened = NEW(arena, Workdir);
    TRY(in_context(history_begin(arena, options->history, options->workdir, &opened->history), "--workdir"));
    opened->scan = (Scan){opened->history.root, {.includes = options->includes}, .tracked = map_new()};
    arena_defer(arena, workdir_release, opened);
    Texts *excludes = &opened->scan.filter.excludes;
    for (size_t i = 0; i < options->excludes.count; i++)
        PUSH(arena, excludes, options->excludes.items[i]);
    const char *ours[] = {path_directory(arena, path_directory(arena, opened->history.session)),
                          options->listen_token_file, options->bootstrap_token_file};
    for (size_t i = 0; i < COUNT(ours); i++) {
        const char *pattern = ours[i] ? filter_pattern_for(arena, options->workdir, ours[i]) : NULL;
        if (pattern)
            PUSH(arena, excludes, pattern);
    }
    *workdir = opened;
    return ok();
}

static void note(Sync *sync, const char *sentence) {
    if (sync->notes->count < NOTES_MAX) {
        notice("%s", sentence);
        PUSH(sync->arena, sync->notes, sentence);
    } else if (sync->notes->count == NOTES_MAX) {
        PUSH(sync->arena, sync->notes, "There is more of the same kind.");
    }
}

static Result remote_read(Sync *sync) {
    Workdir *workdir = sync->workdir;
    AUTO_ARENA Arena *arena = arena_new();
    Json *state = NULL;
    Hash present = {0};
    TRY(run_call(sync->run, arena, (RemoteCall){"GET", ""}, &state));
    if (hash_parse(json_find_text(state, "/workspace/hash"), &present) &&
        hash_equal(present, workdir->listed))
        return ok();
    OutputFiles outputs;
    TRY(outputs_list(sync->run, arena, &outputs));
    for (MapCursor at = {0}; map_next(workdir->scan.tracked, &at);)
        ((Tracked *)at.value)->remote = (Version){0};
    for (size_t i = 0; i < outputs.count; i++)
        scan_track(&workdir->scan, outputs.items[i].path)->remote =
            (Version){outputs.items[i].hash, outputs.items[i].executable};
    workdir->listed = present;
    return ok();
}

static Result push(Sync *sync, Tracked *tracked) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *name = text_format(arena, "output/%s", tracked->path);
    name = workspace_is_folder_mark(name) ? path_directory(arena, name) : name;
    const char *path = path_with_query(arena, "/files", "path", name);
    sync->workdir->listed = (Hash){0};
    if (!hash_present(tracked->local.hash)) {
        TRY(run_call(sync->run, arena, (RemoteCall){"DELETE", path}, NULL));
        /* A folder stays while it holds something, so it goes with the last thing in it. */
        for (const char *above = tracked->path; strchr(above, '/');) {
            above = path_directory(arena, above);
            if (faccessat(sync->workdir->scan.root, path_join(arena, above, "."), F_OK, 0) == 0)
                break;
            path = path_with_query(arena, "/files", "path", path_join(arena, "output", above));
            TRY(run_call(sync->run, arena, (RemoteCall){"DELETE", path}, NULL));
        }
        tracked->agreed = tracked->remote = (Version){0};
        return ok();
    }
    if (workspace_is_folder_mark(tracked->path)) {
        Json *body = json_new_object(arena), *folder = json_append_object(json_set_array(body, "files"));
        json_set_text(folder, "path", name);
        json_set_text(folder, "kind", "folder");
        TRY(run_call(sync->run, arena, (RemoteCall){"POST", "/files", json_compact(arena, body)}, NULL));
        tracked->agreed = tracked->remote = tracked->local;
        return ok();
    }
    AUTO_CLOSE int fd = open_beneath(sync->workdir->scan.root, tracked->path,
                                     O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS);
    if (fd < 0)
        return fail_errno("cannot read it");
    path = path_with_query(arena, path, "executable", tracked->local.executable ? "true" : NULL);
    Json *artifact = NULL;
    TRY(run_call(sync->run, arena, (RemoteCall){"PUT", path, .upload = &(Transfer){.fd = fd}}, &artifact));
    /* What arrived counts, in case the file changed on the way. */
    Version sent = tracked->local;
    if (!hash_parse(json_get_text(artifact, "contentHash"), &sent.hash))
        return fail(REASON_INVALID_REPLY, "the gateway gave no hash for it");
    tracked->agreed = tracked->remote = sent;
    return ok();
}

static Result fetch(Sync *sync, Arena *arena, const Tracked *tracked, const char *place, Draft *draft) {
    TRY(draft_open(arena, sync->workdir->scan.root, place, 0666, draft));
    return output_fetch(sync->run, &(OutputFile){tracked->path, tracked->remote.hash}, draft->fd);
}

/* Removes the folders above a path that it has left empty, up to one that the workspace keeps. */
static void folders_prune(const Scan *scan, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    while (strchr(path, '/')) {
        path = path_directory(arena, path);
        const Tracked *mark = map_get(scan->tracked, bytes_of(path_join(arena, path, WORKSPACE_FOLDER_MARK)));
        if ((mark && hash_present(mark->remote.hash)) || !folder_remove_if_empty(scan->root, path))
            return;
    }
}

static Result pull(Sync *sync, Tracked *tracked) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_DRAFT Draft draft = DRAFT_NONE;
    bool removal = !hash_present(tracked->remote.hash);
    if (!removal)
        TRY(fetch(sync, arena, tracked, tracked->path, &draft));
    if (!removal && !scan_shares_content(&sync->workdir->scan, tracked->path, draft.fd))
        return fail(REASON_PATH_NOT_WRITABLE, "files that open with a private key are not shared");
    TRY(history_change(&sync->workdir->history, (Change){tracked->path, tracked->local.hash},
                       removal ? NULL : &draft, tracked->remote.executable));
    if (removal)
        folders_prune(&sync->workdir->scan, tracked->path);
    tracked->agreed = tracked->local = tracked->remote;
    tracked->stamp = (Stamp){0};
    return ok();
}

static Result folder_pull(Sync *sync, Tracked *mark) {
    AUTO_CLOSE int folder = -1;
    if (hash_present(mark->remote.hash))
        TRY(parent_open(sync->workdir->scan.root, mark->path, true, &folder));
    else
        folders_prune(&sync->workdir->scan, mark->path);
    mark->agreed = mark->local = mark->remote;
    return ok();
}

static Result conflict_settle(Sync *sync, Tracked *tracked) {
    const char *saved = text_format(sync->arena, "%s" CONFLICT_MARK "%.*s", tracked->path,
                                    CONFLICT_HASH_DIGITS, hash_hex(tracked->remote.hash).text);
    bool agent_has_one = hash_present(tracked->remote.hash);
    if (agent_has_one) {
        AUTO_ARENA Arena *arena = arena_new();
        AUTO_DRAFT Draft draft = DRAFT_NONE;
        TRY(fetch(sync, arena, tracked, saved, &draft));
        Result placed = draft_place(&draft, false);
        if (placed.reason != REASON_CONFLICT)
            TRY(placed);
    }
    TRY(push(sync, tracked));
    note(sync, text_format(sync->arena,
                           "Conflict: the person changed output/%s too, and their version stands. %s%s",
                           tracked->path,
                           agent_has_one ? "The agent's is saved in their folder as " : "It was not removed.",
                           agent_has_one ? saved : ""));
    return ok();
}

static Result reconcile(Sync *sync, Tracked *tracked) {
    if (version_equal(tracked->remote, tracked->agreed))
        return push(sync, tracked);
    if (!filter_shares(&sync->workdir->scan.filter, tracked->path))
        return fail(REASON_PATH_NOT_WRITABLE, "files of that name are not shared");
    if (workspace_is_folder_mark(tracked->path))
        return folder_pull(sync, tracked);
    if (!version_equal(tracked->local, tracked->agreed))
        return conflict_settle(sync, tracked);
    return pull(sync, tracked);
}

/* A fault of one file, such as its size, a link in its way or a rule that withholds it, must not hold up the
 * others. */
static bool concerns_one_file(Reason reason) {
    return reason == REASON_PATH_NOT_WRITABLE || reason == REASON_TOO_LARGE || reason == REASON_CONFLICT ||
           reason == REASON_NOT_FOUND || reason == REASON_INTERNAL || reason == REASON_INVALID_REQUEST ||
           reason == REASON_QUOTA_EXCEEDED || reason == REASON_WORKSPACE_CONFLICT ||
           reason == REASON_POLICY_DENIED;
}

static Result reconcile_one(void *context, size_t index) {
    Sync *sync = context;
    Tracked *tracked = sync->due.items[index];
    Result result = reconcile(sync, tracked);
    if (result.reason ==
        REASON_HASH_MISMATCH) /* another op has changed it again, and will sync in its turn */
        return ok();
    if (!concerns_one_file(result.reason))
        return result;
    tracked->stuck_local = tracked->local;
    tracked->stuck_remote = tracked->remote;
    /* Python writes these by itself, and nobody misses them. */
    if (!bytes_contains(bytes_of(tracked->path), BYTES("__pycache__/")) &&
        !workspace_is_folder_mark(tracked->path))
        note(sync,
             text_format(sync->arena, "output/%s was not copied to or from the person's folder: %s%s",
                         tracked->path, result.message, text_ends_with(result.message, ".") ? "" : "."));
    return ok();
}

static bool is_removal(const Tracked *tracked) {
    return hash_present(tracked->agreed.hash) &&
           !(hash_present(tracked->local.hash) && hash_present(tracked->remote.hash));
}

static Result reconcile_all(Sync *sync, bool removals) {
    Map *all = sync->workdir->scan.tracked;
    sync->due.items = NULL;
    sync->due.count = 0;
    for (MapCursor at = {0}; map_next(all, &at);) {
        Tracked *tracked = at.value;
        if (version_equal(tracked->local, tracked->remote)) {
            tracked->agreed = tracked->local;
            tracked->stuck_local = tracked->stuck_remote = (Version){0};
            if (!tracked->seen && !hash_present(tracked->remote.hash))
                free(map_remove(all, bytes_of(tracked->path)));
        } else if (is_removal(tracked) == removals &&
                   !(version_equal(tracked->local, tracked->stuck_local) &&
                     version_equal(tracked->remote, tracked->stuck_remote))) {
            PUSH(sync->arena, &sync->due, tracked);
        }
    }
    return crew_run(sync->run->runner->loop, sync->due.count, reconcile_one, sync);
}

/* Removals go first, so that a file can take the place of a folder. */
static Result sync_alone(Sync *sync) {
    Workdir *workdir = sync->workdir;
    TRY(remote_read(sync));
    workdir->scan.files_max = sync->run->runner->limits.workspace_files_max;
    TRY(scan_folder(&workdir->scan));
    workdir->history.step++;
    TRY(reconcile_all(sync, true));
    return reconcile_all(sync, false);
}

Result workdir_sync(Workdir *workdir, Run *run, Arena *arena, Texts *notes) {
    semaphore_enter(run->runner->loop, &workdir->syncing, 1);
    Result result = sync_alone(&(Sync){workdir, run, arena, notes});
    semaphore_leave(&workdir->syncing);
    return result;
}
