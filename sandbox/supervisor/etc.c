#include "sandbox/supervisor/etc.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/mount_stage.h"
#include "sandbox/supervisor/plan.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_BYTES_MAX (16 * MIB)

static const TextPair generated[] = {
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

Result etc_generate(int etc) {
    for (size_t i = 0; i < COUNT(generated); i++) {
        TRY(tree_remove_at(etc, generated[i].key));
        TRY(furnish_file(etc, generated[i].key, bytes_of(generated[i].value), 0644));
    }
    return ok();
}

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
    if (S_ISREG(status.st_mode) && succeeded(file_read_at(arena, host_etc, path, FILE_BYTES_MAX, &content)))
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
