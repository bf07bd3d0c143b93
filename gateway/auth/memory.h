/* What a gateway remembers about callers and specialists, without ever being out of date. One number in the
 * database grows with every change that matters. Each request waits for a read of it that began after the
 * request arrived, shared with every request of that moment, and then uses what was learned at that number.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/store/db.h"

typedef struct Memory {
    Arena *arena; /* for the maps' values */
    int64_t version;
    int64_t now;   /* the database's clock, at the latest read */
    Map *people;   /* by token hash */
    Map *machines; /* by certificate fingerprint */
    Map *newest;   /* manifest hashes, by org and specialist */
    size_t holders;
} Memory;

typedef struct MemoryKeeper MemoryKeeper;

MemoryKeeper *memory_keeper_new(Arena *arena, Db *db);
/* The memory lasts at least as long as `arena`. Call it outside any transaction. */
MUST_USE Result memory_recall(MemoryKeeper *keeper, Arena *arena, Memory **memory);
