#include "sandbox/supervisor/root.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define ETC_FILE_BYTES_MAX (16 * MIB)
#define ROOT_BYTES_MAX (256 * MIB)
#define ROOT_FILES_MAX 100000

static const TextPair generated_etc[] = {
    {"passwd", "sandbox:x:1000:1000:sandbox:/runtime/home:/usr/sbin/nologin\n"
               "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"group", "sandbox:x:1000:\nnogroup:x:65534:\n"},
    {"hostname", SANDBOX_HOSTNAME "\n"},
    {"hosts", "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost\n"},
    {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\nprotocols: files\nservices: files\n"},
    {"resolv.conf", ""},
};

static const char *const public_entries[] = {
    "alternatives", "ld.so.cache", "os-release", "debian_version", "mime.types", "magic", "protocols",
    "services", "fonts", "python3*", "perl", "java", "java-*", "R", "matplotlibrc", "ImageMagick-*",
    "papersize",
    /* CA certificates, as Debian, Fedora and Arch lay them out */
    "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust/extracted", "pki/java", "pki/tls/certs",
    "pki/tls/cert.pem", "pki/tls/openssl.cnf", "crypto-policies", "ca-certificates/extracted"};

static bool is_public(const char *path) {
    for (size_t i = 0; i < COUNT(public_entries); i++)
        if (fnmatch(public_entries[i], path, FNM_PATHNAME | FNM_LEADING_DIR) == 0 ||
            path_within(public_entries[i], path))
            return true;
    return false;
}

static void push_children(Arena *arena, int host_etc, const char *path, Texts *pending) {
    Texts names = {0};
    ignore(directory_list_at(arena, host_etc, *path ? path : ".", &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *child = *path ? path_join(arena, path, names.items[i]) : names.items[i];
        if (is_public(child))
            PUSH(arena, pending, child);
    }
}

static Result copy_entry(Arena *arena, int host_etc, int etc, const char *path, Texts *pending) {
    struct stat status;
    if (fstatat(host_etc, path, &status, AT_SYMLINK_NOFOLLOW) < 0 || !(status.st_mode & S_IROTH))
        return ok();
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX] = "";
        return readlinkat(host_etc, path, target, sizeof target - 1) > 0 ? furnish_link(etc, path, target)
                                                                         : ok();
    }
    if (S_ISDIR(status.st_mode)) {
        push_children(arena, host_etc, path, pending);
        return furnish_folder(etc, path);
    }
    Bytes content;
    if (S_ISREG(status.st_mode) &&
        succeeded(file_read_at(arena, host_etc, path, ETC_FILE_BYTES_MAX, &content)))
        return furnish_file(etc, path, content, 0644);
    return ok();
}

Result etc_copy_public(int host_etc, int etc) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts pending = {0};
    push_children(arena, host_etc, "", &pending);
    for (size_t i = 0; i < pending.count; i++)
        TRY(copy_entry(arena, host_etc, etc, pending.items[i], &pending));
    return ok();
}

Result root_furnish(int root) {
    Texts mount_points = TEXTS("dev", "proc", "runtime", "sys", "tmp", "workspace");
    for (size_t i = 0; i < mount_points.count; i++) {
        TRY(tree_remove_at(root, mount_points.items[i]));
        TRY(furnish_folder(root, mount_points.items[i]));
    }
    TRY(furnish_folder(root, "etc"));
    AUTO_CLOSE int etc = openat(root, "etc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < COUNT(generated_etc); i++) {
        TRY(tree_remove_at(etc, generated_etc[i].key));
        TRY(furnish_file(etc, generated_etc[i].key, bytes_of(generated_etc[i].value), 0644));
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
    return furnish_mount(arena, root, root_path, path, path);
}

static Result build_from_host(Arena *arena, const Host *host, const Plan *plan, const char *path) {
    TRY(mount_tmpfs(path, geteuid(), ROOT_BYTES_MAX, ROOT_FILES_MAX));
    AUTO_CLOSE int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TRY(root_furnish(root));
    AUTO_CLOSE int host_etc = open("/etc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int etc = openat(root, "etc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TRY(etc_copy_public(host_etc, etc));
    TRY(furnish_libraries(arena, root, path));
    for (size_t i = 0; i < plan->runtime_paths.count; i++)
        TRY(in_context(show_runtime_path(arena, host, root, path, plan->runtime_paths.items[i]),
                       "runtimePaths"));
    return mount_make_read_only(path);
}

/* The C library counts processors here, and otherwise takes the host's from /proc/stat. The shell keeps each
 * program to as many (sandbox/shell/processors.h). Before glibc 2.36, the highest number that a processor can
 * have is found by counting folders, so each of the host's has an empty one. */
static Result show_processors(Arena *arena, const Plan *plan, const char *sys_path) {
    cpu_set_t allowed;
    /* An image that an earlier release unpacked may have no such folder. */
    AUTO_CLOSE int place = open(sys_path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (place < 0 || sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return ok();
    int64_t count = MIN((plan->limits.cpu_millis + 999) / 1000, CPU_COUNT(&allowed));
    long configured = sysconf(_SC_NPROCESSORS_CONF);
    TRY(mount_tmpfs(sys_path, geteuid(), 64 * KIB, 16 + configured));
    AUTO_CLOSE int sys = open(sys_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    Texts folders = TEXTS("devices", "devices/system", "devices/system/cpu");
    for (size_t i = 0; i < folders.count; i++)
        TRY(furnish_folder(sys, folders.items[i]));
    for (long i = 0; i < configured; i++)
        TRY(furnish_folder(sys, text_format(arena, "devices/system/cpu/cpu%ld", i)));
    const char *online = count > 1 ? text_format(arena, "0-%d\n", (int)count - 1) : "0\n";
    TRY(furnish_file(sys, "devices/system/cpu/online", bytes_of(online), 0644));
    return mount_make_read_only(sys_path);
}

Result root_build(const Host *host, const Plan *plan, const char *path) {
    AUTO_ARENA Arena *arena = arena_new();
    TRY(furnish_folder(AT_FDCWD, path));
    if (hash_present(plan->image))
        TRY(mount_bind(host->images, hash_hex(plan->image).text, path, (BindOptions){0}));
    else
        TRY(build_from_host(arena, host, plan, path));
    TRY(show_processors(arena, plan, path_join(arena, path, "sys")));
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
