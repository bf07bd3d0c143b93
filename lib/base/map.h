/* A hash map from bytes to pointers, keyed at random so that hostile keys cannot make it slow.
 * Keys are copied; values are the caller's. */
#pragma once

#include "lib/base/text.h"

typedef struct Map Map;

Map *map_new(void);
Map *map_new_in(Arena *arena); /* freed with the arena */
void map_free(Map *map);

void *map_get(const Map *map, Bytes key);        /* NULL if absent */
void *map_put(Map *map, Bytes key, void *value); /* returns the value replaced, or NULL */
void *map_remove(Map *map, Bytes key);           /* returns the value removed, or NULL */
size_t map_count(const Map *map);

/* for (MapCursor at = {0}; map_next(map, &at);) visits entries oldest first. Only the entry being
 * visited may be removed meanwhile. */
typedef struct {
    Bytes key;
    void *value;
    void *following;
    bool started;
} MapCursor;
bool map_next(const Map *map, MapCursor *cursor);
