#include "sandbox/shell/program.h"

#include "lib/base/file.h"
#include "sandbox/shell/content.h"
#include "sandbox/shell/environment.h"
#include "sandbox/shell/processors.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILD_STACK_BYTES (8 * KIB)

typedef struct {
    const ShellSetup *setup;
    const Executables *executables;
    char **argv;
    char **environment;
    ProgramFiles files;
    int token; /* or -1 */
    int64_t cpu_millis;
    Family family;
    Program program;
} Start;

static char **terminated(Arena *arena, Texts texts) {
    char **array = NEW_ARRAY(arena, char *, texts.count + 1);
    memcpy((void *)array, (const void *)texts.items, texts.count * sizeof *array);
    return array;
}

/* A program that lies where programs write does not start until the supervisor has hashed it, or a script
 * could rewrite itself first. */
static Result announce_program(Shell *shell, Arena *arena, const char *path) {
    AUTO_CLOSE int fd = -1;
    TRY(executables_open_program(arena, &shell->executables, &shell->grant, path, &fd));
    bool may_change =
        text_starts_with(path, "/workspace/") || !texts_contain(shell->grant.allowed_executables, path);
    struct stat hashed, now;
    if (fstat(fd, &hashed) < 0)
        return fail_errno("%s", path);
    TRY(shell_send(SHELL_CONTROL_FD, &(ShellMessage){.type = SHELL_STARTING, .detail = may_change}, fd));
    if (!may_change)
        return ok();
    ShellMessageType answer = 0;
    TRY(shell_take_message(shell, arena, &answer));
    if (answer != SHELL_HASHED)
        return fail_plainly(REASON_CANCELLED);
    if (stat(path, &now) < 0 || now.st_dev != hashed.st_dev || now.st_ino != hashed.st_ino ||
        memcmp(&now.st_ctim, &hashed.st_ctim, sizeof now.st_ctim) != 0)
        return fail(REASON_CONFLICT, "%s changed as it was about to start, and was not run; try again.",
                    path);
    return ok();
}

static Result enter_directory(const char *cwd) {
    AUTO_CLOSE int workspace = open("/workspace", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *relative = text_equal(cwd, "/workspace") ? "." : cwd + sizeof "/workspace";
    AUTO_CLOSE int folder =
        open_beneath(workspace, relative, O_PATH | O_DIRECTORY | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS);
    if (folder < 0 || fchdir(folder) < 0)
        return errno == ELOOP
                   ? fail(REASON_INVALID_REQUEST, "cwd %s goes through a link; name the folder itself.", cwd)
                   : fail(REASON_NOT_FOUND,
                          "cwd %s: %s. Folders last from op to op only under output/, logs/ and state/.", cwd,
                          strerror(errno));
    return ok();
}

static bool limit(int resource, int64_t most) {
    return most == 0 || setrlimit(resource, &(struct rlimit){(rlim_t)most, (rlim_t)most}) == 0;
}

static bool place(int fd, int number) {
    return fd < 0 || (dup2(fd, number) >= 0 && fcntl(number, F_SETFD, 0) == 0);
}

/* It runs in the shell's memory, as under posix_spawn(), so it makes system calls and nothing else. */
static int become_program(void *context) {
    Start *start = context;
    sigset_t none;
    sigemptyset(&none);
    processors_keep_to(start->cpu_millis);
    if (start->family)
        family_join(start->family);
    /* Landlock first: its ruleset may have a number that is about to be taken. */
    if (executables_enforce(start->executables) && place(start->files.input, STDIN_FILENO) &&
        place(start->files.output, STDOUT_FILENO) && place(start->files.error, STDERR_FILENO) &&
        place(start->token, PROGRAM_TOKEN_FD) && place(start->files.extra, PROGRAM_EXTRA_FD) &&
        setsid() >= 0 && (!start->files.controlling || ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0) &&
        sigprocmask(SIG_SETMASK, &none, NULL) == 0 && limit(RLIMIT_NPROC, start->setup->tasks_max) &&
        limit(RLIMIT_DATA, start->setup->data_max_bytes))
        execve(start->argv[0], start->argv, start->environment);
    start->program.failure = errno;
    return 127;
}

static Result await_program(pid_t program, int deaths, Denials *denials, int *status) {
    struct pollfd watched[] = {{.fd = deaths, .events = POLLIN},
                               {.fd = denials->listener, .events = POLLIN},
                               {.fd = SHELL_CONTROL_FD, .events = POLLRDHUP}};
    for (;;) {
        if (poll(watched, COUNT(watched), -1) < 0 && errno != EINTR)
            return fail_errno("poll");
        if (watched[2].revents)
            return fail(REASON_CANCELLED, "The supervisor has gone.");
        if (watched[1].revents & POLLIN)
            denials_answer(denials);
        struct signalfd_siginfo death;
        if (watched[0].revents && read(deaths, &death, sizeof death) > 0)
            for (pid_t ended; (ended = waitpid(-1, status, WNOHANG | __WALL)) > 0;)
                if (ended == program)
                    return ok();
    }
}

Result program_started(const Program *program) {
    if (!program->failure)
        return ok();
    if (program->failure == E2BIG)
        return fail(
            REASON_TOO_LARGE,
            "The kernel takes at most 128 KiB in one argument; pass long text as stdin or in a file.");
    if (program->failure == ENOEXEC)
        return fail(
            REASON_EXECUTABLE_NOT_FOUND,
            "%s is neither a program for this machine nor a script whose first line is like #!/bin/sh.",
            program->path);
    return fail(REASON_EXECUTABLE_NOT_FOUND, "%s could not be started: %s.", program->path,
                program->failure == ENOENT ? "its interpreter or loader is not in the sandbox"
                                           : strerror(program->failure));
}

/* Given even an empty file, a program such as ripgrep would search that and not its folder. */
Result program_open_input(const Op *op, int *input) {
    if (op->input.data)
        return content_in_memory(&op->input, 1, input);
    *input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return *input < 0 ? fail_errno("/dev/null") : ok();
}

Result program_watch_deaths(int *deaths) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    *deaths = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
    return *deaths < 0 || sigprocmask(SIG_BLOCK, &child, NULL) < 0 ? fail_errno("signalfd") : ok();
}

Result program_start(Shell *shell, Arena *arena, ProgramFiles files, Family family, Program **program) {
    const Op *op = &shell->op;
    Start *start = NEW(arena, Start);
    *program = &start->program;
    TRY(enter_directory(op->cwd));
    TRY(announce_program(shell, arena, op->argv.items[0]));
    if (op->agent && !op->agent->own_tools)
        TRY(executables_keep_to_agent(shell->arena, &shell->executables, &shell->grant, op->argv.items[0],
                                      environment_search_path(arena, &shell->grant)));
    TRY(executables_admit_workspace(&shell->executables));
    /* Opened anew, or a session's programs would share one offset in it. */
    AUTO_CLOSE int token = -1;
    if (shell->link.url &&
        (token = open(text_format(arena, "/proc/self/fd/%d", shell->link.token), O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno("opening the op's token");
    *start = (Start){
        .setup = &shell->setup,
        .executables = &shell->executables,
        .argv = terminated(arena, op->argv),
        .environment = terminated(arena, environment_for(arena, &shell->grant, shell->link.url, op->agent)),
        .files = files,
        .token = token,
        .cpu_millis = shell->grant.limits.cpu_millis,
        .family = family,
        .program.path = op->argv.items[0],
    };
    /* Not vfork(): the child's execve() waits for this process to allow it. */
    char *stack = arena_alloc(arena, CHILD_STACK_BYTES, 1);
    pid_t pid = clone(become_program, stack + CHILD_STACK_BYTES, CLONE_VM | SIGCHLD, start);
    if (pid < 0)
        return fail(REASON_QUOTA_EXCEEDED,
                    "The program could not be started within pidsMax and memoryMaxBytes.");
    start->program.pid = shell->denials.starting = pid;
    return ok();
}

Result program_run(Shell *shell, int *status) {
    AUTO_CLOSE int deaths = -1, input = -1;
    TRY(program_watch_deaths(&deaths));
    TRY(program_open_input(&shell->op, &input));
    Program *program = NULL;
    TRY(program_start(shell, shell->arena, (ProgramFiles){input, -1, -1, -1}, 0, &program));
    TRY(await_program(program->pid, deaths, &shell->denials, status));
    return program_started(program);
}
