#include "sandbox/supervisor/workspace_cache.h"

#include "lib/base/file.h"
#include "lib/wire/view.h"

#include <fcntl.h>
#include <stdlib.h>

#define RUNS_MAX 256
#define IDLE_TREES_MAX 2
#define IDLE_RUN_LIFETIME_MS HOUR_MS
#define ENDED_RUN_LIFETIME_MS (10 * MINUTE_MS)
/* Ended runs that are kept, and how many entries make one worth it. */
enum { ENDED_RUNS_MAX = 4, ENDED_ENTRIES_MIN = 1000 };

struct CachedRun {
    Map *trees; /* by name, oldest first */
    size_t users;
    bool dropped;
    int64_t used_at;
    int64_t ended_at; /* 0 unless it only waits for a run that starts from it */
    bool changing;    /* one op at a time makes a new version */
    Signal changed;
    int pack; /* of the last op that left files */
    Arena *pack_arena;
    Map *packed; /* offsets by hash */
};

static void discard_tree(WorkspaceCache *cache, CachedRun *run, WorkspaceTree *tree) {
    map_remove(run->trees, bytes_of(tree->name));
    task_group_spawn(cache->host->loop, &cache->frees, tree_free, tree);
}

static void forget_pack(CachedRun *run) {
    fd_close(&run->pack);
    arena_free(run->pack_arena);
    run->pack_arena = NULL;
    run->packed = NULL;
}

static void tidy_run(WorkspaceCache *cache, CachedRun *run) {
    size_t idle = 0, kept = run->dropped ? 0 : run->ended_at ? 1 : IDLE_TREES_MAX;
    for (MapCursor at = {0}; map_next(run->trees, &at);)
        idle += ((WorkspaceTree *)at.value)->users == 0;
    for (MapCursor at = {0}; map_next(run->trees, &at);) {
        WorkspaceTree *tree = at.value;
        if (tree->users == 0 && (idle > kept || !hash_present(tree->hash))) {
            discard_tree(cache, run, tree);
            idle--;
        }
    }
    if (run->dropped && run->users == 0) {
        forget_pack(run);
        map_free(run->trees);
        free(run);
    }
}

static void drop(WorkspaceCache *cache, Bytes key) {
    CachedRun *run = map_remove(cache->all, key);
    if (run) {
        run->dropped = true;
        tidy_run(cache, run);
    }
}

static Bytes key_of(Arena *arena, const char *org, const char *run_id, WorkspaceView view) {
    return bytes_of(text_format(arena, "%s\n%s\n%s", org, run_id, workspace_view_names[view]));
}

/* A server has a part of the workspace, so its trees are kept apart from the run's others. */
static Bytes key_of_grant(Arena *arena, const Grant *grant, const char *run_id) {
    Bytes key = key_of(arena, grant->org, run_id, view_of_grant(grant));
    bool apart = grant->session && grant->session->server;
    return apart ? bytes_of(text_format(arena, "%s\n%s", key.data, grant->session->id)) : key;
}

/* With an absent hash, the newest of any version. */
static WorkspaceTree *find_tree(const CachedRun *run, Hash hash) {
    WorkspaceTree *found = NULL;
    for (MapCursor at = {0}; map_next(run->trees, &at);) {
        WorkspaceTree *tree = at.value;
        if (hash_present(tree->hash) && (!hash_present(hash) || hash_equal(tree->hash, hash)))
            found = tree;
    }
    return found;
}

static void end_run(WorkspaceCache *cache, Bytes key) {
    CachedRun *run = map_get(cache->all, key);
    const WorkspaceTree *newest = run ? find_tree(run, (Hash){0}) : NULL;
    if (!newest || workspace_count(newest->workspace) < ENDED_ENTRIES_MIN) {
        drop(cache, key);
        return;
    }
    run->ended_at = monotonic_ms();
    forget_pack(run);
    tidy_run(cache, run);
    size_t ended = 0;
    for (MapCursor at = {0}; map_next(cache->all, &at);)
        ended += ((CachedRun *)at.value)->ended_at != 0;
    for (MapCursor at = {0}; ended > ENDED_RUNS_MAX && map_next(cache->all, &at);) {
        if (((CachedRun *)at.value)->ended_at) {
            drop(cache, at.key);
            ended--;
        }
    }
}

void workspace_cache_drop(WorkspaceCache *cache, const char *org, const char *run_id) {
    AUTO_ARENA Arena *arena = arena_new();
    for (WorkspaceView view = VIEW_SHARED; view < VIEW_COUNT; view++)
        end_run(cache, key_of(arena, org, run_id, view));
    const char *of_servers = text_format(arena, "%s\n", key_of(arena, org, run_id, VIEW_SHARED).data);
    for (MapCursor at = {0}; map_next(cache->all, &at);)
        if (bytes_starts_with(at.key, of_servers))
            drop(cache, at.key);
}

void workspace_cache_expire(WorkspaceCache *cache, int64_t now) {
    for (MapCursor at = {0}; map_next(cache->all, &at);) {
        const CachedRun *run = at.value;
        if (run->used_at <= now - IDLE_RUN_LIFETIME_MS ||
            (run->ended_at && run->ended_at <= now - ENDED_RUN_LIFETIME_MS))
            drop(cache, at.key);
    }
}

static CachedRun *hold_run(Arena *arena, WorkspaceCache *cache, const Grant *grant) {
    Bytes key = key_of_grant(arena, grant, grant->run_id);
    CachedRun *run = map_remove(cache->all, key);
    if (!run) {
        run = allocate(sizeof *run);
        *run = (CachedRun){.trees = map_new(), .pack = -1};
    }
    MapCursor oldest = {0};
    if (map_count(cache->all) >= RUNS_MAX && map_next(cache->all, &oldest))
        drop(cache, oldest.key);
    map_put(cache->all, key, run);
    run->users++;
    run->used_at = monotonic_ms();
    return run;
}

/* A new run takes the newest tree of the one that it started from. If that one goes on, it asks for its files
 * again, which costs what this one saves. A tree only ever serves a grant that names its hash or its files.
 */
static void inherit_tree(Arena *arena, WorkspaceCache *cache, const Grant *grant, CachedRun *run) {
    if (!grant->from_run || map_count(run->trees) > 0)
        return;
    Bytes key = key_of_grant(arena, grant, grant->from_run);
    CachedRun *source = map_get(cache->all, key);
    WorkspaceTree *tree = source && source->users == 0 ? find_tree(source, (Hash){0}) : NULL;
    if (!tree)
        return;
    map_remove(source->trees, bytes_of(tree->name));
    map_put(run->trees, bytes_of(tree->name), tree);
    if (source->ended_at)
        drop(cache, key);
}

/* The base's files that the delta leaves alone, and the delta's own. */
static WorkspaceDelta whole_after(Arena *arena, const WorkspaceTree *base, WorkspaceDelta delta) {
    WorkspaceDelta whole = {0};
    Map *named = map_new_in(arena);
    for (size_t i = 0; i < delta.count; i++) {
        map_put(named, bytes_of(delta.items[i].path), &delta.items[i]);
        PUSH(arena, &whole, delta.items[i]);
    }
    for (MapCursor at = {0}; base && map_next(workspace_entries(base->workspace), &at);)
        if (!map_get(named, at.key))
            PUSH(arena, &whole, *(const WorkspaceEntry *)at.value);
    return whole;
}

/* `pack` is a copy of the run's descriptor, which another op may replace while this one waits. */
static Result find_sources(Arena *arena, const CachedRun *run, int pack, const WorkspaceTree *local,
                           Peer peer, TreeChange *change) {
    Map *sources = map_new_in(arena);
    BlobNeeds needs = {0};
    int64_t needed_bytes = 0;
    for (size_t i = 0; i < change->delta.count; i++) {
        const WorkspaceEntry *entry = &change->delta.items[i];
        Bytes key = hash_bytes(&entry->content_hash);
        if (!workspace_entry_has_content(entry) || entry->size == 0 || map_get(sources, key) ||
            (change->donor ? tree_lends : tree_has)(local, entry))
            continue;
        const int64_t *packed = pack >= 0 ? map_get(run->packed, key) : NULL;
        BlobSource *source = NEW(arena, BlobSource);
        *source = packed ? (BlobSource){pack, *packed} : (BlobSource){-1, needed_bytes};
        map_put(sources, key, source);
        if (!packed) {
            PUSH(arena, &needs, (BlobNeed){entry->content_hash, entry->size});
            needed_bytes += entry->size;
        }
    }
    int fetched = -1;
    if (needs.count > 0)
        TRY(peer_fetch_blobs(arena, peer, needs, &fetched));
    for (MapCursor at = {0}; map_next(sources, &at);)
        if (((BlobSource *)at.value)->file < 0)
            ((BlobSource *)at.value)->file = fetched;
    change->sources = sources;
    change->source_files[0] = pack;
    change->source_files[1] = fetched;
    return ok();
}

/* `local` is the base, or without one the newest tree; the caller holds it. */
static Result make_version(Arena *arena, WorkspaceCache *cache, WorkspaceTree *local, bool is_base,
                           TreeChange *change, Peer peer, Snapshot *snapshot) {
    CachedRun *run = snapshot->run;
    AUTO_CLOSE int pack = run->pack < 0 ? -1 : fcntl(run->pack, F_DUPFD_CLOEXEC, 0);
    bool in_place = is_base && local->users == 1;
    if (in_place)
        TRY(find_sources(arena, run, pack, local, peer, change));
    WorkspaceTree *tree = local;
    if (in_place && local->users == 1) { /* another op may have taken it meanwhile */
        map_remove(run->trees, bytes_of(tree->name));
    } else {
        change->delta = whole_after(arena, is_base ? local : NULL, change->delta);
        change->donor = local;
        TRY(find_sources(arena, run, pack, local, peer, change));
        TRY(tree_new(cache->host, &tree));
    }
    map_put(run->trees, bytes_of(tree->name), tree);
    tree->users++;
    snapshot->tree = tree;
    return tree_change(tree, change);
}

Result workspace_cache_enter(WorkspaceCache *cache, const Grant *grant, WorkspaceDelta delta, Peer peer,
                             Snapshot *snapshot) {
    AUTO_ARENA Arena *arena = arena_new();
    CachedRun *run = hold_run(arena, cache, grant);
    *snapshot = (Snapshot){.run = run};
    Hash empty = workspace_empty_hash();
    if (hash_equal(grant->workspace_hash, empty))
        return ok();
    inherit_tree(arena, cache, grant, run);
    while (!(snapshot->tree = find_tree(run, grant->workspace_hash)) && run->changing)
        signal_wait(peer.loop, &run->changed, FOREVER);
    if (snapshot->tree) {
        snapshot->tree->users++;
        return ok();
    }
    WorkspaceTree *base = find_tree(run, grant->base_hash), *local = base ? base : find_tree(run, (Hash){0});
    if (!base && !hash_equal(grant->base_hash, empty)) {
        snapshot->unknown = true;
        snapshot->newest = local ? local->hash : empty;
        return fail(REASON_NOT_FOUND, "The workspace that the delta starts from is not here.");
    }
    run->changing = true;
    if (local)
        local->users++;
    TreeChange change = {.delta = delta, .outcome = grant->workspace_hash};
    Result made = make_version(arena, cache, local, base != NULL, &change, peer, snapshot);
    if (local)
        local->users--;
    run->changing = false;
    signal_wake_all(&run->changed);
    return made;
}

void workspace_cache_remember(const Snapshot *snapshot, WorkspaceDelta changes, int pack) {
    CachedRun *run = snapshot->run;
    if (changes.count == 0)
        return;
    forget_pack(run);
    run->pack = fcntl(pack, F_DUPFD_CLOEXEC, 0);
    run->pack_arena = arena_new();
    run->packed = map_new_in(run->pack_arena);
    int64_t *offsets = NEW_ARRAY(run->pack_arena, int64_t, changes.count + 1);
    for (size_t i = 0; i < changes.count; i++) {
        const WorkspaceEntry *entry = &changes.items[i];
        if (workspace_entry_has_content(entry))
            map_put(run->packed, hash_bytes(&entry->content_hash), &offsets[i]);
        offsets[i + 1] = offsets[i] + (workspace_entry_has_content(entry) ? entry->size : 0);
    }
}

Snapshot workspace_cache_hold(const Snapshot *snapshot) {
    snapshot->run->users++;
    if (snapshot->tree)
        snapshot->tree->users++;
    return *snapshot;
}

void workspace_cache_leave(WorkspaceCache *cache, Snapshot *snapshot) {
    if (snapshot->tree)
        snapshot->tree->users--;
    if (snapshot->run) {
        snapshot->run->users--;
        tidy_run(cache, snapshot->run);
    }
    *snapshot = (Snapshot){0};
}
