/* Cgroups. The supervisor has one group of its own, beneath the one it was started in, in the v2 tree or else
 * in each v1 tree, and touches nothing above that. Each sandbox has a group in it, whose limits are set
 * before bwrap starts there. The functions that take a loop yield. */
#pragma once

#include "lib/base/task.h"
#include "lib/wire/evidence.h"

#include <sys/types.h>

typedef enum {
    CONTROLLER_PIDS,
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_IO,
    CONTROLLER_FREEZER, /* in v2 every group has one */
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
bool hierarchy_complete(const Hierarchy *hierarchy); /* v2, with every controller */

typedef struct {
    const Hierarchy *hierarchy;
    const char *name;
    int folders[CONTROLLER_COUNT]; /* as in the hierarchy */
} Cgroup;

/* Even after a failure, the group must be removed. */
MUST_USE Result cgroup_make(const Hierarchy *hierarchy, const char *name, const Limits *limits,
                            Cgroup *cgroup);
bool cgroup_exists(const Cgroup *cgroup);
/* The folder that a new process is born in on a v2 host. Elsewhere it is NULL, and the process joins. */
const int *cgroup_birthplace(const Cgroup *cgroup);
int cgroup_join(void *cgroup); /* as a ChildPlan's `prepare` */
bool cgroup_ran_out_of_memory(const Cgroup *cgroup);
/* Sets cgroup_removed, and cgroup_killed if that took killing. */
void cgroup_remove(Loop *loop, Cgroup *cgroup, Cleanup *cleanup);
/* Fills in pids, memory, cpu and io. */
void cgroup_enforcements(const Hierarchy *hierarchy, Enforcements *enforcements);

/* Freezing. A held process stays frozen when its group is thawed. See freezer.h. */
typedef LIST(pid_t) Pids;
bool cgroup_can_freeze(const Cgroup *cgroup);
MUST_USE Result cgroup_freeze(const Cgroup *cgroup); /* it takes a moment */
bool cgroup_is_frozen(const Cgroup *cgroup);
void cgroup_thaw(const Cgroup *cgroup);
/* Kills the held processes, and thaws all: on a v1 host, a frozen process does not even die. */
void cgroup_kill_held(const Cgroup *cgroup);
/* These three are for a frozen group. The members are those that are not held. */
Pids cgroup_members(Arena *arena, const Cgroup *cgroup);
MUST_USE Result cgroup_hold(const Cgroup *cgroup, Pids pids);
MUST_USE Result cgroup_release_held(const Cgroup *cgroup);
