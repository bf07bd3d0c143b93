/* For the daemons that must never start a program, whatever a library or an intruder makes them try. */
#pragma once

#include "lib/base/result.h"

/* From now on, and for good, execve() and execveat() fail with EPERM in this process and its children. */
MUST_USE Result exec_forbid(void);
