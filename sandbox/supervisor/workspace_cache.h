/* The runs whose files this host has. An op gets the tree of exactly its snapshot: one that is there, an idle
 * one brought forward by the grant's delta, or, while other ops hold the older one, a linked copy. All of it
 * is a cache: what is missing is asked for again. A run is known by its org and id, so no file passes between
 * orgs. Each view of a run (lib/wire/view.h) is kept as if it were a run of its own. Only entering yields. */
#pragma once

#include "lib/wire/grant.h"
#include "sandbox/supervisor/peer.h"
#include "sandbox/supervisor/tree.h"

typedef struct CachedRun CachedRun;

typedef struct {
    Host *host;
    Map *all;        /* least recently used first */
    TaskGroup frees; /* trees being removed */
} WorkspaceCache;

/* One op's hold on its run. */
typedef struct {
    CachedRun *run;
    WorkspaceTree *tree; /* NULL for the empty workspace */
    bool unknown;        /* the delta starts from a workspace that is not here */
    Hash newest;         /* then: the one that is */
} Snapshot;

/* Leave even after a failure. */
MUST_USE Result workspace_cache_enter(WorkspaceCache *cache, const Grant *grant, WorkspaceDelta delta,
                                      Peer peer, Snapshot *snapshot);
/* Keeps an op's pack, so that the next op's delta finds its files without asking. */
void workspace_cache_remember(const Snapshot *snapshot, WorkspaceDelta changes, int pack);
/* A second hold, under which the tree does not change. */
Snapshot workspace_cache_hold(const Snapshot *snapshot);
void workspace_cache_leave(WorkspaceCache *cache, Snapshot *snapshot);

/* For a run that has ended. If it has very many files, they wait a while for a run that starts from it. */
void workspace_cache_drop(WorkspaceCache *cache, const char *org, const char *run_id);
/* Drops those that have been idle too long at this monotonic time; at FOREVER, all. */
void workspace_cache_expire(WorkspaceCache *cache, int64_t now);
