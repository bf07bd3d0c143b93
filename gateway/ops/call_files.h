/* The files that a call to a vendor sends and saves, in one version of its run's workspace. No version and no
 * artifact ever changes, so the rules, the approver and the executor, who all ask here with the version that
 * the decision pinned, find the same bytes. Only the run's own files are found, and none in an agent's home.
 */
#pragma once

#include "lib/store/artifacts.h"
#include "proxy/call.h"

typedef struct {
    const char *path; /* where links lead; of an artifact, the one that it was written to, or NULL */
    bool sensitive;
} SentFile;

typedef struct {
    const Result *flaw; /* why the call cannot be made, such as a missing file; else NULL */
    SentFile *sent;     /* these two have one for each of the call's files */
    FileContent *contents;
    bool sensitive;                /* one of them is, or a link on the way to one */
    Texts sent_paths, saved_paths; /* for Facts */
    const char *save_at;           /* where links lead the call's `save_as` */
    int64_t save_mode;
} CallFiles;

bool call_has_files(const Call *call); /* in the workspace or among the artifacts; NULL has none */
/* Flushes, if it has any. `linked` is the run's WorkspaceHead's. The result is in the transaction's arena. */
MUST_USE Result call_files_find(Tx *tx, const char *run_id, int64_t version, bool linked, const Call *call,
                                CallFiles *files);
