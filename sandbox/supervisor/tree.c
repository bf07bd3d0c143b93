#include "sandbox/supervisor/tree.h"

#include "base/file.h"
#include "base/log.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/chore.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A change within these costs less than starting a chore for it. */
#define LIGHT_FILES_MAX 8
#define LIGHT_BYTES_MAX (256 * KIB)

const char *const area_names[] = {"", "input", "output", "logs", "state", "tmp"};

typedef struct {
    const Tree *tree;
    const TreeChange *change;
    uid_t keeper;
    Texts removals;
    WorkspaceDelta files;
    int64_t bytes;
} Writing;

bool folder_is_empty(int parent, const char *name) {
    AUTO_CLOSE int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return errno == ENOENT;
    struct dirent64 entries[2];
    ssize_t size;
    while ((size = getdents64(folder, entries, sizeof entries)) > 0)
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)((const char *)entries + at);
            if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
                return false;
            at += entry->d_reclen;
        }
    return size == 0;
}

Result tree_new(Host *host, Tree **made) {
    Arena *arena = arena_new();
    Tree *tree = NEW(arena, Tree);
    *tree = (Tree){arena, host_new_name(arena, host, "tree"), -1, workspace_new()};
    Result result = folder_make_owned(host->work, tree->name, host->users.keeper);
    tree->folder = openat(host->work, tree->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (succeeded(result) && tree->folder < 0)
        result = fail_errno("opening a workspace");
    if (failed(result))
        tree_free(host, tree);
    else
        *made = tree;
    return result;
}

void tree_free(Host *host, Tree *tree) {
    fd_close(&tree->folder);
    workspace_free(tree->workspace);
    log_failure(chore_remove(host->loop, host->users.keeper, host->work, tree->name), "removing a workspace");
    arena_free(tree->arena);
}

bool tree_has(const Tree *tree, const WorkspaceEntry *entry) {
    const WorkspaceEntry *own = tree ? workspace_find(tree->workspace, entry->path) : NULL;
    return own && !entry->deleted && hash_equal(own->content_hash, entry->content_hash) &&
           own->size == entry->size && own->mode == entry->mode;
}

/* Takes with it the folders that this leaves empty and unmarked. The tree's map is already the new one. */
static Result remove_file(const Tree *tree, const char *path) {
    if (!workspace_is_folder_mark(path) && unlinkat(tree->folder, path, 0) < 0)
        return fail_errno("removing %s", path);
    AUTO_ARENA Arena *arena = arena_new();
    char *parent = text_copy(arena, path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        if (!strchr(parent, '/') ||
            workspace_find(tree->workspace, path_join(arena, parent, WORKSPACE_FOLDER_MARK)) ||
            (unlinkat(tree->folder, parent, AT_REMOVEDIR) < 0 && errno != ENOENT))
            break;
    }
    return ok();
}

static Result make_parents(const Writing *writing, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    int folder = writing->tree->folder;
    if (faccessat(folder, path_directory(arena, path), F_OK, 0) == 0)
        return ok();
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *parent = text_from(arena, (Bytes){path, (size_t)(slash - path)});
        if (faccessat(folder, parent, F_OK, 0) < 0)
            TRY(folder_make_owned(folder, parent, writing->keeper));
    }
    return ok();
}

/* Equal files at two paths are two files, since programs notice shared inodes. */
static Result write_file(const Writing *writing, const WorkspaceEntry *entry) {
    int folder = writing->tree->folder;
    const Tree *donor = writing->change->donor;
    TRY(make_parents(writing, entry->path));
    if (workspace_is_folder_mark(entry->path))
        return ok();
    if (tree_has(donor, entry))
        return linkat(donor->folder, entry->path, folder, entry->path, 0) < 0 ? fail_errno("%s", entry->path)
                                                                              : ok();
    AUTO_CLOSE int fd =
        openat(folder, entry->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, (mode_t)entry->mode);
    if (fd < 0 || fchown(fd, writing->keeper, group_of(writing->keeper)) < 0)
        return fail_errno("%s", entry->path);
    const Source *source = map_get(writing->change->sources, hash_bytes(&entry->content_hash));
    Hasher hasher = hasher_new();
    if (source)
        TRY(content_copy(source->file, source->offset, entry->size, fd, &hasher));
    if (!hash_equal(hasher_finish(&hasher), entry->content_hash))
        return fail(REASON_HASH_MISMATCH, "The bytes sent for %s do not match its hash.", entry->path);
    content_note_hash(fd, entry->content_hash);
    return ok();
}

static Result write_all(void *context) {
    const Writing *writing = context;
    for (size_t i = 0; i < writing->removals.count; i++)
        TRY(remove_file(writing->tree, writing->removals.items[i]));
    for (size_t i = 0; i < writing->files.count; i++)
        TRY(write_file(writing, &writing->files.items[i]));
    return ok();
}

static void plan_writing(Arena *arena, Writing *writing) {
    WorkspaceDelta delta = writing->change->delta;
    for (size_t i = 0; i < delta.count; i++) {
        const WorkspaceEntry *entry = &delta.items[i];
        if (tree_has(writing->tree, entry))
            continue;
        const WorkspaceEntry *old = workspace_find(writing->tree->workspace, entry->path);
        if (old)
            PUSH(arena, &writing->removals, entry->path);
        if (!entry->deleted)
            PUSH(arena, &writing->files, *entry);
        writing->bytes += (old ? old->size : 0) + (entry->deleted ? 0 : entry->size);
    }
}

Result tree_change(Host *host, Tree *tree, const TreeChange *change) {
    AUTO_ARENA Arena *arena = arena_new();
    Writing writing = {.tree = tree, .change = change, .keeper = host->users.keeper};
    plan_writing(arena, &writing);
    tree->hash = (Hash){0};
    TRY(workspace_apply(tree->workspace, change->delta, change->outcome));
    ChorePlan plan = {write_all,
                      &writing,
                      writing.keeper,
                      {tree->folder, change->source_files[0], change->source_files[1],
                       change->donor ? change->donor->folder : -1}};
    bool light =
        writing.removals.count + writing.files.count <= LIGHT_FILES_MAX && writing.bytes <= LIGHT_BYTES_MAX;
    TRY(light ? write_all(&writing) : chore_run(host->loop, &plan));
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        tree->occupied[area] = !folder_is_empty(tree->folder, area_names[area]);
    tree->hash = change->outcome;
    return ok();
}
