/* Reading a live process's confinement from /proc: evidence says what was so, not what was asked for. */
#pragma once

#include "lib/wire/evidence.h"

#include <sys/types.h>

/* Fills in all but `uid_distinct`. `cgroup` is the name of the group that it should be in, or NULL; it is
 * recorded only if the process is there. A filter counts only if the process has more than this one has. */
MUST_USE Result observe_process(Arena *arena, pid_t pid, const char *cgroup, Observed *observed);
