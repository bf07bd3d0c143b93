#include "gateway/dispatch/placement.h"

#include "gateway/dispatch/fairness.h"
#include "gateway/sessions/sessions.h"
#include "lib/base/log.h"
#include "lib/store/sessions.h"

#include <stdlib.h>
#include <sys/param.h>

/* A wait shorter than BRIEF_WAIT_MS is over before anyone could look, so it is not recorded. */
enum { BRIEF_WAIT_MS = 50, OFFER_AGAIN_MS = 25, LOOK_AGAIN_MS = 1000 };

typedef struct {
    Map *waiting;  /* of Place, oldest first */
    Map *starting; /* the same, of those that fairness.h counts as starting */
    OrgLoad load;
} OrgQueue;

typedef struct Placement {
    Map *orgs;      /* name -> OrgQueue */
    size_t waiting; /* in all of them */
    size_t homed;   /* of those, how many have a home */
    int64_t placed; /* ever */
    Watch *next_offer;
} Placement;

#define KEY_OF(place) ((Bytes){(const char *)&(place), sizeof(void *)})

static OrgQueue *queue_of(Placement *placement, const Place *place) {
    Bytes org = bytes_of(permit_terms(place->permit)->key.org);
    OrgQueue *queue = map_get(placement->orgs, org);
    if (!queue) {
        queue = allocate(sizeof *queue);
        *queue = (OrgQueue){.waiting = map_new(), .starting = map_new()};
        map_put(placement->orgs, org, queue);
    }
    queue->load.active_at = monotonic_ms();
    return queue;
}

static void queue_free(OrgQueue *queue) {
    map_free(queue->starting);
    map_free(queue->waiting);
    free(queue);
}

static void queue_leave(Placement *placement, OrgQueue *queue, Place *place) {
    map_remove(queue->waiting, KEY_OF(place));
    placement->waiting--;
    placement->homed -= place->home != NULL;
}

static bool may_serve(const RosterWorker *worker, const char *home) {
    return home ? text_equal(worker->name, home) && worker_present(worker) : worker_takes_ops(worker);
}

static bool is_resting(const RosterWorker *worker) {
    return monotonic_ms() < MAX(worker->resting_until, worker->full_until);
}

static Result check_fit(const Dispatch *dispatch, const RosterWorker *worker) {
    if (!text_equal(dispatch->gateway->environment, "production"))
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    Shortfalls shortfalls = worker_shortfalls(arena, worker->status.supervisor, worker->evidence_key);
    for (size_t i = 0; i < shortfalls.count; i++)
        if (reason_from_name(shortfalls.items[i].reason) == REASON_ADR_COSIGN_PENDING)
            return fail(REASON_ADR_COSIGN_PENDING, "Worker %s is NO_GO: %s", worker->name,
                        shortfalls.items[i].message);
    if (shortfalls.count)
        return fail(REASON_NOT_READY, "Worker %s is NO_GO: %s", worker->name, shortfalls.items[0].message);
    return ok();
}

static RosterWorker *choose_worker(const Dispatch *dispatch, const PermitTerms *terms, const char *home,
                                   bool leaves_reserve) {
    AUTO_ARENA Arena *arena = arena_new();
    LIST(RosterWorker *) workers = {0};
    LIST(WorkerLoad) loads = {0};
    bool step = terms->op->session_id != NULL;
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        RosterWorker *worker = at.value;
        if (!may_serve(worker, home) || is_resting(worker) || failed(check_fit(dispatch, worker)))
            continue;
        PUSH(arena, &workers, worker);
        PUSH(arena, &loads,
             (WorkerLoad){
                 .capacity = worker->status.supervisor->capacity,
                 .assigned = worker->assigned,
                 .elsewhere = worker->elsewhere,
                 .sessions = step ? worker->sessions : 0,
                 .has_files =
                     !step &&
                     worker_snapshot(worker, terms->key.org, terms->key.run_id, VIEW_SHARED).version});
    }
    size_t best = fairness_choose_worker(loads.items, loads.count, leaves_reserve);
    return best < workers.count ? workers.items[best] : NULL;
}

/* Gives a place to the org's oldest op for which there is one. */
static bool place_oldest(Dispatch *dispatch, OrgQueue *queue, bool leaves_reserve, int64_t now) {
    Placement *placement = dispatch->placement;
    bool only_homes = false; /* can still have room */
    for (MapCursor at = {0}; (!only_homes || placement->homed) && map_next(queue->waiting, &at);) {
        Place *place = at.value;
        if (only_homes && !place->home)
            continue;
        place->worker = choose_worker(dispatch, permit_terms(place->permit), place->home, leaves_reserve);
        if (!place->worker) {
            only_homes = only_homes || !place->home;
            continue;
        }
        queue_leave(placement, queue, place);
        map_put(queue->starting, KEY_OF(place), place);
        place->placed_at = queue->load.placed_at = now;
        place->worker->assigned++;
        queue->load.holding++;
        queue->load.served = ++placement->placed;
        signal_wake_all(place->changed);
        return true;
    }
    return false;
}

static OrgLoad load_of(OrgQueue *queue, int64_t now) {
    for (MapCursor at = {0};
         map_next(queue->starting, &at) && now - ((Place *)at.value)->placed_at >= STARTING_MS;)
        map_remove(queue->starting, at.key);
    OrgLoad load = queue->load;
    load.starting = (int64_t)map_count(queue->starting);
    load.waiting = (int64_t)map_count(queue->waiting);
    return load;
}

void placement_offer(Dispatch *dispatch) {
    Placement *placement = dispatch->placement;
    if (placement->waiting == 0)
        return;
    int64_t now = monotonic_ms(), pairs = 0;
    bool again = false;
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        const RosterWorker *worker = at.value;
        pairs += worker_takes_ops(worker) ? MAX(1, worker->status.supervisor->processors / 2) : 0;
        again = again || is_resting(worker);
    }
    int64_t burst =
        dispatch->burst > 0 && dispatch->burst < INT32_MAX && pairs ? pairs * dispatch->burst : INT64_MAX;

    AUTO_ARENA Arena *arena = arena_new();
    OrgQueue **queues = NEW_ARRAY(arena, OrgQueue *, map_count(placement->orgs));
    OrgLoad *loads = NEW_ARRAY(arena, OrgLoad, map_count(placement->orgs));
    size_t count = 0;
    for (MapCursor at = {0}; map_next(placement->orgs, &at);) {
        OrgLoad load = loads[count] = load_of(at.value, now);
        if (load.holding || load.waiting || now - load.active_at < RESERVING_MS)
            queues[count++] = at.value;
        else
            queue_free(map_remove(placement->orgs, at.key));
    }
    for (;;) {
        OrgChoice next = fairness_choose_org(loads, count, burst, now);
        again = again || next.paced;
        if (next.org == NO_CHOICE)
            break;
        if (place_oldest(dispatch, queues[next.org], next.leaves_reserve, now))
            loads[next.org] = load_of(queues[next.org], now);
        else if (placement->homed)
            loads[next.org].passed_over = true;
        else
            break; /* no org after it has a better claim to any worker */
    }
    if (again && placement->waiting)
        watch_timer_set(placement->next_offer, OFFER_AGAIN_MS);
}

/* Whether there is still hope of a place. *served_at is when a worker that could take it was last seen. */
static Result check_prospects(const Dispatch *dispatch, const Place *place, int64_t *served_at) {
    TRY(permit_check(place->permit));
    if (loop_stopping(dispatch->gateway->loop)) /* which leaves the op to another gateway */
        return fail(REASON_LEASE_LAPSED, "The gateway stopped before a worker was free.");
    int64_t now = monotonic_ms();
    Result unfit = ok();
    bool any_fit = false;
    for (MapCursor at = {0}; !any_fit && map_next(dispatch->workers, &at);) {
        if (!may_serve(at.value, place->home))
            continue;
        unfit = check_fit(dispatch, at.value);
        any_fit = succeeded(unfit);
    }
    TRY(unfit);
    if (any_fit)
        *served_at = now;
    else if (now - *served_at >= dispatch->worker_wait_ms)
        return fail(REASON_WORKER_UNAVAILABLE, "No worker is taking ops; an operator should look at "
                                               "capgate worker list. Try again later.");
    if (now - place->since >= dispatch->queue_wait_ms)
        return fail(REASON_OVERLOADED, "Every worker stayed full for %lld ms; try again later.",
                    (long long)dispatch->queue_wait_ms);
    return ok();
}

static Result await_place(Dispatch *dispatch, Place *place, const char *home) {
    Placement *placement = dispatch->placement;
    OrgQueue *queue = queue_of(placement, place);
    place->home = home;
    place->worker = NULL;
    map_put(queue->waiting, KEY_OF(place), place);
    placement->waiting++;
    placement->homed += home != NULL;
    placement_offer(dispatch);
    for (int64_t began_at = monotonic_ms(), served_at = began_at; !place->worker;) {
        Result hope = check_prospects(dispatch, place, &served_at);
        if (failed(hope)) {
            queue_leave(placement, queue, place);
            return hope;
        }
        int64_t brief_ms = began_at + BRIEF_WAIT_MS - monotonic_ms();
        if (brief_ms <= 0)
            log_failure(permit_set_handover(place->permit, HANDOVER_WAITING), "recording that an op waits");
        if (!place->worker && succeeded(permit_check(place->permit)))
            signal_wait_idle(dispatch->gateway->loop, place->changed,
                             brief_ms > 0 ? brief_ms : LOOK_AGAIN_MS);
    }
    return ok();
}

static Result await_home(Dispatch *dispatch, Place *place, SessionKind kind, const char *home) {
    Result placed = home ? await_place(dispatch, place, home) : fail_plainly(REASON_WORKER_UNAVAILABLE);
    return placed.reason == REASON_WORKER_UNAVAILABLE ? session_gone(kind, home != NULL) : placed;
}

Result placement_take(Dispatch *dispatch, Arena *arena, Place *place) {
    const PermitTerms *terms = permit_terms(place->permit);
    if (!terms->op->session_id)
        return await_place(dispatch, place, NULL);
    SessionTerms session = terms->driver->session(terms);
    Db *db = dispatch->gateway->db;
    const char *home = terms->step.worker;
    if (!home)
        TRY(session_home_get(db, arena, terms->key.org, terms->key.run_id, &home));
    Result placed = await_home(dispatch, place, session.kind, home);
    if (!session.opens || placed.reason != session_gone(session.kind, false).reason)
        return placed;

    /* The run needs a new home, and another of its steps may be choosing one too. */
    Map *counts = NULL;
    TRY(sessions_count(db, arena, &counts));
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        const int64_t *count = map_get(counts, at.key);
        ((RosterWorker *)at.value)->sessions = count ? *count : 0;
    }
    TRY(await_place(dispatch, place, NULL));
    Result claimed =
        session_home_claim(db, arena, terms->key.org, terms->key.run_id, home, place->worker->name, &home);
    if (succeeded(claimed) && text_equal(home, place->worker->name))
        return ok();
    placement_release(dispatch, place);
    TRY(claimed);
    return await_home(dispatch, place, session.kind, home);
}

void placement_release(Dispatch *dispatch, Place *place) {
    OrgQueue *queue = queue_of(dispatch->placement, place);
    map_remove(queue->starting, KEY_OF(place));
    queue->load.holding--;
    place->worker->assigned--;
    placement_offer(dispatch);
}

static size_t waiting_of(const Dispatch *dispatch, const char *org) {
    const OrgQueue *queue = map_get(dispatch->placement->orgs, bytes_of(org));
    return queue ? map_count(queue->waiting) : 0;
}

bool sandbox_must_wait(Gateway *gateway, const PermitTerms *terms) {
    const Dispatch *dispatch = dispatch_of(gateway);
    if (waiting_of(dispatch, terms->key.org) > dispatch->placement->homed)
        return true;
    const RosterWorker *worker = choose_worker(dispatch, terms, NULL, false);
    return !worker || worker_seems_full(worker, worker->assigned);
}

/* An op that has been decided always gets into the queue, so the bound is kept at the door. */
Result sandbox_check_room(Gateway *gateway, const char *org) {
    const Dispatch *dispatch = dispatch_of(gateway);
    size_t waiting = waiting_of(dispatch, org);
    if (waiting > 0 && (int64_t)waiting >= dispatch->queue_max)
        return fail(REASON_RATE_LIMITED, "%zu of this org's ops already wait for a worker; try again.",
                    waiting);
    return ok();
}

size_t placement_waiting(const Dispatch *dispatch) {
    return dispatch->placement->waiting;
}

static void offer_again(void *dispatch, int events) {
    (void)events;
    placement_offer(dispatch);
}

void placement_start(Dispatch *dispatch) {
    Gateway *gateway = dispatch->gateway;
    dispatch->placement = NEW(gateway->arena, Placement);
    dispatch->placement->orgs = map_new_in(gateway->arena);
    dispatch->placement->next_offer = watch_timer(gateway->loop, offer_again, dispatch);
}

void placement_stop(Dispatch *dispatch) {
    watch_free(dispatch->placement->next_offer);
    for (MapCursor at = {0}; map_next(dispatch->placement->orgs, &at);)
        queue_free(map_remove(dispatch->placement->orgs, at.key));
}
