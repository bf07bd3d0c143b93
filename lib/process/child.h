/* Starting, watching and reaping children, through pidfds. No shell is ever involved, and a program inherits
 * only the descriptors named here, with default signal handling. The functions that take a loop yield. */
#pragma once

#include "lib/base/task.h"

#include <sys/types.h>

#define NOBODY 65534 /* the uid and gid that own nothing */

typedef struct {
    int from; /* ours */
    int to;   /* the child's */
} ChildFd;

typedef struct {
    Texts argv;        /* argv[0] is a path, or a name looked up on our PATH */
    Texts environment; /* "NAME=value"; wins over what is inherited */
    bool inherit_environment;
    const char *directory;
    const ChildFd *fds; /* 0, 1 and 2 are /dev/null unless named */
    size_t fd_count;
    bool change_user; /* needs root; drops all groups */
    uid_t uid;
    gid_t gid;
    bool own_session;        /* so a terminal's Ctrl-C reaches only us */
    int parent_death_signal; /* sent to the child when we die; 0 for none */
    const int *cgroup;       /* optional: the open folder of a v2 group, which it is born in */
    /* Optional: runs in the child before it changes user. Returns 0, or -1 with errno set. */
    int (*prepare)(void *context);
    void *context;
    bool (*set_limits)(void); /* optional: runs after that, once its descriptors are in place */
    const int *program;       /* optional: the open file to run, whatever argv[0] names */
    /* Optional: the start is not awaited, and a failure to start is written here as a line. */
    const int *failure_fd;
} ChildPlan;

typedef struct {
    pid_t pid; /* 0 once reaped, or if never started */
    int pidfd;
    int exit_code; /* once reaped: the status, or 128 + the signal */
    int signal;    /* once reaped: what killed it, or 0 */
} Child;

/* Without a failure_fd, returns once the program is running, or with the reason that it could not start. */
MUST_USE Result child_start(const ChildPlan *plan, Child *child);
/* As fork(), optionally into a v2 group. The child has every signal blocked, so none of our handlers runs. */
pid_t child_fork(const int *cgroup, Child *child);
/* For such a child, under root. Drops all groups. False, with errno set, if it could not. */
MUST_USE bool become_user(uid_t uid, gid_t gid);
/* Reaps it; false if it is still running after `timeout_ms` (0 only looks). */
bool child_wait(Loop *loop, Child *child, int64_t timeout_ms);
void child_signal(const Child *child, int number); /* harmless once reaped */
/* Sends the signal, and SIGKILL after `grace_ms`; returns once it is reaped. */
void child_stop(Loop *loop, Child *child, int number, int64_t grace_ms);

typedef struct {
    int exit_code;
    Bytes out; /* both end in an uncounted NUL */
    Bytes err;
} ChildOutput;

/* Runs it to its end with `input` on stdin, keeping up to 256 MiB of each output. A non-zero exit is not a
 * failure; past `timeout_ms` it is killed, and that is one. */
MUST_USE Result child_run(Loop *loop, Arena *arena, const ChildPlan *plan, Bytes input, int64_t timeout_ms,
                          ChildOutput *output);
