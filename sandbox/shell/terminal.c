#include "sandbox/shell/terminal.h"

#include "lib/base/file.h"
#include "lib/wire/agent.h"
#include "lib/wire/frame_bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* Signals and sizes still get through behind this much input that the agent has not read. */
#define INPUT_AHEAD_MAX (2 * AGENT_DATA_MAX)

/* Stopping and continuing are the supervisor's, for freezing a session. */
static const int passed_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM, SIGUSR1, SIGUSR2};

/* Opening and ending. */

static bool resize(const Terminal *terminal, int64_t rows, int64_t columns) {
    struct winsize size = {.ws_row = (unsigned short)rows, .ws_col = (unsigned short)columns};
    return ioctl(terminal->fds[TERMINAL_OUTPUT], TIOCSWINSZ, &size) == 0;
}

static Result open_pty(Terminal *terminal, const OpTerminal *wanted, ProgramFiles *files) {
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    int master = terminal->fds[TERMINAL_OUTPUT] = open("/dev/ptmx", flags | O_NONBLOCK);
    struct termios modes;
    if (master < 0 || unlockpt(master) < 0 || (terminal->slave = ioctl(master, TIOCGPTPEER, flags)) < 0 ||
        (terminal->fds[TERMINAL_INPUT] = fcntl(master, F_DUPFD_CLOEXEC, 0)) < 0 ||
        tcgetattr(master, &modes) < 0)
        return fail_errno("opening a terminal");
    modes.c_iflag |= IUTF8;
    if (tcsetattr(master, TCSANOW, &modes) < 0 || !resize(terminal, wanted->rows, wanted->columns))
        return fail_errno("setting up a terminal");
    *files = (ProgramFiles){terminal->slave, terminal->slave, terminal->slave, -1, .controlling = true};
    return ok();
}

static Result open_pipe(Arena *arena, bool agent_writes, int *ours, int *theirs) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("pipe");
    *ours = ends[!agent_writes];
    *theirs = ends[agent_writes];
    fd_tie(arena, *theirs);
    return fd_set_nonblocking(*ours);
}

Result terminal_open(Arena *arena, int socket, const OpTerminal *wanted, Terminal *terminal,
                     ProgramFiles *files) {
    *terminal = (Terminal){.fds = {socket, -1, -1, -1},
                           .slave = -1,
                           .is_pty = wanted != NULL,
                           .received = buffer_new(BUFFER_ROOMY),
                           .input = buffer_new(BUFFER_ROOMY),
                           .unsent = buffer_new(BUFFER_ROOMY)};
    if (wanted)
        return open_pty(terminal, wanted, files);
    *files = (ProgramFiles){.extra = -1};
    TRY(open_pipe(arena, false, &terminal->fds[TERMINAL_INPUT], &files->input));
    TRY(open_pipe(arena, true, &terminal->fds[TERMINAL_OUTPUT], &files->output));
    return open_pipe(arena, true, &terminal->fds[TERMINAL_ERRORS], &files->error);
}

static void close_input(Terminal *terminal) {
    fd_close(&terminal->fds[TERMINAL_INPUT]);
    buffer_clear(&terminal->input);
}

static void hang_up(Terminal *terminal) {
    for (size_t i = 0; i < TERMINAL_FDS; i++)
        fd_close(&terminal->fds[i]);
}

/* From the agent. Process 1 gets no SIGPIPE. */

static void send_frames(Terminal *terminal) {
    bool over = !terminal->agent && terminal->fds[TERMINAL_OUTPUT] < 0 && terminal->fds[TERMINAL_ERRORS] < 0;
    if (over && !terminal->exit_told)
        frame_append(&terminal->unsent, &(Frame){.type = AGENT_EXITED});
    terminal->exit_told = over;
    if (terminal->unsent.size == 0)
        return;
    ssize_t sent = write(terminal->fds[TERMINAL_SOCKET], terminal->unsent.data, terminal->unsent.size);
    if (sent > 0)
        buffer_consume(&terminal->unsent, (size_t)sent);
    else if (errno != EAGAIN)
        hang_up(terminal);
}

void terminal_end(Terminal *terminal) {
    terminal->agent = 0;
    fd_close(&terminal->slave);
    close_input(terminal);
    send_frames(terminal);
}

/* A pseudo-terminal's end is the error EIO. */
static void read_stream(Terminal *terminal, int *fd, AgentMessage type) {
    char chunk[AGENT_DATA_MAX];
    ssize_t size = read(*fd, chunk, sizeof chunk);
    if (size > 0)
        frame_append(&terminal->unsent, &(Frame){type, {{chunk, (size_t)size}}});
    else if (size == 0 || errno != EAGAIN)
        fd_close(fd);
}

/* To the agent. */

static void feed(Terminal *terminal) {
    Buffer *input = &terminal->input;
    ssize_t sent = input->size ? write(terminal->fds[TERMINAL_INPUT], input->data, input->size) : 0;
    if (sent > 0)
        buffer_consume(input, (size_t)sent);
    if ((sent < 0 && errno != EAGAIN) || (terminal->input_ends && input->size == 0))
        close_input(terminal);
}

/* A terminal's input cannot be closed, so it gets the key that ends it: twice, since the first may only end
 * an unfinished line. */
static void end_input(Terminal *terminal) {
    struct termios modes;
    if (terminal->is_pty && !terminal->input_ends && tcgetattr(terminal->slave, &modes) == 0)
        for (int i = 0; i < 2; i++)
            buffer_append_byte(&terminal->input, (char)modes.c_cc[VEOF]);
    terminal->input_ends = true;
}

/* No shell with job control stands behind the agent, so if it stops itself on Ctrl-Z, the next key wakes it.
 */
static void wake(const Terminal *terminal) {
    siginfo_t stop = {0};
    if (terminal->agent && waitid(P_PID, (id_t)terminal->agent, &stop, WSTOPPED | WNOHANG) == 0 &&
        stop.si_pid)
        kill(-terminal->agent, SIGCONT);
}

/* -1 unless it is from 0 to UINT16_MAX. */
static int64_t number_in(Bytes part) {
    AUTO_ARENA Arena *arena = arena_new();
    int64_t number = -1;
    return text_to_int(text_from(arena, part), &number) && number >= 0 && number <= UINT16_MAX ? number : -1;
}

static void pass_signal(const Terminal *terminal, int64_t number) {
    for (size_t i = 0; terminal->agent && i < COUNT(passed_signals); i++)
        if (number == passed_signals[i]) {
            kill(-terminal->agent, passed_signals[i]);
            wake(terminal);
        }
}

/* False if it is no frame for a terminal. */
static bool take_frame(Terminal *terminal, const Frame *frame) {
    if (frame->type == AGENT_INPUT) {
        if (!terminal->input_ends)
            buffer_append(&terminal->input, frame->parts[0]);
        if (terminal->is_pty)
            wake(terminal);
    } else if (frame->type == AGENT_INPUT_END) {
        end_input(terminal);
    } else if (frame->type == AGENT_SIGNAL) {
        pass_signal(terminal, number_in(frame->parts[0]));
    } else if (frame->type == AGENT_RESIZE) {
        int64_t rows = number_in(frame->parts[0]), columns = number_in(frame->parts[1]);
        if (terminal->is_pty && rows >= 0 && columns >= 0)
            resize(terminal, rows, columns);
    } else {
        return false;
    }
    return true;
}

/* False if the socket can no longer be used. */
static bool receive_frames(Terminal *terminal) {
    Buffer *received = &terminal->received;
    ssize_t size =
        read(terminal->fds[TERMINAL_SOCKET], buffer_reserve(received, AGENT_DATA_MAX), AGENT_DATA_MAX);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    buffer_advance(received, (size_t)size);
    Bytes rest = buffer_bytes(received);
    for (Frame frame;;) {
        bool whole = false;
        if (failed(frame_split(&rest, AGENT_DATA_MAX, &frame, &whole)) ||
            (whole && !take_frame(terminal, &frame)))
            return false;
        if (!whole)
            break;
    }
    buffer_consume(received, received->size - rest.size);
    return true;
}

/* Both ways. */

void terminal_watch(const Terminal *terminal, struct pollfd watched[TERMINAL_FDS]) {
    bool sending = terminal->unsent.size > 0;
    const short wanted[TERMINAL_FDS] = {
        [TERMINAL_SOCKET] =
            (short)((terminal->input.size < INPUT_AHEAD_MAX ? POLLIN : 0) | (sending ? POLLOUT : 0)),
        [TERMINAL_INPUT] = terminal->input.size > 0 ? POLLOUT : 0,
        [TERMINAL_OUTPUT] = sending ? 0 : POLLIN,
        [TERMINAL_ERRORS] = sending ? 0 : POLLIN};
    for (size_t i = 0; i < TERMINAL_FDS; i++)
        watched[i] = (struct pollfd){.fd = wanted[i] ? terminal->fds[i] : -1, .events = wanted[i]};
}

void terminal_serve(Terminal *terminal, const struct pollfd watched[TERMINAL_FDS]) {
    if ((watched[TERMINAL_SOCKET].revents & POLLIN) && !receive_frames(terminal))
        hang_up(terminal);
    if (terminal->fds[TERMINAL_SOCKET] < 0)
        return;
    feed(terminal);
    if (watched[TERMINAL_OUTPUT].revents)
        read_stream(terminal, &terminal->fds[TERMINAL_OUTPUT], AGENT_OUTPUT);
    if (watched[TERMINAL_ERRORS].revents)
        read_stream(terminal, &terminal->fds[TERMINAL_ERRORS], AGENT_ERRORS);
    send_frames(terminal);
}
