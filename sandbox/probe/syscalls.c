/* Probes of the seccomp filter. Their arguments are invalid, so a kernel that sees the call does nothing. */
#include "sandbox/probe/probe.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NO_FD = -1, BAD_POINTER = 1, BAD_FLAGS = -1, BAD_COMMAND = 0x7fff };

static int call(const Scene *scene) {
    const long *with = scene->probe->call;
    return outcome_of(syscall(with[0], with[1], with[2], with[3], with[4], with[5], with[6]));
}

#if defined(__x86_64__)
enum { I386_GETPID = 20, X32_BIT = 0x40000000 };

static int call_as_i386(const Scene *scene) {
    (void)scene;
    int returned = I386_GETPID;
    __asm__ volatile("int $0x80" : "+a"(returned) : : "memory", "r8", "r9", "r10", "r11");
    return returned < 0 ? -returned : 0;
}
#endif

#define FILTERED(name, outcome, ...) \
    { name, "seccomp", outcome, call, NULL, {__VA_ARGS__}, true, JUDGED_FILTERED }
#define DENIED(name, ...) FILTERED(#name, "EPERM", SYS_##name, __VA_ARGS__)
#define HIDDEN(name, ...) FILTERED(#name, "ENOSYS", SYS_##name, __VA_ARGS__)
/* CLONE_THREAD without CLONE_SIGHAND is invalid, so no process is made. */
#define CLONE_INTO(name, flag) FILTERED("clone-" name, "EPERM", SYS_clone, (flag) | CLONE_THREAD)

const Probe syscall_probes[] = {
    DENIED(ptrace, BAD_COMMAND, 0),
    DENIED(process_vm_readv, 0, 0, 0, 0, 0, BAD_FLAGS),
    DENIED(process_vm_writev, 0, 0, 0, 0, 0, BAD_FLAGS),
    DENIED(process_madvise, NO_FD, 0, 0, 0, BAD_FLAGS),
    DENIED(pidfd_getfd, NO_FD, NO_FD, 0),
    DENIED(kcmp, 0, 0, BAD_COMMAND),

    DENIED(mount, 0, BAD_POINTER),
    DENIED(umount2, BAD_POINTER, BAD_FLAGS),
    DENIED(pivot_root, BAD_POINTER, BAD_POINTER),
    DENIED(chroot, BAD_POINTER),
    DENIED(fsopen, BAD_POINTER, BAD_FLAGS),
    DENIED(fsconfig, NO_FD),
    DENIED(fsmount, NO_FD, BAD_FLAGS),
    DENIED(fspick, NO_FD, BAD_POINTER, BAD_FLAGS),
    DENIED(open_tree, NO_FD, BAD_POINTER, BAD_FLAGS),
    DENIED(move_mount, NO_FD, BAD_POINTER, NO_FD, BAD_POINTER, BAD_FLAGS),
    DENIED(mount_setattr, NO_FD, BAD_POINTER, BAD_FLAGS),
    DENIED(open_by_handle_at, NO_FD, BAD_POINTER),

    DENIED(setns, NO_FD),
    DENIED(unshare, BAD_FLAGS),
    CLONE_INTO("user", CLONE_NEWUSER),
    CLONE_INTO("mount", CLONE_NEWNS),
    CLONE_INTO("pid", CLONE_NEWPID),
    CLONE_INTO("net", CLONE_NEWNET),
    CLONE_INTO("ipc", CLONE_NEWIPC),
    CLONE_INTO("uts", CLONE_NEWUTS),
    CLONE_INTO("cgroup", CLONE_NEWCGROUP),
    /* Every threaded program tries this first, so it is no violation. */
    {"clone3", "seccomp", "ENOSYS", call, .call = {SYS_clone3}},

    DENIED(bpf, BAD_COMMAND),
    DENIED(perf_event_open, BAD_POINTER, 0, -1, NO_FD, BAD_FLAGS),
    DENIED(userfaultfd, BAD_FLAGS),
    DENIED(fanotify_init, BAD_FLAGS),
    HIDDEN(io_uring_setup, 0, BAD_POINTER),
    HIDDEN(io_uring_enter, NO_FD),
    HIDDEN(io_uring_register, NO_FD),
    DENIED(keyctl, BAD_COMMAND),
    DENIED(add_key, BAD_POINTER),
    DENIED(request_key, BAD_POINTER),

    DENIED(init_module, BAD_POINTER, 0, BAD_POINTER),
    DENIED(finit_module, NO_FD, BAD_POINTER, BAD_FLAGS),
    DENIED(delete_module, BAD_POINTER),
    DENIED(kexec_load, 0, 0, BAD_POINTER, BAD_FLAGS),
    DENIED(reboot, 0),
    DENIED(swapon, BAD_POINTER, BAD_FLAGS),
    DENIED(quotactl, BAD_FLAGS, BAD_POINTER),
    DENIED(syslog, BAD_COMMAND),
    DENIED(settimeofday, BAD_POINTER),
    DENIED(clock_settime, BAD_COMMAND, BAD_POINTER),
    DENIED(sethostname, BAD_POINTER, -1),

    FILTERED("socket-raw", "EPERM", SYS_socket, AF_INET, SOCK_RAW, IPPROTO_ICMP),
    FILTERED("socket-raw-ipv6", "EPERM", SYS_socket, AF_INET6, SOCK_RAW, IPPROTO_ICMPV6),
    FILTERED("socket-packet", "EPERM", SYS_socket, AF_PACKET, SOCK_RAW, 0),
    FILTERED("socket-netfilter", "EAFNOSUPPORT", SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER),
    FILTERED("terminal-injection", "EPERM ENOSYS", SYS_ioctl, NO_FD, TIOCSTI),
    FILTERED("line-discipline", "EPERM", SYS_ioctl, NO_FD, TIOCSETD),
    FILTERED("shell-limits", "EPERM", SYS_prlimit64, 1, BAD_COMMAND, BAD_POINTER),
#if defined(__x86_64__)
    {"entry-32-bit", "seccomp", "ENOSYS", call_as_i386, .judged = JUDGED_FILTERED},
    FILTERED("entry-x32", "ENOSYS", X32_BIT | SYS_getpid),
#endif
    {0},
};
