#include "gateway/ops/read_paths.h"

#include "lib/base/map.h"

enum { CACHED_WORKSPACES_MAX = 1024, CACHED_PATHS_MAX = 64 };
enum { HELD_WORKSPACES_MAX = 4 }; /* a session may have held the paths of so many full ones */

typedef struct {
    Arena *arena;
    Map *paths; /* Texts; NULL until the first */
} PathCache;

static Result list_all(const Gateway *gateway, Tx *tx, const Run *run, WorkspaceView view, int64_t opened,
                       Texts *paths) {
    if (!opened)
        return workspace_readable_paths(tx, run->id, run->workspace.version, view, paths);
    int64_t most = HELD_WORKSPACES_MAX * gateway->limits.workspace_files_max;
    TRY(workspace_paths_since(tx, run->id, opened, run->workspace.version, view, most + 1, paths));
    if ((int64_t)paths->count > most)
        return fail(REASON_QUOTA_EXCEEDED,
                    "The session has held more than %lld paths, which is too many for rules to test. Close "
                    "it with session_step; the workspace's files remain.",
                    (long long)most);
    return ok();
}

static Result list_scope(const Gateway *gateway, Tx *tx, const Run *run, ReadScope scope, Texts *paths) {
    TRY(list_all(gateway, tx, run, scope.view, scope.opened, paths));
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++)
        if (!scope.server || folders_hold(scope.server->reach.shown, paths->items[i]))
            paths->items[kept++] = paths->items[i];
    paths->count = kept;
    return ok();
}

Result read_paths_of(Gateway *gateway, Tx *tx, const Policy *policy, const Run *run, ReadScope scope,
                     Texts *paths) {
    if (!policy)
        return list_scope(gateway, tx, run, scope, paths);
    int64_t opened = scope.opened;
    Arena *arena = tx_arena(tx);
    PathCache *cache = gateway_state(gateway, &read_paths_service);
    /* Not by the workspace's version, which a transaction that rolls back leaves for other files. A
     * session needs it too, since the same files may come back after others. */
    Bytes key = bytes_of(text_format(arena, "%lld/%lld/%s/%s/%s/%s/%s", (long long)opened,
                                     (long long)(opened ? run->workspace.version : 0),
                                     hash_hex(policy_hash(policy)).text, hash_hex(run->workspace.hash).text,
                                     run->org, run->id, scope.server ? scope.server->session_id : ""));
    const Texts *known = cache->paths ? map_get(cache->paths, key) : NULL;
    if (known) {
        *paths = texts_copy(arena, *known);
        return ok();
    }
    Texts every;
    TRY(list_scope(gateway, tx, run, scope, &every));
    *paths = policy_telling_paths(arena, policy, every);
    if (paths->count > CACHED_PATHS_MAX)
        return ok();
    if (!cache->paths || map_count(cache->paths) >= CACHED_WORKSPACES_MAX) {
        arena_free(cache->arena);
        cache->arena = arena_new();
        cache->paths = map_new_in(cache->arena);
    }
    Texts *entry = NEW(cache->arena, Texts);
    *entry = texts_copy(cache->arena, *paths);
    map_put(cache->paths, key, entry);
    return ok();
}

static void stop(Gateway *gateway, void *state) {
    (void)gateway;
    arena_free(((PathCache *)state)->arena);
}

const Service read_paths_service = {.name = "read paths", .state_size = sizeof(PathCache), .stop = stop};
