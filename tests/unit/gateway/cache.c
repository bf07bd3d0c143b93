#include "gateway/frame/cache.h"

#include "tests/support/check.h"

static Cache *cache_of(size_t capacity) {
    return cache_new(test_arena(), test_loop(), sizeof(const char *), capacity);
}

/* What the cache has for the key, after offering `fresh`. */
static const char *look(Cache *cache, int64_t version, const char *key, const char *fresh) {
    CacheEntry *entry;
    if (cache_miss(cache, version, bytes_of(key), test_arena(), &entry)) {
        *(const char **)entry->value = text_copy(entry->arena, fresh);
        cache_fill(entry, fresh ? ok() : fail(REASON_NOT_FOUND, "none"));
    }
    return failed(entry->outcome) ? "(failed)" : *(const char **)entry->value;
}

Test(cache, a_value_is_given_only_at_the_version_that_it_was_loaded_at) {
    Cache *cache = cache_of(8);
    const char *held = look(cache, 5, "a", "old");
    cr_assert_str_eq(look(cache, 5, "a", "new"), "old");
    cr_assert_str_eq(look(cache, 6, "a", "new"), "new");
    /* A restored database counts from a lower number again. */
    cr_assert_str_eq(look(cache, 5, "a", "restored"), "restored");
    cr_assert_str_eq(held, "old");
}

Test(cache, one_values_new_version_leaves_the_others) {
    Cache *cache = cache_of(8);
    look(cache, 1, "a", "old");
    look(cache, 7, "b", "kept");
    cr_assert_str_eq(look(cache, 2, "a", "new"), "new");
    cr_assert_str_eq(look(cache, 7, "b", "again"), "kept");
}

Test(cache, a_load_that_a_change_overtook_is_not_kept) {
    Cache *cache = cache_of(8);
    CacheEntry *slow;
    cr_assert(cache_miss(cache, 1, BYTES("a"), test_arena(), &slow));
    cr_assert_str_eq(look(cache, 2, "a", "revoked"), "revoked");
    *(const char **)slow->value = "allowed";
    cache_fill(slow, ok());
    cr_assert_str_eq(look(cache, 2, "a", "again"), "revoked");
}

Test(cache, the_oldest_value_makes_room_and_a_failure_takes_none) {
    Cache *cache = cache_of(2);
    look(cache, 1, "a", "first");
    look(cache, 1, "b", "second");
    cr_assert_str_eq(look(cache, 1, "c", NULL), "(failed)");
    cr_assert_str_eq(look(cache, 1, "a", "again"), "first");
    cr_assert_str_eq(look(cache, 1, "c", "third"), "third");
    cr_assert_str_eq(look(cache, 1, "b", "again"), "second");
    cr_assert_str_eq(look(cache, 1, "a", "again"), "again");
}

/* Whether it was there. If not, it is now counted at that size. */
static bool had(Cache *cache, const char *owner, const char *key, size_t size) {
    CacheEntry *entry;
    if (!cache_miss(cache, 1, bytes_of(key), test_arena(), &entry))
        return true;
    entry->owner = owner;
    arena_keep(entry->arena, NULL, size);
    cache_fill(entry, ok());
    return false;
}

Test(cache, the_owner_with_the_most_bytes_makes_room) {
    Cache *cache = cache_of(100);
    size_t fifth = CACHE_BYTES_MAX / 5;
    had(cache, "modest", "first", fifth + MIB);
    for (int i = 0; i < 10; i++)
        had(cache, "greedy", format("%d", i), fifth);
    had(cache, "huge", "all", CACHE_BYTES_MAX);
    cr_assert(had(cache, "modest", "first", 0));
    for (int i = 9; i >= 0; i--)
        cr_assert_eq(had(cache, "greedy", format("%d", i), 0), i >= 7, "%d", i);
    cr_assert(!had(cache, "huge", "all", 0));
}

Test(cache, the_owner_with_the_most_values_makes_room) {
    Cache *cache = cache_of(4);
    had(cache, "modest", "first", MIB);
    for (int i = 0; i < 10; i++)
        had(cache, "greedy", format("%d", i), 0);
    had(cache, "late", "last", 0);
    cr_assert(had(cache, "modest", "first", 0));
    cr_assert(had(cache, "late", "last", 0));
    for (int i = 9; i >= 0; i--)
        cr_assert_eq(had(cache, "greedy", format("%d", i), 0), i >= 8, "%d", i);
}

typedef struct {
    Cache *cache;
    bool asked;
    const char *got;
} Waiter;

static void ask(void *context) {
    Waiter *waiter = context;
    waiter->asked = true;
    waiter->got = look(waiter->cache, 1, "a", "its own");
}

Test(cache, callers_who_miss_together_share_one_load) {
    Waiter waiter = {.cache = cache_of(8)};
    CacheEntry *entry;
    TaskGroup group = {0};
    cr_assert(cache_miss(waiter.cache, 1, BYTES("a"), test_arena(), &entry));
    task_group_spawn(test_loop(), &group, ask, &waiter);
    assert_eventually(waiter.asked);
    cr_assert_null(waiter.got);
    *(const char **)entry->value = "shared";
    cache_fill(entry, ok());
    task_group_wait(test_loop(), &group);
    cr_assert_str_eq(waiter.got, "shared");
}
