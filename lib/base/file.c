#include "lib/base/file.h"

#include "lib/base/buffer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void fd_close(int *fd) {
    int error = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = error;
}

int fd_take(int *fd) {
    int taken = *fd;
    *fd = -1;
    return taken;
}

static void release(void *fd) {
    fd_close(fd);
}

void fd_tie(Arena *arena, int fd) {
    int *kept = NEW(arena, int);
    *kept = fd;
    arena_defer(arena, release, kept);
}

size_t fd_raise_limit(size_t wanted) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {MIN(wanted, limit.rlim_max), limit.rlim_max};
    bool grew = raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0;
    return grew ? raised.rlim_cur : limit.rlim_cur;
}

Result fd_set_nonblocking(int fd) {
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
        return fail_errno("cannot make a descriptor non-blocking");
    return ok();
}

/* An inherited descriptor may be non-blocking without our asking. */
static bool worth_retrying(int fd, short event) {
    if (errno != EAGAIN)
        return errno == EINTR;
    return poll(&(struct pollfd){fd, event, 0}, 1, -1) >= 0 || errno == EINTR;
}

Result fd_write_all(int fd, Bytes bytes) {
    while (bytes.size > 0) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written < 0 && !worth_retrying(fd, POLLOUT))
            return fail_errno("cannot write");
        bytes = bytes_slice(bytes, written > 0 ? (size_t)written : 0, SIZE_MAX);
    }
    return ok();
}

Result fd_read_all(Arena *arena, int fd, size_t limit, Bytes *content) {
    AUTO_BUFFER Buffer buffer = buffer_new(SIZE_MAX);
    while (buffer.size <= limit) {
        size_t step = buffer.size < 64 * KIB ? 4 * KIB - 1 + buffer.size : 256 * KIB;
        ssize_t got = read(fd, buffer_reserve(&buffer, step), step);
        if (got < 0 && !worth_retrying(fd, POLLIN))
            return fail_errno("cannot read");
        buffer_advance(&buffer, got > 0 ? (size_t)got : 0);
        if (got == 0) {
            *content = buffer_take(&buffer, arena);
            return ok();
        }
    }
    return fail(REASON_TOO_LARGE, "it is larger than the limit of %zu bytes", limit);
}

Result file_read_at(Arena *arena, int directory, const char *path, size_t limit, Bytes *content) {
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return fail_errno("%s", path);
    return in_context(fd_read_all(arena, fd, limit, content), "%s", path);
}

Result file_read(Arena *arena, const char *path, size_t limit, Bytes *content) {
    return file_read_at(arena, AT_FDCWD, path, limit, content);
}

Result file_read_text(Arena *arena, const char *path, size_t limit, Bytes *text) {
    Bytes saved = {0};
    TRY(file_read(arena, path, limit, &saved));
    return in_context(text_from_saved(arena, saved, text), "%s", path);
}

static Result fill_and_rename(int fd, const char *temporary, const char *path, Bytes content, mode_t mode) {
    TRY(in_context(fd_write_all(fd, content), "%s", path));
    if (fchmod(fd, mode) < 0 || fsync(fd) < 0 || rename(temporary, path) < 0)
        return fail_errno("cannot write %s", path);
    return ok();
}

Result file_replace(const char *path, Bytes content, mode_t mode) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *folder = path_directory(arena, path);
    char *temporary = path_join(arena, folder, ".capgate-XXXXXX");
    AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot write %s", path);
    Result result = fill_and_rename(fd, temporary, path, content, mode);
    if (failed(result)) {
        unlink(temporary);
        return result;
    }
    AUTO_CLOSE int directory = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory >= 0 && fsync(directory) < 0 && errno != EINVAL)
        return fail_errno("cannot write %s", path);
    return ok();
}

Result file_write_at(int directory, const char *path, Bytes content) {
    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, content.data, content.size) != (ssize_t)content.size)
        return fail_errno("cannot write %s", path);
    return ok();
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

Result directory_make(const char *path, mode_t mode) {
    AUTO_ARENA Arena *arena = arena_new();
    char *prefix = text_copy(arena, path);
    for (char *end = prefix; *end;) {
        end = strchrnul(end + 1, '/');
        char following = *end;
        *end = '\0';
        if (mkdir(prefix, mode) < 0 && errno != EEXIST && !file_exists(prefix))
            return fail_errno("cannot make the folder %s", prefix);
        *end = following;
    }
    struct stat status;
    if (stat(path, &status) < 0)
        return fail_errno("cannot make the folder %s", path);
    return S_ISDIR(status.st_mode) ? ok() : fail(REASON_CONFLICT, "%s exists and is not a folder", path);
}

Result directory_list_at(Arena *arena, int directory, const char *path, Texts *names) {
    *names = (Texts){0};
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("%s", path);
    _Alignas(struct dirent64) char records[8 * KIB];
    ssize_t size;
    while ((size = getdents64(fd, records, sizeof records)) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(records + at);
            if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
                PUSH(arena, names, text_copy(arena, entry->d_name));
            at += entry->d_reclen;
        }
    }
    if (size < 0)
        return fail_errno("cannot list %s", path);
    texts_sort(*names);
    return ok();
}

int open_beneath(int directory, const char *path, int flags, mode_t mode, uint64_t resolve) {
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC),
        .mode = creates ? mode : 0,
        .resolve = resolve | RESOLVE_NO_MAGICLINKS | (resolve & RESOLVE_IN_ROOT ? 0 : RESOLVE_BENEATH),
    };
    /* EAGAIN means that a rename or mount somewhere raced the look-up. */
    int fd = -1;
    for (int attempt = 0; attempt < 64; attempt++) {
        fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
        if (fd >= 0 || (errno != EAGAIN && errno != EINTR))
            break;
    }
    return fd;
}

char *path_join(Arena *arena, const char *directory, const char *name) {
    return text_format(arena, "%s%s%s", directory, !*directory || text_ends_with(directory, "/") ? "" : "/",
                       name);
}

const char *path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_directory(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return text_copy(arena, ".");
    return text_from(arena, (Bytes){path, slash == path ? 1 : (size_t)(slash - path)});
}

Result path_beside_self(Arena *arena, const char *name, const char **path) {
    char self[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return fail_errno("cannot find this program's folder");
    *path = path_join(arena, path_directory(arena, self), name);
    return file_exists(*path) ? ok() : fail_errno("%s should be beside this program: %s", name, *path);
}

const char *path_search(Arena *arena, const char *name) {
    const char *folders = getenv("PATH");
    Bytes rest = bytes_of(folders ? folders : "/usr/local/bin:/usr/bin:/bin"), folder;
    while (bytes_split(&rest, ':', &folder)) {
        const char *path = path_join(arena, text_from(arena, folder), name);
        struct stat status;
        if (folder.size > 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return path;
    }
    return NULL;
}
