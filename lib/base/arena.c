#include "lib/base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT ((size_t)16)
#define FIRST_BLOCK ((size_t)(2 * KIB))
#define LARGEST_BLOCK ((size_t)(64 * KIB))
#define FIRST_CAPACITY ((size_t)4)
#define FIRST_ROOM_SLOTS ((size_t)8)

/* Under AddressSanitizer each allocation is a block of its own, so that overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
#define SHARES_BLOCKS false
#else
#define SHARES_BLOCKS true
#endif

typedef struct Block {
    struct Block *next;
    _Alignas(ALIGNMENT) char bytes[];
} Block;

typedef struct Deferred {
    struct Deferred *next;
    void (*release)(void *);
    void *object;
} Deferred;

/* Memory that arena_grow() handed out for a list. */
typedef struct {
    const void *items;
    size_t used; /* bytes, to the end of the last item pushed */
    size_t size;
} ListRoom;

struct Arena {
    Block *blocks;
    Deferred *deferred;
    char *unused;
    size_t unused_size;
    size_t block_size;
    size_t size;
    ListRoom *rooms; /* a hash table by address, with open addressing */
    size_t room_count;
    size_t room_slots; /* zero or a power of two */
};

static _Noreturn void out_of_memory(void) {
    fputs("capgate: out of memory\n", stderr);
    abort();
}

void *allocate(size_t size) {
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

void *reallocate(void *memory, size_t size) {
    void *moved = realloc(memory, size ? size : 1);
    if (!moved)
        out_of_memory();
    return moved;
}

Arena *arena_new(void) {
    Arena *arena = allocate(sizeof *arena);
    arena->block_size = FIRST_BLOCK;
    return arena;
}

void arena_free(Arena *arena) {
    if (!arena)
        return;
    while (arena->deferred) {
        Deferred *deferred = arena->deferred;
        arena->deferred = deferred->next;
        deferred->release(deferred->object);
    }
    while (arena->blocks) {
        Block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    free(arena->rooms);
    free(arena);
}

void arena_cleanup(Arena **arena) {
    arena_free(*arena);
    *arena = NULL;
}

static char *add_block(Arena *arena, size_t size) {
    Block *block = allocate(sizeof *block + size);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->size += size;
    return block->bytes;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 2)
        out_of_memory();
    if (!SHARES_BLOCKS || total > arena->block_size / 4)
        return add_block(arena, total);
    total = total ? (total + ALIGNMENT - 1) & ~(ALIGNMENT - 1) : ALIGNMENT;
    if (total > arena->unused_size) {
        arena->unused = add_block(arena, arena->block_size);
        arena->unused_size = arena->block_size;
        /* Slowly, since thousands of waiting requests each hold the unused end of their last block. */
        if (arena->block_size < LARGEST_BLOCK)
            arena->block_size += arena->block_size / 4 & ~(ALIGNMENT - 1);
    }
    char *memory = arena->unused;
    arena->unused += total;
    arena->unused_size -= total;
    return memory;
}

void arena_defer(Arena *arena, void (*release)(void *), void *object) {
    Deferred *deferred = NEW(arena, Deferred);
    *deferred = (Deferred){arena->deferred, release, object};
    arena->deferred = deferred;
}

void arena_keep(Arena *arena, void *memory, size_t size) {
    arena_defer(arena, free, memory);
    arena->size += size;
}

size_t arena_size(const Arena *arena) {
    return arena->size + arena->room_slots * sizeof(ListRoom);
}

static void release_arena(void *arena) {
    arena_free(arena);
}

void arena_adopt(Arena *arena, Arena *child) {
    arena_defer(arena, release_arena, child);
}

/* The entry for `items`, or the empty one where it belongs. */
static ListRoom *find_room(ListRoom *rooms, size_t slots, const void *items) {
    size_t slot = (size_t)((uint64_t)(uintptr_t)items * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (slots - 1);
    while (rooms[slot].items && rooms[slot].items != items)
        slot = (slot + 1) & (slots - 1);
    return &rooms[slot];
}

static void remember_room(Arena *arena, ListRoom room) {
    if (arena->room_count >= arena->room_slots / 4 * 3) {
        size_t slots = arena->room_slots ? arena->room_slots * 2 : FIRST_ROOM_SLOTS;
        ListRoom *rooms = allocate(slots * sizeof *rooms);
        for (size_t i = 0; i < arena->room_slots; i++)
            if (arena->rooms[i].items)
                *find_room(rooms, slots, arena->rooms[i].items) = arena->rooms[i];
        free(arena->rooms);
        arena->rooms = rooms;
        arena->room_slots = slots;
    }
    *find_room(arena->rooms, arena->room_slots, room.items) = room;
    arena->room_count++;
}

static ListRoom *room_ending_at(Arena *arena, const void *items, size_t used) {
    ListRoom *room = used > 0 && arena->rooms ? find_room(arena->rooms, arena->room_slots, items) : NULL;
    return room && room->used == used ? room : NULL;
}

/* The arena knows how much room it gave each list, so nothing is assumed about memory from anywhere else. A
 * list that ends before the last item pushed is a part or an earlier copy of another, which needs the rest.
 */
void *arena_grow(Arena *arena, void *items, size_t count, size_t size) {
    ListRoom *room = room_ending_at(arena, items, count * size);
    if (room && size <= room->size - room->used) {
        room->used += size;
        return items;
    }
    size_t capacity = count < FIRST_CAPACITY ? FIRST_CAPACITY : count * 2;
    void *larger = arena_alloc(arena, capacity, size);
    remember_room(arena, (ListRoom){.items = larger, .used = (count + 1) * size, .size = capacity * size});
    return count > 0 ? memcpy(larger, items, count * size) : larger;
}

void arena_shrink(Arena *arena, const void *items, size_t count, size_t size) {
    ListRoom *room = room_ending_at(arena, items, count * size);
    if (room)
        room->used -= size;
}
