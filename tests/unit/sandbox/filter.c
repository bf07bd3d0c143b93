#include "sandbox/supervisor/filter.h"

#include "tests/support/check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { CALL_NUMBERS = 1024, X32_BIT = 0x40000000 };

/* Runs the program as the kernel would. */
static uint32_t verdict_on(Bytes program, struct seccomp_data call) {
    const struct sock_filter *code = (const struct sock_filter *)program.data;
    uint32_t value = 0;
    for (size_t at = 0; at < program.size / sizeof *code; at++) {
        struct sock_filter step = code[at];
        if (step.code == (BPF_RET | BPF_K))
            return step.k;
        if (step.code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&value, (const char *)&call + step.k, sizeof value);
        else if (step.code == (BPF_ALU | BPF_AND | BPF_K))
            value &= step.k;
        else if (step.code == (BPF_JMP | BPF_JA))
            at += step.k;
        else if (step.code == (BPF_JMP | BPF_JEQ | BPF_K))
            at += value == step.k ? step.jt : step.jf;
        else if (step.code == (BPF_JMP | BPF_JGE | BPF_K))
            at += value >= step.k ? step.jt : step.jf;
        else if (step.code == (BPF_JMP | BPF_JGT | BPF_K))
            at += value > step.k ? step.jt : step.jf;
        else
            cr_assert_fail("instruction %zu is of an unknown kind", at);
    }
    cr_assert_fail("the program ends without a verdict");
    return 0;
}

static Bytes enforcing_filter(void) {
    Bytes program;
    assert_ok(filter_compile(test_arena(), false, &program));
    return program;
}

Test(filter, allows_no_call_through_another_architectures_entry) {
    Bytes program = enforcing_filter();
    for (int number = 0; number < CALL_NUMBERS; number++)
        if (verdict_on(program, (struct seccomp_data){number, SCMP_ARCH_X86}) != SECCOMP_RET_USER_NOTIF ||
            verdict_on(program, (struct seccomp_data){number | X32_BIT, seccomp_arch_native()}) !=
                SECCOMP_RET_USER_NOTIF)
            cr_assert_fail("call %d", number);
}

Test(filter, each_denied_call_has_an_allowed_neighbour) {
    const struct {
        struct seccomp_data allowed, denied;
    } pairs[] = {
        {{SYS_read}, {SYS_ptrace}},
        {{SYS_openat}, {SYS_mount}},
        {{SYS_exit_group}, {SYS_execve}},
        {{SYS_linkat}, {SYS_renameat2}},
        {{SYS_epoll_pwait}, {SYS_io_uring_setup}},
        {{SYS_landlock_restrict_self}, {CALL_NUMBERS}},
        {{SYS_clone, .args = {CLONE_VM}}, {SYS_clone, .args = {CLONE_VM | CLONE_NEWUSER}}},
        {{SYS_socket, .args = {AF_INET, SOCK_STREAM}}, {SYS_socket, .args = {AF_INET, SOCK_RAW}}},
        {{SYS_ioctl, .args = {0, FIONREAD}}, {SYS_ioctl, .args = {0, TIOCSTI}}},
        {{SYS_ioctl, .args = {0, TIOCGETD}}, {SYS_ioctl, .args = {0, TIOCSETD | UINT64_C(1) << 32}}},
        {{SYS_prlimit64, .args = {0}}, {SYS_prlimit64, .args = {1}}},
    };
    Bytes program = enforcing_filter();
    for (size_t i = 0; i < COUNT(pairs); i++) {
        struct seccomp_data allowed = pairs[i].allowed, denied = pairs[i].denied;
        allowed.arch = denied.arch = seccomp_arch_native();
        cr_expect_eq(verdict_on(program, allowed), SECCOMP_RET_ALLOW, "pair %zu", i);
        cr_expect_eq(verdict_on(program, denied), SECCOMP_RET_USER_NOTIF, "pair %zu", i);
    }
    cr_expect_eq(verdict_on(program, (struct seccomp_data){SYS_clone3, seccomp_arch_native()}),
                 SECCOMP_RET_ERRNO | ENOSYS);
}
