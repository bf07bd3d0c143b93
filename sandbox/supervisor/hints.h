/* Advice for a program that failed on a rule of the sandbox which its own error does not name. A hint is a
 * violation in the op's result, and changes nothing else. None quotes the program's output. */
#pragma once

#include "sandbox/shell/protocol.h"
#include "sandbox/supervisor/job.h"

/* For a program that the shell refused to start. */
Violation hint_for_start(Arena *arena, const Grant *grant, const ShellMessage *message);
/* Looks in the op's output for the errors of a write to a read-only folder. It may yield. */
void hints_add(SandboxJob *job);
