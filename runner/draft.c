#include "runner/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

Result parent_open(int root, const char *path, bool make, int *parent) {
    AUTO_ARENA Arena *arena = arena_new();
    *parent = open_beneath(root, path_directory(arena, path), O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    if (*parent >= 0)
        return ok();
    AUTO_CLOSE int folder = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (const char *rest = path, *slash; folder >= 0 && (slash = strchr(rest, '/')); rest = slash + 1) {
        const char *name = text_from(arena, (Bytes){rest, (size_t)(slash - rest)});
        if (make && mkdirat(folder, name, 0777) < 0 && errno != EEXIST)
            return fail_errno("cannot make the folder of %s", path);
        int next = open_beneath(folder, name, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
        fd_close(&folder);
        folder = next;
    }
    if (folder < 0 && (errno == ELOOP || errno == ENOTDIR || errno == EXDEV))
        return fail(REASON_PATH_NOT_WRITABLE, "a link or a file is in the way of %s", path);
    if (folder < 0)
        return fail_errno("cannot open the folder of %s", path);
    *parent = fd_take(&folder);
    return ok();
}

Result rename_unless_taken(int from_folder, const char *from, int to_folder, const char *to) {
    if (renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE) == 0)
        return ok();
    /* Network file systems lack the flag. */
    if (errno == EINVAL && linkat(from_folder, from, to_folder, to, 0) == 0 &&
        unlinkat(from_folder, from, 0) == 0)
        return ok();
    return errno == EEXIST ? fail(REASON_CONFLICT, "%s exists", to) : fail_to_change("cannot write it");
}

Result folder_stamp(int root, const char *path, const FileVersion *version) {
    AUTO_CLOSE int fd = open_beneath(root, path, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    return in_context(fd < 0 ? fail_errno("cannot open it") : version_stamp_on(fd, version), "%s", path);
}

Result draft_open(Arena *arena, int root, const char *path, Draft *draft) {
    TRY(parent_open(root, path, true, &draft->parent));
    const char *hidden_name = new_id(arena, DRAFT_PREFIX);
    draft->fd = openat(draft->parent, hidden_name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft->fd < 0)
        return fail_errno("cannot write %s", path);
    draft->name = path_base(path);
    draft->hidden_name = hidden_name;
    return ok();
}

Result draft_place(Draft *draft) {
    if (renameat(draft->parent, draft->hidden_name, draft->parent, draft->name) < 0)
        return fail_errno("cannot write %s", draft->name);
    draft->hidden_name = NULL;
    return ok();
}

void draft_discard(Draft *draft) {
    if (draft->hidden_name)
        unlinkat(draft->parent, draft->hidden_name, 0);
    fd_close(&draft->fd);
    fd_close(&draft->parent);
}
