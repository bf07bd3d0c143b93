#include "sandbox/egress/egress.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Every right of Landlock's first version. */
#define ALL_FILE_RIGHTS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)

/* What the C library reads to resolve a name. /proc/self is for sanitizers. */
static const char *const readable[] = {
    "/etc/hosts",    "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/host.conf",
    "/etc/gai.conf", "/etc/ld.so.cache", "/usr/lib",           "/usr/lib64",
    "/lib",          "/lib64",           "/proc/self",
};

static const int barred_calls[] = {
    SCMP_SYS(execve),
    SCMP_SYS(execveat),
    SCMP_SYS(fork),
    SCMP_SYS(vfork),
    SCMP_SYS(ptrace),
    SCMP_SYS(process_vm_readv),
    SCMP_SYS(process_vm_writev),
    SCMP_SYS(pidfd_open),
    SCMP_SYS(pidfd_getfd),
    SCMP_SYS(pidfd_send_signal),
    SCMP_SYS(kill),
    SCMP_SYS(tkill),
    SCMP_SYS(rt_sigqueueinfo),
    SCMP_SYS(rt_tgsigqueueinfo),
    SCMP_SYS(unshare),
    SCMP_SYS(setns),
    SCMP_SYS(mount),
    SCMP_SYS(bpf),
    SCMP_SYS(io_uring_setup),
    SCMP_SYS(keyctl),
    SCMP_SYS(add_key),
    SCMP_SYS(request_key),
    SCMP_SYS(perf_event_open),
    SCMP_SYS(userfaultfd),
    SCMP_SYS(listen),
    SCMP_SYS(truncate),
    SCMP_SYS(chmod),
    SCMP_SYS(fchmodat),
    SCMP_SYS(setxattr),
    SCMP_SYS(lsetxattr),
    SCMP_SYS(removexattr),
    SCMP_SYS(lremovexattr),
    SCMP_SYS(shmget),
    SCMP_SYS(shmat),
    SCMP_SYS(msgget),
    SCMP_SYS(msgsnd),
    SCMP_SYS(msgrcv),
};

/* Production hosts have Landlock, or they are NO_GO; elsewhere it is used if it is there. */
Result egress_restrict_files(void) {
    uint64_t handled = ALL_FILE_RIGHTS;
    AUTO_CLOSE int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return errno == ENOSYS || errno == EOPNOTSUPP ? ok() : fail_errno("landlock_create_ruleset");
    for (size_t i = 0; i < COUNT(readable); i++) {
        AUTO_CLOSE int fd = open(readable[i], O_PATH | O_CLOEXEC);
        struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE, fd};
        if (fd >= 0 && syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
            return fail_errno("landlock_add_rule %s", readable[i]);
    }
    return syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? fail_errno("landlock_restrict_self") : ok();
}

#define LOW_HALF(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)

/* Only IPv4, IPv6, the resolver's netlink, and pairs that stay pairs: one of datagrams could be sent to any
 * address. */
static int restrict_sockets(scmp_filter_ctx filter, uint32_t refuse) {
    int status = seccomp_rule_add(filter, refuse, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    for (scmp_datum_t family = 0; family < AF_NETLINK; family++)
        if (family != AF_INET && family != AF_INET6)
            status |= seccomp_rule_add(filter, refuse, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_EQ, family));
    return status | seccomp_rule_add(filter, refuse, SCMP_SYS(socketpair), 1,
                                     SCMP_A1(SCMP_CMP_NE, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK));
}

/* A descriptor's owner is sent signals, and so is a process that is past a limit. */
static int restrict_signals(scmp_filter_ctx filter, uint32_t refuse) {
    return seccomp_rule_add(filter, refuse, SCMP_SYS(tgkill), 1,
                            SCMP_A0(SCMP_CMP_NE, (scmp_datum_t)getpid())) |
           seccomp_rule_add(filter, refuse, SCMP_SYS(prlimit64), 1, SCMP_A0(SCMP_CMP_NE, 0)) |
           seccomp_rule_add(filter, refuse, SCMP_SYS(fcntl), 1, LOW_HALF(1, F_SETOWN)) |
           seccomp_rule_add(filter, refuse, SCMP_SYS(fcntl), 1, LOW_HALF(1, F_SETOWN_EX)) |
           seccomp_rule_add(filter, refuse, SCMP_SYS(ioctl), 1, LOW_HALF(1, FIOSETOWN)) |
           seccomp_rule_add(filter, refuse, SCMP_SYS(ioctl), 1, LOW_HALF(1, SIOCSPGRP));
}

static Result restrict_calls(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return fail(REASON_INTERNAL, "seccomp_init failed");
    const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    /* ENOSYS makes libc start its threads with clone, whose flags a filter can see. */
    int status =
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0) |
        seccomp_rule_add(filter, refuse, SCMP_SYS(clone), 1, SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, 0)) |
        restrict_sockets(filter, refuse) | restrict_signals(filter, refuse);
    for (size_t i = 0; i < COUNT(barred_calls); i++)
        status |= seccomp_rule_add(filter, refuse, barred_calls[i], 0);
    status = status ? status : seccomp_load(filter);
    seccomp_release(filter);
    return status ? fail(REASON_INTERNAL, "the seccomp filter could not be loaded") : ok();
}

Result egress_confine(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("dropping privileges");
    return restrict_calls();
}
