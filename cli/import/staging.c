#include "cli/import/staging.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static Result stage(const char *staged, const char *path, Bytes content) {
    AUTO_CLOSE int fd = open(staged, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    struct stat former;
    if (fd < 0 || (stat(path, &former) == 0 && fchmod(fd, former.st_mode & 0777) < 0))
        return fail_errno("cannot write %s", path);
    TRY(in_context(fd_write_all(fd, content), "%s", path));
    /* Only a hint: with every write under way, a thousand files share a few of the journal's commits. */
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return ok();
}

static Result make_durable(const char *staged, const char *path) {
    AUTO_CLOSE int fd = open(staged, O_RDONLY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? fail_errno("cannot write %s", path) : ok();
}

static Result commit(Arena *arena, const char *folder, const char *hidden, StagedFiles files) {
    Texts staged = {0}, paths = {0};
    TRY(directory_make(hidden, 0777));
    for (size_t i = 0; i < files.count; i++) {
        PUSH(arena, &staged, text_format(arena, "%s/%zu", hidden, i));
        PUSH(arena, &paths, path_join(arena, folder, files.items[i].path));
        if (files.items[i].content.data)
            TRY(stage(staged.items[i], paths.items[i], files.items[i].content));
    }
    for (size_t i = 0; i < files.count; i++)
        if (files.items[i].content.data) {
            TRY(make_durable(staged.items[i], paths.items[i]));
            TRY(directory_make(path_directory(arena, paths.items[i]), 0777));
        }
    for (size_t i = 0; i < files.count; i++)
        if ((files.items[i].content.data ? rename(staged.items[i], paths.items[i]) : unlink(paths.items[i])) <
            0)
            return fail_errno("the import stopped, and can be run again: cannot change %s", paths.items[i]);
    return ok();
}

Result staging_commit(Arena *arena, const char *folder, StagedFiles files) {
    const char *hidden = path_join(arena, folder, ".importing");
    TRY(tree_remove_at(AT_FDCWD, hidden));
    Result result = commit(arena, folder, hidden, files);
    Result removed = tree_remove_at(AT_FDCWD, hidden);
    return failed(result) ? result : removed;
}
