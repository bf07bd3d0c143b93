/* The read-only root that all sandboxes of one plan share: an image, or the host's libraries and
 * runtimePaths.
 */
#pragma once

#include "sandbox/supervisor/host.h"
#include "sandbox/supervisor/plan.h"

/* Mounts it at `path`, a new folder in the stage; mount_remove() undoes that, also after a failure. The
 * plan's image must have been unpacked. */
MUST_USE Result root_build(const Host *host, const Plan *plan, const char *path);
/* Changes when the host's packages or the plan's programs do, and the root is then out of date. */
Hash root_stamp(const Plan *plan);
/* Gives a root its mount points and its generated /etc. */
MUST_USE Result root_furnish(int root);

/* These mount read-only, in a tree that is open as `root` and mounted at `root_path`. */
MUST_USE Result root_show(Arena *arena, int root, const char *root_path, const char *from, const char *path);
MUST_USE Result root_show_libraries(Arena *arena, int root, const char *root_path);
