/* The stage, and the parts in it that every sandbox shares: a minimal /dev, and /runtime with the shell. */
#pragma once

#include "lib/base/task.h"
#include "lib/base/text.h"

MUST_USE Result stage_build(Bytes shell);
MUST_USE Result launch_namespace_build(Loop *loop, const char *bwrap, int *launch_namespace);

/* For furnishing a root: each makes a new entry, and follows no link. */
MUST_USE Result furnish_file(int folder, const char *name, Bytes content, unsigned mode);
MUST_USE Result furnish_link(int folder, const char *name, const char *target);
MUST_USE Result furnish_folder(int folder, const char *name); /* fine if there is one */
