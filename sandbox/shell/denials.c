#include "sandbox/shell/denials.h"

#include "lib/base/file.h"
#include "lib/wire/report.h"
#include "sandbox/shell/renames.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define NATIVE_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "The sandbox supports x86-64 and AArch64."
#endif
#define X32_SYSCALL_BIT 0x40000000

#ifndef SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV /* after Linux 7.3 */
#define SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV (1UL << 6)
#endif

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS /* Linux 6.6 */
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

/* What keeps a signal from failing a call that waits for the listener: all of it, then what older kernels
 * have. */
static const unsigned signal_guards[] = {SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
                                             SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV,
                                         SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0};

/* These fail as they do for anyone without privileges. The rest fail as on a kernel that lacks them. */
static const int forbidden_calls[] = {
    SYS_ptrace,
    SYS_process_vm_readv,
    SYS_process_vm_writev,
    SYS_process_madvise,
    SYS_pidfd_getfd,
    SYS_kcmp,
    SYS_mount,
    SYS_umount2,
    SYS_open_tree,
    SYS_move_mount,
    SYS_fsopen,
    SYS_fsconfig,
    SYS_fsmount,
    SYS_fspick,
    SYS_mount_setattr,
    SYS_pivot_root,
    SYS_chroot,
    SYS_setns,
    SYS_unshare,
    SYS_clone,
    SYS_bpf,
    SYS_perf_event_open,
    SYS_userfaultfd,
    SYS_keyctl,
    SYS_add_key,
    SYS_request_key,
    SYS_init_module,
    SYS_finit_module,
    SYS_delete_module,
    SYS_kexec_load,
    SYS_reboot,
    SYS_swapon,
    SYS_swapoff,
    SYS_acct,
    SYS_syslog,
    SYS_quotactl,
    SYS_settimeofday,
    SYS_clock_settime,
    SYS_sethostname,
    SYS_setdomainname,
    SYS_personality,
    SYS_ioctl,
    SYS_prlimit64,
    SYS_seccomp,
    SYS_open_by_handle_at,
    SYS_fanotify_init,
};

Result denials_listen(Arena *arena, Bytes filter, const Executables *executables, Starts *starts,
                      Denials *denials) {
    struct sock_fprog program = {.len = (unsigned short)(filter.size / sizeof(struct sock_filter)),
                                 .filter = (struct sock_filter *)filter.data};
    long listener = -1;
    for (size_t i = 0; i < COUNT(signal_guards) && listener < 0 && (i == 0 || errno == EINVAL); i++)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                           SECCOMP_FILTER_FLAG_NEW_LISTENER | signal_guards[i], &program);
    if (listener < 0)
        return fail_errno("loading the seccomp filter");
    /* The caller waits for each answer, so the two take turns on its processor. Older kernels wake another.
     */
    ioctl((int)listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    *denials = (Denials){.listener = (int)listener,
                         .executables = executables,
                         .starts = starts,
                         .reported = map_new_in(arena)};
    return ok();
}

static void report_once(Denials *denials, const ShellMessage *message) {
    Bytes key = {(const char *)message, sizeof *message};
    if (map_count(denials->reported) < VIOLATIONS_MAX && !map_put(denials->reported, key, denials))
        ignore(shell_send(SHELL_CONTROL_FD, message, -1));
}

void denials_forget(Denials *denials) {
    for (MapCursor at = {0}; map_next(denials->reported, &at);)
        map_remove(denials->reported, at.key);
}

static int errno_of(const struct seccomp_data *call) {
    if (call->nr == SYS_socket || call->nr == SYS_socketpair) {
        int family = (int)call->args[0];
        return family == AF_INET || family == AF_INET6 || family == AF_PACKET ? EPERM : EAFNOSUPPORT;
    }
    for (size_t i = 0; i < COUNT(forbidden_calls); i++)
        if (call->nr == forbidden_calls[i])
            return EPERM;
    return ENOSYS;
}

/* A path that a call names, as this process must spell it; NULL if it cannot be read. With `at`, the argument
 * before it is the folder that it starts from. */
static const char *path_argument(Arena *arena, const struct seccomp_notif *request, int index, bool at) {
    int folder = at ? (int)request->data.args[index - 1] : AT_FDCWD;
    const char *process = text_format(arena, "/proc/%u", request->pid);
    AUTO_CLOSE int memory = open(path_join(arena, process, "mem"), O_RDONLY | O_CLOEXEC);
    char written[PATH_MAX] = "";
    if (pread(memory, written, sizeof written - 1, (off_t)request->data.args[index]) <= 0)
        return NULL;

    if (text_starts_with(written, "/proc/self/"))
        return path_join(arena, process, written + sizeof "/proc/self");
    if (text_starts_with(written, "/proc/thread-self/"))
        return path_join(arena, process, written + sizeof "/proc/thread-self");
    if (text_starts_with(written, "/dev/fd/"))
        return path_join(arena, process, written + sizeof "/dev");
    if (written[0] == '/')
        return text_copy(arena, written);
    if (folder == AT_FDCWD)
        return text_format(arena, "%s/cwd/%s", process, written);
    return text_format(arena, "%s/fd/%d%s%s", process, folder, written[0] ? "/" : "", written);
}

/* Opens what a caller would find at a path from path_argument(). Through /proc/self, a link such as cwd would
 * be this process's own. So only one that starts the path, under a process's number, is followed; any other
 * gives ELOOP. */
static int open_as_caller(Arena *arena, const char *path) {
    int link = 0;
    (void)sscanf(path, "/proc/%*[0-9]/fd/%*[0-9]%n", &link);
    if (!link)
        (void)sscanf(path, "/proc/%*[0-9]/%*[a-z]%n", &link);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
    if (link && !path[link])
        return open(path, O_PATH | O_CLOEXEC);
    if (!link || path[link] != '/')
        return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    int folder = open(text_from(arena, (Bytes){path, (size_t)link}), O_PATH | O_CLOEXEC);
    if (folder < 0)
        return -1;
    fd_tie(arena, folder);
    return (int)syscall(SYS_openat2, folder, path + link + strspn(path + link, "/"), &how, sizeof how);
}

/* Where Yama hides every process's memory, Landlock alone holds the list. */
static bool can_inspect(const Executables *executables) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes scope;
    return executables->ruleset < 0 ||
           failed(file_read(arena, "/proc/sys/kernel/yama/ptrace_scope", KIB, &scope)) || scope.data[0] < '2';
}

static int refuse_start(Denials *denials, StartRefusal why, const char *path) {
    ShellMessage message = {.type = SHELL_DENIED_EXECUTABLE, .number = why};
    snprintf(message.text, sizeof message.text, "%s", path);
    report_once(denials, &message);
    return why == START_RECORD_FULL ? EAGAIN : EACCES;
}

static int record_start(Denials *denials, const struct seccomp_notif *request, const char *path) {
    uint64_t argv = request->data.args[request->data.nr == SYS_execveat ? 2 : 1];
    Result added = starts_add(denials->starts, path, (pid_t)request->pid, argv);
    if (succeeded(added))
        return 0;
    return refuse_start(denials, added.reason == REASON_QUOTA_EXCEEDED ? START_RECORD_FULL : START_UNREADABLE,
                        path);
}

/* The errno for a start that is refused, or 0. Another thread can change the path once it has been read,
 * which is why Landlock has the last word. */
static int judge_start(Denials *denials, const struct seccomp_notif *request) {
    bool checked = (pid_t)request->pid == denials->starting;
    if (checked)
        denials->starting = 0;
    bool records = denials->starts->file >= 0;
    if (checked || (denials->executables->any && !records))
        return 0;
    AUTO_ARENA Arena *arena = arena_new();
    bool at = request->data.nr == SYS_execveat;
    const char *path = path_argument(arena, request, at, at);
    if (!path && records)
        return refuse_start(denials, START_UNREADABLE, "(unknown)");
    if (!path)
        return can_inspect(denials->executables) ? EACCES : 0;
    AUTO_CLOSE int target = open_as_caller(arena, path);
    if (target < 0 && errno == ELOOP)
        return refuse_start(denials, START_INDIRECT, path);
    struct stat status;
    if (target < 0 || fstat(target, &status) < 0)
        return errno;
    if (!S_ISREG(status.st_mode))
        return EACCES;
    Texts obstacles = executables_obstacles(arena, denials->executables, target);
    for (size_t i = 0; i < obstacles.count; i++)
        refuse_start(denials, START_UNLISTED, obstacles.items[i]);
    if (obstacles.count > 0)
        return EACCES;
    return records ? record_start(denials, request, executable_path(arena, target)) : 0;
}

static bool is_rename(int call) {
#ifdef SYS_rename
    if (call == SYS_rename)
        return true;
#endif
    return call == SYS_renameat || call == SYS_renameat2;
}

/* The errno for a rename that cannot be made ready, or 0. */
static int aid_rename(const struct seccomp_notif *request) {
    AUTO_ARENA Arena *arena = arena_new();
    const struct seccomp_data *call = &request->data;
    bool at = call->nr == SYS_renameat || call->nr == SYS_renameat2;
    const char *from = path_argument(arena, request, at ? 1 : 0, at);
    const char *to = path_argument(arena, request, at ? 3 : 1, at);
    if (!from || !to)
        return 0;
    int error = rename_prepare(from, to);
    bool exchanges = call->nr == SYS_renameat2 && (call->args[4] & RENAME_EXCHANGE);
    return !error && exchanges ? rename_prepare(to, from) : error;
}

void denials_answer(Denials *denials) {
    struct seccomp_notif request = {0};
    if (ioctl(denials->listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return; /* the caller has died */
    const struct seccomp_data *call = &request.data;
    bool foreign = call->arch != NATIVE_ARCHITECTURE || (call->nr & X32_SYSCALL_BIT);
    struct seccomp_notif_resp response = {.id = request.id};
    if (foreign || (call->nr != SYS_execve && call->nr != SYS_execveat && !is_rename(call->nr))) {
        response.error = foreign ? -ENOSYS : -errno_of(call);
        report_once(denials,
                    &(ShellMessage){.type = SHELL_DENIED_SYSCALL, .number = call->nr, .detail = foreign});
    } else {
        response.error = is_rename(call->nr) ? -aid_rename(&request) : -judge_start(denials, &request);
        response.flags = response.error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    }
    ioctl(denials->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}
