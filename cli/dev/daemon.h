/* One of the programs that `capgate dev` keeps running, with its log and its pid file. */
#pragma once

#include "lib/process/child.h"

/* An unprivileged program may be unable to enter the folders above its own (a 0700 home), so it reaches one
 * folder through an inherited descriptor, under this name. */
#define INHERITED_FOLDER "/proc/self/fd/3"

typedef struct {
    uid_t uid;
    gid_t gid;
} Account;

typedef struct {
    const char *name;
    Texts argv;
    Texts environment;
    const char *directory; /* entered before it gives up root */
    const char *inherited_folder;
    const Account *account; /* NULL stays as we are */
    const char *log_path;
    const char *pid_path; /* optional */
    int lock; /* a descriptor that it and its children hold for as long as they live; 0 for none */
    int stop_signal;

    Child child;
    int64_t started_at; /* monotonic */
    int64_t log_start;  /* where this start's lines begin */
} Daemon;

/* Under root, the account of that name, or else nobody's. NULL for any other user. */
const Account *account_unprivileged(Arena *arena, const char *name);
/* Harmless with a NULL account. Follows no link. */
MUST_USE Result account_give(const Account *account, const char *path);

MUST_USE Result daemon_start(Daemon *daemon);
/* Ok while it runs; otherwise how it ended, with the end of its log. */
MUST_USE Result daemon_check(Loop *loop, Daemon *daemon);
void daemon_stop(Loop *loop, Daemon *daemon);
