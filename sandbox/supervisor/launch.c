#include "sandbox/supervisor/launch.h"

#include "lib/base/file.h"
#include "sandbox/supervisor/child_task.h"
#include "sandbox/supervisor/mounts.h"
#include "sandbox/supervisor/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OPEN_FILES_MAX 16384
#define CHILD_STACK_BYTES (64 * KIB)
#define STACK_BYTES (8 * MIB)

static bool place_descriptors(const BwrapLaunch *launch) {
    int moved[COUNT(launch->fds)], count = COUNT(launch->fds);
    for (int i = 0; i < count; i++)
        moved[i] = fcntl(launch->fds[i], F_DUPFD_CLOEXEC, count);
    for (int i = 0; i < count; i++)
        if (dup2(moved[i], i) < 0)
            return false;
    return close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC) == 0;
}

static bool set_limit(int resource, rlim_t wanted, bool for_good) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    if (for_good)
        limit.rlim_max = limit.rlim_cur;
    return setrlimit(resource, &limit) == 0;
}

/* A core limit of one byte also keeps the host's crash handler from being started. */
static bool reset_state(void) {
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    ignore(file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", BYTES("500")));
    return setsid() >= 0 && chdir("/") == 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0 &&
           set_limit(RLIMIT_CORE, 1, true) && set_limit(RLIMIT_NOFILE, OPEN_FILES_MAX, true) &&
           set_limit(RLIMIT_STACK, STACK_BYTES, false) && set_limit(RLIMIT_RTPRIO, 0, true) &&
           set_limit(RLIMIT_NICE, 0, true);
}

typedef struct {
    const BwrapLaunch *launch;
    struct {
        int copy;
        const char *place;
    } mounts[1 + GRAFT_COUNT];
} Start;

static Result copy_mounts(Arena *arena, Start *start) {
    start->mounts[0].place = LAUNCH_TREE;
    TRY(mount_copy(AT_FDCWD, start->launch->root, false, &start->mounts[0].copy));
    for (size_t i = 0; i < GRAFT_COUNT; i++) {
        const Graft *graft = &slot_grafts[i];
        start->mounts[1 + i].place = text_format(arena, LAUNCH_TREE "%s", graft->place);
        TRY(mount_copy(start->launch->slot, graft->part, graft->read_only, &start->mounts[1 + i].copy));
    }
    return ok();
}

static bool assemble_tree(const Start *start) {
    if (setns(start->launch->launch_namespace, CLONE_NEWNS) < 0 || unshare(CLONE_NEWNS) < 0)
        return false;
    for (size_t i = 0; i < COUNT(start->mounts); i++)
        if (move_mount(start->mounts[i].copy, "", AT_FDCWD, start->mounts[i].place, MOVE_MOUNT_F_EMPTY_PATH) <
            0)
            return false;
    return true;
}

static int become_bwrap(void *context) {
    const Start *start = context;
    const BwrapLaunch *launch = start->launch;
    int program = fcntl(launch->program, F_DUPFD_CLOEXEC, (int)COUNT(launch->fds));
    if (assemble_tree(start) && cgroup_join(launch->cgroup) && place_descriptors(launch) && reset_state() &&
        become_user(launch->uid))
        fexecve(program, (char *const *)bwrap_arguments, (char *[]){NULL});
    dprintf(launch->fds[STDERR_FILENO], "bwrap could not be started: %s\n", strerror(errno));
    return 127;
}

/* Being born in a v2 group is immediate; moving into one waits on a lock that the whole host shares. */
static pid_t start_in_group(Start *start, int *pidfd) {
    struct clone_args arguments = {.flags = CLONE_INTO_CGROUP | CLONE_PIDFD,
                                   .pidfd = (uintptr_t)pidfd,
                                   .exit_signal = SIGCHLD,
                                   .cgroup = (uint64_t)start->launch->cgroup->folders[0]};
    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid == 0)
        _exit(become_bwrap(start));
    return pid;
}

/* As posix_spawn() does: the child borrows our memory, rather than copying it, until it is bwrap. */
static pid_t start_borrowing(Start *start, int *pidfd) {
    char *stack = reallocate(NULL, CHILD_STACK_BYTES);
    pid_t pid = clone(become_bwrap, stack + CHILD_STACK_BYTES, CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD,
                      start, pidfd);
    free(stack);
    return pid;
}

static Result start_child(Start *start, Child *child) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    int pidfd = -1;
    bool in_group = cgroup_birthplace(start->launch->cgroup) != NULL;
    pid_t pid = in_group ? start_in_group(start, &pidfd) : start_borrowing(start, &pidfd);
    Result started = pid < 0 ? fail_errno("starting bwrap") : ok();
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (pid > 0)
        *child = (Child){.pid = pid, .pidfd = pidfd};
    return started;
}

Result launch_bwrap(const BwrapLaunch *launch, Child *child) {
    AUTO_ARENA Arena *arena = arena_new();
    Start start = {launch};
    for (size_t i = 0; i < COUNT(start.mounts); i++)
        start.mounts[i].copy = -1;
    Result result = copy_mounts(arena, &start);
    if (succeeded(result))
        result = start_child(&start, child);
    for (size_t i = 0; i < COUNT(start.mounts); i++)
        fd_close(&start.mounts[i].copy);
    return result;
}
