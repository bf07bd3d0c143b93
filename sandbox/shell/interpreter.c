#include "sandbox/shell/interpreter.h"

#include "lib/base/embedded.h"
#include "lib/base/file.h"
#include "lib/wire/json_reader.h"
#include "sandbox/shell/content.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define IMAGES_MAX 8
#define IMAGE_BYTES_MAX (4 * MIB)  /* of a step's together */
#define TEXT_BYTES_MAX (256 * KIB) /* of the value, and of each part of an error */
/* JSON may spell a byte of text with six, and base64 three bytes with four. */
#define ANSWER_LINE_MAX (4 * 6 * TEXT_BYTES_MAX + 2 * IMAGE_BYTES_MAX)
#define ANSWER_VALUES_MAX 100 /* a tree of many small ones would be far larger than its text */
/* Once a second, since one may come before the code has begun. The supervisor's patience is twice as long. */
#define INTERRUPTS_MAX 5
#define VARIABLES_GONE "Its variables are gone; the next step starts a new one."

/* What the driver answers. */

typedef struct {
    Bytes name;
    Bytes message;
    Bytes traceback;
} CodeError;

typedef struct {
    unsigned type;
    Bytes data;
} CodeImage;

typedef struct {
    Bytes value;
    CodeError *error;
    LIST(CodeImage) images;
} CodeAnswer;

static const char *const image_types[] = {"image/png", "image/jpeg", NULL};
static const char *const image_magic[] = {"\x89PNG\r\n", "\xff\xd8\xff"};

static const Shape error_shape = SHAPE(CodeError, {BYTES_FIELD("name", CodeError, name), .required = true},
                                       {BYTES_FIELD("message", CodeError, message), .required = true},
                                       {BYTES_FIELD("traceback", CodeError, traceback), .required = true});
static const Shape image_shape =
    SHAPE(CodeImage, {ENUM_FIELD("mimeType", CodeImage, type, image_types), .required = true},
          {BASE64_FIELD("data", CodeImage, data), .required = true});
static const Shape answer_shape =
    SHAPE(CodeAnswer, {BYTES_FIELD("value", CodeAnswer, value)},
          {POINTER_FIELD("error", CodeAnswer, error, &error_shape)},
          {OBJECTS_FIELD("images", CodeAnswer, images, &image_shape), .max = IMAGES_MAX, .always = true});

static Result read_answer(Arena *arena, Bytes line, int64_t text_max, CodeAnswer *answer) {
    if (json_count_values(line) > ANSWER_VALUES_MAX)
        return fail(REASON_TOO_LARGE, "it has too many values");
    CodeAnswer read;
    TRY(shape_parse(arena, &answer_shape, line, &read));
    CodeError error = read.error ? *read.error : (CodeError){0};
    const Bytes texts[] = {read.value, error.name, error.message, error.traceback};
    for (size_t i = 0; i < COUNT(texts); i++)
        if ((int64_t)texts[i].size > text_max)
            return fail(REASON_TOO_LARGE, "a text is longer than maxOutputBytes");
    int64_t total = 0;
    for (size_t i = 0; i < read.images.count; i++) {
        const CodeImage *image = &read.images.items[i];
        total += (int64_t)image->data.size;
        if (total > IMAGE_BYTES_MAX || !bytes_starts_with(image->data, image_magic[image->type]))
            return fail(REASON_INVALID_REPLY, "an image is too large, or not of its type");
    }
    *answer = read;
    return ok();
}

/* The process. */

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
    int64_t text_max =
        shell->grant.max_output_bytes < TEXT_BYTES_MAX ? shell->grant.max_output_bytes : TEXT_BYTES_MAX;
    Json *request = json_new_object(arena);
    json_set_bytes(request, "code", shell->op.input);
    json_set_int(request, "outputMax", text_max);
    json_set_int(request, "imagesMax", IMAGES_MAX);
    json_set_int(request, "imageBytesMax", IMAGE_BYTES_MAX);
    AUTO_BUFFER Buffer line = buffer_new(ANSWER_LINE_MAX);
    TRY(exchange(processes, process, channel, json_line(arena, request), &line));
    if (failed(read_answer(arena, buffer_bytes(&line), text_max, answer)))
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
    Json *result = shape_encode(arena, &answer_shape, &said);
    if (replaces)
        json_set_bool(result, "newInterpreter", true);
    if (failed(asked)) {
        json_set_bool(result, "interpreterEnded", true);
        if (group)
            kill(-group, SIGKILL);
        while (processes_await(processes, process, NO_FD, NO_DEADLINE) == AWAITED_MESSAGE)
            TRY(shell_take_message(shell, shell->arena, &(ShellMessageType){0}));
        forget(interpreter);
    }
    Bytes text = json_compact(arena, result);
    TRY(content_in_memory(&text, 1, answer));
    return failed(asked) ? fail(asked.reason, "The interpreter %s. " VARIABLES_GONE, asked.message) : ok();
}
