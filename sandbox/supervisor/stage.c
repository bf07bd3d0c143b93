#include "sandbox/supervisor/stage.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/host.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const devices[] = {"null", "zero", "full", "random", "urandom", "tty"};
static const TextPair links[] = {
    {"dev/fd", "/proc/self/fd"},
    {"dev/stdin", "/proc/self/fd/0"},
    {"dev/stdout", "/proc/self/fd/1"},
    {"dev/stderr", "/proc/self/fd/2"},
    {"dev/shm", "/runtime/private/shm"},
    {"dev/pts", "/runtime/private/pts"},
    {"dev/ptmx", "pts/ptmx"},
    {"runtime/home", "private/home"},
    {"runtime/state", "private/state"},
};

Result furnish_file(int folder, const char *name, Bytes content, unsigned mode) {
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd < 0 ? fail_errno("making %s", name) : fd_write_all(fd, content);
}

Result furnish_link(int folder, const char *name, const char *target) {
    return symlinkat(target, folder, name) < 0 ? fail_errno("making %s", name) : ok();
}

Result furnish_folder(int folder, const char *name) {
    struct stat status;
    if (mkdirat(folder, name, 0755) == 0 ||
        (errno == EEXIST && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISDIR(status.st_mode)))
        return ok();
    return fail_errno("making the folder %s", name);
}

/* The stage is shared, so that a workspace mounted in a slot appears in a sandbox that is already running. */
Result stage_build(Bytes shell) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(mount_tmpfs(STAGE, geteuid(), (int64_t)shell.size + MIB, MIB));
    if (mount(NULL, STAGE, NULL, MS_SHARED, NULL) < 0)
        return fail_errno("sharing the stage");
    AUTO_CLOSE int stage = open(STAGE, O_PATH | O_CLOEXEC);
    Texts folders = TEXTS("dev", "empty", "runtime", "runtime/bin", "runtime/private");
    for (size_t i = 0; i < folders.count; i++)
        TRY(furnish_folder(stage, folders.items[i]));
    for (size_t i = 0; i < COUNT(links); i++)
        TRY(furnish_link(stage, links[i].key, links[i].value));
    TRY(furnish_file(stage, "runtime/bin/capgate-shell", shell, 0555));

    for (size_t i = 0; i < COUNT(devices); i++)
        TRY(furnish_file(stage, path_join(arena, "dev", devices[i]), BYTES(""), 0444));
    TRY(mount_bind(AT_FDCWD, STAGE_DEVICES, STAGE_DEVICES, (BindOptions){0}));
    for (size_t i = 0; i < COUNT(devices); i++)
        TRY(mount_bind(AT_FDCWD, path_join(arena, "/dev", devices[i]),
                       path_join(arena, STAGE_DEVICES, devices[i]), (BindOptions){.devices = true}));
    return ok();
}
