#include "gateway/frame/cache.h"

#include "lib/base/map.h"

struct Cache {
    Loop *loop;
    size_t value_size, capacity, bytes;
    Map *entries; /* oldest first */
};

static void release(void *object) {
    CacheEntry *entry = object;
    if (entry && --entry->holders == 0)
        arena_free(entry->arena);
}

static void drop(Cache *cache, Bytes key) {
    CacheEntry *entry = map_remove(cache->entries, key);
    cache->bytes -= entry ? entry->bytes : 0;
    release(entry);
}

static void shrink(Cache *cache, size_t size) {
    for (MapCursor at = {0}; map_count(cache->entries) > size && map_next(cache->entries, &at);)
        drop(cache, at.key);
}

typedef struct {
    size_t size;
    Bytes oldest;
} Share;

typedef enum { IN_ENTRIES, IN_BYTES } Measure;

static void drop_from_largest_share(Cache *cache, Measure measure) {
    AUTO_ARENA Arena *arena = arena_new();
    Map *shares = map_new_in(arena);
    Share largest = {0};
    for (MapCursor at = {0}; map_next(cache->entries, &at);) {
        const CacheEntry *entry = at.value;
        if (entry->bytes == 0)
            continue;
        Bytes owner = bytes_of(entry->owner ? entry->owner : "");
        Share *share = map_get(shares, owner);
        if (!share) {
            share = NEW(arena, Share);
            share->oldest = entry->key;
            map_put(shares, owner, share);
        }
        share->size += measure == IN_BYTES ? entry->bytes : 1;
        largest = share->size > largest.size ? *share : largest;
    }
    drop(cache, largest.oldest);
}

static void empty(void *cache) {
    shrink(cache, 0);
}

Cache *cache_new(Arena *arena, Loop *loop, size_t value_size, size_t capacity) {
    Cache *cache = NEW(arena, Cache);
    *cache =
        (Cache){.loop = loop, .value_size = value_size, .capacity = capacity, .entries = map_new_in(arena)};
    arena_defer(arena, empty, cache);
    return cache;
}

bool cache_miss(Cache *cache, int64_t version, Bytes key, Arena *holder, CacheEntry **found) {
    CacheEntry *entry = map_get(cache->entries, key);
    bool miss = !entry || entry->version != version;
    if (miss) {
        drop(cache, key);
        Arena *arena = arena_new();
        entry = NEW(arena, CacheEntry);
        *entry = (CacheEntry){.arena = arena,
                              .value = arena_alloc(arena, 1, cache->value_size),
                              .cache = cache,
                              .key = bytes_copy(arena, key),
                              .version = version,
                              .holders = 1};
        map_put(cache->entries, key, entry);
    }
    entry->holders++;
    arena_defer(holder, release, entry);
    while (!miss && entry->outcome.reason == REASON_UNSET)
        signal_wait(cache->loop, &entry->filled, FOREVER);
    *found = entry;
    return miss;
}

/* Room is made only for a value, so that asking for what does not exist drives nothing out. */
void cache_fill(CacheEntry *entry, Result outcome) {
    Cache *cache = entry->cache;
    entry->outcome = outcome;
    signal_wake_all(&entry->filled);
    if (map_get(cache->entries, entry->key) != entry)
        return;
    if (failed(outcome)) {
        drop(cache, entry->key);
        return;
    }
    entry->bytes = arena_size(entry->arena);
    cache->bytes += entry->bytes;
    if (!entry->owner)
        shrink(cache, cache->capacity);
    else if (map_count(cache->entries) > cache->capacity)
        drop_from_largest_share(cache, IN_ENTRIES);
    while (cache->bytes > CACHE_BYTES_MAX)
        drop_from_largest_share(cache, IN_BYTES);
}
