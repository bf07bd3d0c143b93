#include "runner/workdir/scan.h"

#include "base/clock.h"
#include "runner/workdir/history.h"
#include "wire/workspace.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file system's clock may tick this coarsely, so a file this young can change again under the same stamp.
 */
enum { SETTLING_MS = 2000, SNIFF_SIZE = 1024, NS_PER_MS = 1000000 };

bool version_equal(Version left, Version right) {
    return hash_equal(left.hash, right.hash) && left.executable == right.executable;
}

Tracked *scan_track(Scan *scan, const char *path) {
    Tracked *tracked = map_get(scan->tracked, bytes_of(path));
    if (tracked)
        return tracked;
    size_t size = strlen(path) + 1;
    tracked = allocate(sizeof *tracked + size);
    tracked->path = memcpy(tracked + 1, path, size);
    map_put(scan->tracked, bytes_of(path), tracked);
    return tracked;
}

static Stamp stamp_of(const struct stat *status) {
    return (Stamp){status->st_ino, status->st_size,
                   status->st_ctim.tv_sec * SECOND_MS * NS_PER_MS + status->st_ctim.tv_nsec};
}

bool scan_shares_content(const Scan *scan, const char *path, int fd) {
    char start[SNIFF_SIZE];
    ssize_t got = pread(fd, start, sizeof start, 0);
    return got >= 0 && !filter_hides_content(&scan->filter, path, (Bytes){start, (size_t)got});
}

static void file_look(Scan *scan, int folder, const char *path, const struct stat *status) {
    Tracked *tracked = scan_track(scan, path);
    Stamp stamp = stamp_of(status);
    tracked->seen = true;
    if (memcmp(&stamp, &tracked->stamp, sizeof stamp) == 0)
        return;
    tracked->stamp = wall_ms() - stamp.changed_ns / NS_PER_MS > SETTLING_MS ? stamp : (Stamp){0};
    tracked->local = (Version){0};
    AUTO_CLOSE int fd = openat(folder, path_base(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    Hash hash;
    if (fd >= 0 && scan_shares_content(scan, path, fd) && succeeded(content_hash(fd, -1, &hash)))
        tracked->local = (Version){hash, status->st_mode & S_IXUSR};
}

/* Matching patterns costs more than a stat, so a file that has passed once is not asked about again. */
static bool is_shared(Scan *scan, const char *path) {
    const Tracked *tracked = map_get(scan->tracked, bytes_of(path));
    if (tracked && tracked->stamp.inode)
        return true;
    AUTO_ARENA Arena *arena = arena_new();
    const char *written = text_format(arena, "output/%s", path);
    const char *spelled = NULL;
    return !workspace_is_folder_mark(path) && filter_shares(&scan->filter, path) &&
           succeeded(workspace_file_path(arena, written, &spelled)) && text_equal(written, spelled);
}

/* A folder needs a mark once it is empty, and keeps it for as long as the workspace does. */
static void mark_look(Scan *scan, const char *path, bool empty) {
    Tracked *mark = empty ? scan_track(scan, path) : map_get(scan->tracked, bytes_of(path));
    if (!mark)
        return;
    mark->seen = empty || hash_present(mark->agreed.hash) || hash_present(mark->remote.hash);
    mark->local = (Version){hash_of(BYTES(""))};
}

/* A workspace path's length bounds the depth. */
static Result folder_look(Scan *scan, int folder, const char *prefix, size_t *files) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts names = {0};
    TRY(directory_list_at(arena, folder, ".", &names));
    if (*prefix)
        mark_look(scan, text_format(arena, "%s" WORKSPACE_FOLDER_MARK, prefix), names.count == 0);
    for (size_t i = 0; i < names.count; i++) {
        const char *path = text_format(arena, "%s%s", prefix, names.items[i]);
        struct stat status;
        if (!is_shared(scan, path) || fstatat(folder, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISREG(status.st_mode) && (int64_t)++ * files > scan->files_max)
            return fail(REASON_TOO_LARGE,
                        "it has more than %lld files; choose a smaller one, or use --exclude",
                        (long long)scan->files_max);
        if (S_ISREG(status.st_mode))
            file_look(scan, folder, path, &status);
        if (!S_ISDIR(status.st_mode))
            continue;
        AUTO_CLOSE int inner =
            openat(folder, names.items[i], O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (inner >= 0)
            TRY(folder_look(scan, inner, text_format(arena, "%s/", path), files));
    }
    return ok();
}

Result scan_folder(Scan *scan) {
    for (MapCursor at = {0}; map_next(scan->tracked, &at);)
        ((Tracked *)at.value)->seen = false;
    size_t files = 0;
    TRY(in_context(folder_look(scan, scan->root, "", &files), "the shared folder"));
    for (MapCursor at = {0}; map_next(scan->tracked, &at);) {
        Tracked *tracked = at.value;
        if (!tracked->seen) {
            tracked->local = (Version){0};
            tracked->stamp = (Stamp){0};
        }
    }
    return ok();
}
