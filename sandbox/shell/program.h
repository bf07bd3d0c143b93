/* exec_argv inside the sandbox. The shell is process 1 there: it reaps orphans, no program can signal it, and
 * when it exits the kernel kills whatever is left. */
#pragma once

#include "lib/wire/grant.h"
#include "sandbox/shell/denials.h"

typedef struct {
    const char *url; /* NULL for an op without a network */
    int token;
} ProgramLink;

/* Returns when the program has ended, with its wait status. */
MUST_USE Result program_run(Arena *arena, const ShellSetup *setup, Denials *denials, const Grant *grant,
                            const Op *args, ProgramLink link, int *status);
