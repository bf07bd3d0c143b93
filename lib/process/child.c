#include "lib/process/child.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Everything that the child needs, worked out before the fork. */
typedef struct {
    const ChildPlan *plan;
    const char *program;
    Texts argv;
    Texts environment;
    LIST(ChildFd) fds;
    int floor; /* above every descriptor that the child is to have */
    pid_t parent;
} Launch;

/* What a child that could not start tells its parent. The text is a literal, at the same address in both. */
typedef struct {
    const char *step;
    int error;
} Mishap;

static bool is_set_in(Texts settings, const char *setting) {
    size_t length = strcspn(setting, "=") + 1;
    for (size_t i = 0; i < settings.count; i++)
        if (strncmp(settings.items[i], setting, length) == 0)
            return true;
    return false;
}

static Result prepare_launch(Arena *arena, const ChildPlan *plan, int null, Launch *launch) {
    const char *name = plan->argv.items[0];
    *launch = (Launch){plan, strchr(name, '/') ? name : path_search(arena, name), .parent = getpid()};
    if (!launch->program)
        return fail(REASON_NOT_FOUND, "cannot start %s: it is not on PATH", name);
    for (size_t i = 0; i < plan->argv.count; i++)
        PUSH(arena, &launch->argv, plan->argv.items[i]);
    PUSH(arena, &launch->argv, NULL);

    for (size_t i = plan->environment.count; i > 0; i--)
        if (!is_set_in((Texts){plan->environment.items + i, plan->environment.count - i},
                       plan->environment.items[i - 1]))
            PUSH(arena, &launch->environment, plan->environment.items[i - 1]);
    for (char **setting = environ; plan->inherit_environment && *setting; setting++)
        if (!is_set_in(plan->environment, *setting))
            PUSH(arena, &launch->environment, *setting);
    PUSH(arena, &launch->environment, NULL);

    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        PUSH(arena, &launch->fds, (ChildFd){null, fd});
    for (size_t i = 0; i < plan->fd_count; i++)
        PUSH(arena, &launch->fds, plan->fds[i]);
    for (size_t i = 0; i < launch->fds.count; i++)
        if (launch->fds.items[i].to >= launch->floor)
            launch->floor = launch->fds.items[i].to + 1;
    return ok();
}

/* Sources are first copied clear of all targets, so that no move overwrites another's source. */
static bool place_fds(Launch *launch) {
    for (ChildFd *fd = launch->fds.items; fd < launch->fds.items + launch->fds.count; fd++) {
        fd->from = fcntl(fd->from, F_DUPFD_CLOEXEC, launch->floor);
        if (fd->from < 0)
            return false;
    }
    if (close_range(0, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return false;
    for (ChildFd *fd = launch->fds.items; fd < launch->fds.items + launch->fds.count; fd++)
        if (dup2(fd->from, fd->to) < 0)
            return false;
    return true;
}

/* Returns only on failure, with the step that failed. */
static const char *become(Launch *launch) {
    const ChildPlan *plan = launch->plan;
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    if (plan->own_session && setsid() < 0)
        return "cannot make a session for";
    if (plan->prepare && plan->prepare(plan->context) < 0)
        return "cannot prepare";
    if (!place_fds(launch))
        return "cannot pass descriptors to";
    /* Not libc's wrappers: after clone3 they would look for the parent's other threads. */
    if (plan->change_user &&
        (syscall(SYS_setgroups, 0, NULL) < 0 || syscall(SYS_setresgid, plan->gid, plan->gid, plan->gid) < 0 ||
         syscall(SYS_setresuid, plan->uid, plan->uid, plan->uid) < 0))
        return "cannot change user for";
    if (plan->directory && chdir(plan->directory) < 0)
        return "cannot enter the folder for";
    /* After the change of user, which clears it. A parent in another pid namespace shows as 0. */
    if (plan->parent_death_signal && (prctl(PR_SET_PDEATHSIG, plan->parent_death_signal) < 0 ||
                                      (getppid() != launch->parent && getppid() != 0)))
        return "cannot watch the parent of";
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(launch->program, (char *const *)launch->argv.items, (char *const *)launch->environment.items);
    return "cannot start";
}

static pid_t fork_into(int cgroup) {
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)cgroup};
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

/* Signals are blocked across the fork, so none of our handlers ever runs in the child. */
static pid_t fork_child(Launch *launch, int report) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = launch->plan->cgroup ? fork_into(*launch->plan->cgroup) : fork();
    if (pid == 0) {
        report = fcntl(report, F_DUPFD_CLOEXEC, launch->floor);
        Mishap mishap = {become(launch)};
        mishap.error = errno;
        _exit(write(report, &mishap, sizeof mishap) < 0 ? 126 : 127);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

Result child_start(const ChildPlan *plan, Child *child) {
    *child = (Child){.pidfd = -1};
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    Launch launch;
    TRY(prepare_launch(arena, plan, null, &launch));
    int ends[2];
    if (null < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot start %s", launch.program);
    AUTO_CLOSE int mishaps = ends[0];
    pid_t pid = fork_child(&launch, ends[1]);
    fd_close(&ends[1]);
    if (pid < 0)
        return fail_errno("cannot start %s", launch.program);

    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    Mishap mishap = {"cannot watch", errno};
    if (pidfd >= 0 && TEMP_FAILURE_RETRY(read(mishaps, &mishap, sizeof mishap)) == 0) {
        *child = (Child){pid, fd_take(&pidfd)};
        return ok();
    }
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    errno = mishap.error;
    return fail_errno("%s %s", mishap.step, launch.program);
}

static bool reap(Child *child) {
    int status = 0;
    pid_t reaped = child->pid > 0 ? waitpid(child->pid, &status, WNOHANG) : 0;
    if (reaped == 0)
        return child->pid == 0;
    child->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    child->exit_code = child->signal ? 128 + child->signal : WEXITSTATUS(status);
    if (reaped < 0) /* something else reaped it, so its success is unproven */
        child->exit_code = 255;
    child->pid = 0;
    fd_close(&child->pidfd);
    return true;
}

bool child_wait(Loop *loop, Child *child, int64_t timeout_ms) {
    if (reap(child) || timeout_ms == 0)
        return child->pid == 0;
    /* A copy, because another task may reap the child and close its pidfd while this one waits. */
    AUTO_CLOSE int pidfd = fcntl(child->pidfd, F_DUPFD_CLOEXEC, 3);
    while (task_wait_fd(loop, pidfd >= 0 ? pidfd : child->pidfd, READABLE, timeout_ms) != 0)
        if (reap(child))
            return true;
    return reap(child);
}

void child_signal(const Child *child, int number) {
    if (child->pid > 0)
        syscall(SYS_pidfd_send_signal, child->pidfd, number, NULL, 0);
}

void child_stop(Loop *loop, Child *child, int number, int64_t grace_ms) {
    child_signal(child, number);
    if (child_wait(loop, child, grace_ms))
        return;
    child_signal(child, SIGKILL);
    child_wait(loop, child, FOREVER);
}
