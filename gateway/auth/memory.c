#include "gateway/auth/memory.h"

#include "lib/store/people.h"

/* Past this, forgetting everything is cheaper than tracking what is still in use. */
#define ENTRIES_MAX 100000

struct MemoryKeeper {
    Db *db;
    Memory *memory;
    uint64_t reads_begun, reads_ended;
    Result outcome; /* of the last read to end */
    Signal read_ended;
};

static void release(void *object) {
    Memory *memory = object;
    if (memory && --memory->holders == 0)
        arena_free(memory->arena);
}

static void release_keeper(void *keeper) {
    release(((MemoryKeeper *)keeper)->memory);
}

MemoryKeeper *memory_keeper_new(Arena *arena, Db *db) {
    MemoryKeeper *keeper = NEW(arena, MemoryKeeper);
    keeper->db = db;
    arena_defer(arena, release_keeper, keeper);
    return keeper;
}

static Result read_version(MemoryKeeper *keeper) {
    int64_t version, now;
    TRY(identity_version_read(keeper->db, &version, &now));
    Memory *memory = keeper->memory;
    if (!memory || memory->version != version ||
        map_count(memory->people) + map_count(memory->machines) > ENTRIES_MAX) {
        release(memory);
        Arena *arena = arena_new();
        memory = keeper->memory = NEW(arena, Memory);
        *memory = (Memory){arena, version, now, map_new_in(arena), map_new_in(arena), map_new_in(arena), 1};
    }
    memory->now = now;
    return ok();
}

Result memory_recall(MemoryKeeper *keeper, Arena *arena, Memory **memory) {
    /* A read under way may have missed a change that this caller already knows of. */
    uint64_t needed = keeper->reads_begun + 1;
    while (keeper->reads_ended < needed) {
        if (keeper->reads_begun > keeper->reads_ended) {
            signal_wait(db_loop(keeper->db), &keeper->read_ended, FOREVER);
            continue;
        }
        keeper->reads_begun++;
        keeper->outcome = read_version(keeper);
        keeper->reads_ended++;
        signal_wake_all(&keeper->read_ended);
    }
    TRY(keeper->outcome);
    *memory = keeper->memory;
    keeper->memory->holders++;
    arena_defer(arena, release, keeper->memory);
    return ok();
}
