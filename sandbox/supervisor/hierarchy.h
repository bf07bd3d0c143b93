/* The supervisor's place in the host's cgroups: one group of its own, beneath the one it was started in, in
 * the v2 tree or else in each v1 tree. It touches nothing above that. */
#pragma once

#include "lib/base/task.h"

typedef enum {
    CONTROLLER_PIDS,
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_IO,
    CONTROLLER_COUNT
} Controller;

typedef struct {
    bool unified;
    bool usable[CONTROLLER_COUNT];
    int started_in[CONTROLLER_COUNT]; /* folders, or -1; the v2 tree uses only the first of each */
    int groups[CONTROLLER_COUNT];     /* locked, so that a later start can tell that they are not left over */
    const char *name;
    const char *disk; /* "MAJOR:MINOR" of the disk that the io limit applies to */
} Hierarchy;

/* Takes whatever the host gives, which may be nothing, and clears the groups of supervisors that died. */
void hierarchy_open(Loop *loop, Arena *arena, int state_folder, Hierarchy *hierarchy);
void hierarchy_close(Loop *loop, Hierarchy *hierarchy);
bool hierarchy_complete(const Hierarchy *hierarchy); /* v2, with all four controllers */

/* Removes a group that has no children, killing what is in it only if it must. Fine if it is absent. */
bool group_remove(Loop *loop, int parent, const char *name, bool *killed);
