#include "sandbox/supervisor/collect.h"

#include "lib/base/file.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLOCK_BYTES (4 * KIB)

typedef struct {
    Arena *arena;
    const Volume *volume;
    const char *area;
    Collection *collection;
    Texts folders; /* to visit, parents first */
    Map *visited;  /* every path in the upper layer */
    Map *replaced; /* earlier folders that were removed or made anew, which hides all that they held */
    WorkspaceDelta unlocked; /* folders, with the modes that they had */
    bool over_lower;         /* the folder being visited may cover something in the lower layer */
    int64_t bytes;
    int64_t files;
} Walk;

/* Paths here are workspace paths; a volume's descriptors stand for their first part. */
static int open_in(int root, const char *path, int flags) {
    return open_beneath(root, path_in_area(path), flags | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS);
}

static int visible_root(const Volume *volume) {
    return volume->visible >= 0 ? volume->visible : volume->upper;
}

static const WorkspaceEntry *earlier(const Walk *walk, const char *path) {
    return walk->collection->before ? workspace_find(walk->collection->before, path) : NULL;
}

static bool is_change(const Walk *walk, const WorkspaceEntry *entry) {
    const WorkspaceEntry *old = earlier(walk, entry->path);
    if (walk->collection->only_home && !path_in_agent_home(entry->path))
        return false;
    Texts folders = walk->collection->only_folders;
    if (folders.count && !folders_hold(folders, entry->path))
        return false;
    if (walk->collection->salvages)
        return workspace_entry_has_content(entry) &&
               !(old && hash_equal(old->content_hash, entry->content_hash));
    return entry->deleted ? old != NULL : !old || !workspace_entries_equal(old, entry);
}

static bool record(Walk *walk, WorkspaceEntry entry) {
    bool changed = is_change(walk, &entry);
    if (changed)
        PUSH(walk->arena, &walk->collection->changes, entry);
    return changed;
}

static void note_omission(Omissions *omissions, OmissionKind kind, const char *path) {
    if (omissions->count == VIOLATIONS_MAX)
        return;
    omissions->items[omissions->count].kind = kind;
    snprintf(omissions->items[omissions->count++].path, sizeof omissions->items->path, "%s", path);
}

/* Whatever was at that path is gone all the same. */
static void omit(Walk *walk, OmissionKind kind, const char *path) {
    record(walk, (WorkspaceEntry){.path = path, .deleted = true});
    if (walk->collection->again)
        PUSH(walk->arena, &walk->collection->again->strays, path);
    /* An agent's sockets stay where they are while it runs, and are of no use after that. */
    if (kind != OMITTED_SPECIAL || !path_in_agent_home(path))
        note_omission(&walk->collection->omissions, kind, path);
}

static Result read_link(Walk *walk, int upper, WorkspaceEntry entry) {
    char target[WORKSPACE_TARGET_MAX + 1];
    ssize_t size = readlinkat(upper, path_base(entry.path), target, sizeof target);
    if (size < 0)
        return fail_errno("%s", entry.path);
    entry.kind = ENTRY_LINK;
    entry.mode = WORKSPACE_MODE_LINK;
    entry.target = text_from(walk->arena, (Bytes){target, (size_t)size});
    if (failed(workspace_entry_check(&entry)))
        omit(walk, OMITTED_TARGET, entry.path);
    else
        record(walk, entry);
    return ok();
}

/* An unreadable file is given its mode back, since another name may lead to it. */
static Result read_file(int upper, WorkspaceEntry *entry, int pack) {
    const char *name = path_base(entry->path);
    bool locked = !(entry->mode & S_IRUSR);
    if (locked && fchmodat(upper, name, S_IRUSR, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("%s", entry->path);
    AUTO_CLOSE int fd = openat(upper, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || (locked && fchmod(fd, (mode_t)entry->mode) < 0))
        return fail_errno("%s", entry->path);
    Hasher hasher = hasher_new();
    TRY(content_copy(fd, 0, entry->size, pack, &hasher));
    entry->content_hash = hasher_finish(&hasher);
    return ok();
}

/* A session's file that looks as it did is most likely unchanged, so it is hashed before it is packed. */
static Result pack_file(Walk *walk, int upper, const struct stat *status, WorkspaceEntry entry) {
    StatCache *cache = walk->collection->again ? walk->collection->again->cache : NULL;
    int pack = walk->collection->pack;
    bool hashed = cache && stat_cache_find(cache, entry.path, status, &entry.content_hash);
    const WorkspaceEntry *old = cache && !hashed ? earlier(walk, entry.path) : NULL;
    if (old && old->size == entry.size && old->modified_ns == entry.modified_ns) {
        TRY(read_file(upper, &entry, -1));
        hashed = true;
    }
    bool unchanged = hashed && !is_change(walk, &entry);
    if (!hashed || (!unchanged && pack >= 0))
        TRY(read_file(upper, &entry, pack));
    if (cache)
        stat_cache_keep(cache, entry.path, status, entry.content_hash);
    if (unchanged || record(walk, entry) || pack < 0)
        return ok();
    off_t start = lseek(pack, -entry.size, SEEK_CUR);
    return start < 0 || ftruncate(pack, start) < 0 ? fail_errno("packing") : ok();
}

/* It is unlocked through the overlay, which would not notice a change made beneath it. */
static Result note_folder(Walk *walk, int visible, WorkspaceEntry entry) {
    const mode_t needed = S_IRUSR | S_IXUSR;
    if ((entry.mode & needed) != needed) {
        if (fchmodat(visible, path_base(entry.path), needed, AT_SYMLINK_NOFOLLOW) < 0)
            return fail_errno("%s", entry.path);
        PUSH(walk->arena, &walk->unlocked, entry);
    }
    entry.kind = ENTRY_FOLDER;
    record(walk, entry);
    PUSH(walk->arena, &walk->folders, entry.path);
    return ok();
}

static bool may_have_been_folder(const Walk *walk, const char *path) {
    const WorkspaceEntry *old = walk->collection->again ? NULL : earlier(walk, path);
    if (old || walk->volume->lower < 0)
        return old && old->kind == ENTRY_FOLDER;
    AUTO_CLOSE int folder = open_in(walk->volume->lower, path, O_PATH | O_DIRECTORY);
    return folder >= 0 || errno == EACCES;
}

/* An overlay gives a link count of one to a folder through which the lower one shows. */
static bool is_merged(int visible, const char *name, const struct stat *upper) {
    struct stat status;
    return S_ISDIR(upper->st_mode) && upper->st_nlink != 1 &&
           fstatat(visible, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_nlink == 1;
}

static Result leave_out(Walk *walk, const char *path) {
    Collection *collection = walk->collection;
    if (collection->pack < 0) { /* it is enough to know that it is in the way */
        omit(walk, OMITTED_SIZE, path);
        return ok();
    }
    if (collection->again && collection->again->last) {
        note_omission(&collection->omissions, OMITTED_SIZE, path);
        return ok();
    }
    collection->overflowed = true;
    return collection->salvages ? ok()
                                : fail(REASON_QUOTA_EXCEEDED,
                                       "The op wrote more than the %lld bytes or %lld files that %s/ allows. "
                                       "Holes and hard links "
                                       "count in full, and %s did not fit.",
                                       (long long)walk->volume->max_bytes, (long long)walk->volume->max_files,
                                       walk->area, path);
}

static Result visit_entry(Walk *walk, int upper, int visible, const char *path) {
    const Volume *volume = walk->volume;
    struct stat status;
    if (fstatat(upper, path_base(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("%s", path);
    if (failed(workspace_path_check(path))) {
        omit(walk, OMITTED_NAME, path);
        return ok();
    }
    if (!view_shows(walk->collection->view, path)) {
        omit(walk, OMITTED_HOME, path);
        return ok();
    }
    map_put(walk->visited, bytes_of(path), walk);
    if (walk->over_lower && !is_merged(visible, path_base(path), &status) && may_have_been_folder(walk, path))
        map_put(walk->replaced, bytes_of(path), walk);

    WorkspaceEntry entry = {.path = path,
                            .size = S_ISREG(status.st_mode) ? status.st_size : 0,
                            .mode = status.st_mode & WORKSPACE_MODE_BITS,
                            .modified_ns = workspace_time_of(status.st_mtim)};
    Recollection *again = walk->collection->again;
    if (again && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode) ||
                  S_ISCHR(status.st_mode))) {
        again->room.files++;
        if (entry.size <= volume->max_bytes)
            again->room.bytes += S_ISREG(status.st_mode)
                                     ? (entry.size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES
                                     : status.st_blocks * S_BLKSIZE;
    }
    if (S_ISDIR(status.st_mode))
        return note_folder(walk, visible, entry);
    if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) {
        if (S_ISCHR(status.st_mode) && volume->visible >= 0) /* a whiteout */
            record(walk, (WorkspaceEntry){.path = path, .deleted = true});
        else
            omit(walk, OMITTED_SPECIAL, path);
        return ok();
    }
    if (status.st_size > volume->max_bytes - walk->bytes || ++walk->files > volume->max_files)
        return leave_out(walk, path);
    walk->bytes += status.st_size;
    return S_ISLNK(status.st_mode) ? read_link(walk, upper, entry) : pack_file(walk, upper, &status, entry);
}

static Result visit_folder(Walk *walk, const char *path) {
    AUTO_CLOSE int upper = open_in(walk->volume->upper, path, O_PATH | O_DIRECTORY);
    AUTO_CLOSE int visible = open_in(visible_root(walk->volume), path, O_PATH | O_DIRECTORY);
    if (upper < 0 || visible < 0)
        return fail_errno("%s", path);
    struct stat status;
    Recollection *again = walk->collection->again;
    walk->over_lower =
        !again || (walk->volume->lower >= 0 && (fstat(visible, &status) < 0 || status.st_nlink == 1));
    if (again)
        stat_cache_enter(again->cache, visible);
    Texts names;
    TRY(directory_list_at(walk->arena, upper, ".", &names));
    for (size_t i = 0; i < names.count; i++)
        TRY(visit_entry(walk, upper, visible, path_join(walk->arena, path, names.items[i])));
    return ok();
}

static bool lies_beneath_replaced(const Walk *walk, const char *path) {
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (map_get(walk->replaced, (Bytes){path, (size_t)(slash - path)}))
            return true;
    return false;
}

/* What the sandbox saw has the last word. */
static void record_if_gone(Walk *walk, const char *path) {
    if (map_put(walk->visited, bytes_of(path), walk))
        return;
    AUTO_CLOSE int found = open_in(visible_root(walk->volume), path, O_PATH);
    if (found < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
        record(walk, (WorkspaceEntry){.path = path, .deleted = true});
}

/* The upper layer does not name what a replaced folder held, nor what only it had. */
static void find_hidden(Walk *walk) {
    const Collection *collection = walk->collection;
    for (MapCursor at = {0};
         map_count(walk->replaced) > 0 && map_next(workspace_entries(collection->before), &at);) {
        const char *path = ((const WorkspaceEntry *)at.value)->path;
        if (lies_beneath_replaced(walk, path))
            record_if_gone(walk, path);
    }
    for (MapCursor at = {0}; collection->again && map_next(collection->again->written, &at);)
        if (!map_get(walk->visited, at.key))
            record_if_gone(walk, text_from(walk->arena, at.key));
}

static Result lock_again(const Walk *walk) {
    for (size_t i = walk->unlocked.count; i > 0; i--) {
        const WorkspaceEntry *folder = &walk->unlocked.items[i - 1];
        AUTO_CLOSE int fd = open_in(visible_root(walk->volume), folder->path, O_RDONLY | O_DIRECTORY);
        if (fd < 0 || fchmod(fd, (mode_t)folder->mode) < 0)
            return fail_errno("%s", folder->path);
    }
    return ok();
}

Result collect_volume(Arena *arena, const Volume *volume, const char *area, Collection *collection) {
    Walk walk = {.arena = arena,
                 .volume = volume,
                 .area = area,
                 .collection = collection,
                 .visited = map_new_in(arena),
                 .replaced = map_new_in(arena)};
    struct stat root;
    if (fstat(visible_root(volume), &root) < 0 ||
        ((root.st_mode & ALLPERMS) != 0755 && fchmod(visible_root(volume), 0755) < 0))
        return fail_errno("%s", area);
    if (volume_is_copy(volume))
        map_put(walk.replaced, bytes_of(area), &walk);
    PUSH(arena, &walk.folders, area);
    Result walked = ok();
    for (size_t i = 0; i < walk.folders.count && succeeded(walked); i++)
        walked = visit_folder(&walk, walk.folders.items[i]);
    if (succeeded(walked))
        find_hidden(&walk);
    if (collection->again)
        TRY(lock_again(&walk));
    return walked;
}
