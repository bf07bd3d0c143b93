/* What a supervisor and the shell in one of its sandboxes say to each other: fixed-size messages on a packet
 * socket, so that the supervisor has nothing to parse. It trusts none of the shell's. */
#pragma once

#include "lib/wire/keys.h"
#include "lib/wire/shape.h"

#include <sys/types.h>

/* The shell starts with these open, and writes an artifact op's result on its stdout. */
enum { SHELL_CONTROL_FD = 3, SHELL_SETUP_FD, SHELL_FILTER_FD };

/* How many background processes a session may have running. */
enum { BACKGROUND_PROCESSES_MAX = 32 };
/* A process has the id of the op that started it, but for a session's interpreter. */
#define INTERPRETER_ID ""

/* What is known before the op is: it lets the shell confine itself ahead of time. */
typedef struct {
    const char *start_id;
    Bytes grant_keys;  /* an array of PublicKey */
    Texts executables; /* all that any process may start */
    bool any_executable;
    bool landlock;
    int64_t tasks_max; /* these two are zero where a cgroup does the job */
    int64_t data_max_bytes;
} ShellSetup;
extern const Shape shell_setup_shape;

typedef enum {
    /* To the shell. */
    SHELL_CONTENT = 1, /* a descriptor: what artifact_write's contentRef names, or a secret to type */
    SHELL_LINK,        /* a descriptor: the op's token. `text`: the link's URL */
    SHELL_RELEASE,  /* a descriptor: `number` bytes of grant, then the request. `detail`: when it arrived */
    SHELL_OUTPUT,   /* a descriptor: stdout (`number` 0) or stderr (1) for the next step's program */
    SHELL_STOP,     /* the step's time is up, or it was cancelled. Between steps it means nothing */
    SHELL_HASHED,   /* the program of a SHELL_STARTING with `detail` may start */
    SHELL_TERMINAL, /* a descriptor: the socket for an agent's terminal frames */
    SHELL_STARTS,   /* a descriptor: the file for the record of the programs that an agent starts */

    /* From the shell. The last three end the op. */
    SHELL_READY,
    SHELL_STARTING,          /* a descriptor: the program, which has not run yet. `detail`: it may change */
    SHELL_DENIED_SYSCALL,    /* `number`; `detail` is set for another architecture's */
    SHELL_DENIED_EXECUTABLE, /* `text`; `number` is a StartRefusal */
    SHELL_EXITED,            /* `number` is the program's wait status */
    SHELL_ANSWERED,
    SHELL_REFUSED, /* `number` is a Reason, and `text` its message */

    /* From the shell of a session, which then awaits another SHELL_RELEASE. */
    SHELL_TRACE,    /* a descriptor: the file to which it appends the session's trace */
    SHELL_ATTACHED, /* a descriptor. `number` is an AttachedKind, and `text` its label */
    SHELL_STEPPED,  /* as SHELL_REFUSED, with the result as a descriptor. `detail`: a request is held */
    SHELL_SPAWNED,  /* the process with the id in `text` is `number` in the sandbox */
    /* At any time: the process with the id in `text` has ended with wait status `number`. `detail`: it has
     * left others running. */
    SHELL_REAPED,
} ShellMessageType;

/* The last two are for an agent, whose starts must be recorded. */
typedef enum { START_UNLISTED, START_INDIRECT, START_UNREADABLE, START_RECORD_FULL } StartRefusal;

typedef struct {
    int64_t type;
    int64_t number;
    int64_t detail;
    char text[512];
} ShellMessage;

/* `fd` may be -1. */
MUST_USE Result shell_send(int socket, const ShellMessage *message, int fd);
/* Does not wait on a non-blocking socket: `type` is then 0. Fails at the end of the stream. *fd is -1 unless
 * one came. *sender is set only on a socket with SO_PASSCRED. */
MUST_USE Result shell_receive(int socket, ShellMessage *message, int *fd, pid_t *sender);
/* The failure that a message holds. */
MUST_USE Result shell_refusal(const ShellMessage *message);
