#include "gateway/ops/read_paths.h"

#include "gateway/ops/pipeline.h"

enum { REMEMBERED_RUNS_MAX = 1024, REMEMBERED_PATHS_MAX = 64 };

typedef struct {
    Arena *arena;
    Hash workspace; /* not its version, which a transaction that rolls back leaves for other files */
    Texts paths;
} Remembered;

static void forget(Remembered *entry) {
    if (entry)
        arena_free(entry->arena);
}

static void remember(Map *all, Bytes key, Hash workspace, Texts paths) {
    forget(map_remove(all, key));
    MapCursor oldest = {0};
    if (map_count(all) >= REMEMBERED_RUNS_MAX && map_next(all, &oldest))
        forget(map_remove(all, oldest.key));
    Arena *arena = arena_new();
    Remembered *entry = NEW(arena, Remembered);
    *entry = (Remembered){arena, workspace, texts_copy(arena, paths)};
    map_put(all, key, entry);
}

Result read_paths_of(Gateway *gateway, Tx *tx, const Policy *policy, const Run *run, Texts *paths) {
    Arena *arena = tx_arena(tx);
    Map *all = pipeline_of(gateway)->read_paths;
    Bytes key =
        bytes_of(text_format(arena, "%s/%s/%s", hash_hex(policy_hash(policy)).text, run->org, run->id));
    const Remembered *known = map_get(all, key);
    if (known && hash_equal(known->workspace, run->workspace.hash)) {
        *paths = texts_copy(arena, known->paths);
        return ok();
    }
    Texts every;
    TRY(workspace_readable_paths(tx, run->id, run->workspace.version, &every));
    *paths = policy_telling_paths(arena, policy, every);
    if (paths->count <= REMEMBERED_PATHS_MAX)
        remember(all, key, run->workspace.hash, *paths);
    return ok();
}

void read_paths_forget(Map *remembered) {
    for (MapCursor at = {0}; map_next(remembered, &at);)
        forget(at.value);
    map_free(remembered);
}
