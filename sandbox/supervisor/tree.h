/* A tree: one version of a run's workspace on disk, every file verified against its hash as it was written.
 * Sandboxes only ever see it read-only, or as the lower layer of an overlay. Making, changing and freeing one
 * may yield. */
#pragma once

#include "sandbox/supervisor/host.h"

typedef struct {
    Arena *arena;
    Host *host;
    const char *name; /* in the host's work folder */
    int folder;
    Workspace *workspace;
    Hash hash;               /* absent while it changes */
    bool occupied[AREA_TMP]; /* by area: whether it has any entry */
    size_t users;
} WorkspaceTree;

/* Where a blob's bytes are said to be. */
typedef struct {
    int file;
    int64_t offset;
} BlobSource;

typedef struct {
    WorkspaceDelta delta;
    Hash outcome;
    const Map *sources; /* BlobSource by hash, for each file that neither the tree nor the donor supplies */
    int source_files[2];
    const WorkspaceTree *donor; /* optional: its files are copied or linked where they are the same */
} TreeChange;

extern const char *const area_names[]; /* by WorkspaceArea */

MUST_USE Result tree_new(Host *host, WorkspaceTree **tree);
/* Whether the tree, which may be NULL, has exactly this entry. */
bool tree_has(const WorkspaceTree *tree, const WorkspaceEntry *entry);
/* And whether another tree can link to it, which a folder above it may forbid even its owner. */
bool tree_lends(const WorkspaceTree *tree, const WorkspaceEntry *entry);
/* After a failure the tree is good for nothing. */
MUST_USE Result tree_change(WorkspaceTree *tree, const TreeChange *change);
void tree_free(void *tree); /* fit to be a task of its own */

/* Also true for a folder that is absent. */
bool folder_is_empty(int parent, const char *name);
