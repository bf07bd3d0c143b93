#include "runner/workdir/lease.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

static const char *const endings[FAMILY_SIZE] = {"", "-wal", "-shm", "-journal"};

static size_t member_index(const char *path) {
    const char *name = path_base(path);
    for (size_t i = 1; i < FAMILY_SIZE; i++)
        if (text_ends_with(name, endings[i]) && !text_equal(name, endings[i]))
            return i;
    return 0;
}

const char *family_head(Arena *arena, const char *path) {
    size_t index = member_index(path);
    return index ? text_from(arena, (Bytes){path, strlen(path) - strlen(endings[index])}) : path;
}

const char *family_member(Arena *arena, const char *head, size_t index) {
    return text_format(arena, "%s%s", head, endings[index]);
}

void leases_release(WriteLeases *leases) {
    for (size_t i = 0; i < FAMILY_SIZE; i++)
        fd_close(&leases->fds[i]);
}

Result leases_take(int folder, const char *head, WriteLeases *leases) {
    AUTO_ARENA Arena *arena = arena_new();
    for (size_t i = 0; i < FAMILY_SIZE; i++) {
        const char *name = family_member(arena, head, i);
        struct stat status;
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
            continue;
        int fd = leases->fds[i] = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        /* A broken lease raises a signal. The usual one would end this process; SIGURG is ignored. */
        if (fd >= 0 && fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0)
            continue;
        if (errno == EAGAIN)
            return fail(REASON_CONFLICT, "another program has %s open", name);
        return fail(REASON_CONFLICT, "%s may be in use: %s", name,
                    errno == EACCES   ? "it belongs to another user, so there is no way to tell"
                    : errno == EINVAL ? "its file system has no way to tell"
                                      : strerror(errno));
    }
    return ok();
}

int leases_file(const WriteLeases *leases, const char *name) {
    return leases->fds[member_index(name)];
}

Result leases_check(const WriteLeases *leases) {
    for (size_t i = 0; i < FAMILY_SIZE; i++)
        if (leases->fds[i] >= 0 && fcntl(leases->fds[i], F_GETLEASE) != F_WRLCK)
            return fail(REASON_CONFLICT, "another program is opening it");
    return ok();
}
