#include "sandbox/supervisor/mount_stage.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/mounts.h"
#include "sandbox/supervisor/plan.h"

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

#define LAUNCH_PLACE STAGE_EMPTY
#define LAUNCH_BYTES_MAX (64 * MIB)
#define LAUNCH_FILES_MAX 64
#define LOADER_CACHE "etc/ld.so.cache"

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

/* Follows no link, so that one among the copied files cannot lead a mount point out of the root. */
static Result make_mount_point(Arena *arena, int root, const char *path, bool is_folder) {
    AUTO_CLOSE int folder = fcntl(root, F_DUPFD_CLOEXEC, 0);
    Bytes rest = bytes_of(path_directory(arena, path) + 1), part;
    while (rest.size > 0 && bytes_split(&rest, '/', &part)) {
        const char *name = text_from(arena, part);
        TRY(furnish_folder(folder, name));
        int next = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        fd_close(&folder);
        folder = next;
    }
    TRY(tree_remove_at(folder, path_base(path)));
    return is_folder ? furnish_folder(folder, path_base(path))
                     : furnish_file(folder, path_base(path), BYTES(""), 0444);
}

Result furnish_mount(Arena *arena, int root, const char *root_path, const char *from, const char *path) {
    AUTO_CLOSE int source = open(from, O_PATH | O_CLOEXEC);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0)
        return fail(REASON_SANDBOX_UNAVAILABLE, "%s cannot be opened on the worker's host: %s.", path,
                    strerror(errno));
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail(REASON_SANDBOX_UNAVAILABLE, "%s is neither a folder nor a file.", path);
    TRY(make_mount_point(arena, root, path, S_ISDIR(status.st_mode)));
    return mount_bind(source, "", text_format(arena, "%s%s", root_path, path), (BindOptions){0});
}

Result furnish_libraries(Arena *arena, int root, const char *root_path) {
    for (const char *const *path = host_library_folders; *path; path++) {
        char target[PATH_MAX] = "";
        if (readlink(*path, target, sizeof target - 1) > 0)
            TRY(furnish_link(root, *path + 1, target));
        else if (errno != ENOENT)
            TRY(furnish_mount(arena, root, root_path, *path, *path));
    }
    return ok();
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
               : furnish_mount(arena, root, LAUNCH_PLACE, home, home);
}

static Result furnish_launch_root(const char *bwrap) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(mount_tmpfs(LAUNCH_PLACE, geteuid(), LAUNCH_BYTES_MAX, LAUNCH_FILES_MAX));
    AUTO_CLOSE int root = open(LAUNCH_PLACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    Texts folders = TEXTS("etc", "proc", "tmp", path_base(LAUNCH_TREE));
    for (size_t i = 0; i < folders.count; i++)
        TRY(furnish_folder(root, folders.items[i]));
    Bytes cache;
    if (succeeded(file_read(arena, "/" LOADER_CACHE, LAUNCH_BYTES_MAX, &cache)))
        TRY(furnish_file(root, LOADER_CACHE, cache, 0444));
    TRY(furnish_libraries(arena, root, LAUNCH_PLACE));
    TRY(show_home_of(arena, root, bwrap));
    TRY(mount_bind(AT_FDCWD, "/proc", LAUNCH_PLACE "/proc", (BindOptions){.writable = true}));
    return mount_make_read_only(LAUNCH_PLACE);
}

static Result enter_launch_namespace(const char *bwrap, int *launch_namespace) {
    if (unshare(CLONE_NEWNS) < 0)
        return fail_errno("making a mount namespace");
    TRY(mount_make_private("/"));
    TRY(furnish_launch_root(bwrap));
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
    Building building = {.bwrap = bwrap, .launch_namespace = launch_namespace};
    if (!task_on_thread(loop, build, &building))
        return fail_errno("starting a thread");
    return in_context(building.result, "Making a place to start bubblewrap from");
}
