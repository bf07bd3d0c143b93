#include "runner/uploads.h"
#include "runner/workdir/sync.h"

#include <string.h>

static Result upload_ended(void *context, const UploadEntry *upload, Result outcome) {
    Workdir *workdir = context;
    Tracked *tracked = upload->owner;
    if (failed(outcome) && !failure_concerns_one_file(outcome))
        return outcome;
    /* If an op wrote it meanwhile, the next sync keeps both versions. */
    if (outcome.reason != REASON_INTERNAL && outcome.reason != REASON_WORKSPACE_CONFLICT)
        map_remove(workdir->tracker.due, bytes_of(tracked->path));
    if (failed(outcome)) {
        if (outcome.reason != REASON_NOT_FOUND && !tracked->told) /* the next look finds it gone */
            workdir_note_failure(workdir, tracked->path, "from", outcome);
        tracked->told = true;
        return ok();
    }
    /* What was sent counts, in case the file changed on the way. */
    if (!version_equal(&tracked->local, &upload->version))
        tracked->stamp = (Stamp){0};
    tracked->local = tracked->remote = upload->version;
    tracked->sensitive = upload->sensitive;
    tracked->told = false;
    tracked_agree(&workdir->tracker, tracked);
    return ok();
}

static UploadEntry upload_of(Workdir *workdir, Arena *arena, Tracked *tracked) {
    bool sensitive =
        tracked->local.present && tracked->local.kind != ENTRY_FOLDER &&
        (tracked->sensitive || sensitive_has(&workdir->sensitive, tracked->path, tracked->local.hash));
    if (sensitive)
        sensitive_mark(&workdir->sensitive, tracked->path, tracked->local.hash);
    if (!tracked->local.present)
        sensitive_unmark(&workdir->sensitive, tracked->path);
    return (UploadEntry){text_format(arena, "output/%s", tracked->path),
                         tracked->local,
                         workdir->history.root,
                         tracked->path,
                         .sensitive = sensitive,
                         .owner = tracked};
}

/* With a folder that the person removed goes what only the workspace had in it, such as a cache. */
static void leftovers_add(Workdir *workdir, Arena *arena, const Map *removed, Uploads *uploads) {
    for (MapCursor at = {0}; map_count(removed) > 0 && map_next(workdir->tracker.all, &at);) {
        Tracked *tracked = at.value;
        if (!tracked->remote.present || tracked->local.present || !tracked_changed_by_agent(tracked))
            continue;
        const char *slash = strchr(tracked->path, '/');
        while (slash && !map_get(removed, (Bytes){tracked->path, (size_t)(slash - tracked->path)}))
            slash = strchr(slash + 1, '/');
        if (slash)
            PUSH(arena, uploads, upload_of(workdir, arena, tracked));
    }
}

Result workdir_push(Workdir *workdir, HeldRun *run, bool *sent) {
    AUTO_ARENA Arena *arena = arena_new();
    Tracker *tracker = &workdir->tracker;
    Uploads uploads = {0};
    Map *removed_folders = map_new_in(arena);
    for (MapCursor at = {0}; map_next(tracker->due, &at);) {
        Tracked *tracked = at.value;
        if (tracked_changed_by_agent(tracked))
            continue;
        if (tracked_changed_by_person(tracked) && !version_equal(&tracked->local, &tracked->remote)) {
            PUSH(arena, &uploads, upload_of(workdir, arena, tracked));
            if (version_is(&tracked->remote, ENTRY_FOLDER) && !version_is(&tracked->local, ENTRY_FOLDER))
                map_put(removed_folders, at.key, tracked);
            continue;
        }
        if (tracked_changed_by_person(tracked))
            tracked_agree(tracker, tracked);
        map_remove(tracker->due, bytes_of(tracked->path));
    }
    leftovers_add(workdir, arena, removed_folders, &uploads);
    *sent = uploads.count > 0;
    /* On a full disk the files still go in as sensitive, and are known by their paths. */
    ignore(sensitive_save(&workdir->sensitive));
    return uploads_send(run, uploads, workdir->listed, upload_ended, workdir);
}
