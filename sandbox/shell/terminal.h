/* An agent's streams: a pseudo-terminal or three pipes at one end, and at the other the socket on which its
 * worker sends and takes the terminal frames of lib/wire/agent.h.
 *
 * - Nothing is dropped. Output is read only once the last of it has been sent, and frames only while the
 *   agent keeps up with its input. Input that it can no longer read is the one exception.
 * - AGENT_EXITED follows the end of both streams.
 * - If the worker hangs up, or sends what is no such frame, the streams close, as on a dropped line.
 *
 * Nothing here blocks. */
#pragma once

#include "lib/base/buffer.h"
#include "sandbox/shell/program.h"

#include <poll.h>

enum { TERMINAL_SOCKET, TERMINAL_INPUT, TERMINAL_OUTPUT, TERMINAL_ERRORS, TERMINAL_FDS };

typedef struct {
    int fds[TERMINAL_FDS]; /* each -1 once it has ended */
    int slave;             /* held while the agent lives, so that it may close and reopen its terminal */
    bool is_pty;
    pid_t agent;     /* 0 unless it runs */
    Buffer received; /* the start of a frame */
    Buffer input;    /* for the agent */
    Buffer unsent;   /* frames */
    bool input_ends;
    bool exit_told;
} Terminal;

/* Takes over the socket. `wanted` is NULL for pipes. The agent's own ends are tied to the arena. */
MUST_USE Result terminal_open(Arena *arena, int socket, const OpTerminal *wanted, Terminal *terminal,
                              ProgramFiles *files);
/* The agent has ended, or never started. */
void terminal_end(Terminal *terminal);

/* What to wait for, and what to do when poll() has returned. */
void terminal_watch(const Terminal *terminal, struct pollfd watched[TERMINAL_FDS]);
void terminal_serve(Terminal *terminal, const struct pollfd watched[TERMINAL_FDS]);
