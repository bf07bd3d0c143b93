/* Memory that is freed all at once: one arena serves one request, document or command.
 * Allocation is zeroed and never fails (the process aborts), so cap sizes before asking. */
#pragma once

#include "lib/base/result.h"

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena); /* NULL is fine */
void arena_cleanup(Arena **arena);
/* AUTO_ARENA Arena *arena = arena_new(); */
#define AUTO_ARENA __attribute__((cleanup(arena_cleanup)))

__attribute__((returns_nonnull)) void *arena_alloc(Arena *arena, size_t count, size_t size);
#define NEW(arena, Type) ((Type *)arena_alloc(arena, 1, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_alloc(arena, count, sizeof(Type)))

/* Calls release(object) when the arena is freed, newest first. */
void arena_defer(Arena *arena, void (*release)(void *), void *object);
/* Frees heap memory of that size with the arena. */
void arena_keep(Arena *arena, void *memory, size_t size);
/* The bytes that it holds, without those of its children. */
size_t arena_size(const Arena *arena);
/* Makes `child` live exactly as long as `arena`. */
void arena_adopt(Arena *arena, Arena *child);

/* Appends a value to any struct with `items` and `count`, such as a LIST, in amortised constant time.
 * Items move as it grows. A list that this arena's PUSH did not build is first copied into the arena, and so
 * is one that was cut short or whose copy has grown: no other list's items are ever overwritten. */
#define PUSH(arena, list, ...) \
    do { \
        __typeof__(*(list)->items) pushed = __VA_ARGS__; \
        (list)->items = arena_grow(arena, (void *)(list)->items, (list)->count, sizeof pushed); \
        __builtin_memcpy((void *)&(list)->items[(list)->count++], &pushed, sizeof pushed); \
    } while (0)
__attribute__((returns_nonnull)) void *arena_grow(Arena *arena, void *items, size_t count, size_t size);
/* Takes the last item off a list that has one, and gives its place to the next PUSH. */
#define POP(arena, list) \
    (arena_shrink(arena, (list)->items, (list)->count, sizeof *(list)->items), (list)->items[--(list)->count])
void arena_shrink(Arena *arena, const void *items, size_t count, size_t size);

#define LIST(Type) \
    struct { \
        Type *items; \
        size_t count; \
    }

/* Zeroed heap memory for what outlives any arena; release with free(). Never NULL. */
__attribute__((returns_nonnull)) void *allocate(size_t size);
__attribute__((returns_nonnull)) void *reallocate(void *memory, size_t size);
