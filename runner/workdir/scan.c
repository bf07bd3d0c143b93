#include "runner/workdir/scan.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "runner/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The kernel does not announce a write through a memory mapping. So a folder that takes next to no time is
 * always looked through, and any other every so often. */
enum { SMALL_FOLDER_ENTRIES = 500, WHOLE_LOOK_EVERY_MS = 30000 };
enum { WITHHELD_MAX = 100 };

#define ZFS_MAGIC 0x2fc12fc1
#define CHANGES (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR)

/* On any other, such as a network's, files can change without this kernel's knowing. */
static const uint32_t local_file_systems[] = {EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                              F2FS_SUPER_MAGIC,     TMPFS_MAGIC,     ZFS_MAGIC,
                                              OVERLAYFS_SUPER_MAGIC};

static void folders_forget(Notifier *notifier) {
    for (MapCursor at = {0}; map_next(notifier->folders, &at);)
        free(map_remove(notifier->folders, at.key));
}

static void release(void *object) {
    folders_forget(object);
    fd_close(&((Notifier *)object)->fd);
}

/* Starts over. Then add each folder before listing it; `prefix` is "" or ends in a slash. */
static void notifier_restart(Notifier *notifier) {
    if (notifier->fd < 0)
        notifier->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    folders_forget(notifier);
    notifier->complete = notifier->fd >= 0;
}

static void notifier_add(Notifier *notifier, int folder, const char *prefix) {
    struct statfs system;
    bool local = false;
    if (!notifier->complete)
        return;
    for (size_t i = 0; i < COUNT(local_file_systems) && !local && (i > 0 || fstatfs(folder, &system) == 0);
         i++)
        local = (uint32_t)system.f_type == local_file_systems[i];
    AUTO_ARENA Arena *arena = arena_new();
    int watch =
        local ? inotify_add_watch(notifier->fd, text_format(arena, "/proc/self/fd/%d", folder), CHANGES) : -1;
    size_t size = strlen(prefix) + 1;
    char *twin = map_put(notifier->folders, (Bytes){(char *)&watch, sizeof watch},
                         memcpy(allocate(size), prefix, size));
    notifier->complete = watch >= 0 && !twin;
    free(twin);
}

/* Adds the files and links that have changed to `paths`, as keys. False if that is not the whole story. */
static bool notifier_changes(Notifier *notifier, Map *paths) {
    _Alignas(struct inotify_event) char events[32 * KIB];
    ssize_t size = 0;
    while (notifier->fd >= 0 && (size = read(notifier->fd, events, sizeof events)) > 0) {
        AUTO_ARENA Arena *arena = arena_new();
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const void *)(events + at);
            at += (ssize_t)(sizeof *event + event->len);
            const char *prefix =
                map_get(notifier->folders, (Bytes){(const char *)&event->wd, sizeof event->wd});
            if (!prefix && event->wd >= 0) /* its folder has left */
                inotify_rm_watch(notifier->fd, event->wd);
            else if (event->len == 0 || event->mask & IN_ISDIR)
                notifier->complete = false;
            else if (notifier->complete)
                map_put(paths, bytes_of(text_format(arena, "%s%s", prefix, event->name)), paths);
        }
    }
    return notifier->complete && size < 0 && errno == EAGAIN;
}

void scan_init(Arena *arena, const History *history, const Filter *filter, Tracker *tracker, Scan *scan) {
    *scan = (Scan){history, filter, tracker, .aliased = map_new_in(arena), .withheld = map_new_in(arena)};
    scan->notifier = (Notifier){.fd = -1, .folders = map_new_in(arena)};
    arena_defer(arena, release, &scan->notifier);
}

static void withheld_add(Scan *scan, const char *path) {
    if (map_count(scan->withheld) < WITHHELD_MAX && !text_equal(path_base(path), "__pycache__"))
        map_put(scan->withheld, bytes_of(path), scan);
}

static bool name_is_shared(Scan *scan, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *written = text_format(arena, "output/%s", path), *spelled = NULL;
    if (failed(workspace_file_path(arena, written, &spelled)) || !text_equal(written, spelled))
        return false;
    FilterVerdict verdict = filter_judge(scan->filter, path);
    if (verdict != FILTER_SHARED && verdict != FILTER_EXCLUDED)
        withheld_add(scan, path);
    return verdict == FILTER_SHARED;
}

static FileVersion file_read_version(Scan *scan, int folder, const Tracked *tracked, FileVersion version) {
    AUTO_CLOSE int fd =
        openat(folder, path_base(tracked->path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return (FileVersion){0};
    if (!filter_hides_content(scan->filter, tracked->path, fd))
        return succeeded(content_hash(fd, -1, &version.hash)) ? version : (FileVersion){0};
    withheld_add(scan, tracked->path);
    return (FileVersion){0};
}

/* NULL if the name is not shared, or nothing has it or had it. */
static Tracked *entry_look(Scan *scan, int folder, const char *path) {
    const char *name = path_base(path);
    if (text_starts_with(name, scan->history->drafts))
        unlinkat(folder, name, 0);
    Tracked *tracked = map_get(scan->tracker->all, bytes_of(path));
    struct stat status = {0};
    bool there = fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    bool shared = tracked && (tracked->shared || (tracked->agreed_local.present &&
                                                  filter_shares_conflict_copy(scan->filter, path)));
    if ((!there && !tracked) || (!shared && !name_is_shared(scan, path)))
        return NULL;
    tracked = tracked ? tracked : tracker_get(scan->tracker, path);
    tracked->shared = tracked->seen = true;
    if (S_ISREG(status.st_mode) && status.st_nlink > 1)
        map_put(scan->aliased, bytes_of(path), scan);
    if (stamp_matches(tracked->stamp, &status))
        return tracked;
    FileVersion version = version_of_status(&status);
    Stamp stamp = version_is(&version, ENTRY_FILE) ? stamp_of(&status) : (Stamp){0};
    AUTO_ARENA Arena *arena = arena_new();
    if (version_is(&version, ENTRY_FILE))
        version = file_read_version(scan, folder, tracked, version);
    else if (version_is(&version, ENTRY_LINK) && failed(link_read(arena, folder, name, &version.target)))
        version = (FileVersion){0};
    tracked_set_local(scan->tracker, tracked, version, version.present ? stamp : (Stamp){0});
    return tracked;
}

/* A workspace path's length bounds the depth. */
static Result folder_look(Scan *scan, int folder, const char *prefix, int64_t *entries) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts names = {0};
    notifier_add(&scan->notifier, folder, prefix);
    TRY(directory_list_at(arena, folder, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        const Tracked *tracked = entry_look(scan, folder, path_join(arena, prefix, names.items[i]));
        if (tracked && ++*entries > scan->files_max)
            return fail(REASON_TOO_LARGE,
                        "it has more than %lld files; choose a smaller one, or use --exclude",
                        (long long)scan->files_max);
        if (!tracked || !version_is(&tracked->local, ENTRY_FOLDER))
            continue;
        AUTO_CLOSE int inner =
            openat(folder, names.items[i], O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (inner >= 0 && faccessat(inner, ".", X_OK, AT_EACCESS) == 0)
            TRY(folder_look(scan, inner, path_join(arena, tracked->path, ""), entries));
    }
    return ok();
}

static void keys_clear(Map *map) {
    for (MapCursor at = {0}; map_next(map, &at);)
        map_remove(map, at.key);
}

static Result look_at_all(Scan *scan) {
    Map *all = scan->tracker->all;
    scan->notifier.complete = false;
    if (map_count(all) > SMALL_FOLDER_ENTRIES)
        notifier_restart(&scan->notifier);
    keys_clear(scan->aliased);
    keys_clear(scan->withheld);
    for (MapCursor at = {0}; map_next(all, &at);)
        ((Tracked *)at.value)->seen = false;
    Result looked = folder_look(scan, scan->history->root, "", &(int64_t){0});
    scan->notifier.complete &= succeeded(looked);
    TRY(in_context(looked, "the shared folder"));
    for (MapCursor at = {0}; map_next(all, &at);)
        if (!((Tracked *)at.value)->seen)
            tracked_set_local(scan->tracker, at.value, (FileVersion){0}, (Stamp){0});
    scan->whole_at = monotonic_ms();
    return ok();
}

Result scan_folder(Scan *scan, bool whole) {
    AUTO_ARENA Arena *arena = arena_new();
    Map *changed = map_new_in(arena);
    if (!notifier_changes(&scan->notifier, changed) || whole ||
        monotonic_ms() - scan->whole_at > WHOLE_LOOK_EVERY_MS)
        return look_at_all(scan);
    for (MapCursor at = {0}; map_next(scan->aliased, &at);)
        map_put(changed, at.key, changed);
    for (MapCursor at = {0}; map_next(changed, &at);) {
        const char *path = text_from(arena, at.key);
        AUTO_CLOSE int folder = -1;
        if (failed(parent_open(scan->history->root, path, false, &folder)))
            return look_at_all(scan);
        const Tracked *tracked = entry_look(scan, folder, path);
        if (tracked && version_is(&tracked->local, ENTRY_FOLDER))
            return look_at_all(scan);
    }
    return ok();
}
