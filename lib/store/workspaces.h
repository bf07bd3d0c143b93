/* The versions of a run's workspace. Version 0 is empty, a run that starts from another
 * begins at any number, each change makes the next, and none is ever
 * altered, so an op's snapshot is just a number and a view (lib/wire/view.h). What takes no view reads the
 * shared one. */
#pragma once

#include "lib/store/columns.h"
#include "lib/wire/agent.h"
#include "lib/wire/view.h"
#include "lib/wire/workspace.h"

typedef struct {
    WorkspaceEntry entry;
    bool sensitive;
    int64_t changed_in; /* the version that last wrote or removed it; only a merge reads this */
} WorkspaceFile;
typedef LIST(WorkspaceFile) WorkspaceFiles;

/* The rows of run $1. A run shares them with the run that it continues, and tells its own by their versions.
 */
#define WORKSPACE_ROWS \
    "workspace_files WHERE run_id = (SELECT coalesce(workspace_line, id) FROM runs WHERE id = $1)"
/* path_in_agent_home() and view_shows(), of a row. The view's name follows. */
#define IN_AGENT_HOME "starts_with(path || '/', '" AGENT_HOME "/')"
#define AND_SHOWN_IN " AND CASE WHEN " IN_AGENT_HOME " THEN 'shared' ELSE 'home' END <> "
/* The rows that version $2 has: in the view whose name follows, and in the shared one. */
#define ROWS_OF_VIEW \
    WORKSPACE_ROWS " AND from_version <= $2 AND (to_version IS NULL OR to_version > $2)" AND_SHOWN_IN
#define SNAPSHOT_ROWS ROWS_OF_VIEW "'shared'"
extern const Column file_columns[];

/* What a run's row says of its newest version. */
typedef struct {
    int64_t version;
    Hash hash;                  /* of the shared view, */
    int64_t sensitive_files;    /* as are these */
    int64_t files;              /* entries of every kind, in the whole */
    bool linked;                /* this version or an earlier one has a link */
    Hash home_hash, whole_hash; /* absent until there has been a home */
    int64_t home_sensitive_files;
} WorkspaceHead;

/* The head, with the `hash` and `sensitive_files` of that view. Pure. */
WorkspaceHead workspace_seen(WorkspaceHead head, WorkspaceView view);

/* What turns version `from` into version `to`, which may be the older. Costs what changed between them. */
MUST_USE Result workspace_delta(Db *db, Arena *arena, const char *org, const char *run_id, int64_t from,
                                int64_t to, WorkspaceView view, WorkspaceDelta *delta);
/* Each path that was written or removed after version `since`, as it is in `version`: by path, and at most
 * `limit`. Unlike a delta, it also names one that came and went in between. */
MUST_USE Result workspace_changes(Tx *tx, const char *run_id, int64_t since, int64_t version, int64_t limit,
                                  WorkspaceFiles *changes);
/* not_found unless each of the hashes is the content of some file of that version. */
MUST_USE Result workspace_holds_blobs(Db *db, const char *org, const char *run_id, int64_t version,
                                      WorkspaceView view, const Hash *hashes, size_t count);

/* Finding and listing give whatever is in an agent's home as sensitive: it holds all that the agent has read.
 */

/* not_found if that version has no entry at that very path. */
MUST_USE Result workspace_file_find(Tx *tx, const char *run_id, int64_t version, WorkspaceView view,
                                    const char *path, WorkspaceFile *file);
/* The entries at those of the paths that have one. */
MUST_USE Result workspace_files_find(Tx *tx, const char *run_id, int64_t version, WorkspaceView view,
                                     Texts paths, WorkspaceFiles *files);

typedef struct {
    /* Where the path's links lead, whether or not anything is there; no part of it is a link. NULL if the
     * path has no link, or if its links leave the workspace or never end. */
    const char *elsewhere;
    bool sensitive; /* what is at its end, or a link on the way */
} WorkspaceResolution;
MUST_USE Result workspace_resolve(Tx *tx, const char *run_id, int64_t version, const char *path,
                                  WorkspaceResolution *resolution);

typedef struct {
    const char *prefix; /* optional */
    const char *after;  /* optional */
    int64_t limit;      /* 0 is none */
    uint32_t omitted;   /* a bit for each EntryKind to leave out */
    WorkspaceView view;
} WorkspaceFilter;
/* By path. */
MUST_USE Result workspace_list(Tx *tx, const char *run_id, int64_t version, WorkspaceFilter filter,
                               WorkspaceFiles *files);
/* What rules judge a program on: every file and link. */
MUST_USE Result workspace_readable_paths(Tx *tx, const char *run_id, int64_t version, WorkspaceView view,
                                         Texts *paths);
/* The same of every version from the one that the run's op number `first` saw, up to this one. */
MUST_USE Result workspace_paths_since(Tx *tx, const char *run_id, int64_t first, int64_t version,
                                      WorkspaceView view, int64_t limit, Texts *paths);

/* Whether a sensitive file is one of those folders, or lies beneath one. */
MUST_USE Result workspace_folders_sensitive(Tx *tx, const char *run_id, int64_t version, Texts folders,
                                            bool *sensitive);

/* As a change's time: the present, or the entry's own if nothing else about it changes. */
#define WORKSPACE_TIME_UNSET INT64_MIN

typedef struct {
    WorkspaceDelta changes;
    bool sensitive;
    int64_t base;   /* the version that the changes were made to */
    bool overwrite; /* an upload: it replaces a file whoever wrote it last */
    int64_t files_max;
    bool guarded;      /* an upload that is not to replace what was written after `base` */
    const char *op_id; /* that made the changes, so that its links are erased with it */
    int64_t own;       /* a version after `base` that the same sandbox made, and that is no conflict */
} WorkspaceMerge;

/* About the most memory that merging these takes. Each folder on the way to a change counts as one. */
size_t workspace_merge_memory(WorkspaceDelta changes);

/* Under the run's row lock: queues the next version and moves `head` to it, unless nothing differs. The
 * result is the database's. *verdict is ok, or else workspace_conflict or too_large, and then nothing has
 * changed. */
MUST_USE Result workspace_merge(Tx *tx, const char *run_id, const WorkspaceMerge *merge, WorkspaceHead *head,
                                Result *verdict);

/* Gives a new run the files of `head`, which is the newest version of a locked run, and sets the version
 * that they have in the new one. The first run to follow an ended one copies nothing. */
MUST_USE Result workspace_inherit(Tx *tx, const char *from_run_id, const char *to_run_id,
                                  WorkspaceHead *head);

/* A version of the run's workspace that some op with this view saw under this hash, or 0. */
MUST_USE Result workspace_version_of(Db *db, const char *org, const char *run_id, WorkspaceView view,
                                     Hash hash, int64_t *version);
