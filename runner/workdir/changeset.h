/* One op's changes, on their way into the person's folder. They are staged whole under hidden names,
 * journaled, and then applied: additions, replacements, links, and removals last.
 *
 * - A change is made only to what its `before` describes, and never to a file that is in use.
 * - Once a change has been refused, nothing is removed, and nothing is replaced whose content was to move
 * there.
 * - A new file that cannot have its place is saved beside it.
 * - Applying a change again does nothing, so whoever finds a journal finishes it.
 *
 * The caller holds the history's lock. Nothing here yields. */
#pragma once

#include "runner/links.h"
#include "runner/workdir/history.h"

typedef enum {
    PHASE_ADD,
    PHASE_REPLACE,
    PHASE_LINK,
    PHASE_REMOVE,
    PHASE_REMOVE_FOLDER,
    PHASE_ADD_LATE, /* where a file gives way to a folder, or a folder to a file */
    PHASE_LINK_LATE,
} ChangePhase;

typedef struct {
    FileChange change;
    void *owner; /* the caller's */
    Stamp stamp; /* optional: of the file, while it is known to be as `before` says */
    bool applied;
    const Result *refusal;
    bool held;            /* it was refused only because another was */
    const char *saved_as; /* the path of a file that was put beside its place */
    /* The set's own. */
    bool staged;
    bool moved;
    ChangePhase phase;
    unsigned rank; /* within the phase */
    const char *family;
} ChangeItem;

typedef struct {
    Arena *arena;
    const History *history;
    const LinkRule *link_rule; /* NULL when the links are the person's own, as in an undo */
    bool recorded;             /* as a step of the history */
    LIST(ChangeItem *) items;
    bool incomplete; /* a change has been refused */
    bool transient;  /* one was refused for a cause that may pass, so that none is settled yet */
    bool removed;    /* the removals have been made, so what takes their places must follow */
    Map *stranded;   /* the hashes of contents that did not arrive */
    const char *id;
} ChangeSet;

ChangeSet changeset_new(Arena *arena, const History *history, const LinkRule *link_rule, bool recorded);
/* A change to or from a folder becomes a removal and an addition; the last is returned. */
ChangeItem *changeset_add(ChangeSet *set, const char *path, FileVersion before, FileVersion after,
                          void *owner);
/* A refused file that has been staged is saved beside its place. */
void changeset_refuse(ChangeSet *set, ChangeItem *item, Result why);
/* Says that the op put this content somewhere that it will not arrive. */
void changeset_strand(ChangeSet *set, Hash content);

bool changeset_needs_content(const ChangeItem *item);
/* Makes the hidden file. Once it is filled, changeset_staged() gives it its attributes. */
MUST_USE Result changeset_stage(ChangeSet *set, ChangeItem *item, int *fd);
MUST_USE Result changeset_staged(ChangeSet *set, ChangeItem *item, int fd);
void changeset_discard(ChangeSet *set, ChangeItem *item); /* removes the hidden file */

/* Afterwards each item has been either applied or refused. */
MUST_USE Result changeset_commit(ChangeSet *set);
/* Removes what was staged, in place of a commit. */
void changeset_abandon(ChangeSet *set);
/* Finishes the journal of a process that died, if there is one. */
MUST_USE Result changeset_recover(const History *history, const LinkRule *link_rule);
