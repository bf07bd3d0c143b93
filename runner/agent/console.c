#include "runner/agent/console.h"

#include "lib/base/clock.h"
#include "runner/streams.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TITLE_SAVE "\033[22;2t"
#define TITLE_RESTORE "\033[23;2t"
#define NOTICES_MAX ((size_t)(64 * KIB))
enum { ROWS_USUAL = 24, COLUMNS_USUAL = 80, STALL_MS = 500, ANSWERS_MAX_MS = 5000 };

/* For a signal that ends the process at once. Those that are not here are trapped, or cannot be. */
static const int fatal_signals[] = {SIGABRT, SIGALRM, SIGBUS,  SIGFPE,  SIGILL,  SIGSEGV,
                                    SIGSYS,  SIGTRAP, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
static struct {
    struct termios found;
    char undo[ESCAPES_UNDO_MAX];
    size_t undo_size;
    struct sigaction before[COUNT(fatal_signals)];
} rescue;

static void rescue_disarm(void) {
    for (size_t i = 0; i < COUNT(fatal_signals); i++)
        sigaction(fatal_signals[i], &rescue.before[i], NULL);
}

static void on_fatal_signal(int number) {
    if (write(STDOUT_FILENO, rescue.undo, rescue.undo_size) >= 0)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &rescue.found);
    rescue_disarm();
    raise(number);
}

static void rescue_arm(const Console *console) {
    rescue.found = console->found;
    for (size_t i = 0; i < COUNT(fatal_signals); i++) {
        sigaction(fatal_signals[i], NULL, &rescue.before[i]);
        if (rescue.before[i].sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = on_fatal_signal}, NULL);
    }
}

static void rescue_update(const Console *console) {
    AUTO_BUFFER Buffer undo = buffer_new(sizeof rescue.undo);
    escapes_undo(&console->escapes[0], &undo);
    memcpy(rescue.undo, buffer_bytes(&undo).data, undo.size);
    rescue.undo_size = undo.size;
}

Console console_new(Loop *loop) {
    bool interactive = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    return (Console){.loop = loop,
                     .interactive = interactive,
                     .is_terminal = {isatty(STDOUT_FILENO), isatty(STDERR_FILENO)},
                     .escapes = {{.interactive = interactive}},
                     .notices = buffer_new(NOTICES_MAX),
                     .title = buffer_new(NOTICES_MAX)};
}

void console_free(Console *console) {
    buffer_free(&console->notices);
    buffer_free(&console->title);
}

struct winsize console_size(void) {
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row == 0 || size.ws_col == 0)
        return (struct winsize){.ws_row = ROWS_USUAL, .ws_col = COLUMNS_USUAL};
    return size;
}

/* A long piece of output is written in parts, and nothing may come between them. */
static Result write_whole(Console *console, int fd, Bytes bytes) {
    semaphore_enter(console->loop, &console->writing, 1);
    Result written = ok();
    while (bytes.size > 0 && succeeded(written)) {
        if (poll(&(struct pollfd){fd, POLLOUT}, 1, 0) > 0 ||
            task_wait_fd(console->loop, fd, WRITABLE, STALL_MS)) {
            written = stream_write(console->loop, fd, bytes_slice(bytes, 0, PIPE_BUF));
            bytes = bytes_slice(bytes, PIPE_BUF, SIZE_MAX);
        } else if (console->hurried) {
            written = fail_plainly(REASON_CANCELLED);
        }
    }
    semaphore_leave(&console->writing);
    return written;
}

static void title_write(void *context) {
    Console *console = context;
    AUTO_ARENA Arena *arena = arena_new();
    ignore(write_whole(console, STDOUT_FILENO, buffer_take(&console->title, arena)));
}

static void title_queue(Console *console, const char *text) {
    if (console->title.size == 0)
        task_group_spawn(console->loop, &console->titling, title_write, console);
    buffer_append_text(&console->title, text);
}

void console_clear_title(Console *console) {
    if (console->titled)
        title_queue(console, TITLE_RESTORE);
    console->titled = false;
}

/* The agent cannot set the title, so what stands there is the runner's. */
static void notice_hold(void *context, const char *line) {
    Console *console = context;
    AUTO_ARENA Arena *arena = arena_new();
    buffer_append_text(&console->notices, text_format(arena, "%s\n", line));
    if (!console->taken || text_equal(getenv("TERM"), "dumb"))
        return;
    title_queue(console, text_format(arena, "%s\033]2;%s\a", console->titled ? "" : TITLE_SAVE "\a", line));
    console->titled = true;
}

Result console_take(Console *console) {
    if (!console->interactive)
        return ok();
    if (tcgetattr(STDIN_FILENO, &console->found) < 0)
        return fail_errno("cannot read the terminal's settings");
    struct termios raw = console->found;
    cfmakeraw(&raw);
    if (tcsetattr(STDIN_FILENO, TCSANOW, &raw) < 0)
        return fail_errno("cannot put the terminal in raw mode");
    rescue_arm(console);
    if (console->is_terminal[1])
        notices_divert(notice_hold, console);
    AUTO_BUFFER Buffer modes = buffer_new(BUFFER_ROOMY);
    escapes_redo(&console->escapes[0], &modes);
    Result written = write_whole(console, STDOUT_FILENO, buffer_bytes(&modes));
    console->taken = true;
    signal_wake_all(&console->retaken);
    return written;
}

/* A terminal answers in order, so once it has answered this question nothing that the agent caused is still
 * on its way to the shell. */
static void answers_discard(Console *console) {
    size_t *asked = &console->escapes[0].status_queries;
    if (failed(write_whole(console, STDOUT_FILENO, BYTES("\033[5n"))))
        return;
    ++*asked;
    int64_t deadline = monotonic_ms() + ANSWERS_MAX_MS;
    for (int64_t left; console->keys.status_answers < *asked && (left = deadline - monotonic_ms()) > 0 &&
                       stream_ready(console->loop, STDIN_FILENO, left);) {
        char bytes[256];
        ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
        if (got <= 0)
            break;
        size_t size = 0;
        for (ssize_t i = 0; i < got; i++)
            keys_take(&console->keys, bytes[i], &size);
    }
    console->keys = (Keys){.status_answers = *asked};
}

void console_give_back(Console *console) {
    bool was_taken = console->taken;
    if (console->interactive && !was_taken)
        return;
    console->taken = false;
    console_clear_title(console);
    task_group_wait(console->loop, &console->titling);
    for (size_t i = 0; i < COUNT(console->escapes); i++) {
        AUTO_BUFFER Buffer undo = buffer_new(BUFFER_ROOMY);
        escapes_undo(&console->escapes[i], &undo);
        ignore(write_whole(console, STDOUT_FILENO + (int)i, buffer_bytes(&undo)));
    }
    if (!was_taken)
        return;
    if (console->escapes[0].solicited)
        answers_discard(console);
    tcsetattr(STDIN_FILENO, TCSANOW, &console->found);
    tcflush(STDIN_FILENO, TCIFLUSH);
    rescue_disarm();
    notices_divert(NULL, NULL);
    fputs(buffer_bytes(&console->notices).data, stderr);
    if (console->notices.overflowed)
        notice("there were more notices than could be kept");
    buffer_clear(&console->notices);
}

void console_finish(Console *console) {
    if (console->finished)
        return;
    console->finished = true;
    signal_wake_all(&console->retaken);
    console_give_back(console);
}

Result console_show(Console *console, int fd, Bytes output) {
    size_t stream = fd == STDERR_FILENO;
    if (!console->is_terminal[stream])
        return write_whole(console, fd, output);
    while (console->interactive && !console->taken && !console->finished)
        signal_wait(console->loop, &console->retaken, FOREVER);
    if (console->finished)
        return ok();
    AUTO_BUFFER Buffer safe = buffer_new(BUFFER_ROOMY);
    escapes_filter(&console->escapes[stream], output, &safe);
    rescue_update(console);
    return write_whole(console, fd, buffer_bytes(&safe));
}
