#include "sandbox/supervisor/sieve.h"

#include "tests/support/check.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>

/* Runs it as the kernel would. False if it reaches its end, where the rest of the filter would begin. */
static bool passes(Bytes program, uint32_t architecture, uint32_t number) {
    const struct sock_filter *code = (const struct sock_filter *)program.data;
    size_t at = 0, size = program.size / sizeof *code;
    for (uint32_t value = 0; at < size; at++) {
        struct sock_filter step = code[at];
        if (step.code == (BPF_RET | BPF_K) && step.k == SECCOMP_RET_ALLOW)
            return true;
        if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, arch))
            value = architecture;
        else if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, nr))
            value = number;
        else if (step.code == (BPF_JMP | BPF_JEQ | BPF_K))
            at += value == step.k ? step.jt : step.jf;
        else if (step.code == (BPF_JMP | BPF_JGE | BPF_K))
            at += value >= step.k ? step.jt : step.jf;
        else
            cr_assert_fail("instruction %zu is of an unknown kind", at);
    }
    if (at != size)
        cr_assert_fail("a jump lands inside the rest of the filter");
    return false;
}

Test(sieve, allows_the_marked_calls_of_one_architecture_and_no_other) {
    unsigned seed = 1;
    for (int flips = 1; flips <= 252; flips++) {
        bool allowed[CALL_NUMBERS] = {0};
        for (int i = 0; i < flips; i++)
            for (int number = i || flips % 3 ? rand_r(&seed) % CALL_NUMBERS : 0; number < CALL_NUMBERS;
                 number++)
                allowed[number] = !allowed[number];
        Bytes program;
        assert_ok(sieve_compile(test_arena(), AUDIT_ARCH_X86_64, allowed, &program));
        for (uint32_t number = 0; number < CALL_NUMBERS + 2; number++)
            if (passes(program, AUDIT_ARCH_X86_64, number) != (number < CALL_NUMBERS && allowed[number]) ||
                passes(program, AUDIT_ARCH_I386, number) ||
                passes(program, AUDIT_ARCH_X86_64, number | 0x40000000) ||
                passes(program, AUDIT_ARCH_X86_64, ~number))
                cr_assert_fail("call %u, with %d flips", number, flips);
    }
}

Test(sieve, refuses_more_runs_than_its_jumps_can_span) {
    bool allowed[CALL_NUMBERS] = {0};
    Bytes program;
    for (size_t run = 0; run < 126; run++)
        allowed[2 * run] = true;
    assert_ok(sieve_compile(test_arena(), AUDIT_ARCH_X86_64, allowed, &program));
    cr_assert(passes(program, AUDIT_ARCH_X86_64, 250) && !passes(program, AUDIT_ARCH_I386, 250));
    allowed[300] = true;
    assert_fails(sieve_compile(test_arena(), AUDIT_ARCH_X86_64, allowed, &program),
                 REASON_SANDBOX_UNAVAILABLE, "127 runs");
}
