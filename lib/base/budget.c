#include "lib/base/budget.h"

#include "lib/base/clock.h"
#include "lib/base/map.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define ADMISSIONS_WAITING_MAX 64
#define HOLDER_ASIDES_MAX 2

typedef struct {
    size_t total;
    size_t largest;
} Holding;

typedef struct {
    Holding holding;
    size_t claims;
    size_t admissions_waiting;
    Semaphore asides;
    char name[];
} Holder;

struct MemoryClaim {
    LIST_ENTRY(MemoryClaim) counted;
    Budget *budget;
    Holder *holder;
    size_t size;
    size_t owners;
};

typedef struct Wish {
    TAILQ_ENTRY(Wish) link;
    MemoryClaim *claim;
    size_t size;
    bool is_new;
    bool granted;
    Signal *wake;
} Wish;

struct Budget {
    Loop *loop;
    size_t limit;
    Holding holding;
    Map *holders;
    LIST_HEAD(, MemoryClaim) counted;
    TAILQ_HEAD(, Wish) wishes;
    size_t waiting;
};

Budget *budget_new(Loop *loop, Arena *arena, size_t limit) {
    Budget *budget = NEW(arena, Budget);
    *budget = (Budget){.loop = loop, .limit = limit, .holders = map_new_in(arena)};
    TAILQ_INIT(&budget->wishes);
    return budget;
}

BudgetUse budget_use(const Budget *budget) {
    return (BudgetUse){budget->holding.total, budget->waiting};
}

static size_t counted_part(size_t size) {
    return size > CLAIM_FREE ? size : 0;
}

static size_t kept_for_largest(const Budget *budget) {
    return budget->limit / 8 * 3;
}

size_t claim_size(const MemoryClaim *claim) {
    return claim->size;
}

size_t claim_max(const MemoryClaim *claim) {
    return kept_for_largest(claim->budget);
}

static size_t beside_largest(Holding holding) {
    return holding.total - holding.largest;
}

static Holding with_change(Holding holding, size_t from, size_t to) {
    return (Holding){holding.total - from + to, to > holding.largest ? to : holding.largest};
}

static void record(MemoryClaim *claim, size_t size) {
    Budget *budget = claim->budget;
    Holder *holder = claim->holder;
    size_t from = counted_part(claim->size), to = counted_part(size);
    claim->size = size;
    if (!from && to)
        LIST_INSERT_HEAD(&budget->counted, claim, counted);
    if (from && !to)
        LIST_REMOVE(claim, counted);
    budget->holding = with_change(budget->holding, from, to);
    holder->holding = with_change(holder->holding, from, to);
    if (to >= from || from < holder->holding.largest)
        return;
    budget->holding.largest = holder->holding.largest = 0;
    for (const MemoryClaim *each = LIST_FIRST(&budget->counted); each; each = LIST_NEXT(each, counted)) {
        budget->holding.largest = with_change(budget->holding, 0, each->size).largest;
        if (each->holder == holder)
            holder->holding.largest = with_change(holder->holding, 0, each->size).largest;
    }
}

typedef enum { FITS, SHARE_SPENT, BUDGET_SPENT } Fit;

static Fit fit_of(const Wish *wish) {
    const Budget *budget = wish->claim->budget;
    const Holder *holder = wish->claim->holder;
    size_t from = counted_part(wish->claim->size), to = counted_part(wish->size);
    Holding all = with_change(budget->holding, from, to), own = with_change(holder->holding, from, to);
    if (beside_largest(all) == beside_largest(budget->holding))
        return FITS;
    size_t pool = budget->limit - kept_for_largest(budget), used = beside_largest(all);
    size_t left = used < pool ? pool - used : 0;
    if (beside_largest(own) > beside_largest(holder->holding) &&
        beside_largest(own) > (wish->is_new ? left / 4 * 3 : left))
        return SHARE_SPENT;
    return used + (own.total > budget->limit / 64 ? budget->limit / 16 : 0) <= pool ? FITS : BUDGET_SPENT;
}

static void grant_wishes(Budget *budget, bool new_ones) {
    for (Wish *wish = TAILQ_FIRST(&budget->wishes); wish; wish = TAILQ_NEXT(wish, link)) {
        if (wish->granted || wish->is_new != new_ones || fit_of(wish) != FITS)
            continue;
        record(wish->claim, wish->size);
        wish->granted = true;
        signal_wake_all(wish->wake);
    }
}

void claim_set(MemoryClaim *claim, size_t size) {
    bool frees = counted_part(size) < counted_part(claim->size);
    record(claim, size);
    if (!frees)
        return;
    grant_wishes(claim->budget, false);
    grant_wishes(claim->budget, true);
}

static void release(void *context) {
    MemoryClaim *claim = context;
    if (--claim->owners > 0)
        return;
    claim_set(claim, 0);
    if (--claim->holder->claims == 0)
        free(map_remove(claim->budget->holders, bytes_of(claim->holder->name)));
    free(claim);
}

void claim_share(MemoryClaim *claim, Arena *owner) {
    claim->owners++;
    arena_defer(owner, release, claim);
}

MemoryClaim *claim_new(Budget *budget, Arena *owner, const char *holder) {
    Bytes name = bytes_of(holder);
    MemoryClaim *claim = allocate(sizeof *claim);
    *claim = (MemoryClaim){.budget = budget, .holder = map_get(budget->holders, name)};
    if (!claim->holder) {
        claim->holder = allocate(sizeof(Holder) + name.size + 1);
        memcpy(claim->holder->name, name.data, name.size);
        map_put(budget->holders, name, claim->holder);
    }
    claim->holder->claims++;
    claim_share(claim, owner);
    return claim;
}

static Result refusal(const Wish *wish) {
    const Budget *budget = wish->claim->budget;
    if (wish->size > kept_for_largest(budget))
        return fail(REASON_TOO_LARGE,
                    "This needs about %zu MiB of the gateway's memory, and its --memory-budget allows one "
                    "request %zu MiB.",
                    (size_t)(wish->size / MIB + 1), (size_t)(kept_for_largest(budget) / MIB));
    if (fit_of(wish) == SHARE_SPENT)
        return fail(REASON_RATE_LIMITED,
                    "This org's large requests and replies fill its share of the gateway's memory; try again "
                    "when some have ended.");
    return fail(REASON_OVERLOADED,
                "The gateway has no memory free for something this large; try again soon.");
}

static Result obtain(Wish *wish, int64_t deadline, const bool *cancelled) {
    MemoryClaim *claim = wish->claim;
    Budget *budget = claim->budget;
    bool grows = wish->size > claim->size;
    if (grows && wish->size > kept_for_largest(budget))
        return refusal(wish);
    if (!grows || fit_of(wish) == FITS) {
        claim_set(claim, wish->size);
        return ok();
    }
    TAILQ_INSERT_TAIL(&budget->wishes, wish, link);
    budget->waiting++;
    for (int64_t left; !wish->granted && !*cancelled && (left = deadline - monotonic_ms()) > 0;)
        signal_wait(budget->loop, wish->wake, left);
    budget->waiting--;
    TAILQ_REMOVE(&budget->wishes, wish, link);
    if (wish->granted)
        return ok();
    return *cancelled ? fail(REASON_CANCELLED, "The call was cancelled.") : refusal(wish);
}

Result claim_admit(MemoryClaim *claim, size_t size, int64_t wait_ms) {
    Signal wake = {0};
    Wish wish = {.claim = claim, .size = size, .is_new = true, .wake = &wake};
    bool may_wait = claim->holder->admissions_waiting++ < ADMISSIONS_WAITING_MAX;
    Result result = obtain(&wish, monotonic_ms() + (may_wait ? wait_ms : 0), &(bool){false});
    claim->holder->admissions_waiting--;
    return result;
}

Result claim_await(MemoryClaim *claim, size_t size, int64_t deadline, Signal *wake, const bool *cancelled) {
    return obtain(&(Wish){.claim = claim, .size = size, .wake = wake}, deadline, cancelled);
}

void claim_work(MemoryClaim *claim, size_t size, TaskFunction *function, void *context) {
    if (size <= WORK_ON_LOOP_MAX) {
        function(context);
        return;
    }
    semaphore_enter(claim->budget->loop, &claim->holder->asides, HOLDER_ASIDES_MAX);
    task_aside(claim->budget->loop, function, context);
    semaphore_leave(&claim->holder->asides);
}
