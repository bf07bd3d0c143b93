#include "base/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT ((size_t)16)
#define FIRST_BLOCK ((size_t)(2 * KIB))
#define LARGEST_BLOCK ((size_t)(64 * KIB))
#define FIRST_CAPACITY ((size_t)4)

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

struct Arena {
    Block *blocks;
    Deferred *deferred;
    char *unused;
    size_t unused_size;
    size_t block_size;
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

static void release_arena(void *arena) {
    arena_free(arena);
}

void arena_adopt(Arena *arena, Arena *child) {
    arena_defer(arena, release_arena, child);
}

/* A list's capacity is not stored: it is the next power of two. */
void *arena_grow(Arena *arena, void *items, size_t count, size_t size) {
    if (count == 0)
        return arena_alloc(arena, FIRST_CAPACITY, size);
    if (count < FIRST_CAPACITY || (count & (count - 1)) != 0)
        return items;
    return memcpy(arena_alloc(arena, count * 2, size), items, count * size);
}
