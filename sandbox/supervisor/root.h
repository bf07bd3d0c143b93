/* The read-only root that all sandboxes of one plan share: an image, or the host's libraries and
 * runtimePaths. It never shows the supervisor's own files, and its /etc names one user and one host. Nothing
 * here yields. */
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

/* Copies what the host's libraries depend on: the loader's cache, alternatives, CA certificates, fonts and
 * runtimes' own settings. Only what every user of the host may read. */
MUST_USE Result etc_copy_public(int host_etc, int etc);
