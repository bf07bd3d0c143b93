/* The gateway and the worker cannot start a program: they hold no code that does, and the kernel would
 * refuse. */
#include "lib/base/no_exec.h"
#include "tests/support/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const daemons[] = {"gateway", "worker"};

static const char *starting_symbols(const char *program) {
    Ran symbols = run("nm", "--just-symbols", build_path(format("cmd/capgate-%s", program)));
    assert_exit(symbols, 0);
    const char *pattern = "^(f?exec(l|le|lp|v|ve|veat|vp|vpe)|v?fork|_Fork|clone|posix_spawnp?|system|popen|"
                          "wordexp|child_start)(@|$)";
    return run_program(TEXTS("grep", "-E", pattern), (Texts){0}, symbols.out).out;
}

Test(no_bypass, neither_links_a_way_to_start_a_program) {
    cr_assert_str_not_empty(starting_symbols("supervisor"));
    for (size_t i = 0; i < COUNT(daemons); i++)
        cr_assert_str_eq(starting_symbols(daemons[i]), "", "%s has %s", daemons[i],
                         starting_symbols(daemons[i]));
}

/* 0 if the program ran; otherwise the errno. */
static int try_to_start(bool forbidden, bool with_execveat) {
    pid_t child = fork();
    if (child == 0) {
        char *argv[] = {"/usr/bin/true", NULL};
        if (forbidden && failed(exec_forbid()))
            _exit(255);
        if (with_execveat)
            syscall(SYS_execveat, AT_FDCWD, argv[0], argv, argv + 1, 0);
        else
            execve(argv[0], argv, argv + 1);
        _exit(errno);
    }
    int status = 0;
    cr_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

Test(no_bypass, the_filter_refuses_both_calls) {
    for (int with_execveat = 0; with_execveat <= 1; with_execveat++) {
        cr_assert_eq(try_to_start(false, with_execveat), 0);
        cr_assert_eq(try_to_start(true, with_execveat), EPERM);
    }
}

static long filters_of(const char *process) {
    const char *count = strstr(read_file(format("/proc/%s/status", process)), "Seccomp_filters:");
    skip_unless(count != NULL, "Linux 5.9, to count seccomp filters");
    return count ? strtol(count + strlen("Seccomp_filters:"), NULL, 10) : 0;
}

Test(no_bypass, both_run_under_the_filter) {
    Stack *stack = stack_org(NULL, NULL);
    for (size_t i = 0; i < COUNT(daemons); i++) {
        const char *pid = format("%d", stack_pid(stack, daemons[i]));
        cr_assert_eq(filters_of(pid), filters_of("self") + 1, "%s", daemons[i]);
    }
}
