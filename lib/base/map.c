#include "lib/base/map.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_BUCKETS ((size_t)16)

typedef struct Entry {
    struct Entry *chained;
    struct Entry *older;
    struct Entry *newer;
    uint64_t hash;
    void *value;
    size_t key_size;
    char key[];
} Entry;

struct Map {
    Entry **buckets;
    size_t bucket_count;
    size_t count;
    Entry *oldest;
    Entry *newest;
    uint8_t seed[crypto_shorthash_KEYBYTES];
};

Map *map_new(void) {
    Map *map = allocate(sizeof *map);
    map->bucket_count = FIRST_BUCKETS;
    map->buckets = allocate(FIRST_BUCKETS * sizeof(Entry *));
    return map;
}

static void release(void *map) {
    map_free(map);
}

Map *map_new_in(Arena *arena) {
    Map *map = map_new();
    arena_defer(arena, release, map);
    return map;
}

void map_free(Map *map) {
    if (!map)
        return;
    for (Entry *entry = map->oldest, *newer; entry; entry = newer) {
        newer = entry->newer;
        free(entry);
    }
    free(map->buckets);
    free(map);
}

static uint64_t hash_key(const Map *map, Bytes key) {
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)(key.data ? key.data : ""), key.size, map->seed);
    return hash;
}

/* The link that points at the key's entry, or the NULL link that ends its chain. */
static Entry **link_to(const Map *map, Bytes key, uint64_t hash) {
    Entry **link = &map->buckets[hash & (map->bucket_count - 1)];
    while (*link && ((*link)->hash != hash || !bytes_equal((Bytes){(*link)->key, (*link)->key_size}, key)))
        link = &(*link)->chained;
    return link;
}

/* The key is drawn at the first growth. Until then no choice of entries can make a long chain. */
static void grow(Map *map) {
    if (map->bucket_count == FIRST_BUCKETS) {
        random_fill(map->seed, sizeof map->seed);
        for (Entry *entry = map->oldest; entry; entry = entry->newer)
            entry->hash = hash_key(map, (Bytes){entry->key, entry->key_size});
    }
    free(map->buckets);
    map->bucket_count *= 2;
    map->buckets = allocate(map->bucket_count * sizeof(Entry *));
    for (Entry *entry = map->oldest; entry; entry = entry->newer) {
        Entry **bucket = &map->buckets[entry->hash & (map->bucket_count - 1)];
        entry->chained = *bucket;
        *bucket = entry;
    }
}

void *map_get(const Map *map, Bytes key) {
    const Entry *entry = *link_to(map, key, hash_key(map, key));
    return entry ? entry->value : NULL;
}

void *map_put(Map *map, Bytes key, void *value) {
    uint64_t hash = hash_key(map, key);
    Entry **link = link_to(map, key, hash);
    if (*link) {
        void *replaced = (*link)->value;
        (*link)->value = value;
        return replaced;
    }
    Entry *entry = allocate(sizeof *entry + key.size + 1);
    *entry = (Entry){.older = map->newest, .hash = hash, .value = value, .key_size = key.size};
    if (key.size > 0)
        memcpy(entry->key, key.data, key.size);
    *link = entry;
    *(map->newest ? &map->newest->newer : &map->oldest) = entry;
    map->newest = entry;
    if (++map->count > map->bucket_count)
        grow(map);
    return NULL;
}

void *map_remove(Map *map, Bytes key) {
    Entry **link = link_to(map, key, hash_key(map, key)), *entry = *link;
    if (!entry)
        return NULL;
    *link = entry->chained;
    *(entry->older ? &entry->older->newer : &map->oldest) = entry->newer;
    *(entry->newer ? &entry->newer->older : &map->newest) = entry->older;
    map->count--;
    void *value = entry->value;
    free(entry);
    return value;
}

size_t map_count(const Map *map) {
    return map->count;
}

bool map_next(const Map *map, MapCursor *cursor) {
    const Entry *entry = cursor->started ? cursor->following : map->oldest;
    if (!entry)
        return false;
    *cursor = (MapCursor){{entry->key, entry->key_size}, entry->value, entry->newer, true};
    return true;
}
