/* The gateway's one kind of cache, for values that are read from the database.
 *
 * Each value has a version, and a look-up of it at any other version drops it first. So a caller who
 * names a version never gets a value that was loaded before that version was current. Failures are not kept,
 * callers who miss together share one load, and when the cache is full the oldest value goes. Where
 * values have owners, that is the oldest of the owner who has the most: values, or past CACHE_BYTES_MAX
 * bytes.
 *
 *   CacheEntry *entry;
 *   if (cache_miss(cache, version, key, arena, &entry))
 *       cache_fill(entry, load(entry->arena, entry->value));
 *   TRY(entry->outcome);
 */
#pragma once

#include "lib/base/task.h"
#include "lib/base/text.h"

#define CACHE_BYTES_MAX ((size_t)GIB)

typedef struct Cache Cache;

typedef struct {
    Arena *arena;      /* for what the value points to */
    void *value;       /* zeroed at first, and read-only once filled */
    const char *owner; /* whoever loads it may name one, in its arena */
    Result outcome;
    /* The rest is the cache's own. */
    Cache *cache;
    Bytes key;
    int64_t version;
    size_t holders;
    size_t bytes; /* as counted in the cache's */
    Signal filled;
} CacheEntry;

Cache *cache_new(Arena *arena, Loop *loop, size_t value_size, size_t capacity);
/* True if the caller must load the entry and call cache_fill(). Yields while another caller does so. The
 * entry lasts at least as long as `holder`, whatever becomes of the cache. */
MUST_USE bool cache_miss(Cache *cache, int64_t version, Bytes key, Arena *holder, CacheEntry **entry);
void cache_fill(CacheEntry *entry, Result outcome);
