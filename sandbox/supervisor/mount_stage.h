/* The mount stage: a tmpfs that only the supervisor sees, in which roots and slots are put together. It also
 * has what every sandbox shares: a minimal /dev, and /runtime with the shell.
 *
 * bwrap never sees the stage or the host's root. It starts in a copy of the launch namespace, with one
 * sandbox's tree added. That has /proc and, read-only, the library folders and the top folder that bwrap is
 * installed under. bwrap copies and reads its whole mount table, so this also keeps other sandboxes from
 * slowing a start. */
#pragma once

#include "lib/base/task.h"
#include "lib/base/text.h"

#define STAGE "/dev/shm" /* it covers a folder that every host has */
#define STAGE_DEVICES STAGE "/dev"
#define STAGE_RUNTIME STAGE "/runtime"
#define STAGE_EMPTY STAGE "/empty"

MUST_USE Result stage_build(Bytes shell);
/* After that. `bwrap` is the program's path. Yields. */
MUST_USE Result launch_namespace_build(Loop *loop, const char *bwrap, int *launch_namespace);

/* For furnishing a root: each makes a new entry, and follows no link. */
MUST_USE Result furnish_file(int folder, const char *name, Bytes content, unsigned mode);
MUST_USE Result furnish_link(int folder, const char *name, const char *target);
MUST_USE Result furnish_folder(int folder, const char *name); /* fine if there is one */
/* These mount read-only, in a tree that is open as `root` and mounted at `root_path`. */
MUST_USE Result furnish_mount(Arena *arena, int root, const char *root_path, const char *from,
                              const char *path);
MUST_USE Result furnish_libraries(Arena *arena, int root, const char *root_path);
