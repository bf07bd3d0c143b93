/* Running a program inside the sandbox. argv[0] must be exactly one of the grant's executables, and the
 * environment comes from the grant alone. The supervisor is handed the file before it runs, for the evidence.
 * The shell is process 1: it reaps orphans, no program can signal it, and when it exits the kernel kills
 * whatever is left. */
#pragma once

#include "sandbox/shell/family.h"
#include "sandbox/shell/shell.h"

enum { PROGRAM_EXTRA_FD = 4 };

/* Where one is -1, the program has the shell's own stdout or stderr, or no PROGRAM_EXTRA_FD. */
typedef struct {
    int input;
    int output;
    int error;
    int extra;
    bool controlling; /* `input` is a terminal, and becomes the program's own */
} ProgramFiles;

/* A child of the shell. Until it has become its program or ended, it runs in the arena that it was given. */
typedef struct {
    pid_t pid; /* of its process group too */
    const char *path;
    int failure; /* its errno, if it could not become the program */
} Program;

/* Starts the program of the shell's op. Its execve() then waits for denials_answer(). Outside a session,
 * `family` is 0. */
MUST_USE Result program_start(Shell *shell, Arena *arena, ProgramFiles files, Family family,
                              Program **program);
/* Once it has become its program or ended: whether it did become it. */
MUST_USE Result program_started(const Program *program);
/* The stdin of a program in the foreground. */
MUST_USE Result program_open_input(const Op *op, int *input);
/* A descriptor that is readable when a child has ended. */
MUST_USE Result program_watch_deaths(int *deaths);
/* For an op outside a session. Returns when the program has ended, with its wait status. */
MUST_USE Result program_run(Shell *shell, int *status);
