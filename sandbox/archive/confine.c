#include "sandbox/archive/private.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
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
