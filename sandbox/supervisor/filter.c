#include "sandbox/supervisor/filter.h"

#include "lib/base/file.h"
#include "sandbox/shell/content.h"
#include "sandbox/shell/renames.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each sandbox loads the filter. The kernel takes 0.3 ms to load a binary tree, and 1.6 ms for a list. */
#define OPTIMIZE_BINARY_TREE 2
#define SOCKET_TYPE_MASK 0xf
#define NEW_NAMESPACES \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)

/* Allowed whatever their arguments. A name that this architecture lacks is skipped. */
static const char *const allowed_calls[] = {
    /* Descriptors */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range dup "
    "dup2 dup3 fcntl flock pipe pipe2 sendfile splice tee copy_file_range fadvise64 readahead fallocate "
    "fsync fdatasync sync syncfs sync_file_range memfd_create",
    /* Files */
    "open openat openat2 creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 "
    "getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir link linkat unlink unlinkat symlink "
    "symlinkat readlink readlinkat mknod mknodat truncate ftruncate chmod fchmod fchmodat chown fchown "
    "lchown fchownat umask utime utimes utimensat futimesat getxattr lgetxattr fgetxattr listxattr "
    "llistxattr flistxattr setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr",
    /* Waiting */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 "
    "eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime inotify_init "
    "inotify_init1 inotify_add_watch inotify_rm_watch futex futex_waitv io_setup io_destroy io_submit "
    "io_cancel io_getevents",
    /* Memory */
    "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall "
    "membarrier mbind get_mempolicy set_mempolicy pkey_alloc pkey_free pkey_mprotect",
    /* Processes */
    "fork vfork exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid getsid setsid "
    "pidfd_open set_tid_address set_robust_list rseq arch_prctl prctl getrlimit setrlimit getrusage "
    "getpriority setpriority ioprio_get ioprio_set sched_yield sched_getaffinity sched_setaffinity "
    "sched_getparam sched_setparam sched_getscheduler sched_setscheduler sched_getattr sched_setattr "
    "sched_get_priority_max sched_get_priority_min sched_rr_get_interval getcpu landlock_create_ruleset "
    "landlock_add_rule landlock_restrict_self",
    /* Identity: with no capabilities and one mapped id, these can change nothing */
    "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid setresuid "
    "setresgid setfsuid setfsgid setgroups capget capset",
    /* Signals */
    "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo "
    "rt_tgsigqueueinfo sigaltstack kill tkill tgkill pidfd_send_signal pause restart_syscall",
    /* Time and the system */
    "time times gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer setitimer "
    "timer_create timer_settime timer_gettime timer_getoverrun timer_delete uname sysinfo getrandom",
    /* Sockets, once made */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt sendto "
    "recvfrom sendmsg recvmsg sendmmsg recvmmsg",
    /* Within the sandbox's own IPC namespace */
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink "
    "mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
};

typedef struct {
    scmp_filter_ctx context;
    int error;
} Builder;

static void add(Builder *builder, uint32_t action, int call, unsigned count,
                const struct scmp_arg_cmp *tests) {
    int outcome = seccomp_rule_add_array(builder->context, action, call, count, tests);
    if (outcome < 0)
        builder->error = -outcome;
}

#define ALLOW_IF(builder, call, ...) \
    add(builder, SCMP_ACT_ALLOW, SCMP_SYS(call), COUNT(((struct scmp_arg_cmp[]){__VA_ARGS__})), \
        (struct scmp_arg_cmp[]){__VA_ARGS__})
#define IS(index, value) \
    { index, SCMP_CMP_EQ, (scmp_datum_t)(value), 0 }
#define MASKED(index, mask, value) \
    { index, SCMP_CMP_MASKED_EQ, mask, (scmp_datum_t)(value) }

static void allow_listed(Arena *arena, Builder *builder) {
    for (size_t i = 0; i < COUNT(allowed_calls); i++)
        for (Bytes rest = bytes_of(allowed_calls[i]), name; bytes_split(&rest, ' ', &name);) {
            int call = seccomp_syscall_resolve_name(text_from(arena, name));
            if (call >= 0)
                add(builder, SCMP_ACT_ALLOW, call, 0, NULL);
        }
}

static void allow_sockets(Builder *builder) {
    ALLOW_IF(builder, socketpair, IS(0, AF_UNIX));
    ALLOW_IF(builder, socket, IS(0, AF_UNIX));
    ALLOW_IF(builder, socket, IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE)); /* getaddrinfo() lists addresses */
    const int families[] = {AF_INET, AF_INET6};
    const int kinds[][2] = {
        {SOCK_STREAM, 0}, {SOCK_STREAM, IPPROTO_TCP}, {SOCK_DGRAM, 0}, {SOCK_DGRAM, IPPROTO_UDP}};
    for (size_t family = 0; family < COUNT(families); family++)
        for (size_t kind = 0; kind < COUNT(kinds); kind++)
            ALLOW_IF(builder, socket, IS(0, families[family]), MASKED(1, SOCKET_TYPE_MASK, kinds[kind][0]),
                     IS(2, kinds[kind][1]));
}

static void allow_processes(Builder *builder, bool log_only) {
    ALLOW_IF(builder, clone, MASKED(0, NEW_NAMESPACES, 0));
    /* A filter cannot read clone3's flags. libc tries it for every thread, so this is no violation. */
    add(builder, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0, NULL);
    ALLOW_IF(builder, personality, IS(0, PER_LINUX));
    ALLOW_IF(builder, personality, IS(0, 0xffffffff));
    ALLOW_IF(builder, seccomp, MASKED(1, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0));
    if (log_only) { /* the listener still sees each program start */
        add(builder, SCMP_ACT_NOTIFY, SCMP_SYS(execve), 0, NULL);
        add(builder, SCMP_ACT_NOTIFY, SCMP_SYS(execveat), 0, NULL);
    }
}

/* The listener sees each rename before it goes on. */
static void allow_renames(Builder *builder, bool log_only) {
    ALLOW_IF(builder, renameat2, IS(5, RENAME_UNAIDED));
    if (!log_only)
        return;
    add(builder, SCMP_ACT_NOTIFY, SCMP_SYS(rename), 0, NULL);
    add(builder, SCMP_ACT_NOTIFY, SCMP_SYS(renameat), 0, NULL);
    add(builder, SCMP_ACT_NOTIFY, SCMP_SYS(renameat2), 1, &SCMP_A5(SCMP_CMP_NE, RENAME_UNAIDED));
}

/* libseccomp cannot allow a call but for some values of a 32-bit argument, so this goes before its program.
 * It need not check the architecture: it only denies, and as a foreign call is denied. */
#define DENY_IF(call, index, value) \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 3), \
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[index])), \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)
static const struct sock_filter exceptions[] = {
    DENY_IF(ioctl, 1, TIOCSTI), DENY_IF(ioctl, 1, TIOCLINUX),
    DENY_IF(ioctl, 1, TIOCSETD), /* has the kernel load a line discipline's driver */
    DENY_IF(prlimit64, 0, 1),    /* the shell's limits, which its uid alone would let a program lower */
};

/* The exceptions, then libseccomp's program, which judges all that is left. */
Result filter_compile(Arena *arena, bool log_only, Bytes *program) {
    Builder builder = {.context = seccomp_init(log_only ? SCMP_ACT_LOG : SCMP_ACT_NOTIFY)};
    if (!builder.context)
        return fail(REASON_SANDBOX_UNAVAILABLE, "This kernel's seccomp has no user notification.");
    arena_defer(arena, seccomp_release, builder.context);
    builder.error = -seccomp_attr_set(builder.context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_NOTIFY);
    if (!builder.error)
        builder.error = -seccomp_attr_set(builder.context, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_BINARY_TREE);
    allow_listed(arena, &builder);
    add(&builder, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 0, NULL); /* these two, but for the exceptions */
    add(&builder, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 0, NULL);
    allow_sockets(&builder);
    allow_processes(&builder, log_only);
    allow_renames(&builder, log_only);
    AUTO_CLOSE int file = -1;
    TRY(content_in_memory(NULL, 0, &file));
    TRY(content_write(file, (Bytes){(const char *)exceptions, sizeof exceptions}));
    if (!builder.error)
        builder.error = -seccomp_export_bpf(builder.context, file);
    if (builder.error)
        return fail(REASON_SANDBOX_UNAVAILABLE, "compiling the seccomp filter: %s", strerror(builder.error));
    return content_read(arena, file, 0, (size_t)lseek(file, 0, SEEK_END), program);
}

const char *syscall_name(Arena *arena, int64_t number, bool foreign) {
    if (foreign)
        return text_format(arena, "foreign:%lld", (long long)number);
    char *name = number < 0 ? NULL : seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)number);
    if (!name)
        return text_format(arena, "%lld", (long long)number);
    arena_defer(arena, free, name);
    return name;
}
