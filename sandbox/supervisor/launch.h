/* Starting bwrap: inside its cgroup from the first instruction, unprivileged, and with nothing inherited. It
 * does not wait for the sandbox to be built; a failure to start is written on its stderr. */
#pragma once

#include "lib/process/child.h"
#include "sandbox/shell/protocol.h"
#include "sandbox/supervisor/cgroup.h"

typedef struct {
    int program;
    int launch_namespace;
    const char *root; /* the plan's */
    int slot;         /* the folder that has the parts in slot_grafts */
    uid_t uid;
    const Cgroup *cgroup;
    int fds[SHELL_FIRST_FREE_FD]; /* by the number that each is to have */
} BwrapLaunch;

MUST_USE Result launch_bwrap(const BwrapLaunch *launch, Child *child);
