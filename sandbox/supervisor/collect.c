#include "sandbox/supervisor/collect.h"

#include "base/file.h"
#include "sandbox/shell/content.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    Arena *arena;
    const Volume *volume;
    const char *area;
    Collection *collection;
    Texts folders; /* still to visit */
    int64_t bytes;
    int64_t files;
    size_t kept; /* of the entries of the folder being visited */
    size_t omitted;
} Walk;

/* Paths here are workspace paths; a volume's descriptors stand for their first part. */
static int open_folder(int root, const char *path) {
    const char *slash = strchr(path, '/');
    return open_beneath(root, slash ? slash + 1 : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0,
                        RESOLVE_NO_SYMLINKS);
}

static const WorkspaceEntry *earlier(const Walk *walk, const char *path) {
    return walk->collection->before ? workspace_find(walk->collection->before, path) : NULL;
}

static void omit(Walk *walk, OmissionKind kind, const char *path) {
    Omissions *omissions = &walk->collection->omissions;
    walk->omitted++;
    if (omissions->count == VIOLATIONS_MAX)
        return;
    omissions->items[omissions->count].kind = kind;
    snprintf(omissions->items[omissions->count++].path, sizeof omissions->items->path, "%s", path);
}

/* Records the removal of the file that was at this path, or of every file that was beneath it. */
static Result remove_earlier(Walk *walk, const char *path) {
    Texts pending = {0};
    PUSH(walk->arena, &pending, path);
    while (walk->volume->lower >= 0 && pending.count > 0) {
        const char *next = POP(walk->arena, &pending);
        if (earlier(walk, next)) {
            PUSH(walk->arena, &walk->collection->changes, (WorkspaceEntry){.path = next, .deleted = true});
            continue;
        }
        AUTO_CLOSE int folder = open_folder(walk->volume->lower, next);
        Texts names = {0};
        if (folder >= 0)
            TRY(directory_list_at(walk->arena, folder, ".", &names));
        const char *mark = path_join(walk->arena, next, WORKSPACE_FOLDER_MARK);
        if (earlier(walk, mark))
            PUSH(walk->arena, &pending, mark);
        for (size_t i = 0; i < names.count; i++)
            PUSH(walk->arena, &pending, path_join(walk->arena, next, names.items[i]));
    }
    return ok();
}

static Result pack_file(Walk *walk, int folder, const char *path, const struct stat *status) {
    const Volume *volume = walk->volume;
    if (status->st_size > volume->max_bytes - walk->bytes || ++walk->files > volume->max_files)
        return fail(REASON_QUOTA_EXCEEDED,
                    "The op wrote more than the %lld bytes or %lld files that %s/ allows.",
                    (long long)volume->max_bytes, (long long)volume->max_files, walk->area);
    walk->bytes += status->st_size;
    AUTO_CLOSE int fd = openat(folder, path_base(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("%s", path);
    int pack = walk->collection->pack;
    off_t start = lseek(pack, 0, SEEK_CUR);
    Hasher hasher = hasher_new();
    TRY(content_copy(fd, 0, status->st_size, pack, &hasher));
    WorkspaceEntry entry = {path, hasher_finish(&hasher), status->st_size,
                            status->st_mode & S_IXUSR ? WORKSPACE_MODE_EXECUTABLE : WORKSPACE_MODE_FILE};
    const WorkspaceEntry *old = earlier(walk, path);
    if (old && hash_equal(old->content_hash, entry.content_hash) && old->mode == entry.mode)
        return ftruncate(pack, start) < 0 || lseek(pack, start, SEEK_SET) < 0 ? fail_errno("packing") : ok();
    PUSH(walk->arena, &walk->collection->changes, entry);
    return old ? ok() : remove_earlier(walk, path);
}

/* Permissions are restored through the overlay, which would not notice a change made beneath it. */
static Result visit_entry(Walk *walk, int upper, int visible, const char *path) {
    const char *name = path_base(path);
    struct stat status;
    if (fstatat(upper, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("%s", path);
    if (failed(workspace_path_check(path)) || workspace_is_folder_mark(path)) {
        omit(walk, OMITTED_NAME, path);
        return ok();
    }
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
        bool whiteout = S_ISCHR(status.st_mode) && walk->volume->visible >= 0;
        if (!whiteout)
            omit(walk, S_ISLNK(status.st_mode) ? OMITTED_LINK : OMITTED_SPECIAL, path);
        return remove_earlier(walk, path);
    }
    walk->kept++;
    mode_t needed = S_ISDIR(status.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((status.st_mode & needed) != needed &&
        fchmodat(visible, name, (status.st_mode & 0777) | needed, 0) < 0)
        return fail_errno("%s", path);
    if (S_ISREG(status.st_mode))
        return pack_file(walk, upper, path, &status);
    PUSH(walk->arena, &walk->folders, path);
    return earlier(walk, path) ? remove_earlier(walk, path) : ok();
}

static bool holds(int folder, const char *name) {
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

/* A folder that was removed and made again hides all of its earlier entries, and any other hides none: the
 * first that the upper layer does not mention tells which. */
static Result find_hidden(Walk *walk, int upper, int visible, const char *path) {
    bool hides_none = !strchr(path, '/') && !volume_is_copy(walk->volume);
    AUTO_CLOSE int lower =
        hides_none || walk->volume->lower < 0 ? -1 : open_folder(walk->volume->lower, path);
    Texts names = {0};
    if (lower >= 0)
        TRY(directory_list_at(walk->arena, lower, ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        if (holds(upper, names.items[i]))
            continue;
        if (holds(visible, names.items[i]))
            break;
        TRY(remove_earlier(walk, path_join(walk->arena, path, names.items[i])));
    }
    return ok();
}

static Result mark_if_empty(Walk *walk, int visible, const char *path) {
    const char *mark = path_join(walk->arena, path, WORKSPACE_FOLDER_MARK);
    if (walk->kept > 0 || !strchr(path, '/') || earlier(walk, mark) || failed(workspace_path_check(mark)))
        return ok();
    Texts names;
    TRY(directory_list_at(walk->arena, visible, ".", &names));
    if (names.count == walk->omitted)
        PUSH(walk->arena, &walk->collection->changes,
             (WorkspaceEntry){mark, hash_of(BYTES("")), 0, WORKSPACE_MODE_FILE});
    return ok();
}

static int visible_root(const Volume *volume) {
    return volume->visible >= 0 ? volume->visible : volume->upper;
}

static Result visit_folder(Walk *walk, const char *path) {
    AUTO_CLOSE int upper = open_folder(walk->volume->upper, path);
    AUTO_CLOSE int visible = open_folder(visible_root(walk->volume), path);
    if (upper < 0 || visible < 0)
        return fail_errno("%s", path);
    Texts names;
    TRY(directory_list_at(walk->arena, upper, ".", &names));
    walk->kept = walk->omitted = 0;
    for (size_t i = 0; i < names.count; i++)
        TRY(visit_entry(walk, upper, visible, path_join(walk->arena, path, names.items[i])));
    TRY(mark_if_empty(walk, visible, path));
    return find_hidden(walk, upper, visible, path);
}

Result collect_volume(Arena *arena, const Volume *volume, const char *area, Collection *collection) {
    Walk walk = {.arena = arena, .volume = volume, .area = area, .collection = collection};
    if (fchmod(visible_root(volume), 0755) < 0)
        return fail_errno("%s", area);
    PUSH(arena, &walk.folders, area);
    for (size_t i = 0; i < walk.folders.count; i++)
        TRY(visit_folder(&walk, walk.folders.items[i]));
    return ok();
}
