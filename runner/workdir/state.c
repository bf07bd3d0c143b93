#include "runner/workdir/state.h"

#include "runner/workdir/records.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#define SUFFIX ".jsonl"
enum { NAME_DIGITS = 24, SPARE_RECORDS = 1000 };

typedef struct {
    SyncState *state;
    Tracker *tracker;
    bool other_flags;
} Loading;

static void record_take(void *context, const Json *record) {
    Loading *loading = context;
    SyncState *state = loading->state;
    state->records++;
    /* It holds only as the last record. */
    state->settled = state->settled_saved =
        loading->other_flags ? -1 : json_int_or(json_get(record, "settled"), -1);
    if (json_get_text(record, "run")) {
        state_move(state, json_get_text(record, "run"), json_int_or(json_get(record, "version"), 0));
        loading->other_flags = !text_equal(json_get_text(record, "flags"), hash_text(state->flags).text);
    }
    const char *path = json_get_text(record, "path");
    const Json *both = json_get(record, "both");
    FileVersion local, remote;
    if (!path || failed(version_decode(record->arena, both ? both : json_get(record, "local"), &local)) ||
        failed(version_decode(record->arena, json_get(record, "remote"), &remote)))
        return;
    Tracked *tracked = tracker_get(loading->tracker, path);
    tracked->local = tracked->agreed_local = tracker_keep(loading->tracker, local);
    tracked->remote = tracked->agreed_remote = tracker_keep(loading->tracker, both ? local : remote);
    if (!loading->other_flags) /* or a key that they let in would stay, unread */
        tracked->stamp =
            (Stamp){json_int_or(json_get(record, "inode"), 0), json_int_or(json_get(record, "changed"), 0)};
    tracker_tidy(loading->tracker, tracked);
}

static void state_close(void *state) {
    fd_close(&((SyncState *)state)->fd);
}

static Result files_list(const char *folder, Arena *arena, Texts *paths) {
    Texts names = {0};
    TRY(directory_list_at(arena, AT_FDCWD, folder, &names));
    for (size_t i = 0; i < names.count; i++)
        PUSH(arena, paths, path_join(arena, folder, names.items[i]));
    return ok();
}

static const char *folder_of(Arena *arena, const History *history, Texts whose) {
    Hash key = hash_of(bytes_of(texts_join(arena, whose, "\n")));
    return text_format(arena, "%s/line-%.*s", history->store, NAME_DIGITS, hash_hex(key).text);
}

Result state_open(Arena *arena, const History *history, Texts whose, Texts formerly, const Filter *filter,
                  bool fresh, const char *own, Tracker *tracker, SyncState *state) {
    *state = (SyncState){
        arena,
        folder_of(arena, history, whose),
        .fd = -1,
        .settled = -1,
        .settled_saved = -1,
        .flags = hash_of(bytes_of(text_format(arena, "%s\n\n%s", texts_join(arena, filter->includes, "\n"),
                                              texts_join(arena, filter->excludes, "\n"))))};
    arena_defer(arena, state_close, state);
    TRY(directory_make(state->folder, 0700));
    Texts paths = {0};
    TRY(files_list(state->folder, arena, &paths));
    const char *former = paths.count == 0 && formerly.count ? folder_of(arena, history, formerly) : NULL;
    if (former && file_exists(former))
        TRY(files_list(former, arena, &paths));
    if (texts_contain(paths, own))
        paths = (Texts){&own, 1};
    int64_t newest = INT64_MIN;
    for (size_t i = 0; i < paths.count && !fresh; i++) {
        AUTO_CLOSE int fd = open(paths.items[i], O_RDWR | O_APPEND | O_CLOEXEC);
        struct stat status;
        if (fd < 0 || !text_ends_with(paths.items[i], SUFFIX) || fstat(fd, &status) < 0 ||
            workspace_time_of(status.st_mtim) < newest)
            continue;
        newest = workspace_time_of(status.st_mtim);
        fd_close(&state->fd);
        state->fd = fd_take(&fd);
        state->path = paths.items[i];
    }
    if (state->fd < 0)
        return ok();
    state->vacated = flock(state->fd, LOCK_EX | LOCK_NB) == 0;
    Loading loading = {state, tracker};
    TRY(in_context(records_read(state->fd, &(int64_t){0}, record_take, &loading), "%s", state->path));
    if (!state->vacated || loading.other_flags || former)
        fd_close(&state->fd);
    return ok();
}

void state_forget(SyncState *state, Tracker *tracker) {
    fd_close(&state->fd);
    for (MapCursor at = {0}; map_next(tracker->all, &at);) {
        Tracked *tracked = at.value;
        tracked->agreed_local = tracked->agreed_remote = tracked->remote = (FileVersion){0};
        map_put(tracker->due, at.key, tracked);
    }
}

void state_move(SyncState *state, const char *run, int64_t version) {
    state->head_unsaved |= !text_equal(run, state->run) || version != state->version;
    if (!text_equal(run, state->run))
        state->run = text_copy(state->arena, run);
    state->version = version;
}

static void tracked_add(Buffer *pending, const Tracked *tracked) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *record = json_new_object(arena);
    bool same = version_equal(&tracked->agreed_local, &tracked->agreed_remote);
    json_set_text(record, "path", tracked->path);
    json_set(record, same ? "both" : "local", version_encode(arena, &tracked->agreed_local));
    json_set(record, "remote", same ? NULL : version_encode(arena, &tracked->agreed_remote));
    if (tracked->stamp.inode && !tracked_changed_by_person(tracked)) {
        json_set_int(record, "inode", tracked->stamp.inode);
        json_set_int(record, "changed", tracked->stamp.changed_ns);
    }
    records_add(pending, record);
}

/* The new file takes its name only when it is whole. Then those that no server holds are of no more use. */
static Result write_anew(SyncState *state, Buffer *pending) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(directory_make(state->folder, 0700));
    const char *unfinished = path_join(arena, state->folder, new_id(arena, "server"));
    state->path = text_format(state->arena, "%s" SUFFIX, unfinished);
    AUTO_CLOSE int fd = open(unfinished, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    Result written =
        fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? fail_errno("cannot write") : records_append(fd, pending);
    if (succeeded(written) && (fdatasync(fd) < 0 || rename(unfinished, state->path) < 0))
        written = fail_errno("cannot write");
    if (failed(written)) {
        unlink(unfinished);
        return written;
    }
    state->fd = fd_take(&fd);
    Texts paths = {0};
    TRY(files_list(state->folder, arena, &paths));
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_CLOSE int other = open(paths.items[i], O_RDWR | O_CLOEXEC);
        if (other >= 0 && flock(other, LOCK_EX | LOCK_NB) == 0)
            unlink(paths.items[i]);
    }
    return ok();
}

Result state_save(SyncState *state, Tracker *tracker) {
    struct stat status;
    if (state->records > 2 * map_count(tracker->all) + SPARE_RECORDS || fstat(state->fd, &status) < 0 ||
        status.st_nlink == 0)
        fd_close(&state->fd);
    bool anew = state->fd < 0;
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_BUFFER Buffer pending = buffer_new(BUFFER_ROOMY);
    state->head_unsaved |= state->settled != state->settled_saved;
    if (anew || state->head_unsaved) {
        Json *head = JSON_OF(arena, {"run", state->run});
        json_set_int(head, "version", state->version);
        json_set_hash(head, "flags", state->flags);
        records_add(&pending, head);
    }
    state->records = anew ? 1 : state->records + state->head_unsaved;
    state->head_unsaved = false;
    for (MapCursor at = {0}; map_next(anew ? tracker->all : tracker->unsaved, &at);) {
        Tracked *tracked = at.value;
        if (!anew || tracked->agreed_local.present || tracked->agreed_remote.present) {
            tracked_add(&pending, tracked);
            state->records++;
        }
        map_remove(tracker->unsaved, bytes_of(tracked->path));
        tracker_tidy(tracker, tracked);
    }
    if (pending.size > 0 && state->settled >= 0) {
        Json *last = json_new_object(arena);
        json_set_int(last, "settled", state->settled);
        records_add(&pending, last);
        state->records++;
    }
    state->settled_saved = state->settled;
    Result saved = anew ? write_anew(state, &pending) : records_append(state->fd, &pending);
    if (failed(saved))
        fd_close(&state->fd);
    else
        futimens(state->fd, NULL);
    return in_context(saved, "%s", state->path);
}
