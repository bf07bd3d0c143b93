/* An exchange: how a session's files become those of a step's snapshot without losing what the session wrote.
 * Whatever of its own is in the way is first renamed out of the sandbox's sight, so a process that has it
 * open notices nothing. Later it is put back: in its place, or beside it if someone else has changed that.
 *
 * The plans are pure functions. The rest runs in a child task while the session is frozen, and follows no
 * link.
 */
#pragma once

#include "sandbox/supervisor/collect.h"

/* One of the session's uncollected changes, while the snapshot's version has its place. */
typedef struct {
    WorkspaceEntry entry;
    bool moves;     /* removals and the modes of folders are only remembered */
    bool contested; /* someone else has changed its path */
} OwnChange;
typedef LIST(OwnChange) OwnChanges;

typedef struct {
    OwnChanges aside;         /* parents first */
    WorkspaceDelta removals;  /* as in a Layout */
    WorkspaceDelta additions; /* a file that is there already may only need its mode and time */
    WorkspaceDelta contents;  /* the files among them that must be written */
    WorkspaceDelta outcome;   /* how the result differs from `held` */
} Exchange;

WorkspaceEntry entry_copy(Arena *arena, WorkspaceEntry entry);

/* `own` and `incoming` are what the session and what others have changed in `held`. In `own`, a stray is a
 * file without a hash: something that no workspace can keep, or that must not be changed in its place. */
Exchange exchange_plan_merge(Arena *arena, const Workspace *held, WorkspaceDelta own,
                             WorkspaceDelta incoming);
/* Leaves exactly `held`. */
Exchange exchange_plan_undo(Arena *arena, const Workspace *held, WorkspaceDelta own);

/* `volumes` is by area, and `pack` has the contents end to end. It changes the child's copy of `held`. */
MUST_USE Result exchange_carry_out(const Exchange *exchange, const Volume *volumes, Workspace *held, int pack,
                                   const Map *open_files);
/* `conflicts` is given the new path of each that had to go beside its place. */
MUST_USE Result exchange_put_back(OwnChanges aside, const Volume *volumes, Omissions *conflicts);
