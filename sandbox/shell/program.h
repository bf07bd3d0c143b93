/* Running a program inside the sandbox. argv[0] must be exactly one of the grant's executables, and the
 * environment comes from the grant alone. The supervisor is handed the file before it runs, for the evidence.
 * The shell is process 1: it reaps orphans, no program can signal it, and when it exits the kernel kills
 * whatever is left. */
#pragma once

#include "lib/wire/grant.h"
#include "sandbox/shell/denials.h"

typedef struct {
    const char *url; /* NULL for an op without a network */
    int token;
} ProgramLink;

/* Returns when the program has ended, with its wait status. */
MUST_USE Result program_run(Arena *arena, const ShellSetup *setup, Denials *denials, const Grant *grant,
                            const Op *op, ProgramLink link, int *status);
