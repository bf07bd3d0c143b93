/* Holding a session's processes still. Its cgroup does that unseen, and no process can resist. Where there is
 * no cgroup, which bars production, they are stopped by signal: one that was stopped already is left so, and
 * one that has set a timer to continue itself is not held. Only freezer_freeze() yields. */
#pragma once

#include "sandbox/supervisor/slot.h"

typedef struct {
    Slot *slot;
    int proc;     /* the sandbox's own /proc */
    Arena *arena; /* of these lists: host pids with a cgroup, which needs only `older`, else the sandbox's */
    Pids stopped; /* by the freezer */
    Pids present; /* when it last froze */
    Pids held;    /* stopped, until they are released */
    Pids older;   /* present when they were held */
} Freezer;

MUST_USE Result freezer_open(Slot *slot, Freezer *freezer);
void freezer_close(Freezer *freezer);

/* Thaw even after a failure. */
MUST_USE Result freezer_freeze(Freezer *freezer);
void freezer_thaw(Freezer *freezer);

/* These two are called while frozen. Holding keeps all but the shell and `spared`, a number in the sandbox,
 * from thawing. With `kills_newer`, releasing kills every process that was started since. */
MUST_USE Result freezer_hold(Freezer *freezer, pid_t spared);
MUST_USE Result freezer_release(Freezer *freezer, bool kills_newer);
