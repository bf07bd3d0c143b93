/* A run's workspace as a map from path to file, link or folder; changes to it; and its hash, which a change
 * updates in constant time, so nobody's cost follows the entries that stayed as they were. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/map.h"
#include "lib/wire/path.h"
#include "lib/wire/shape.h"

#include <time.h>

#define WORKSPACE_FILES_MAX 400000 /* the most that a gateway can be set to take; every entry counts */
#define WORKSPACE_TARGET_MAX 4095
#define WORKSPACE_MODE_BITS 0777
#define WORKSPACE_MODE_FILE 0644
#define WORKSPACE_MODE_EXECUTABLE 0755
#define WORKSPACE_MODE_FOLDER 0755
#define WORKSPACE_MODE_LINK 0777
/* The time of whatever was stored without one: 2020-01-01, since zip cannot hold a year before 1980. */
#define WORKSPACE_UNDATED (INT64_C(1577836800) * SECOND_NS)

typedef enum { ENTRY_FILE, ENTRY_LINK, ENTRY_FOLDER } EntryKind;
extern const char *const entry_kind_names[];

/* An entry, or in a delta the removal of one. Nothing lies beneath a file or a link. A folder that has no
 * entry exists while something lies beneath it, with WORKSPACE_MODE_FOLDER and WORKSPACE_UNDATED. */
typedef struct {
    const char *path;  /* "input/a.csv" */
    Hash content_hash; /* of a file */
    int64_t size;      /* of a file */
    int64_t mode;      /* within WORKSPACE_MODE_BITS */
    bool deleted;      /* then only the path counts */
    EntryKind kind;
    int64_t modified_ns;
    const char *target; /* of a link: any text, which only a sandbox's kernel follows */
} WorkspaceEntry;
/* A delta names each path once. A whole workspace is the delta from the empty one. */
typedef LIST(WorkspaceEntry) WorkspaceDelta;

/* path, kind, contentHash, size, mode, modifiedAt, target, deleted; decoding runs workspace_entry_check(). */
extern const Shape workspace_entry_shape;
/* The path is UTF-8, lies under input/, output/, logs/ or state/, and has no empty, "." or ".." part. */
MUST_USE Result workspace_path_check(const char *path);
MUST_USE Result workspace_entry_check(const WorkspaceEntry *entry);

/* A file that is not being removed: the only entry that has a blob. */
bool workspace_entry_has_content(const WorkspaceEntry *entry);
/* Of two entries at one path. Entries are alike if at most their times differ. */
bool workspace_entries_alike(const WorkspaceEntry *left, const WorkspaceEntry *right);
bool workspace_entries_equal(const WorkspaceEntry *left, const WorkspaceEntry *right);

int64_t workspace_time_of(struct timespec time); /* the nearest that an entry can have */

/* The sum of a set of entries (LtHash: 1,024 little-endian lanes of 16 bits). Zeroed is the empty workspace.
 * Remove only what was added. The bytes may be stored as they are.
 *
 * Each entry's term has a version. Version 1 knew undated files of mode 0644 or 0755, and a folder as an
 * empty file in it named .capgate-folder. Whatever it can express is still hashed that way, so a stored
 * workspace keeps its hash and can go on changing. All else takes version 2. */
#define WORKSPACE_SUM_SIZE 2048
typedef struct {
    uint8_t bytes[WORKSPACE_SUM_SIZE];
} WorkspaceSum;

/* What an entry means in a list that version 1 wrote. */
WorkspaceEntry workspace_entry_from_version_1(Arena *arena, WorkspaceEntry entry);
void workspace_sum_add(WorkspaceSum *sum, const WorkspaceEntry *entry);
void workspace_sum_remove(WorkspaceSum *sum, const WorkspaceEntry *entry);
void workspace_sum_join(WorkspaceSum *sum, const WorkspaceSum *other); /* which has no entry of `sum` */
Hash workspace_sum_hash(const WorkspaceSum *sum);                      /* the workspace hash */
Hash workspace_empty_hash(void);

/* A delta as it travels to a supervisor; a grant's deltaHash is over these bytes. No changes are no bytes. */
#define WORKSPACE_DELTA_BYTES_MAX ((size_t)(256 * MIB))
Bytes workspace_delta_write(Arena *arena, WorkspaceDelta delta);
/* Checks every entry. Paths point into `bytes`. */
MUST_USE Result workspace_delta_read(Arena *arena, Bytes bytes, WorkspaceDelta *delta);

/* A whole workspace in memory, for checking that a tree is the one a grant names. */
typedef struct Workspace Workspace;

Workspace *workspace_new(void);
Workspace *workspace_copy(const Workspace *workspace);
void workspace_free(Workspace *workspace);
size_t workspace_count(const Workspace *workspace);
Hash workspace_hash_of(const Workspace *workspace);
const WorkspaceEntry *workspace_find(const Workspace *workspace, const char *path); /* NULL if absent */
/* Each value is a WorkspaceEntry. */
const Map *workspace_entries(const Workspace *workspace);
/* Applies the delta if the outcome has the `expected` hash (else hash_mismatch) and at most
 * WORKSPACE_FILES_MAX files (else too_large); on failure nothing changes. Removing an absent path is fine. */
MUST_USE Result workspace_apply(Workspace *workspace, WorkspaceDelta delta, Hash expected);
/* Sets or removes one entry, unchecked. */
void workspace_put(Workspace *workspace, const WorkspaceEntry *entry);
