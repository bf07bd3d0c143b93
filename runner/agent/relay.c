#include "runner/agent/relay.h"

#include "lib/base/clock.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define GRACE_MS (10 * SECOND_MS)
#define TYPED_MAX ((size_t)(64 * MIB))
/* So much input fits on the way to any agent, and cannot hold up a signal behind it. */
#define INPUT_IN_PASSING ((size_t)KIB)
enum { ECHO_MS = 250, FOREGROUND_CHECK_MS = 100, REDRAW_MS = 100 };
enum { BY_KEY = 1, BY_SIGNAL };
enum { WATCH_WINDOW, WATCH_QUIT, WATCH_SUSPEND };

static Loop *loop_of(const Relay *relay) {
    return relay->console->loop;
}

static void stop_within(Relay *relay, int signal, int64_t grace_ms) {
    int64_t by = monotonic_ms() + grace_ms;
    if (!relay->stop_signal || by < relay->stop_by)
        relay->stop_by = by;
    if (!relay->stop_signal)
        relay->stop_signal = signal;
    signal_wake_all(&relay->changed);
}

static void signal_send(void *context) {
    Relay *relay = context;
    AUTO_ARENA Arena *arena = arena_new();
    int number = __builtin_ctz(relay->signals);
    relay->signals &= relay->signals - 1;
    if (relay->input_sent <= INPUT_IN_PASSING)
        ignore(attachment_send(relay->attachment,
                               &(Frame){AGENT_SIGNAL, {bytes_of(text_format(arena, "%d", number))}}));
    else
        steps_send(relay->steps, arena, STEP_SIGNAL,
                   JSON_OF(arena, {"signal", text_format(arena, "SIG%s", sigabbrev_np(number))}));
}

void relay_signal(Relay *relay, int signal) {
    bool over = relay->exited || relay->lost.reason || relay->finishing;
    if (signal != SIGINT || over)
        stop_within(relay, signal, signal == SIGINT || signal == SIGQUIT ? 0 : GRACE_MS);
    uint32_t bit = UINT32_C(1) << (signal == SIGPIPE ? SIGHUP : signal);
    if (over || signal == SIGQUIT || relay->signals & bit)
        return;
    relay->signals |= bit;
    task_group_spawn(loop_of(relay), &relay->tasks, signal_send, relay);
}

static void show_output(void *context) {
    Relay *relay = context;
    bool unread[2] = {false, false};
    while (!relay->exited && !relay->lost.reason) {
        AUTO_ARENA Arena *arena = arena_new();
        Frame frame;
        Result received = attachment_receive(relay->attachment, AGENT_LANE_TERMINAL, arena, &frame);
        if (failed(received)) {
            relay->lost = received;
            break;
        }
        relay->exited = frame.type == AGENT_EXITED;
        bool errors = frame.type == AGENT_ERRORS && !relay->console->interactive;
        if (relay->exited || unread[errors])
            continue;
        if (monotonic_ms() - relay->typed_at > ECHO_MS)
            steps_note_activity(relay->steps);
        int fd = errors ? STDERR_FILENO : STDOUT_FILENO;
        Result shown = console_show(relay->console, fd, frame.parts[0]);
        if (succeeded(shown) || relay->finishing)
            continue;
        unread[errors] = true;
        if (!stream_has_no_reader(fd))
            relay->unwritten = shown;
        relay_signal(relay, relay->console->is_terminal[errors] ? SIGHUP : SIGPIPE);
    }
    signal_wake_all(&relay->changed);
}

static Result size_send(Relay *relay, struct winsize size) {
    AUTO_ARENA Arena *arena = arena_new();
    relay->size = size;
    Frame frame = {
        AGENT_RESIZE,
        {bytes_of(text_format(arena, "%d", size.ws_row)), bytes_of(text_format(arena, "%d", size.ws_col))}};
    return attachment_send(relay->attachment, &frame);
}

/* After a suspension the agent must draw anew, and a change of size is the one way to ask any program to. */
static Result size_update(Relay *relay) {
    struct winsize size = console_size();
    relay->resized = false;
    if (relay->redraw) {
        relay->redraw = false;
        TRY(size_send(relay, (struct winsize){size.ws_row, size.ws_col > 1 ? size.ws_col - 1 : 2}));
        task_sleep(loop_of(relay), REDRAW_MS);
    }
    return size.ws_row == relay->size.ws_row && size.ws_col == relay->size.ws_col ? ok()
                                                                                  : size_send(relay, size);
}

static Result input_send(Relay *relay) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes input = buffer_take(&relay->input, arena);
    bool submitted = relay->submitted;
    relay->submitted = false;
    signal_wake_all(&relay->work);
    if (submitted) {
        steps_refresh(relay->steps);
        steps_note_activity(relay->steps);
    }
    relay->input_sent += input.size;
    for (size_t at = 0; at < input.size; at += AGENT_DATA_MAX)
        TRY(attachment_send(relay->attachment,
                            &(Frame){AGENT_INPUT, {bytes_slice(input, at, AGENT_DATA_MAX)}}));
    return ok();
}

static void send_input(void *context) {
    Relay *relay = context;
    for (Result sent = ok(); succeeded(sent) && !relay->finishing;) {
        if (relay->resized) {
            sent = size_update(relay);
        } else if (relay->input.size > 0) {
            sent = input_send(relay);
        } else if (relay->input_ended) {
            ignore(attachment_send(relay->attachment, &(Frame){AGENT_INPUT_END}));
            return;
        } else {
            signal_wait(loop_of(relay), &relay->work, FOREVER);
        }
    }
}

static void keys_pass(Relay *relay, Bytes typed) {
    for (size_t i = 0; i < typed.size; i++) {
        size_t size = 0;
        Key key = keys_take(&relay->console->keys, typed.data[i], &size);
        buffer_append_byte(&relay->input, typed.data[i]);
        relay->typed_at = key == KEY_SUBMIT ? 0 : monotonic_ms();
        if (key == KEY_SUBMIT) {
            relay->submitted = true;
            console_clear_title(relay->console);
        } else if (key == KEY_LEAVE) {
            relay_signal(relay, SIGQUIT);
        } else if (key == KEY_SUSPEND && size <= relay->input.size) {
            relay->input.size -= size;
            relay->suspending = BY_KEY;
        }
    }
}

static void input_read(Relay *relay) {
    char bytes[AGENT_DATA_MAX];
    ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    if (got < 0 && !relay->console->interactive)
        notice("%s", fail_errno("the agent's input ends here, as stdin cannot be read").message);
    relay->input_ended = got <= 0;
    if (got <= 0 && relay->console->interactive) {
        relay_signal(relay, SIGHUP);
    } else if (relay->console->interactive) {
        keys_pass(relay, (Bytes){bytes, (size_t)got});
    } else if (got > 0) {
        buffer_append(&relay->input, (Bytes){bytes, (size_t)got});
        relay->submitted |= got < PIPE_BUF && bytes[got - 1] == '\n'; /* a message, and not part of a file */
    }
    signal_wake_all(&relay->work);
}

static void on_suspend(void *context, int events) {
    (void)events;
    Relay *relay = context;
    relay->suspending = BY_SIGNAL;
    signal_wake_all(&relay->work);
}

/* A stopped runner is silent, and its run would be ended as abandoned. So it lets go of the run meanwhile,
 * and its next call takes it back. */
static void suspend(Relay *relay) {
    AUTO_ARENA Arena *arena = arena_new();
    HeldRun *run = relay->steps->run;
    console_give_back(relay->console);
    ignore(run_call(run, arena, (RemoteCall){"POST", "/detach", .once = true}, NULL));
    watch_free(relay->watches[WATCH_SUSPEND]);
    kill(relay->suspending == BY_KEY ? 0 : getpid(), SIGTSTP); /* the key stops the whole job */
    relay->watches[WATCH_SUSPEND] = watch_signal(loop_of(relay), SIGTSTP, on_suspend, relay);
    relay->suspending = 0;
    relay->redraw = relay->console->interactive;
    ignore(run_check_in(run, false));
}

/* Touching the terminal from the background would stop the runner. */
static bool in_background(void) {
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void console_enter(Relay *relay) {
    Result taken = console_take(relay->console);
    if (failed(taken)) {
        notice("%s", taken.message);
        relay->input_ended = true;
        relay_signal(relay, SIGHUP);
    }
    relay->resized = true;
    signal_wake_all(&relay->work);
}

static void read_input(void *context) {
    Relay *relay = context;
    Console *console = relay->console;
    Loop *loop = loop_of(relay);
    while (!relay->finishing) {
        if (relay->suspending)
            suspend(relay);
        else if (relay->input_ended ||
                 relay->input.size >= (console->interactive ? TYPED_MAX : AGENT_DATA_MAX))
            signal_wait(loop, &relay->work, FOREVER);
        else if (in_background())
            signal_wait(loop, &relay->work, FOREGROUND_CHECK_MS);
        else if (console->interactive && !console->taken)
            console_enter(relay);
        else if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) > 0)
            input_read(relay);
        else
            signal_wait_fd(loop, &relay->work, STDIN_FILENO, FOREVER);
    }
}

static void on_window(void *context, int events) {
    (void)events;
    Relay *relay = context;
    relay->resized = relay->console->taken;
    signal_wake_all(&relay->work);
}

static void on_quit(void *context, int events) {
    (void)events;
    relay_signal(context, SIGQUIT);
}

void relay_start(Relay *relay) {
    Loop *loop = loop_of(relay);
    relay->input = buffer_new(BUFFER_ROOMY);
    relay->watches[WATCH_WINDOW] = watch_signal(loop, SIGWINCH, on_window, relay);
    relay->watches[WATCH_QUIT] = watch_signal(loop, SIGQUIT, on_quit, relay);
    relay->watches[WATCH_SUSPEND] = watch_signal(loop, SIGTSTP, on_suspend, relay);
    task_group_spawn(loop, &relay->reader, read_input, relay);
    task_group_spawn(loop, &relay->tasks, send_input, relay);
    task_group_spawn(loop, &relay->tasks, show_output, relay);
}

void relay_finish(Relay *relay) {
    relay->finishing = true;
    signal_wake_all(&relay->work);
    relay->console->hurried = !relay->exited && !relay->lost.reason;
    task_group_wait(loop_of(relay), &relay->reader);
    console_finish(relay->console);
    watch_free(relay->watches[WATCH_SUSPEND]);
}

void relay_free(Relay *relay) {
    task_group_wait(loop_of(relay), &relay->tasks);
    watch_free(relay->watches[WATCH_WINDOW]);
    watch_free(relay->watches[WATCH_QUIT]);
    buffer_free(&relay->input);
}
