#include "sandbox/shell/interpreter.h"

#include "lib/base/embedded.h"
#include "lib/base/file.h"
#include "lib/wire/code_answer.h"
#include "sandbox/shell/content.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Once a second, since one may come before the code has begun. The supervisor's patience is twice as long. */
#define INTERRUPTS_MAX 5
#define VARIABLES_GONE "Its variables are gone; the next step starts a new one."

/* Unbuffered, so that what C code prints belongs to its own step. With no script, Python runs its stdin. */
static Result start(Interpreter *interpreter, Processes *processes, Arena *arena, ShellProcess **process) {
    Op *op = &processes->shell->op;
    int ends[2] = {-1, -1};
    TRY(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? fail_errno("socketpair") : ok());
    AUTO_CLOSE int ours = ends[0], theirs = ends[1], driver = -1;
    TRY(content_in_memory(&embedded_python[0].content, 1, &driver));
    op->argv = texts_copy(arena, TEXTS(op->argv.items[0], "-u"));
    TRY(processes_start(processes, INTERPRETER_ID, (ProgramFiles){driver, -1, -1, theirs}, process));
    snprintf(interpreter->path, sizeof interpreter->path, "%s", op->argv.items[0]);
    interpreter->channel = fd_take(&ours);
    return ok();
}

static void forget(Interpreter *interpreter) {
    fd_close(&interpreter->channel);
    interpreter->path[0] = '\0';
    interpreter->lost_one = true;
}

/* Sends the request and receives one line. It fails if the interpreter has ended, or must be killed. */
static Result exchange(Processes *processes, const ShellProcess *process, int channel, Bytes unsent,
                       Buffer *line) {
    int64_t interrupt_at = NO_DEADLINE;
    for (int interrupts = 0;;) {
        struct pollfd watched = {.fd = channel, .events = unsent.size ? POLLOUT : POLLIN};
        Awaited awaited = processes_await(processes, process, watched, interrupt_at);
        if (awaited == AWAITED_END)
            return WIFSIGNALED(process->status)
                       ? fail(REASON_INTERPRETER_ENDED, "was ended by signal %d", WTERMSIG(process->status))
                       : fail(REASON_INTERPRETER_ENDED, "exited with code %d", WEXITSTATUS(process->status));
        if (awaited == AWAITED_MESSAGE) /* within a step, the only one is SHELL_STOP */
            TRY(shell_take_message(processes->shell, processes->shell->arena, &(ShellMessageType){0}));
        if (awaited != AWAITED_READY) {
            if (interrupts++ == INTERRUPTS_MAX)
                return fail(REASON_INTERPRETER_ENDED, "stopped answering, and was killed");
            process_signal(process, SIGINT);
            interrupt_at = monotonic_ms() + SECOND_MS;
            continue;
        }
        char chunk[64 * KIB];
        ssize_t size = unsent.size ? send(channel, unsent.data, unsent.size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                   : recv(channel, chunk, sizeof chunk, MSG_DONTWAIT);
        if (size > 0 && unsent.size) {
            unsent = bytes_slice(unsent, (size_t)size, unsent.size);
        } else if (size > 0) {
            buffer_append(line, (Bytes){chunk, (size_t)size});
            if (line->overflowed)
                return fail(REASON_INTERPRETER_ENDED, "gave too long an answer, and was killed");
            if (memchr(chunk, '\n', (size_t)size))
                return ok();
        } else if (size == 0 || errno != EAGAIN) { /* it is ending, most likely; its status will say how */
            channel = -1;
            interrupt_at = monotonic_ms() + SECOND_MS;
        }
    }
}

static Result ask(Processes *processes, const ShellProcess *process, int channel, Arena *arena,
                  CodeAnswer *answer) {
    const Shell *shell = processes->shell;
    Json *request = json_new_object(arena);
    json_set_bytes(request, "code", shell->op.input);
    json_set_int(request, "outputMax", code_text_max(shell->grant.max_output_bytes));
    json_set_int(request, "imagesMax", CODE_IMAGES_MAX);
    json_set_int(request, "imageBytesMax", CODE_IMAGE_BYTES_MAX);
    AUTO_BUFFER Buffer line = buffer_new(CODE_ANSWER_BYTES_MAX);
    TRY(exchange(processes, process, channel, json_line(arena, request), &line));
    if (failed(code_answer_read(arena, buffer_bytes(&line), shell->grant.max_output_bytes, answer)))
        return fail(REASON_INTERPRETER_ENDED, "gave a malformed answer, and was killed");
    return ok();
}

Result interpreter_run(Interpreter *interpreter, Processes *processes, int *answer) {
    Shell *shell = processes->shell;
    AUTO_ARENA Arena *arena = arena_new();
    shell->op.argv = op_argv(&shell->op, shell->grant.allowed_executables);
    ShellProcess *process = processes_find(processes, INTERPRETER_ID);
    if (!process && *interpreter->path) {
        forget(interpreter);
        return fail(REASON_INTERPRETER_ENDED,
                    "The interpreter ended after its last step, so this code was not run. " VARIABLES_GONE);
    }
    if (process && !text_equal(interpreter->path, shell->op.argv.items[0]))
        return fail(REASON_CONFLICT,
                    "This session's interpreter is %s; give that as interpreter, or use another sessionId.",
                    interpreter->path);
    bool replaces = !process && interpreter->lost_one;
    if (!process)
        TRY(start(interpreter, processes, arena, &process));
    if (replaces)
        ignore(fd_write_all(STDERR_FILENO,
                            BYTES("capgate: this is a new interpreter; the earlier variables are gone.\n")));

    pid_t group = process->pid;
    CodeAnswer said = {0};
    Result asked = ask(processes, process, interpreter->channel, arena, &said);
    said.new_interpreter = replaces;
    said.interpreter_ended = failed(asked);
    if (failed(asked)) {
        if (group)
            kill(-group, SIGKILL);
        while (processes_await(processes, process, NO_FD, NO_DEADLINE) == AWAITED_MESSAGE)
            TRY(shell_take_message(shell, shell->arena, &(ShellMessageType){0}));
        forget(interpreter);
    }
    Bytes text = shape_write(arena, &code_answer_shape, &said);
    TRY(content_in_memory(&text, 1, answer));
    return failed(asked) ? fail(asked.reason, "The interpreter %s. " VARIABLES_GONE, asked.message) : ok();
}
