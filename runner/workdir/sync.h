/* The state of a shared folder, for the parts that carry changes each way. */
#pragma once

#include "runner/links.h"
#include "runner/run.h"
#include "runner/workdir/scan.h"
#include "runner/workdir/sensitive.h"
#include "runner/workdir/state.h"

typedef struct Workdir {
    Arena *arena;
    History history;
    Filter filter;
    LinkRule link_rule;
    Tracker tracker;
    Scan scan;
    bool fresh;
    const char *inherited_state; /* the file that the last build of this server kept it in, or NULL */
    SyncState state;
    Sensitive sensitive;
    Semaphore syncing;
    int64_t listed;     /* the version of the run's workspace that `remote` describes; -1 for none */
    bool partly_listed; /* `remote` came from the saved state, which lacks the names that are not shared */
    struct {
        const char *run; /* that the present one continues, until it has been asked how it ended */
        int64_t reached; /* the version that it had at least */
        int64_t listed;  /* the version that `remote` describes, or -1 */
    } previous;
    Map *announced; /* withheld paths of which the agent has heard */
    Arena *notes_arena;
    Texts notes; /* for the next call's result */
} Workdir;

void workdir_note(Workdir *workdir, const char *format, ...) PRINTF(2);
void workdir_note_failure(Workdir *workdir, const char *path, const char *direction, Result why);

/* These go through the tracker's due paths, and yield. */
/* Applies the agent's changes. hash_mismatch, with nothing changed, if the workspace has moved on meanwhile.
 */
MUST_USE Result workdir_pull(Workdir *workdir, HeldRun *run);
/* Uploads the person's changes. *sent says whether there were any. */
MUST_USE Result workdir_push(Workdir *workdir, HeldRun *run, bool *sent);
