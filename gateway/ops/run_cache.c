#include "gateway/ops/run_cache.h"

#include "lib/base/clock.h"
#include "lib/store/columns.h"

#include <stdlib.h>
#include <sys/param.h>

enum { ROWS_MAX = 4096 };
/* Both clocks are read in whole milliseconds, and the reckoning must not get ahead. */
enum { ROUNDING_MS = 2 };

struct RunCache {
    Map *rows; /* oldest first */
};

typedef struct {
    Arena *arena; /* this is in it */
    const char *written_by;
    int64_t read_at, cached_at; /* by the database's clock, and by the monotonic one */
    int64_t identity_version, secrets_version;
    void *record;
} CachedRow;

/* The first word keeps a run from being taken for an op, whatever its id holds. */
static Bytes key_of(Arena *arena, const char *org, const char *run_id, const char *op_id) {
    return bytes_of(op_id ? text_format(arena, "op %s/%s/%s", org, op_id, run_id)
                          : text_format(arena, "run %s/%s", org, run_id));
}

static void row_free(CachedRow *row) {
    if (row)
        arena_free(row->arena);
}

RunCache *run_cache_new(void) {
    RunCache *cache = allocate(sizeof *cache);
    cache->rows = map_new();
    return cache;
}

void run_cache_free(RunCache *cache) {
    for (MapCursor at = {0}; cache && map_next(cache->rows, &at);)
        row_free(at.value);
    map_free(cache ? cache->rows : NULL);
    free(cache);
}

Hash run_cache_manifest(const RunCache *cache, const char *org, const char *run_id) {
    AUTO_ARENA Arena *arena = arena_new();
    const CachedRow *row = map_get(cache->rows, key_of(arena, org, run_id, NULL));
    return row ? ((const Run *)row->record)->manifest_hash : (Hash){0};
}

/* With a NULL record, only forgets. */
static void put(RunCache *cache, const Run *run, const char *op_id, const Column *table, const void *record) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes key = key_of(arena, run->org, run->id, op_id);
    row_free(map_remove(cache->rows, key));
    if (!record)
        return;
    MapCursor oldest = {0};
    if (map_count(cache->rows) >= ROWS_MAX && map_next(cache->rows, &oldest))
        row_free(map_remove(cache->rows, oldest.key));
    CachedRow *row = NEW(arena, CachedRow);
    *row = (CachedRow){arena,
                       text_copy(arena, run->written_by),
                       run->read_at,
                       monotonic_ms(),
                       run->identity_version,
                       run->secrets_version,
                       record_copy(arena, table, record)};
    map_put(cache->rows, key, row);
    arena = NULL;
}

void run_cache_put(RunCache *cache, const Run *run, const OpRecord *op) {
    put(cache, run, NULL, run_columns, run);
    if (op)
        put(cache, run, op->id, op_columns, op->status == STATUS_RUNNING ? op : NULL);
}

bool run_cache_take(RunCache *cache, Arena *arena, const EditTarget *target, RunPresumption *presumed) {
    CachedRow *run = map_get(cache->rows, key_of(arena, target->org, target->run_id, NULL));
    const CachedRow *op = map_get(cache->rows, key_of(arena, target->org, target->run_id, target->op_id));
    if (!run || !run->written_by || ((const Run *)run->record)->state != RUN_ACTIVE ||
        (op != NULL) != (target->expects == EXPECTS_RUNNING_OP))
        return false;
    *presumed = (RunPresumption){.run = record_copy(arena, run_columns, run->record),
                                 .run_written_by = text_copy(arena, run->written_by),
                                 .op_id = target->op_id,
                                 .op = op ? record_copy(arena, op_columns, op->record) : NULL,
                                 .op_written_by = op ? text_copy(arena, op->written_by) : NULL};
    presumed->run->read_at = run->read_at + MAX(0, monotonic_ms() - run->cached_at - ROUNDING_MS);
    presumed->run->identity_version = run->identity_version;
    presumed->run->secrets_version = run->secrets_version;
    run->written_by = NULL;
    return true;
}
