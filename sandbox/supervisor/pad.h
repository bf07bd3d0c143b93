/* The pad: the mount namespace that bwrap is started from. bwrap copies every mount of that namespace and
 * reads the table of them, so the pad holds only what bwrap needs to run, and each start works in a copy of
 * it with one sandbox's tree added. Of the host, bwrap sees /proc and, read-only, the library folders and the
 * top folder that it is installed under. */
#pragma once

#include "lib/base/task.h"

/* After stage_build(). `bwrap` is the program's path, and *pad a descriptor of the namespace. */
MUST_USE Result pad_build(Loop *loop, const char *bwrap, int *pad);
