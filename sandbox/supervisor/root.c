#include "sandbox/supervisor/root.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/etc.h"
#include "sandbox/supervisor/mount_stage.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROOT_BYTES_MAX (256 * MIB)
#define ROOT_FILES_MAX 100000

Result root_furnish(int root) {
    Texts mount_points = TEXTS("dev", "proc", "runtime", "tmp", "workspace");
    for (size_t i = 0; i < mount_points.count; i++) {
        TRY(tree_remove_at(root, mount_points.items[i]));
        TRY(furnish_folder(root, mount_points.items[i]));
    }
    TRY(furnish_folder(root, "etc"));
    AUTO_CLOSE int etc = openat(root, "etc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return etc_generate(etc);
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

Result root_show(Arena *arena, int root, const char *root_path, const char *from, const char *path) {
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

Result root_show_libraries(Arena *arena, int root, const char *root_path) {
    for (const char *const *path = host_library_folders; *path; path++) {
        char target[PATH_MAX] = "";
        if (readlink(*path, target, sizeof target - 1) > 0)
            TRY(furnish_link(root, *path + 1, target));
        else if (errno != ENOENT)
            TRY(root_show(arena, root, root_path, *path, *path));
    }
    return ok();
}

static Result show_runtime_path(Arena *arena, const Host *host, int root, const char *root_path,
                                const char *path) {
    char real[PATH_MAX];
    if (realpath(path, real) && (path_within(host->state_path, real) || path_within(real, host->state_path) ||
                                 path_within(STAGE, real) || path_within(real, STAGE)))
        return fail(REASON_SANDBOX_UNAVAILABLE,
                    "%s would show the supervisor's own files; name a narrower path.", path);
    return root_show(arena, root, root_path, path, path);
}

static Result build_from_host(Arena *arena, const Host *host, const Plan *plan, const char *path) {
    TRY(mount_tmpfs(path, geteuid(), ROOT_BYTES_MAX, ROOT_FILES_MAX));
    AUTO_CLOSE int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TRY(root_furnish(root));
    AUTO_CLOSE int host_etc = open("/etc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int etc = openat(root, "etc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TRY(etc_copy_public(host_etc, etc));
    TRY(root_show_libraries(arena, root, path));
    for (size_t i = 0; i < plan->runtime_paths.count; i++)
        TRY(in_context(show_runtime_path(arena, host, root, path, plan->runtime_paths.items[i]),
                       "runtimePaths"));
    return mount_make_read_only(path);
}

Result root_build(const Host *host, const Plan *plan, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(furnish_folder(AT_FDCWD, path));
    if (hash_present(plan->image))
        TRY(mount_bind(host->images, hash_hex(plan->image).text, path, (BindOptions){0}));
    else
        TRY(build_from_host(arena, host, plan, path));
    TRY(mount_bind(AT_FDCWD, STAGE_DEVICES, path_join(arena, path, "dev"), (BindOptions){.devices = true}));
    return mount_bind(AT_FDCWD, STAGE_RUNTIME, path_join(arena, path, "runtime"), (BindOptions){0});
}

static void stamp(Hasher *hasher, Texts paths) {
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status = {0};
        stat(paths.items[i], &status);
        int64_t facts[] = {(int64_t)status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
        hasher_add(hasher, (Bytes){(const char *)facts, sizeof facts});
    }
}

Hash root_stamp(const Plan *plan) {
    if (hash_present(plan->image))
        return plan->image;
    Hasher hasher = hasher_new();
    stamp(&hasher, TEXTS("/etc/ld.so.cache", "/etc/alternatives", "/etc/ssl/certs"));
    stamp(&hasher, plan->executables);
    stamp(&hasher, plan->runtime_paths);
    return hasher_finish(&hasher);
}
