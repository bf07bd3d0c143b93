/* Pools: for each plan in use, its root and a few slots started ahead of time, which nearly halves the time
 * of a short op. A slot that has been taken never returns, and has seen no op before. Entering and taking
 * yield. */
#pragma once

#include "sandbox/supervisor/images.h"
#include "sandbox/supervisor/slot.h"

typedef struct Pool Pool;

typedef struct {
    Host *host;
    Images *images;
    size_t spare_slots;
    Map *all; /* by the plan's hash, least recently used first */
    Links *links;
    TaskGroup tasks; /* slots being started, and pools being taken apart */
} Pools;

/* Holds the plan's pool, building its root if need be, until pool_leave(). */
MUST_USE Result pools_enter(Pools *pools, const Plan *plan, Peer peer, Pool **pool);
/* The slot is the caller's, and must be freed before the pool is left. */
MUST_USE Result pool_take(Pool *pool, Slot **slot);
void pool_leave(Pool *pool);
/* Retires those last used at or before this monotonic time. */
void pools_retire_older(Pools *pools, int64_t time);
