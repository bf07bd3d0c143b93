#include "sandbox/supervisor/layout.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "sandbox/supervisor/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The folders in which, or to which, something happens. */
typedef struct {
    Texts paths; /* sorted, so parents come first */
    Map *known;
    Map *needed; /* those that are added, or that something is added beneath */
} Folders;

const char *path_in_area(const char *path) {
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : ".";
}

static const char *from_root(const Layout *layout, const char *path) {
    return layout->root_is_area ? path_in_area(path) : path;
}

static const char *name_of(const Layout *layout, const char *path) {
    return path_base(from_root(layout, path));
}

static int open_parent(const Layout *layout, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    return open_beneath(layout->root, path_directory(arena, from_root(layout, path)), O_PATH | O_DIRECTORY, 0,
                        RESOLVE_NO_SYMLINKS);
}

/* The parent of the folder at this path, or -1 if there is no such folder. */
static int find_folder(const Layout *layout, const char *path, struct stat *status) {
    AUTO_CLOSE int parent = open_parent(layout, path);
    bool found = fstatat(parent, name_of(layout, path), status, AT_SYMLINK_NOFOLLOW) == 0;
    return found && S_ISDIR(status->st_mode) ? fd_take(&parent) : -1;
}

static void note_folders(Arena *arena, WorkspaceDelta entries, Map *noted, Folders *folders) {
    for (size_t i = 0; i < entries.count; i++) {
        const char *path = entries.items[i].path;
        const char *end = entries.items[i].kind == ENTRY_FOLDER ? strchr(path, '\0') : strrchr(path, '/');
        for (; end; end = memrchr(path, '/', (size_t)(end - path))) {
            Bytes folder = {path, (size_t)(end - path)};
            if (map_put(noted, folder, folders))
                break;
            if (!map_put(folders->known, folder, folders))
                PUSH(arena, &folders->paths, text_from(arena, folder));
        }
    }
}

static int set_mode(const Layout *layout, int parent, const char *path, mode_t mode) {
    return fchmodat(parent, name_of(layout, path), mode, layout->exposed ? AT_SYMLINK_NOFOLLOW : 0);
}

static Result unlock(const Layout *layout, const char *path) {
    struct stat status;
    AUTO_CLOSE int parent = find_folder(layout, path, &status);
    if (parent >= 0 && (status.st_mode & S_IRWXU) != S_IRWXU && set_mode(layout, parent, path, S_IRWXU) < 0)
        return fail_errno("%s", path);
    return ok();
}

static Result remove_entry(const Layout *layout, const WorkspaceEntry *entry) {
    if (entry->kind == ENTRY_FOLDER)
        return ok();
    AUTO_CLOSE int parent = open_parent(layout, entry->path);
    return parent < 0 || unlinkat(parent, path_base(entry->path), 0) < 0
               ? fail_errno("removing %s", entry->path)
               : ok();
}

/* Without an entry, a folder lasts only while it holds something, unless it is an area that a sandbox has. */
static Result prune(const Layout *layout, const Folders *folders, const char *path) {
    const WorkspaceEntry *entry = workspace_find(layout->outcome, path);
    if ((entry && entry->kind == ENTRY_FOLDER) || map_get(folders->needed, bytes_of(path)) ||
        (layout->exposed && !strchr(path, '/')))
        return ok();
    AUTO_CLOSE int parent = find_folder(layout, path, &(struct stat){0});
    if (parent >= 0 && unlinkat(parent, name_of(layout, path), AT_REMOVEDIR) < 0 && errno != ENOTEMPTY)
        return fail_errno("removing %s", path);
    return ok();
}

static Result make_folder(const Layout *layout, const char *path) {
    AUTO_CLOSE int parent = open_parent(layout, path);
    return parent < 0 || (mkdirat(parent, name_of(layout, path), S_IRWXU) < 0 && errno != EEXIST)
               ? fail_errno("making %s", path)
               : ok();
}

static Result stamp(const Layout *layout, int parent, const WorkspaceEntry *entry) {
    const char *name = name_of(layout, entry->path);
    struct timespec time = time_ns_split(entry->modified_ns);
    if ((layout->owner != geteuid() &&
         fchownat(parent, name, layout->owner, group_of(layout->owner), AT_SYMLINK_NOFOLLOW) < 0) ||
        utimensat(parent, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) < 0 ||
        (entry->kind != ENTRY_LINK && set_mode(layout, parent, entry->path, (mode_t)entry->mode) < 0))
        return fail_errno("%s", entry->path);
    return ok();
}

static Result add_entry(const Layout *layout, const WorkspaceEntry *entry) {
    if (entry->kind == ENTRY_FOLDER)
        return ok();
    AUTO_CLOSE int parent = open_parent(layout, entry->path);
    if (parent < 0 ||
        (entry->kind == ENTRY_LINK && symlinkat(entry->target, parent, path_base(entry->path)) < 0))
        return fail_errno("%s", entry->path);
    if (entry->kind == ENTRY_FILE)
        TRY(layout->make_file(layout->context, entry, parent));
    return stamp(layout, parent, entry);
}

static Result settle(const Layout *layout, const char *path) {
    const WorkspaceEntry *entry = workspace_find(layout->outcome, path);
    WorkspaceEntry implied = {
        .path = path, .kind = ENTRY_FOLDER, .mode = WORKSPACE_MODE_FOLDER, .modified_ns = WORKSPACE_UNDATED};
    AUTO_CLOSE int parent = find_folder(layout, path, &(struct stat){0});
    return parent < 0 ? ok() : stamp(layout, parent, entry ? entry : &implied);
}

Result layout_write(const Layout *layout) {
    AUTO_ARENA Arena *arena = arena_new();
    Folders folders = {.known = map_new_in(arena), .needed = map_new_in(arena)};
    note_folders(arena, layout->removals, map_new_in(arena), &folders);
    note_folders(arena, layout->additions, folders.needed, &folders);
    Texts paths = folders.paths;
    texts_sort(paths);

    for (size_t i = 0; i < paths.count; i++)
        TRY(unlock(layout, paths.items[i]));
    for (size_t i = 0; i < layout->removals.count; i++)
        TRY(remove_entry(layout, &layout->removals.items[i]));
    for (size_t i = paths.count; i > 0; i--)
        TRY(prune(layout, &folders, paths.items[i - 1]));
    for (size_t i = 0; i < paths.count; i++)
        if (map_get(folders.needed, bytes_of(paths.items[i])))
            TRY(make_folder(layout, paths.items[i]));
    for (size_t i = 0; i < layout->additions.count; i++)
        TRY(add_entry(layout, &layout->additions.items[i]));
    for (size_t i = paths.count; i > 0; i--)
        TRY(settle(layout, paths.items[i - 1]));
    return ok();
}
