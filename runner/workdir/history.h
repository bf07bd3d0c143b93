/* What is kept about a person's folder, outside it, in BASE/FOLDER-HASH/:
 *
 *   lock                  held by whoever looks at or changes the folder
 *   journal               the changes that are being applied
 *   SESSION/STEP.jsonl    the changes that one op made, for `capgate workdir`; a session is one server's
 *   SESSION/HASH          their contents (contents.h)
 *   line-HASH/            the last run (state.h) */
#pragma once

#include "lib/base/task.h"
#include "runner/workdir/contents.h"

typedef struct {
    Arena *arena;
    int root;           /* the person's folder */
    const char *folder; /* as it was named */
    const char *real;   /* its absolute path */
    const char *base;
    const char *store;   /* BASE/FOLDER-HASH */
    const char *session; /* the path of this server's own; it is made when it is first needed */
    const char *drafts;  /* how the names of this store's hidden files in the folder start */
} History;

typedef struct {
    const char *path;
    FileVersion before;
    FileVersion after;
    /* From the top of the folder, the hidden name that holds the new file, and then the displaced one. */
    const char *draft;
    bool beside; /* the new file is to be saved beside its place */
} FileChange;
typedef LIST(FileChange) FileChanges;

/* `base` NULL is ~/.local/state/capgate/workdirs. Writes nothing. */
MUST_USE Result history_open(Arena *arena, const char *base, const char *folder, History *history);
/* Forgets all but the last few sessions. */
MUST_USE Result history_prune(const History *history);
/* Waits, yielding, until no other process is at work on the folder or *cancelled is set. Close *lock after.
 */
MUST_USE Result history_lock(const History *history, Loop *loop, const bool *cancelled, int *lock);
/* conflict if the folder's name no longer leads to the folder that was opened. */
MUST_USE Result history_check_folder(const History *history);

/* The paths of the steps of all sessions, oldest first. */
MUST_USE Result history_steps(const History *history, Texts *steps);
MUST_USE Result history_read(Arena *arena, const char *step, FileChanges *changes);
/* Sets up the search for contents. It may keep files of the folder open until the arena is freed. */
MUST_USE Result history_finder(const History *history, Arena *arena, ContentFinder *finder);

/* Durably records changes before any is made. `step` is where they will be kept afterwards, or NULL. */
MUST_USE Result journal_write(const History *history, const char *step, FileChanges changes);
/* not_found unless a journal was left unfinished. */
MUST_USE Result journal_read(const History *history, Arena *arena, const char **step, FileChanges *changes);
/* Ends the journal. Those of its changes that `applied` become its step. */
MUST_USE Result journal_close(const History *history, const char *step, FileChanges applied);
