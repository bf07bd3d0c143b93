/* One sandbox's cgroup: made, with its limits, before bwrap starts inside it. */
#pragma once

#include "lib/wire/evidence.h"
#include "sandbox/supervisor/hierarchy.h"

/* The shell does not count against pidsMax. bwrap has gone before a program starts. */
#define SANDBOX_OWN_TASKS 1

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
MUST_USE bool cgroup_join(const Cgroup *cgroup);
bool cgroup_ran_out_of_memory(const Cgroup *cgroup);
/* Sets cgroup_removed, and cgroup_killed if that took killing. */
void cgroup_remove(Loop *loop, Cgroup *cgroup, Cleanup *cleanup);
/* Fills in pids, memory, cpu and io. */
void cgroup_enforcements(const Hierarchy *hierarchy, Enforcements *enforcements);
