#include "lib/process/child.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_MAX ((size_t)(256 * MIB))

/* Everything that the child needs, worked out before the fork. */
typedef struct {
    const ChildPlan *plan;
    const char *program;
    Texts argv;
    Texts environment;
    LIST(ChildFd) fds;
    int floor; /* above every descriptor that the child is to have */
    pid_t parent;
} ChildImage;

/* What a child that could not start tells its parent. The text is a literal, at the same address in both. */
typedef struct {
    const char *step;
    int error;
} StartFailure;

static bool is_set_in(Texts settings, const char *setting) {
    size_t length = strcspn(setting, "=") + 1;
    for (size_t i = 0; i < settings.count; i++)
        if (strncmp(settings.items[i], setting, length) == 0)
            return true;
    return false;
}

static Result prepare_image(Arena *arena, const ChildPlan *plan, int null, ChildImage *image) {
    const char *name = plan->argv.items[0];
    const char *program = plan->program || strchr(name, '/') ? name : path_search(arena, name);
    *image = (ChildImage){.plan = plan, .program = program, .parent = getpid()};
    if (!image->program)
        return fail(REASON_NOT_FOUND, "cannot start %s: it is not on PATH", name);
    for (size_t i = 0; i < plan->argv.count; i++)
        PUSH(arena, &image->argv, plan->argv.items[i]);
    PUSH(arena, &image->argv, NULL);

    for (size_t i = plan->environment.count; i > 0; i--)
        if (!is_set_in((Texts){plan->environment.items + i, plan->environment.count - i},
                       plan->environment.items[i - 1]))
            PUSH(arena, &image->environment, plan->environment.items[i - 1]);
    for (char **setting = environ; plan->inherit_environment && *setting; setting++)
        if (!is_set_in(plan->environment, *setting))
            PUSH(arena, &image->environment, *setting);
    PUSH(arena, &image->environment, NULL);

    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        PUSH(arena, &image->fds, (ChildFd){null, fd});
    for (size_t i = 0; i < plan->fd_count; i++)
        PUSH(arena, &image->fds, plan->fds[i]);
    for (size_t i = 0; i < image->fds.count; i++)
        if (image->fds.items[i].to >= image->floor)
            image->floor = image->fds.items[i].to + 1;
    return ok();
}

/* Sources are first copied clear of all targets, so that no move overwrites another's source. */
static bool place_fds(ChildImage *image) {
    for (ChildFd *fd = image->fds.items; fd < image->fds.items + image->fds.count; fd++) {
        fd->from = fcntl(fd->from, F_DUPFD_CLOEXEC, image->floor);
        if (fd->from < 0)
            return false;
    }
    if (close_range(0, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return false;
    for (ChildFd *fd = image->fds.items; fd < image->fds.items + image->fds.count; fd++)
        if (dup2(fd->from, fd->to) < 0)
            return false;
    return true;
}

/* Not libc's wrappers: after clone3 they would look for the parent's other threads. */
bool become_user(uid_t uid, gid_t gid) {
    return syscall(SYS_setgroups, 0, NULL) == 0 && syscall(SYS_setresgid, gid, gid, gid) == 0 &&
           syscall(SYS_setresuid, uid, uid, uid) == 0;
}

/* Returns only on failure, with the step that failed. */
static const char *become(ChildImage *image) {
    const ChildPlan *plan = image->plan;
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    if (plan->own_session && setsid() < 0)
        return "cannot make a session for";
    if (plan->prepare && plan->prepare(plan->context) < 0)
        return "cannot prepare";
    int program = plan->program ? fcntl(*plan->program, F_DUPFD_CLOEXEC, image->floor) : -1;
    if (!place_fds(image))
        return "cannot pass descriptors to";
    if (plan->set_limits && !plan->set_limits())
        return "cannot set the limits of";
    if (plan->change_user && !become_user(plan->uid, plan->gid))
        return "cannot change user for";
    if (plan->directory && chdir(plan->directory) < 0)
        return "cannot enter the folder for";
    /* After the change of user, which clears it. A parent in another pid namespace shows as 0. */
    if (plan->parent_death_signal && (prctl(PR_SET_PDEATHSIG, plan->parent_death_signal) < 0 ||
                                      (getppid() != image->parent && getppid() != 0)))
        return "cannot watch the parent of";
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    char *const *argv = (char *const *)image->argv.items;
    char *const *environment = (char *const *)image->environment.items;
    if (plan->program)
        fexecve(program, argv, environment);
    else
        execve(image->program, argv, environment);
    return "cannot start";
}

static pid_t fork_into(int cgroup) {
    struct clone_args arguments = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)cgroup};
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

pid_t child_fork(const int *cgroup, Child *child) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = cgroup ? fork_into(*cgroup) : fork();
    if (pid == 0)
        return 0;
    int pidfd = pid < 0 ? -1 : (int)syscall(SYS_pidfd_open, pid, 0), error = errno;
    if (pidfd >= 0)
        *child = (Child){.pid = pid, .pidfd = pidfd};
    else if (pid > 0 && kill(pid, SIGKILL) == 0)
        waitpid(pid, NULL, 0);
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return pidfd < 0 ? -1 : pid;
}

static _Noreturn void run_child(ChildImage *image, int report) {
    report = fcntl(report, F_DUPFD_CLOEXEC, image->floor);
    StartFailure failure = {.step = become(image)};
    failure.error = errno;
    if (!image->plan->failure_fd)
        _exit(write(report, &failure, sizeof failure) < 0 ? 126 : 127);
    dprintf(report, "%s could not be started: %s\n", image->program, strerror(failure.error));
    _exit(127);
}

Result child_start(const ChildPlan *plan, Child *child) {
    *child = (Child){.pidfd = -1};
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    ChildImage image;
    TRY(prepare_image(arena, plan, null, &image));
    int ends[2] = {-1, -1};
    if (null < 0 || (!plan->failure_fd && pipe2(ends, O_CLOEXEC) < 0))
        return fail_errno("cannot start %s", image.program);
    AUTO_CLOSE int failures = ends[0];
    pid_t pid = child_fork(plan->cgroup, child);
    if (pid == 0)
        run_child(&image, plan->failure_fd ? *plan->failure_fd : ends[1]);
    fd_close(&ends[1]);
    if (pid < 0)
        return fail_errno("cannot start %s", image.program);

    StartFailure failure = {.step = "cannot watch", .error = EIO};
    if (plan->failure_fd || TEMP_FAILURE_RETRY(read(failures, &failure, sizeof failure)) == 0)
        return ok();
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    close(child->pidfd);
    *child = (Child){.pidfd = -1};
    errno = failure.error;
    return fail_errno("%s %s", failure.step, image.program);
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

/* Input and outputs are memory files, so no pipe can fill or be held open. */
static int output_file(void) {
    int fd = memfd_create("output", MFD_CLOEXEC);
    /* Several processes may share it, and must not write over each other. */
    if (fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) < 0)
        fd_close(&fd);
    return fd;
}

static Result read_back(Arena *arena, int fd, Bytes *content) {
    lseek(fd, 0, SEEK_SET);
    return in_context(fd_read_all(arena, fd, OUTPUT_MAX, content), "its output");
}

Result child_run(Loop *loop, Arena *arena, const ChildPlan *plan, Bytes input, int64_t timeout_ms,
                 ChildOutput *output) {
    *output = (ChildOutput){-1, BYTES(""), BYTES("")};
    AUTO_CLOSE int in = memfd_create("input", MFD_CLOEXEC), out = output_file(), err = output_file();
    if (in < 0 || out < 0 || err < 0)
        return fail_errno("cannot start %s", plan->argv.items[0]);
    TRY(fd_write_all(in, input));
    lseek(in, 0, SEEK_SET);

    ChildFd *fds = NEW_ARRAY(arena, ChildFd, 3 + plan->fd_count);
    fds[0] = (ChildFd){in, STDIN_FILENO};
    fds[1] = (ChildFd){out, STDOUT_FILENO};
    fds[2] = (ChildFd){err, STDERR_FILENO};
    for (size_t i = 0; i < plan->fd_count; i++)
        fds[3 + i] = plan->fds[i];
    ChildPlan captured = *plan;
    captured.fds = fds;
    captured.fd_count += 3;

    Child child;
    TRY(child_start(&captured, &child));
    bool ended = child_wait(loop, &child, timeout_ms);
    child_stop(loop, &child, SIGKILL, FOREVER);
    output->exit_code = child.exit_code;
    TRY(read_back(arena, out, &output->out));
    TRY(read_back(arena, err, &output->err));
    if (!ended)
        return fail(REASON_TIMEOUT, "%s did not end within %lld ms", plan->argv.items[0],
                    (long long)timeout_ms);
    return ok();
}
