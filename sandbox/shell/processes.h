/* The running processes of a session, as its shell keeps them. The shell starts, signals and reaps them, and
 * feeds their stdin. Their output goes straight to the supervisor, which also remembers how each ended.
 *
 * The shell blocks only in processes_await(), which serves all of them meanwhile. */
#pragma once

#include "lib/base/buffer.h"
#include "sandbox/shell/terminal.h"

#include <poll.h>

typedef struct {
    char id[OP_ID_MAX + 1];
    pid_t pid;  /* 0 once it has been reaped, when its place is free */
    int status; /* its wait status, then */
    bool background;
    int input;     /* its stdin, or -1 */
    Buffer unsent; /* what that pipe had no room for */
    bool closes_input;
} ShellProcess;

typedef struct {
    Shell *shell;
    int deaths;
    Terminal *terminal;                             /* an agent's, once that has been started; else NULL */
    ShellProcess all[BACKGROUND_PROCESSES_MAX + 2]; /* and a step's program, and an interpreter */
} Processes;

typedef enum { AWAITED_READY, AWAITED_END, AWAITED_MESSAGE, AWAITED_DEADLINE } Awaited;
#define NO_FD ((struct pollfd){.fd = -1})
#define NO_DEADLINE INT64_MAX

MUST_USE Result processes_open(Shell *shell, Processes *processes);
ShellProcess *processes_find(Processes *processes, const char *id); /* NULL unless it is running */
/* Starts the program of the shell's op, and returns once it runs. A message from the supervisor kills it. */
MUST_USE Result processes_start(Processes *processes, const char *id, ProgramFiles files,
                                ShellProcess **process);
/* Waits until `extra` is ready, `process` has ended (unless it is NULL), the supervisor has a message or has
 * gone, or the monotonic deadline has come. */
Awaited processes_await(Processes *processes, const ShellProcess *process, struct pollfd extra,
                        int64_t deadline);

/* Waits until the deadline at most for the end of the process with this id and of all that it started. A
 * message from the supervisor ends the wait too. */
void processes_await_family(Processes *processes, const char *id, int64_t deadline);

/* Kills every other process, so that the agent's streams come to their end. */
void processes_end_agent(Processes *processes);

/* To its process group. */
void process_signal(const ShellProcess *process, int number);
/* Never waits: what the pipe has no room for is sent later. After a failure nothing was written. */
MUST_USE Result process_write(ShellProcess *process, Bytes bytes, bool closes);
