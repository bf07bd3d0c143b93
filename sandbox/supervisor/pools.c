#include "sandbox/supervisor/pools.h"

#include "lib/base/log.h"
#include "sandbox/supervisor/root.h"

#define POOLS_MAX 8
#define POOL_LIFETIME_MS HOUR_MS
/* Starting a slot takes more CPU than running a short op. So while a spare is left, the next is started just
 * after the op has been answered, or once the op has proved long. On two cores that saves an op 1 ms. */
#define REFILL_AFTER_OP_MS 3
#define REFILL_DELAY_MS 15

struct Pool {
    Arena *arena;
    Pools *pools;
    Plan plan;
    Hash stamp;
    const char *root;
    int64_t built_at;
    int64_t used_at;
    size_t users; /* ops, and slots being started */
    bool retired;
    Slot **ready; /* a stack */
    size_t ready_count;
    size_t starting;
    size_t waiting;
    Signal started;
    Watch *refill;
    bool refill_due;
};

static void take_apart(void *context) {
    Pool *pool = context;
    while (pool->ready_count > 0)
        slot_discard(pool->ready[--pool->ready_count]);
    if (!mount_remove(pool->root))
        log_error("%s could not be unmounted.", pool->root);
    arena_free(pool->arena);
}

static void let_go(Pool *pool) {
    if (--pool->users == 0 && pool->retired)
        task_group_spawn(pool->pools->host->loop, &pool->pools->tasks, take_apart, pool);
}

void pool_leave(Pool *pool) {
    if (pool->refill_due && !pool->retired && pool->ready_count > 0 && pool->users == 1)
        watch_timer_set(pool->refill, REFILL_AFTER_OP_MS);
    let_go(pool);
}

static void retire(Pool *pool) {
    map_remove(pool->pools->all, hash_bytes(&pool->plan.hash));
    watch_free(pool->refill);
    pool->retired = true;
    pool->users++;
    let_go(pool);
}

void pools_retire_older(Pools *pools, int64_t time) {
    for (MapCursor at = {0}; map_next(pools->all, &at) && ((Pool *)at.value)->used_at <= time;)
        retire(at.value);
}

static void start_spare(void *context) {
    Pool *pool = context;
    Slot *slot = NULL;
    if (!log_failure(slot_start(pool->pools->host, &pool->plan, pool->root, &slot),
                     "starting a spare slot")) {
        /* If this fails, the op that takes the slot tries again and is told why. */
        if (pool->plan.linked && links_plentiful(pool->pools->links))
            ignore(slot_link(slot, pool->pools->links));
        pool->ready[pool->ready_count++] = slot;
    }
    pool->starting--;
    signal_wake_one(&pool->started);
    let_go(pool);
}

static void refill(void *context, int events) {
    (void)events;
    Pool *pool = context;
    Pools *pools = pool->pools;
    pool->refill_due = false;
    while (pool->ready_count + pool->starting < pools->spare_slots && !loop_stopping(pools->host->loop)) {
        pool->starting++;
        pool->users++;
        task_group_spawn(pools->host->loop, &pools->tasks, start_spare, pool);
    }
}

static void schedule_refill(Pool *pool) {
    if (pool->retired || (pool->refill_due && pool->ready_count > 0))
        return;
    pool->refill_due = true;
    watch_timer_set(pool->refill, pool->ready_count > 0 ? REFILL_DELAY_MS : 0);
}

static Slot *take_spare(Pool *pool) {
    while (pool->ready_count > 0 || pool->starting > pool->waiting) {
        if (pool->ready_count == 0) {
            pool->waiting++;
            signal_wait(pool->pools->host->loop, &pool->started, FOREVER);
            pool->waiting--;
            continue;
        }
        Slot *slot = pool->ready[--pool->ready_count];
        if (slot_alive(slot))
            return slot;
        slot_discard(slot);
    }
    return NULL;
}

Result pool_take(Pool *pool, Slot **slot) {
    *slot = take_spare(pool);
    if (!*slot)
        TRY(slot_start(pool->pools->host, &pool->plan, pool->root, slot));
    schedule_refill(pool);
    return ok();
}

static Result build_pool(Pools *pools, const Plan *plan, Hash stamp, Pool **built) {
    Arena *arena = arena_new();
    Pool *pool = NEW(arena, Pool);
    *pool = (Pool){
        .arena = arena,
        .pools = pools,
        .plan = plan_copy(arena, plan),
        .stamp = stamp,
        .root = host_new_name(arena, pools->host, STAGE "/root"),
        .built_at = monotonic_ms(),
        .ready = NEW_ARRAY(arena, Slot *, pools->spare_slots + 1),
    };
    Result result = root_build(pools->host, plan, pool->root);
    if (failed(result)) {
        take_apart(pool);
        return sandbox_unbuilt(result);
    }
    pool->refill = watch_timer(pools->host->loop, refill, pool);
    *built = pool;
    return ok();
}

static Pool *find_current(Pools *pools, const Plan *plan, Hash stamp) {
    Pool *pool = map_get(pools->all, hash_bytes(&plan->hash));
    if (!pool || (hash_equal(pool->stamp, stamp) && monotonic_ms() - pool->built_at < POOL_LIFETIME_MS))
        return pool;
    retire(pool);
    return NULL;
}

Result pools_enter(Pools *pools, const Plan *plan, Peer peer, Pool **entered) {
    Hash stamp = root_stamp(plan);
    if (hash_present(plan->image) && !find_current(pools, plan, stamp))
        TRY(images_ensure(pools->images, plan->image, peer));
    Pool *pool = find_current(pools, plan, stamp);
    if (!pool)
        TRY(build_pool(pools, plan, stamp, &pool));
    map_remove(pools->all, hash_bytes(&plan->hash));
    MapCursor oldest = {0};
    if (map_count(pools->all) >= POOLS_MAX && map_next(pools->all, &oldest))
        retire(oldest.value);
    map_put(pools->all, hash_bytes(&plan->hash), pool);
    pool->users++;
    pool->used_at = monotonic_ms();
    *entered = pool;
    return ok();
}
