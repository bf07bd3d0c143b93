/* Laying entries out on disk, with their modes and times. No link is followed, wherever a delta puts one.
 * Nothing else may be using the folder, since folders that deny their owner are opened up meanwhile. */
#pragma once

#include "lib/wire/workspace.h"

#include <sys/types.h>

typedef struct {
    int root;
    bool root_is_area; /* it stands for the first part of each path, and not for the workspace */
    bool exposed;      /* to a sandbox, so no name is trusted to stay what it was */
    uid_t owner;
    const Workspace *outcome; /* the whole, as it will be */
    WorkspaceDelta removals;  /* what goes or is replaced; only paths and kinds count */
    WorkspaceDelta additions;
    /* Puts the file in its folder, with any mode. */
    Result (*make_file)(const void *context, const WorkspaceEntry *file, int folder);
    const void *context;
} Layout;

MUST_USE Result layout_write(const Layout *layout);
/* A workspace path as it is spelled from within its area. */
const char *path_in_area(const char *path);
