/* The Python that a session keeps for exec_code. It is one of the session's processes, started by the first
 * step that needs it, and runs interpreter.py.
 *
 * - The agent's code runs inside it, so its answers are untrusted. One that is malformed or past its limits
 *   costs the interpreter, and what is passed on has been decoded and written again.
 * - A step that is told to stop is interrupted. The interpreter is killed only if that does not end the step.
 * - Variables are never lost silently. The step that loses them says so; if they were lost between steps, the
 *   next is refused; and the first step in the interpreter that follows says that it is new. */
#pragma once

#include "sandbox/shell/processes.h"

#include <limits.h>

/* Zeroed before the first step. */
typedef struct {
    char path[PATH_MAX]; /* empty while there is none */
    int channel;
    bool lost_one;
} Interpreter;

/* Runs the code of the shell's op. If the code may have run, *answer is set, also after a failure, to a file
 * that holds a CodeAnswer. */
MUST_USE Result interpreter_run(Interpreter *interpreter, Processes *processes, int *answer);
