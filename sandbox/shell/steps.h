/* The shell's part in a session of processes. Each step has a grant of its own, which is checked as any op's
 * is, and ends with one SHELL_STEPPED. A step that fails leaves the session as it was. */
#pragma once

#include "sandbox/shell/shell.h"

/* Serves the shell's op and the steps that follow it, and returns only when the session cannot go on. */
MUST_USE Result steps_serve(Shell *shell);
