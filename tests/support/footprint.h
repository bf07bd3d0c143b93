/* What a supervisor holds of its host, for showing that ops leave nothing behind. */
#pragma once

#include "tests/support/supervised.h"

typedef struct {
    int64_t descriptors; /* less the user namespaces, of which it keeps one for each uid that it has used */
    int64_t mounts;
    int64_t cgroups;
    int64_t folders;
    int64_t children;
    int64_t memory_bytes;
} Footprint;

/* After at least one op, whose evidence names the cgroups. Reading the descriptors takes root. */
Footprint supervised_footprint(const Supervised *rig);
/* The same of any process, but for cgroups and folders. */
Footprint process_footprint(pid_t pid);
/* The cgroups beside this one, as evidence names it; none for NULL. */
int64_t cgroups_beside(const char *cgroup);
/* The cgroups of the supervisor that reported last, even if it has died. */
int64_t supervised_cgroups(const Supervised *rig);
/* By turns: a write, a read, a refusal, a timeout, a cancel and a hang-up. Allow /usr/bin/{cat,tail} first.
 */
void supervised_mixed_op(Supervised *rig, int round);
