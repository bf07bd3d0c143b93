#include "tests/bench/support/spawning.h"

#include "tests/support/check.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

char *const bare_bwrap[] = {"bwrap",         "--unshare-all", "--die-with-parent",
                            "--new-session", "--ro-bind",     "/usr",
                            "/usr",          "--symlink",     "usr/lib",
                            "/lib",          "--symlink",     "usr/lib64",
                            "/lib64",        "--proc",        "/proc",
                            "--dev",         "/dev",          "--tmpfs",
                            "/tmp",          "/usr/bin/true", NULL};

pid_t start_command(char *const *argv) {
    pid_t pid = 0;
    cr_assert(posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ) == 0, "%s", argv[0]);
    return pid;
}

void await_success(pid_t pid) {
    int status = -1;
    cr_assert(waitpid(pid, &status, 0) == pid && status == 0);
}

void run_command(void *argv) {
    await_success(start_command(argv));
}
