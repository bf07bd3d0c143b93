#include "sandbox/supervisor/tree.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/shell/content.h"
#include "sandbox/supervisor/child_task.h"
#include "sandbox/supervisor/layout.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A change within these is written in place. A child task would add 0.6 ms to each op that follows a write.
 */
#define LIGHT_FILES_MAX 8
#define LIGHT_BYTES_MAX (256 * KIB)
/* Of the files that a new tree has in common with its donor. */
#define COPIED_FILE_MAX (16 * MIB)
#define COPIED_TOTAL_MAX (256 * MIB)

typedef struct {
    const TreeChange *change;
    int64_t copied_file_max;
} Writing;

const char *const area_names[] = {[AREA_NONE] = "",     [AREA_INPUT] = "input", [AREA_OUTPUT] = "output",
                                  [AREA_LOGS] = "logs", [AREA_STATE] = "state", [AREA_TMP] = "tmp"};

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

Result tree_new(Host *host, WorkspaceTree **made) {
    Arena *arena = arena_new();
    WorkspaceTree *tree = NEW(arena, WorkspaceTree);
    *tree = (WorkspaceTree){.arena = arena,
                            .host = host,
                            .name = host_new_name(arena, host, "tree"),
                            .folder = -1,
                            .workspace = workspace_new()};
    Result result = folder_make_owned(host->work, tree->name, host->users.keeper);
    tree->folder = openat(host->work, tree->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (succeeded(result) && tree->folder < 0)
        result = fail_errno("opening a workspace");
    if (failed(result))
        tree_free(tree);
    else
        *made = tree;
    return result;
}

void tree_free(void *context) {
    WorkspaceTree *tree = context;
    const Host *host = tree->host;
    fd_close(&tree->folder);
    workspace_free(tree->workspace);
    log_failure(child_task_remove(host->loop, host->users.keeper, host->work, tree->name),
                "removing a workspace");
    arena_free(tree->arena);
}

bool tree_has(const WorkspaceTree *tree, const WorkspaceEntry *entry) {
    const WorkspaceEntry *own = tree ? workspace_find(tree->workspace, entry->path) : NULL;
    return own && !entry->deleted && workspace_entries_equal(own, entry);
}

bool tree_lends(const WorkspaceTree *tree, const WorkspaceEntry *entry) {
    if (!tree_has(tree, entry))
        return false;
    const char *path = entry->path;
    for (const char *slash = strchr(path, '/'); (slash = strchr(slash + 1, '/'));) {
        const WorkspaceEntry *folder =
            map_get(workspace_entries(tree->workspace), (Bytes){path, (size_t)(slash - path)});
        if (folder && !(folder->mode & S_IXUSR))
            return false;
    }
    return true;
}

/* Programs notice a second link: gzip refuses such a file, and vim will not save it, since an overlay gives
 * it another inode when it is opened. So a file that may be written is linked only if a copy would cost much,
 * or cannot be made. */
static bool is_linked(const WorkspaceEntry *entry, int64_t copied_file_max) {
    return text_starts_with(entry->path, "input/") || entry->size > copied_file_max ||
           !(entry->mode & S_IRUSR);
}

/* Ops that overlap each have a tree, so what one costs is bounded. The smallest files come first. */
static int64_t largest_to_copy(WorkspaceDelta additions) {
    for (int64_t largest = COPIED_FILE_MAX;; largest /= 2) {
        int64_t total = 0;
        for (size_t i = 0; i < additions.count; i++)
            total += is_linked(&additions.items[i], largest) ? 0 : additions.items[i].size;
        if (total <= COPIED_TOTAL_MAX)
            return largest;
    }
}

static Result file_copy_from(const WorkspaceTree *donor, const WorkspaceEntry *entry, int fd) {
    AUTO_CLOSE int from = openat(donor->folder, entry->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (from < 0)
        return fail_errno("%s", entry->path);
    TRY(content_copy(from, 0, entry->size, fd, NULL));
    content_note_hash(fd, entry->content_hash);
    return ok();
}

/* Equal files at two paths are two files, since programs notice shared inodes. */
static Result write_file(const void *context, const WorkspaceEntry *entry, int folder) {
    const Writing *writing = context;
    const TreeChange *change = writing->change;
    const char *name = path_base(entry->path);
    bool lent = tree_lends(change->donor, entry);
    if (lent && is_linked(entry, writing->copied_file_max))
        return linkat(change->donor->folder, entry->path, folder, name, 0) < 0 ? fail_errno("%s", entry->path)
                                                                               : ok();
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("%s", entry->path);
    if (lent)
        return file_copy_from(change->donor, entry, fd);
    const BlobSource *source = map_get(change->sources, hash_bytes(&entry->content_hash));
    Hasher hasher = hasher_new();
    if (source)
        TRY(content_copy(source->file, source->offset, entry->size, fd, &hasher));
    if (!hash_equal(hasher_finish(&hasher), entry->content_hash))
        return fail(REASON_HASH_MISMATCH, "The bytes sent for %s do not match its hash.", entry->path);
    content_note_hash(fd, entry->content_hash);
    return ok();
}

static Result write_all(void *layout) {
    return layout_write(layout);
}

/* Returns how many bytes come and go. */
static int64_t plan_layout(Arena *arena, const WorkspaceTree *tree, WorkspaceDelta delta, Layout *layout) {
    int64_t bytes = 0;
    for (size_t i = 0; i < delta.count; i++) {
        const WorkspaceEntry *entry = &delta.items[i];
        if (tree_has(tree, entry))
            continue;
        const WorkspaceEntry *old = workspace_find(tree->workspace, entry->path);
        if (old)
            PUSH(arena, &layout->removals, (WorkspaceEntry){.path = entry->path, .kind = old->kind});
        if (!entry->deleted)
            PUSH(arena, &layout->additions, *entry);
        bytes += (old ? old->size : 0) + (entry->deleted ? 0 : entry->size);
    }
    return bytes;
}

Result tree_change(WorkspaceTree *tree, const TreeChange *change) {
    AUTO_ARENA Arena *arena = arena_new();
    Writing writing = {change};
    Layout layout = {.root = tree->folder,
                     .owner = tree->host->users.keeper,
                     .outcome = tree->workspace,
                     .make_file = write_file,
                     .context = &writing};
    int64_t bytes = plan_layout(arena, tree, change->delta, &layout);
    writing.copied_file_max = change->donor ? largest_to_copy(layout.additions) : 0;
    tree->hash = (Hash){0};
    TRY(workspace_apply(tree->workspace, change->delta, change->outcome));
    ChildTaskPlan plan = {.function = write_all,
                          .context = &layout,
                          .uid = layout.owner,
                          .fds = {tree->folder, change->source_files[0], change->source_files[1],
                                  change->donor ? change->donor->folder : -1}};
    bool light =
        layout.removals.count + layout.additions.count <= LIGHT_FILES_MAX && bytes <= LIGHT_BYTES_MAX;
    TRY(light ? layout_write(&layout) : child_task_run(tree->host->loop, &plan));
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        tree->occupied[area] = !folder_is_empty(tree->folder, area_names[area]);
    tree->hash = change->outcome;
    return ok();
}
