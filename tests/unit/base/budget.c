#include "lib/base/budget.h"
#include "tests/support/check.h"

#define LIMIT ((size_t)(512 * MIB))

typedef struct {
    Arena *owner;
    MemoryClaim *claim;
} Held;

static Held hold(Budget *budget, const char *holder) {
    Arena *owner = arena_new();
    return (Held){owner, claim_new(budget, owner, holder)};
}

/* Claims of that size until one is refused; says how many it got. */
static size_t flood(Budget *budget, Arena *owner, const char *holder, size_t size, Reason refusal) {
    for (size_t count = 0;; count++) {
        Result admitted = claim_admit(claim_new(budget, owner, holder), size, 0);
        if (succeeded(admitted))
            continue;
        cr_assert_eq(admitted.reason, refusal, "%s", admitted.message);
        return count;
    }
}

Test(budget, a_flood_leaves_room_for_the_next_holder_and_for_small_work) {
    Budget *budget = budget_new(test_loop(), test_arena(), LIMIT);
    AUTO_ARENA Arena *owner = arena_new();
    cr_assert_eq(flood(budget, owner, "loud", 8 * MIB, REASON_RATE_LIMITED), 18);
    cr_assert_geq(flood(budget, owner, "next", 8 * MIB, REASON_RATE_LIMITED), 8);
    for (int i = 0; succeeded(claim_admit(claim_new(budget, owner, format("org%d", i)), 9 * MIB, 0)); i++)
        cr_assert_lt(i, 64);
    assert_fails(claim_admit(claim_new(budget, owner, "late"), 9 * MIB, 0), REASON_OVERLOADED,
                 "no memory free");
    assert_ok(claim_admit(claim_new(budget, owner, "late"), 4 * MIB, 0));
    assert_ok(claim_admit(claim_new(budget, owner, "loud"), CLAIM_FREE, 0));
    assert_fails(claim_admit(claim_new(budget, owner, "late"), 200 * MIB, FOREVER - monotonic_ms() - 1000),
                 REASON_TOO_LARGE, "192 MiB");
}

Test(budget, a_shared_claim_lasts_until_its_last_owner_goes) {
    Budget *budget = budget_new(test_loop(), test_arena(), LIMIT);
    Held held = hold(budget, "a");
    Arena *other = arena_new();
    claim_share(held.claim, other);
    assert_ok(claim_admit(held.claim, MIB, 0));
    arena_free(held.owner);
    cr_assert_eq(budget_use(budget).held, MIB);
    arena_free(other);
    cr_assert_eq(budget_use(budget).held, 0);
}

typedef struct {
    Signal wake;
    bool cancelled;
} Cancel;

static void cancel_wait(void *context) {
    Cancel *cancel = context;
    cancel->cancelled = true;
    signal_wake_all(&cancel->wake);
}

Test(budget, a_wait_ends_when_it_is_cancelled) {
    Budget *budget = budget_new(test_loop(), test_arena(), LIMIT);
    Held first = hold(budget, "a"), second = hold(budget, "a");
    assert_ok(claim_admit(first.claim, 190 * MIB, 0));
    Cancel cancel = {0};
    task_spawn(test_loop(), cancel_wait, &cancel);
    assert_fails(
        claim_await(second.claim, 190 * MIB, monotonic_ms() + HOUR_MS, &cancel.wake, &cancel.cancelled),
        REASON_CANCELLED, "cancelled");
    cr_assert_eq(budget_use(budget).waiting, 0);
    arena_free(first.owner);
    arena_free(second.owner);
}

typedef struct {
    Budget *budget;
    Random random;
    size_t finished;
    size_t most_waiting;
} Crowd;

static void grow_by_steps(void *context) {
    Crowd *crowd = context;
    Held held = hold(crowd->budget, format("org%zu", random_below(&crowd->random, 5)));
    size_t goal = random_below(&crowd->random, claim_max(held.claim) + 1);
    Cancel cancel = {0};
    while (claim_size(held.claim) < goal) {
        size_t next = claim_size(held.claim) + random_below(&crowd->random, 20 * MIB);
        assert_ok(claim_await(held.claim, next < goal ? next : goal, monotonic_ms() + MINUTE_MS, &cancel.wake,
                              &cancel.cancelled));
        BudgetUse use = budget_use(crowd->budget);
        cr_assert_leq(use.held, LIMIT);
        crowd->most_waiting = use.waiting > crowd->most_waiting ? use.waiting : crowd->most_waiting;
        task_yield(test_loop());
    }
    arena_free(held.owner);
    crowd->finished++;
}

Test(budget, claims_that_grow_at_once_all_finish_and_never_pass_the_limit) {
    for (uint64_t seed = 1; seed <= 20; seed++) {
        Crowd crowd = {budget_new(test_loop(), test_arena(), LIMIT), {seed}};
        TaskGroup group = {0};
        for (int i = 0; i < 60; i++)
            task_group_spawn(test_loop(), &group, grow_by_steps, &crowd);
        task_group_wait(test_loop(), &group);
        cr_assert_eq(crowd.finished, 60);
        cr_assert_gt(crowd.most_waiting, 10);
        cr_assert_eq(budget_use(crowd.budget).held, 0);
    }
}
