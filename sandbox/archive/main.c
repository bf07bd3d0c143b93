/* The program: how it confines itself, and unpacking. */
#include "sandbox/archive/private.h"

#include "lib/base/file.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <linux/capability.h>
#include <locale.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DESCRIPTOR_CALLS \
    "read write lseek close fstat brk mmap munmap mremap mprotect madvise futex getrandom " \
    "clock_gettime rt_sigprocmask rt_sigreturn restart_syscall sigaltstack exit exit_group"
#define FOLDER_CALLS \
    "openat newfstatat statx lstat stat mkdir mkdirat link linkat symlink symlinkat unlink unlinkat rmdir " \
    "chmod fchmod fchmodat utimensat ftruncate chdir fchdir umask geteuid"

/* Drops every capability, and makes every call but those named fail with EPERM. */
static Result allow_only(const char *calls) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno("dropping privileges");
    AUTO_ARENA Arena *arena = arena_new();
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return fail(REASON_INTERNAL, "seccomp_init failed");
    arena_defer(arena, seccomp_release, filter);
    int status = 0;
    for (Bytes rest = bytes_of(calls), name; bytes_split(&rest, ' ', &name);)
        status |=
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(text_from(arena, name)), 0);
    if (status != 0 || seccomp_load(filter) != 0)
        return fail(REASON_INTERNAL, "the seccomp filter could not be loaded");
    return ok();
}

/* The C library's fstat() is newfstatat, which also takes a path; it shows no file's content. */
Result archive_confine_to_descriptors(void) {
    return allow_only(DESCRIPTOR_CALLS " newfstatat");
}

/* Landlock would not do: it leaves modes and times open to change, and this user owns every run's files. The
 * user namespace is only for the right to change the root. */
Result archive_confine_to_folder(int folder) {
    if (fchdir(folder) < 0 || unshare(CLONE_NEWUSER) < 0 || chroot(".") < 0)
        return fail_errno("making the image's folder the root");
    return allow_only(DESCRIPTOR_CALLS " " FOLDER_CALLS);
}

static const char *relative(const char *path) {
    while (path[0] == '/')
        path++;
    return *path ? path : ".";
}

/* Whoever owned them, the sandbox's user may read all files and write none. */
static bool prepare_entry(Arena *arena, struct archive_entry *entry) {
    mode_t type = archive_entry_filetype(entry);
    const char *path = archive_entry_pathname(entry), *original = archive_entry_hardlink(entry);
    if (!path || (!original && type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK))
        return false;
    if (original)
        archive_entry_copy_hardlink(entry, text_copy(arena, relative(original)));
    archive_entry_copy_pathname(entry, text_copy(arena, relative(path)));
    archive_entry_set_perm(entry, type == AE_IFDIR || (archive_entry_perm(entry) & 0111) ? 0755 : 0644);
    return true;
}

/* Keeps the errno, by which the supervisor tells a full disk from a bad image. */
static Result unpack_failure(struct archive *archive) {
    Result failure = fail(REASON_IMAGE_INVALID, "%s", archive_error_string(archive));
    failure.error = archive_errno(archive);
    return failure;
}

/* The process ends next, so nothing here is freed. */
static Result archive_unpack(int tar, int root) {
    TRY(archive_confine_to_folder(root));
    struct archive *reader = archive_read_new(), *writer = archive_write_disk_new();
    archive_read_support_format_tar(reader);
    archive_write_disk_set_options(writer, ARCHIVE_EXTRACT_TIME | ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                                               ARCHIVE_EXTRACT_SECURE_NODOTDOT |
                                               ARCHIVE_EXTRACT_SECURE_NOABSOLUTEPATHS);
    int status = archive_read_open_fd(reader, tar, MIB);
    for (struct archive_entry *entry; status == ARCHIVE_OK || status == ARCHIVE_WARN;) {
        AUTO_ARENA Arena *arena = arena_new();
        status = archive_read_next_header(reader, &entry);
        if ((status == ARCHIVE_OK || status == ARCHIVE_WARN) && prepare_entry(arena, entry) &&
            archive_read_extract2(reader, entry, writer) != ARCHIVE_OK)
            return in_context(unpack_failure(reader), "%s", archive_entry_pathname(entry));
    }
    if (status != ARCHIVE_EOF)
        return unpack_failure(reader);
    return archive_write_close(writer) == ARCHIVE_OK ? ok() : unpack_failure(writer);
}

int archive_main(int argc, char **argv) {
    if (argc != 2 || (!text_equal(argv[1], "pack") && !text_equal(argv[1], "unpack"))) {
        (void)fputs("capgate-archive is started by capgate-supervisor and by `capgate image import`.\n",
                    stderr);
        return 2;
    }
    closefrom(ARCHIVE_PROGRAM_FD);
    prctl(PR_SET_NAME, "capgate-archive");
    /* libarchive converts the names in a pax tar to the locale's encoding. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");

    ArchiveAnswer answer = {0};
    Result result = text_equal(argv[1], "pack")
                        ? archive_pack(ARCHIVE_SOURCE_FD, ARCHIVE_TARGET_FD, &answer.packed)
                        : archive_unpack(ARCHIVE_SOURCE_FD, ARCHIVE_TARGET_FD);
    if (failed(result))
        answer = (ArchiveAnswer){.reason = reason_name(result.reason),
                                 .message = result.message,
                                 .disk_full = result.error == ENOSPC};
    Result told = fd_write_all(STDOUT_FILENO, shape_write(arena_new(), &archive_answer_shape, &answer));
    /* Exit handlers may make calls that are now barred. */
    _exit(failed(told));
}
