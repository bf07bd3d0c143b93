#include "lib/store/batcher.h"

#include "lib/base/clock.h"
#include "lib/store/pool.h"

#include <stdlib.h>

/* How long one held lock may hold up an org's other requests, or keep a connection from them. */
#define LOCK_PATIENCE_MS 250
/* A lane is crowded for CROWDED_MS after CROWD entries waited in it. While a quiet lane has been used within
 * COMPANY_MS, a crowded one takes small batches. Before each it rests as long as the last one took, and waits
 * for the quiet ones, each up to GIVE_WAY_MS.
 */
enum { CROWD = 8, CROWDED_MS = 100, COMPANY_MS = 1000, SMALL_BATCH = 16, GIVE_WAY_MS = 10 };

typedef struct Entry {
    struct Entry *next;
    Arena *arena;
    void *item;
    enum { ENTRY_WAITING, ENTRY_LEADING, ENTRY_ALONE, ENTRY_DONE } state;
    Result result;
    Signal changed;
} Entry;

/* An org's queue. It exists while the org has a batch in flight. */
typedef struct {
    Entry *first;
    Entry **end;
    size_t waiting;
    int64_t crowded_until;
    int64_t last_took_ms;
} Lane;

struct Batcher {
    Db *db;
    BatchWork *work;
    void *context;
    size_t batch_max;
    Map *lanes;
    size_t quiet_batches; /* in flight */
    Hash last_quiet;      /* of that org's name */
    int64_t company_until;
    Signal quiet_ended;
};

typedef struct {
    Arena *arena;
    size_t holders;
} SharedArena;

Batcher *batcher_new(Db *db, BatchWork *work, void *context, size_t batch_max) {
    Batcher *batcher = allocate(sizeof *batcher);
    *batcher = (Batcher){db, work, context, batch_max, map_new()};
    return batcher;
}

void batcher_free(Batcher *batcher) {
    if (!batcher)
        return;
    map_free(batcher->lanes);
    free(batcher);
}

static void let_go(void *object) {
    SharedArena *shared = object;
    if (--shared->holders == 0)
        arena_free(shared->arena);
}

static Result commit_items(Batcher *batcher, Arena *arena, const char *org, const Entry *entry,
                           size_t count) {
    void **items = NEW_ARRAY(arena, void *, count);
    for (size_t i = 0; i < count; i++, entry = entry->next)
        items[i] = entry->item;
    AUTO_TX Tx *tx = tx_begin(batcher->db, arena, org);
    tx_set_lock_timeout(tx, LOCK_PATIENCE_MS);
    /* Left to choose, PostgreSQL plans a statement over arrays again for every batch. */
    tx_set(tx, "plan_cache_mode", "force_generic_plan");
    TRY(batcher->work(tx, items, count, batcher->context));
    return tx_commit(tx);
}

/* Works on `count` entries from `first` on, in an arena that all of them keep alive if it commits. */
static Result commit_together(Batcher *batcher, const char *org, Entry *first, size_t count) {
    Arena *arena = arena_new();
    Result result = commit_items(batcher, arena, org, first, count);
    if (failed(result)) {
        arena_free(arena);
        return result;
    }
    SharedArena *shared = NEW(arena, SharedArena);
    *shared = (SharedArena){arena, count};
    for (size_t i = 0; i < count; i++, first = first->next)
        arena_defer(first->arena, let_go, shared);
    return result;
}

static Result commit_alone(Batcher *batcher, const char *org, Entry *entry) {
    int64_t deadline = monotonic_ms() + pool_options(batcher->db)->timeout_ms;
    for (;;) {
        Result result = commit_together(batcher, org, entry, 1);
        if (result.reason != REASON_OVERLOADED || monotonic_ms() >= deadline ||
            !task_sleep(db_loop(batcher->db), 20))
            return result;
    }
}

static size_t take_batch(Lane *lane, size_t batch_max) {
    size_t count = 0;
    for (; lane->first && count < batch_max; count++)
        lane->first = lane->first->next;
    lane->waiting -= count;
    if (!lane->first)
        lane->end = &lane->first;
    return count;
}

/* Says how many items the crowded org may then take. */
static size_t give_way(Batcher *batcher, const char *org, const Lane *lane) {
    if (monotonic_ms() >= batcher->company_until || hash_equal(hash_of(bytes_of(org)), batcher->last_quiet))
        return batcher->batch_max;
    task_sleep(db_loop(batcher->db), lane->last_took_ms < GIVE_WAY_MS ? lane->last_took_ms : GIVE_WAY_MS);
    if (batcher->quiet_batches > 0)
        signal_wait(db_loop(batcher->db), &batcher->quiet_ended, GIVE_WAY_MS);
    return batcher->batch_max < SMALL_BATCH ? batcher->batch_max : SMALL_BATCH;
}

static void lead_batch(Batcher *batcher, const char *org, Lane *lane) {
    int64_t now = monotonic_ms();
    if (lane->waiting >= CROWD)
        lane->crowded_until = now + CROWDED_MS;
    bool quiet = now >= lane->crowded_until;
    batcher->quiet_batches += quiet;
    Entry *entry = lane->first;
    size_t count = take_batch(lane, quiet ? batcher->batch_max : give_way(batcher, org, lane));
    int64_t began = monotonic_ms();
    Result result = commit_together(batcher, org, entry, count);
    lane->last_took_ms = monotonic_ms() - began;
    if (quiet && --batcher->quiet_batches == 0)
        signal_wake_all(&batcher->quiet_ended);
    if (quiet && !lane->first) {
        batcher->last_quiet = hash_of(bytes_of(org));
        batcher->company_until = monotonic_ms() + COMPANY_MS;
    }
    bool settled = succeeded(result) || result.reason == REASON_COMMIT_UNKNOWN ||
                   (count == 1 && result.reason != REASON_OVERLOADED);
    for (size_t i = 0; i < count; i++, entry = entry->next) {
        entry->result = result;
        entry->state = settled ? ENTRY_DONE : ENTRY_ALONE;
        signal_wake_one(&entry->changed);
    }
    if (lane->first) {
        lane->first->state = ENTRY_LEADING;
        signal_wake_one(&lane->first->changed);
    } else {
        free(map_remove(batcher->lanes, bytes_of(org)));
    }
}

Result batcher_submit(Batcher *batcher, Arena *arena, const char *org, void *item) {
    Entry entry = {.arena = arena, .item = item};
    Lane *lane = map_get(batcher->lanes, bytes_of(org));
    if (!lane) {
        lane = allocate(sizeof *lane);
        lane->end = &lane->first;
        map_put(batcher->lanes, bytes_of(org), lane);
        entry.state = ENTRY_LEADING;
    }
    *lane->end = &entry;
    lane->end = &entry.next;
    lane->waiting++;
    while (entry.state == ENTRY_WAITING)
        signal_wait(db_loop(batcher->db), &entry.changed, FOREVER);
    if (entry.state == ENTRY_LEADING)
        lead_batch(batcher, org, lane);
    return entry.state == ENTRY_DONE ? entry.result : commit_alone(batcher, org, &entry);
}
