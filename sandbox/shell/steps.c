#include "sandbox/shell/steps.h"

#include "lib/base/file.h"
#include "sandbox/shell/environment.h"
#include "sandbox/shell/interpreter.h"
#include "sandbox/shell/server.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define KILLED_PATIENCE_MS (5 * SECOND_MS) /* the supervisor's is twice as long */

static Result start(Processes *processes, int input, ShellProcess **process) {
    Shell *shell = processes->shell;
    AUTO_CLOSE int output = fd_take(&shell->outputs[0]), error = fd_take(&shell->outputs[1]);
    return processes_start(processes, shell->grant.op_id, (ProgramFiles){input, output, error, -1}, process);
}

/* Within a step, the only message is SHELL_STOP. */
static Result run_in_foreground(Processes *processes) {
    AUTO_CLOSE int input = -1;
    TRY(program_open_input(&processes->shell->op, &input));
    ShellProcess *process = NULL;
    TRY(start(processes, input, &process));
    while (processes_await(processes, process, NO_FD, NO_DEADLINE) == AWAITED_MESSAGE) {
        family_signal(family_of(process->id), process->pid, SIGKILL);
        TRY(shell_take_message(processes->shell, processes->shell->arena, &(ShellMessageType){0}));
        processes_await_family(processes, process->id, monotonic_ms() + KILLED_PATIENCE_MS);
    }
    return ok();
}

static Result run_in_background(Processes *processes) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("pipe");
    AUTO_CLOSE int theirs = ends[0], ours = ends[1];
    TRY(fd_set_nonblocking(ours));
    ShellProcess *process = NULL;
    TRY(start(processes, theirs, &process));
    if (!process->pid)
        return ok();
    process->input = fd_take(&ours);
    return process_write(process, processes->shell->op.input, false);
}

/* Its terminal is served only once it runs, so that an early Ctrl-C has someone to go to. The step's own
 * pipes stay empty. */
static Result run_agent(Processes *processes) {
    Shell *shell = processes->shell;
    Op *op = &shell->op;
    for (size_t i = 1; i < op->argv.count; i++)
        op->argv.items[i] = with_link_url(shell->arena, op->argv.items[i], shell->link.url);
    AUTO_ARENA Arena *arena = arena_new();
    Terminal *terminal = NEW(shell->arena, Terminal);
    ProgramFiles files;
    TRY(terminal_open(arena, fd_take(&shell->terminal), op->agent->terminal, terminal, &files));
    ShellProcess *process = NULL;
    Result started = processes_start(processes, shell->grant.op_id, files, &process);
    processes->terminal = terminal;
    terminal->agent = process ? process->pid : 0;
    if (!terminal->agent)
        processes_end_agent(processes);
    return started;
}

/* In a step that runs alone, the others of the family are frozen and cannot end. */
static void send_signal(Processes *processes, const ShellProcess *process) {
    const Op *op = &processes->shell->op;
    const Grant *grant = &processes->shell->grant;
    family_signal(family_of(op->process_id), process ? process->pid : 0, op->signal);
    if (json_get(op->args, "timeoutMs") && !grant->session->alone)
        processes_await_family(processes, op->process_id, monotonic_ms() + grant->timeout_ms);
}

/* Reading, waiting, listing and closing are the supervisor's work. */
static Result carry_out(Processes *processes) {
    const Op *op = &processes->shell->op;
    starts_confirm(&processes->shell->starts, processes->shell->grant.session->recorded);
    if (op->agent)
        return run_agent(processes);
    if (op_spec(op->kind)->runs_program)
        return op->background ? run_in_background(processes) : run_in_foreground(processes);
    ShellProcess *process = processes_find(processes, op->process_id);
    if (op->step == STEP_SIGNAL)
        send_signal(processes, process);
    if (op->step != STEP_WRITE)
        return ok();
    if (!process)
        return fail(REASON_CONFLICT, "%s has ended, so nothing was written.", op->process_id);
    return process_write(process, op->input, op->closes_input);
}

static Result serve_step(Processes *processes, Interpreter *interpreter, Server *server) {
    Shell *shell = processes->shell;
    AUTO_CLOSE int answer = -1;
    Result outcome = shell->grant.session->server ? server_call(server, processes, &answer)
                     : shell->op.language         ? interpreter_run(interpreter, processes, &answer)
                                                  : carry_out(processes);
    fd_close(&shell->outputs[0]);
    fd_close(&shell->outputs[1]);
    denials_forget(&shell->denials);
    ShellMessage message = {.type = SHELL_STEPPED, .number = outcome.reason};
    snprintf(message.text, sizeof message.text, "%s", failed(outcome) ? outcome.message : "");
    return shell_send(SHELL_CONTROL_FD, &message, answer);
}

Result steps_serve(Shell *shell) {
    Processes processes;
    Interpreter interpreter = {0};
    Server server = {0};
    TRY(processes_open(shell, &processes));
    TRY(serve_step(&processes, &interpreter, &server));
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        ShellMessageType type = 0;
        processes_await(&processes, NULL, NO_FD, NO_DEADLINE);
        TRY(shell_take_message(shell, arena, &type));
        if (type == SHELL_RELEASE)
            TRY(serve_step(&processes, &interpreter, &server));
    }
}
