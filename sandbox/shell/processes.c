#include "sandbox/shell/processes.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define UNSENT_MAX ((size_t)MIB) /* but any one write fits */

Result processes_open(Shell *shell, Processes *processes) {
    *processes = (Processes){.shell = shell};
    for (size_t i = 0; i < COUNT(processes->all); i++)
        processes->all[i].input = -1;
    /* Where no cgroup counts them, the shell's own starts must count too. */
    rlim_t tasks_max = (rlim_t)shell->setup.tasks_max;
    if (tasks_max && setrlimit(RLIMIT_NPROC, &(struct rlimit){tasks_max, tasks_max}) < 0)
        return fail_errno("RLIMIT_NPROC");
    return program_watch_deaths(&processes->deaths);
}

ShellProcess *processes_find(Processes *processes, const char *id) {
    for (size_t i = 0; i < COUNT(processes->all); i++)
        if (processes->all[i].pid && text_equal(processes->all[i].id, id))
            return &processes->all[i];
    return NULL;
}

/* A child that has yet to call setsid() has no group. */
void process_signal(const ShellProcess *process, int number) {
    if (process->pid && kill(-process->pid, number) < 0)
        kill(process->pid, number);
}

static void close_input(ShellProcess *process) {
    fd_close(&process->input);
    buffer_free(&process->unsent);
}

/* Process 1 gets no SIGPIPE. */
static void feed(ShellProcess *process) {
    ssize_t sent = write(process->input, buffer_bytes(&process->unsent).data, process->unsent.size);
    if (sent > 0)
        buffer_consume(&process->unsent, (size_t)sent);
    if ((sent < 0 && errno != EAGAIN) || (process->closes_input && process->unsent.size == 0))
        close_input(process);
}

Result process_write(ShellProcess *process, Bytes bytes, bool closes) {
    struct pollfd pipe = {.fd = process->input};
    if (process->input < 0 || process->closes_input || poll(&pipe, 1, 0) > 0)
        return bytes.size ? fail(REASON_CONFLICT, "The stdin of %s is closed.", process->id) : ok();
    if (process->unsent.size > 0 && bytes.size > 0 && process->unsent.size + bytes.size > UNSENT_MAX)
        return fail(REASON_QUOTA_EXCEEDED,
                    "%s has yet to read %zu bytes of its stdin, so nothing was written; let it catch up.",
                    process->id, process->unsent.size);
    buffer_append(&process->unsent, bytes);
    process->closes_input = closes;
    feed(process);
    return ok();
}

static void tell(const ShellProcess *process, ShellMessage message) {
    snprintf(message.text, sizeof message.text, "%s", process->id);
    ignore(shell_send(SHELL_CONTROL_FD, &message, -1));
}

/* What it leaves running would otherwise hold its streams open, and go on using its link. */
void processes_end_agent(Processes *processes) {
    kill(-1, SIGKILL);
    terminal_end(processes->terminal);
}

static void reap(Processes *processes) {
    struct signalfd_siginfo death;
    if (read(processes->deaths, &death, sizeof death) <= 0)
        return;
    int status = 0;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
        for (size_t i = 0; i < COUNT(processes->all); i++) {
            ShellProcess *process = &processes->all[i];
            if (process->pid != ended)
                continue;
            process->pid = 0;
            process->status = status;
            close_input(process);
            tell(process, (ShellMessage){SHELL_REAPED, status, family_lives(family_of(process->id))});
            if (processes->terminal)
                processes_end_agent(processes);
        }
}

Awaited processes_await(Processes *processes, const ShellProcess *process, struct pollfd extra,
                        int64_t deadline) {
    enum { EXTRA, CONTROL, DEATHS, LISTENER, TERMINAL, INPUTS = TERMINAL + TERMINAL_FDS };
    Denials *denials = &processes->shell->denials;
    struct pollfd watched[INPUTS + COUNT(processes->all)] = {
        [EXTRA] = extra,
        [CONTROL] = {.fd = SHELL_CONTROL_FD, .events = POLLIN},
        [DEATHS] = {.fd = processes->deaths, .events = POLLIN},
        [LISTENER] = {.fd = denials->listener, .events = POLLIN}};
    for (size_t i = TERMINAL; i < INPUTS; i++)
        watched[i] = NO_FD;
    while (!process || process->pid) {
        if (processes->terminal)
            terminal_watch(processes->terminal, watched + TERMINAL);
        for (size_t i = 0; i < COUNT(processes->all); i++)
            watched[INPUTS + i] = (struct pollfd){
                .fd = processes->all[i].unsent.size ? processes->all[i].input : -1, .events = POLLOUT};
        int64_t left = deadline - monotonic_ms();
        if (left <= 0)
            return AWAITED_DEADLINE;
        if (poll(watched, COUNT(watched), left > INT_MAX ? -1 : (int)left) < 0)
            continue;
        for (size_t i = 0; i < COUNT(processes->all); i++)
            if (watched[INPUTS + i].revents)
                feed(&processes->all[i]);
        if (processes->terminal)
            terminal_serve(processes->terminal, watched + TERMINAL);
        if (watched[LISTENER].revents & POLLIN)
            denials_answer(denials);
        if (watched[DEATHS].revents)
            reap(processes);
        if (watched[EXTRA].revents)
            return AWAITED_READY;
        if (watched[CONTROL].revents)
            return AWAITED_MESSAGE;
    }
    return AWAITED_END;
}

/* The last of a family to end is the shell's child, by birth or as an orphan. */
void processes_await_family(Processes *processes, const char *id, int64_t deadline) {
    struct pollfd death = {.fd = processes->deaths, .events = POLLIN};
    while (family_lives(family_of(id)) && processes_await(processes, NULL, death, deadline) == AWAITED_READY)
        continue;
}

static Result find_place(Processes *processes, bool background, ShellProcess **place) {
    size_t in_background = 0;
    *place = NULL;
    for (size_t i = 0; i < COUNT(processes->all); i++) {
        in_background += processes->all[i].pid && processes->all[i].background;
        if (!processes->all[i].pid)
            *place = &processes->all[i];
    }
    if (!*place || (background && in_background >= BACKGROUND_PROCESSES_MAX))
        return fail(REASON_QUOTA_EXCEEDED,
                    "A session may have %d background processes running; stop one with session_step first.",
                    BACKGROUND_PROCESSES_MAX);
    return ok();
}

/* The child runs in this process's memory, and holds the pipe, until it has become its program or ended. */
Result processes_start(Processes *processes, const char *id, ProgramFiles files, ShellProcess **started) {
    Shell *shell = processes->shell;
    ShellProcess *process = NULL;
    TRY(find_place(processes, shell->op.background, &process));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("pipe");
    AUTO_CLOSE int left_memory = ends[0], held = ends[1];
    AUTO_ARENA Arena *arena = arena_new();
    Program *program = NULL;
    TRY(program_start(shell, arena, files, family_of(id), &program));
    fd_close(&held);
    *process = (ShellProcess){.pid = program->pid,
                              .background = shell->op.background,
                              .input = -1,
                              .unsent = buffer_new(BUFFER_ROOMY)};
    snprintf(process->id, sizeof process->id, "%s", id);
    tell(process, (ShellMessage){SHELL_SPAWNED, process->pid});
    struct pollfd left = {.fd = left_memory, .events = POLLIN};
    while (processes_await(processes, process, left, NO_DEADLINE) == AWAITED_MESSAGE)
        process_signal(process, SIGKILL);
    shell->denials.starting = 0;
    *started = process;
    return program_started(program);
}
