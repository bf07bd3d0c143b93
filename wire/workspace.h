/* A run's workspace as a map from path to content hash, size and mode; changes to it; and its hash, which a
 * change updates in constant time, so nobody's cost follows the files that stayed as they were. */
#pragma once

#include "base/map.h"
#include "wire/path.h"
#include "wire/shape.h"

#define WORKSPACE_FILES_MAX 400000 /* the most that a gateway can be set to take */
#define WORKSPACE_MODE_FILE 0644
#define WORKSPACE_MODE_EXECUTABLE 0755

/* A regular file, or in a delta the removal of one. Folders exist only as the parents of entries. */
typedef struct {
    const char *path; /* "input/a.csv" */
    Hash content_hash;
    int64_t size;
    int64_t mode; /* one of the two above */
    bool deleted; /* then only the path counts */
} WorkspaceEntry;
/* A delta names each path once. A whole workspace is the delta from the empty one. */
typedef LIST(WorkspaceEntry) WorkspaceDelta;

/* An empty entry of this name keeps its folder from op to op. It is never a file: sandboxes see only the
 * folder. */
#define WORKSPACE_FOLDER_MARK ".capgate-folder"
bool workspace_is_folder_mark(const char *path);

/* path, contentHash, size, mode, deleted; decoding runs workspace_entry_check(). */
extern const Shape workspace_entry_shape;
/* The path is UTF-8, lies under input/, output/ or logs/, and has no empty, "." or ".." part. */
MUST_USE Result workspace_path_check(const char *path);
MUST_USE Result workspace_entry_check(const WorkspaceEntry *entry);

/* The sum of a set of entries (LtHash: 1,024 little-endian lanes of 16 bits). Zeroed is the empty workspace.
 * Remove only what was added. The bytes may be stored as they are. */
#define WORKSPACE_SUM_SIZE 2048
typedef struct {
    uint8_t bytes[WORKSPACE_SUM_SIZE];
} WorkspaceSum;

void workspace_sum_add(WorkspaceSum *sum, const WorkspaceEntry *entry);
void workspace_sum_remove(WorkspaceSum *sum, const WorkspaceEntry *entry);
Hash workspace_sum_hash(const WorkspaceSum *sum); /* the workspace hash */
Hash workspace_empty_hash(void);

/* A delta as it travels to a supervisor; a grant's deltaHash is over these bytes. No changes are no bytes. */
#define WORKSPACE_DELTA_BYTES_MAX ((size_t)(256 * MIB))
Bytes workspace_delta_write(Arena *arena, WorkspaceDelta delta);
/* Checks every entry. Paths point into `bytes`. */
MUST_USE Result workspace_delta_read(Arena *arena, Bytes bytes, WorkspaceDelta *delta);

/* A whole workspace in memory, for checking that a tree is the one a grant names. */
typedef struct Workspace Workspace;

Workspace *workspace_new(void);
void workspace_free(Workspace *workspace);
Hash workspace_hash(const Workspace *workspace);
size_t workspace_count(const Workspace *workspace);
const WorkspaceEntry *workspace_find(const Workspace *workspace, const char *path); /* NULL if absent */
/* Each value is a WorkspaceEntry. */
const Map *workspace_entries(const Workspace *workspace);
/* Applies the delta if the outcome has the `expected` hash (else hash_mismatch) and at most
 * WORKSPACE_FILES_MAX files (else too_large); on failure nothing changes. Removing an absent path is fine. */
MUST_USE Result workspace_apply(Workspace *workspace, WorkspaceDelta delta, Hash expected);
