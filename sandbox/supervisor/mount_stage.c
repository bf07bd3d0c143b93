#include "sandbox/supervisor/mount_stage.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/root.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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

#define LAUNCH_PLACE STAGE_EMPTY
#define LAUNCH_BYTES_MAX (64 * MIB)
#define LAUNCH_FILES_MAX 64
#define LOADER_CACHE "etc/ld.so.cache"

typedef struct {
    const char *bwrap;
    int *launch_namespace;
    Result result;
} Building;

/* A bwrap from /nix or /opt has its libraries there. */
static Result show_home_of(Arena *arena, int root, const char *bwrap) {
    char home[PATH_MAX];
    if (!realpath(bwrap, home))
        return fail_errno("%s", bwrap);
    *strchrnul(home + 1, '/') = '\0';
    return texts_contain(texts_of(host_library_folders), home)
               ? ok()
               : root_show(arena, root, LAUNCH_PLACE, home, home);
}

static Result furnish(const char *bwrap) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(mount_tmpfs(LAUNCH_PLACE, geteuid(), LAUNCH_BYTES_MAX, LAUNCH_FILES_MAX));
    AUTO_CLOSE int root = open(LAUNCH_PLACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    Texts folders = TEXTS("etc", "proc", "tmp", path_base(LAUNCH_TREE));
    for (size_t i = 0; i < folders.count; i++)
        TRY(furnish_folder(root, folders.items[i]));
    Bytes cache;
    if (succeeded(file_read(arena, "/" LOADER_CACHE, LAUNCH_BYTES_MAX, &cache)))
        TRY(furnish_file(root, LOADER_CACHE, cache, 0444));
    TRY(root_show_libraries(arena, root, LAUNCH_PLACE));
    TRY(show_home_of(arena, root, bwrap));
    TRY(mount_bind(AT_FDCWD, "/proc", LAUNCH_PLACE "/proc", (BindOptions){.writable = true}));
    return mount_make_read_only(LAUNCH_PLACE);
}

static Result enter_launch_namespace(const char *bwrap, int *launch_namespace) {
    if (unshare(CLONE_NEWNS) < 0)
        return fail_errno("making a mount namespace");
    TRY(mount_make_private("/"));
    TRY(furnish(bwrap));
    if (chdir(LAUNCH_PLACE) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return fail_errno("leaving the host's root");
    *launch_namespace = open("/proc/thread-self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return *launch_namespace < 0 ? fail_errno("opening a mount namespace") : ok();
}

static void build(void *context) {
    Building *building = context;
    building->result = enter_launch_namespace(building->bwrap, building->launch_namespace);
}

/* On a passing thread, so that the supervisor's own stays where it is. */
Result launch_namespace_build(Loop *loop, const char *bwrap, int *launch_namespace) {
    Building building = {bwrap, launch_namespace};
    if (!task_on_thread(loop, build, &building))
        return fail_errno("starting a thread");
    return in_context(building.result, "Making a place to start bubblewrap from");
}
