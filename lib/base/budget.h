/* A limit on the memory that work in progress holds, shared among holders such as orgs. Work claims memory
 * before it takes it, and waits or is refused if there is none.
 *
 * Three eighths of the budget are kept for whichever claim is largest. That one never waits, so claims
 * that grow cannot deadlock. Beside its own largest claim, a holder may have only as much as it leaves
 * free, and the last sixteenth is for holders that have little.  claim_admit(), claim_await() and
 * claim_work() yield. */
#pragma once

#include "lib/base/task.h"

/* A claim up to this size is not counted and never waits: limits on the number of requests bound those. */
#define CLAIM_FREE ((size_t)(64 * KIB))
/* Work on more bytes than this leaves the loop's thread. */
#define WORK_ON_LOOP_MAX ((size_t)(32 * KIB))

typedef struct Budget Budget;
typedef struct MemoryClaim MemoryClaim;

/* It lasts as long as the arena, which must outlast its claims. */
Budget *budget_new(Loop *loop, Arena *arena, size_t limit);

typedef struct {
    size_t held;
    size_t waiting;
} BudgetUse;
BudgetUse budget_use(const Budget *budget);

/* An empty claim, which lasts until `owner` and every arena that it is shared with have been freed. */
MemoryClaim *claim_new(Budget *budget, Arena *owner, const char *holder);
void claim_share(MemoryClaim *claim, Arena *owner);
size_t claim_size(const MemoryClaim *claim);
/* The most that any claim can get. */
size_t claim_max(const MemoryClaim *claim);

/* These three change a claim's size. */

/* For work that has not begun, and so can be asked for again. Waits `wait_ms` at most. Fails with
 * rate_limited if the holder has its share, overloaded if the budget is spent, or too_large. */
MUST_USE Result claim_admit(MemoryClaim *claim, size_t size, int64_t wait_ms);
/* For work under way, which goes before new work. It waits on `wake` until the deadline, in monotonic_ms(),
 * and gives up when woken with *cancelled set. Fails as above, or with cancelled. */
MUST_USE Result claim_await(MemoryClaim *claim, size_t size, int64_t deadline, Signal *wake,
                            const bool *cancelled);
/* Gives memory back, or counts what is taken already and cannot be refused. */
void claim_set(MemoryClaim *claim, size_t size);

/* Does pure work on `size` bytes, as task_aside() if they are many. No holder gets all of the threads. */
void claim_work(MemoryClaim *claim, size_t size, TaskFunction *function, void *context);
