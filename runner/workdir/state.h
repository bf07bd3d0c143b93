/* A folder's saved state, for one org, specialist and person: the last run, and what its workspace and the
 * folder last agreed on. With it a server continues where the last one stopped, however that stopped.
 *
 * Each server appends to a file of its own, which it keeps locked. It takes over the last one's if it can.
 * A file may lag behind the truth, which costs an upload or a needless conflict copy, but is never ahead. */
#pragma once

#include "runner/workdir/filter.h"
#include "runner/workdir/history.h"
#include "runner/workdir/tracked.h"

typedef struct {
    Arena *arena;
    const char *folder;
    const char *path; /* of the file that was read, or that is being written */
    int fd;           /* of that file, while it is ours and whole */
    size_t records;
    const char *run;
    bool vacated;    /* the server that wrote the file had gone when it was read */
    int64_t version; /* the run's workspace had reached this */
    /* The version in which each shared name is as last agreed, so that it need not be listed; or -1. */
    int64_t settled;
    int64_t settled_saved;
    Hash flags; /* the patterns under which all this was recorded */
    bool head_unsaved;
} SyncState;

/* Fills the tracker from the file that was used last, unless `fresh`. `run` stays NULL if there is none. A
 * server that has become a new build names its `own` file, since another server's may be newer. Until `whose`
 * has a file, those of `formerly` (may be empty) are read, and left as they are. */
MUST_USE Result state_open(Arena *arena, const History *history, Texts whose, Texts formerly,
                           const Filter *filter, bool fresh, const char *own, Tracker *tracker,
                           SyncState *state);
/* What was agreed does not hold for the run that goes on, so no difference may count as a removal. */
void state_forget(SyncState *state, Tracker *tracker);
void state_move(SyncState *state, const char *run, int64_t version);
/* Also makes this the file that was used last. After a failure, the next call writes it anew. */
MUST_USE Result state_save(SyncState *state, Tracker *tracker);
