/* A step's program and every process that descends from it, also one that has left its process group and lost
 * its parent, as a daemon does. They are known by a mark that children inherit: their RLIMIT_LOCKS, which
 * Linux does not enforce, is a number made from the step's id.
 *
 * It is no boundary. A process can shed its mark, and none gets one on a host that has lowered that limit;
 * the process group is then all that is reached, until the session closes. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

typedef rlim_t Family;

Family family_of(const char *id);
/* Marks the calling process. It makes one system call, so a child in its parent's memory may call it. */
void family_join(Family family);
bool family_lives(Family family);
/* Once to each member. `leader` is the program itself, or 0 if that has been reaped. */
void family_signal(Family family, pid_t leader, int number);
