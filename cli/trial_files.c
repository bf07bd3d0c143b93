#include "cli/trial_files.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIECE_SIZE ((size_t)(128 * KIB))
#define REPLY_MAX (1024 * GIB)

typedef struct {
    Arena *arena;
    const char *folder;
    const Call *call;
    FileStore store;
    const char *path; /* of `fd` */
    int fd;
    bool draft; /* that file is to be renamed or removed */
    Hasher hasher;
    char piece[PIECE_SIZE];
} TrialFiles;

static void close_file(void *context) {
    TrialFiles *files = context;
    fd_close(&files->fd);
    if (files->draft)
        unlink(files->path);
    files->draft = false;
}

static Result open_sent(void *context, size_t index) {
    TrialFiles *files = context;
    const char *name = files->call->files.items[index];
    if (call_file_is_artifact(name))
        return fail(REASON_USAGE, "%s is an artifact, and there is no run here; name a file by its path",
                    name);
    close_file(files);
    files->path = path_join(files->arena, files->folder, name);
    files->fd = open(files->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (files->fd < 0 || fstat(files->fd, &status) < 0)
        return fail_errno("%s (--workspace names the folder that stands for the workspace)", files->path);
    return S_ISREG(status.st_mode) ? ok() : fail(REASON_USAGE, "%s is not a regular file", files->path);
}

static Result read_sent(void *context, Bytes *piece) {
    TrialFiles *files = context;
    ssize_t size = TEMP_FAILURE_RETRY(read(files->fd, files->piece, PIECE_SIZE));
    *piece = (Bytes){files->piece, size > 0 ? (size_t)size : 0};
    return size < 0 ? fail_errno("%s", files->path) : ok();
}

static Result create_reply(void *context) {
    TrialFiles *files = context;
    close_file(files);
    files->hasher = hasher_new();
    if (!files->call->save_as)
        return ok();
    const char *folder =
        path_directory(files->arena, path_join(files->arena, files->folder, files->call->save_as));
    TRY(directory_make(folder, 0777));
    files->path = text_format(files->arena, "%s/.capgate-%s", folder, random_hex(files->arena, 8));
    files->fd = open(files->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    files->draft = files->fd >= 0;
    return files->draft ? ok() : fail_errno("%s", files->path);
}

static Result write_reply(void *context, Bytes piece) {
    TrialFiles *files = context;
    hasher_add(&files->hasher, piece);
    return files->draft ? fd_write_all(files->fd, piece) : ok();
}

static Result finish_reply(void *context, Hash *hash) {
    TrialFiles *files = context;
    *hash = hasher_finish(&files->hasher);
    if (!files->draft)
        return ok();
    const char *path = path_join(files->arena, files->folder, files->call->save_as);
    if (fsync(files->fd) < 0 || rename(files->path, path) < 0)
        return fail_errno("%s", path);
    files->draft = false;
    return ok();
}

static Result measure(TrialFiles *files, size_t index, FileContent *content) {
    TRY(open_sent(files, index));
    Hasher hasher = hasher_new();
    *content = (FileContent){path_base(files->path)};
    for (Bytes piece = {.size = 1}; piece.size > 0; content->size += (int64_t)piece.size) {
        TRY(read_sent(files, &piece));
        hasher_add(&hasher, piece);
    }
    content->hash = hasher_finish(&hasher);
    return ok();
}

Result trial_files_open(Arena *arena, const char *folder, const Call *call, const FileStore **store) {
    TrialFiles *files = NEW(arena, TrialFiles);
    FileContent *contents = NEW_ARRAY(arena, FileContent, call->files.count + 1);
    files->arena = arena;
    files->folder = folder;
    files->call = call;
    files->fd = -1;
    files->store = (FileStore){.contents = contents,
                               .open = open_sent,
                               .read = read_sent,
                               .reply_max = REPLY_MAX,
                               .reply_max_name = "the most that any gateway takes",
                               .create = create_reply,
                               .write = write_reply,
                               .finish = finish_reply,
                               .context = files};
    arena_defer(arena, close_file, files);
    for (size_t i = 0; i < call->files.count; i++)
        TRY(measure(files, i, &contents[i]));
    *store = &files->store;
    return ok();
}
