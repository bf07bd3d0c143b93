#include "gateway/dispatch/dispatch.h"

#include "lib/base/log.h"

#include <stdlib.h>
#include <sys/param.h>

/* A wait shorter than BRIEF_WAIT_MS is over before anyone could look, so it is not recorded. */
enum { LOOK_AGAIN_MS = 1000, RESTING_LOOK_MS = 50, BRIEF_WAIT_MS = 50 };
/* A worker that has the run's files wins unless it is this much fuller than another. */
#define CACHED_ADVANTAGE 0.5
/* Short ops compete for the supervisor and the processors rather than for places, so a busy org is paced by
 * how many ops are younger than STARTING_MS, while a quieter org has had one within PACING_MS. Other orgs'
 * ops hold it back for at most GIVE_WAY_MS. Long ops compete for places, so one in RESERVE_PART is kept back
 * while a quieter org has had an op within RESERVING_MS. */
enum { STARTING_MS = 100, GIVE_WAY_MS = 25, PACING_MS = 2000, RESERVING_MS = 60000, RESERVE_PART = 8 };

typedef struct {
    const PermitTerms *terms;
    const char *home; /* the one worker that can take it, or NULL */
    Signal *changed;
    Worker *worker; /* once it has a place */
} Ticket;

typedef struct {
    int64_t holding;
    int64_t served; /* the number of its last placement */
    Map *tickets;   /* oldest first */
    Map *starting;  /* when each of its youngest ops was placed, oldest first */
    int64_t placed_at;
    int64_t active_at;
    int64_t passed_over; /* the number of the last offer in which none of its ops could be placed */
} Share;

static Bytes ticket_key(Ticket *const *ticket) {
    return (Bytes){(const char *)ticket, sizeof(void *)};
}

static Bytes terms_key(const PermitTerms *const *terms) {
    return (Bytes){(const char *)terms, sizeof(void *)};
}

static Share *share_of(Dispatch *dispatch, const char *org) {
    Share *share = map_get(dispatch->shares, bytes_of(org));
    if (!share) {
        share = allocate(sizeof *share);
        share->tickets = map_new();
        share->starting = map_new();
        map_put(dispatch->shares, bytes_of(org), share);
    }
    share->active_at = monotonic_ms();
    return share;
}

static void share_free(Share *share) {
    for (MapCursor at = {0}; map_next(share->starting, &at);)
        free(at.value);
    map_free(share->starting);
    map_free(share->tickets);
    free(share);
}

static int64_t count_starting(Share *share, int64_t now) {
    for (MapCursor at = {0}; map_next(share->starting, &at) && now - *(int64_t *)at.value >= STARTING_MS;)
        free(map_remove(share->starting, at.key));
    return (int64_t)map_count(share->starting);
}

static bool takes_ops(const Worker *worker) {
    return worker_present(worker) && !worker->draining && !worker->status.stopping;
}

static Result check_fit(const Dispatch *dispatch, const Worker *worker) {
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

/* A draining worker still serves the browser sessions that it has. */
static bool may_take(const Worker *worker, const char *home) {
    return home ? text_equal(worker->name, home) && worker_present(worker) : takes_ops(worker);
}

static bool is_resting(const Worker *worker, int64_t now) {
    return now < worker->resting_until || now < worker->full_until;
}

bool worker_seems_full(const Worker *worker, int64_t assigned) {
    return worker->full_pause_ms > 0 || assigned + worker->elsewhere >= worker->status.supervisor->capacity;
}

/* The least loaded. For a browser, that comes second to having the fewest sessions. */
static Worker *best_worker(const Dispatch *dispatch, const PermitTerms *terms, const char *home,
                           bool leaves_reserve) {
    Worker *best = NULL;
    double lightest = 0;
    int64_t now = monotonic_ms();
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        Worker *worker = at.value;
        if (!may_take(worker, home) || is_resting(worker, now) || failed(check_fit(dispatch, worker)))
            continue;
        int64_t capacity = worker->status.supervisor->capacity;
        if (worker->assigned >= capacity - (leaves_reserve ? capacity / RESERVE_PART : 0))
            continue;
        double load = (double)(worker->assigned + worker->elsewhere) / (double)capacity;
        if (terms->driver->session)
            load += (double)worker->browsers;
        else if (worker_tree(worker, terms->key.org, terms->key.run_id).version)
            load -= CACHED_ADVANTAGE;
        if (!best || load < lightest) {
            best = worker;
            lightest = load;
        }
    }
    return best;
}

/* The fewest places held by an org that has had an op within `ms`. Forgets the orgs that have long had none.
 */
static int64_t fewest_held(Dispatch *dispatch, int64_t now, int64_t ms) {
    int64_t fewest = INT64_MAX;
    for (MapCursor at = {0}; map_next(dispatch->shares, &at);) {
        Share *share = at.value;
        int64_t idle_ms = now - share->active_at;
        if (idle_ms >= RESERVING_MS && !share->holding && !map_count(share->tickets))
            share_free(map_remove(dispatch->shares, at.key));
        else if (idle_ms < ms && share->holding < fewest)
            fewest = share->holding;
    }
    return fewest;
}

static int64_t burst_allowed(const Dispatch *dispatch) {
    int64_t pairs = 0;
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        const Worker *worker = at.value;
        if (takes_ops(worker))
            pairs += MAX(1, worker->status.supervisor->processors / 2);
    }
    return dispatch->burst > 0 && dispatch->burst < INT32_MAX && pairs ? pairs * dispatch->burst : INT64_MAX;
}

static int64_t demand_of(const Share *share) {
    return share->holding + (int64_t)map_count(share->tickets);
}

/* Among the orgs at work that have no backlog, since pacing one flood for another's sake would only idle
 * workers. */
static int64_t least_demand(const Dispatch *dispatch, int64_t now) {
    int64_t least = INT32_MAX;
    for (MapCursor at = {0}; map_next(dispatch->shares, &at);) {
        const Share *share = at.value;
        if (now - share->active_at < PACING_MS && map_count(share->tickets) <= 1)
            least = MIN(least, demand_of(share));
    }
    return least;
}

static bool over_pace(Dispatch *dispatch, Share *share, int64_t now) {
    int64_t counted = count_starting(share, now);
    for (MapCursor at = {0}; now - share->placed_at < GIVE_WAY_MS && map_next(dispatch->shares, &at);)
        counted += at.value == share ? 0 : count_starting(at.value, now);
    return counted >= burst_allowed(dispatch);
}

static Share *neediest_share(Dispatch *dispatch, int64_t now) {
    int64_t quietest = least_demand(dispatch, now);
    Share *neediest = NULL;
    for (MapCursor at = {0}; map_next(dispatch->shares, &at);) {
        Share *share = at.value;
        if (!map_count(share->tickets) || share->passed_over == dispatch->offers)
            continue;
        if (demand_of(share) > 2 * (quietest + 1) && over_pace(dispatch, share, now))
            watch_timer_set(dispatch->next_offer, GIVE_WAY_MS);
        else if (!neediest || share->holding < neediest->holding ||
                 (share->holding == neediest->holding && share->served < neediest->served))
            neediest = share;
    }
    return neediest;
}

/* The org's oldest op for which there is a place, with its worker set. */
static Ticket *first_placeable(Dispatch *dispatch, const Share *share, int64_t now) {
    bool leaves_reserve = share->holding > fewest_held(dispatch, now, RESERVING_MS), all_full = false;
    for (MapCursor at = {0}; (!all_full || dispatch->homed) && map_next(share->tickets, &at);) {
        Ticket *ticket = at.value;
        if (all_full && !ticket->home)
            continue;
        ticket->worker = best_worker(dispatch, ticket->terms, ticket->home, leaves_reserve);
        if (ticket->worker)
            return ticket;
        all_full = all_full || !ticket->home;
    }
    return NULL;
}

void placement_offer(Dispatch *dispatch) {
    int64_t now = monotonic_ms();
    dispatch->offers++;
    for (Share *share; (share = neediest_share(dispatch, now));) {
        Ticket *ticket = first_placeable(dispatch, share, now);
        if (!ticket && !dispatch->homed)
            return;
        if (!ticket) {
            share->passed_over = dispatch->offers;
            continue;
        }
        map_remove(share->tickets, ticket_key(&ticket));
        ticket->worker->assigned++;
        share->holding++;
        share->served = ++dispatch->placements;
        int64_t *placed_at = allocate(sizeof *placed_at);
        *placed_at = share->placed_at = now;
        map_put(share->starting, terms_key(&ticket->terms), placed_at);
        signal_wake_all(ticket->changed);
    }
}

static void offer_again(void *dispatch, int events) {
    (void)events;
    placement_offer(dispatch);
}

void placement_start(Dispatch *dispatch) {
    dispatch->next_offer = watch_timer(dispatch->gateway->loop, offer_again, dispatch);
}

void placement_stop(Dispatch *dispatch) {
    watch_free(dispatch->next_offer);
    for (MapCursor at = {0}; map_next(dispatch->shares, &at);)
        share_free(map_remove(dispatch->shares, at.key));
}

/* Whether there is still hope of a place. `deserted_at` is when the last fit worker was seen. */
static Result check_prospects(const Dispatch *dispatch, const char *home, int64_t since, int64_t *deserted_at,
                              bool *resting) {
    int64_t now = monotonic_ms();
    Result unfit = ok();
    bool any_fit = false;
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        const Worker *worker = at.value;
        if (!may_take(worker, home))
            continue;
        Result fit = check_fit(dispatch, worker);
        any_fit = any_fit || succeeded(fit);
        unfit = failed(fit) ? fit : unfit;
        *resting = *resting || is_resting(worker, now);
    }
    if (any_fit)
        *deserted_at = now;
    else if (failed(unfit))
        return unfit;
    else if (now - *deserted_at >= dispatch->worker_wait_ms && home)
        return fail(REASON_BROWSER_CLOSED,
                    "The worker that had this run's browser has gone; navigate again.");
    else if (now - *deserted_at >= dispatch->worker_wait_ms)
        return fail(REASON_WORKER_UNAVAILABLE, "No worker is taking ops; an operator should look at "
                                               "capgate worker list. Try again later.");
    if (now - since >= dispatch->queue_wait_ms)
        return fail(REASON_OVERLOADED, "Every worker stayed full for %lld ms; try again later.",
                    (long long)dispatch->queue_wait_ms);
    return ok();
}

static Result await_place(Dispatch *dispatch, Permit *permit, int64_t since, Ticket *ticket) {
    int64_t began_at = monotonic_ms(), deserted_at = began_at;
    for (placement_offer(dispatch); !ticket->worker; placement_offer(dispatch)) {
        TRY(permit_check(permit));
        if (loop_stopping(dispatch->gateway->loop)) /* which leaves the op to another gateway */
            return fail(REASON_LEASE_LAPSED, "The gateway stopped before a worker was free.");
        bool resting = false;
        TRY(check_prospects(dispatch, ticket->home, since, &deserted_at, &resting));
        int64_t brief_ms = began_at + BRIEF_WAIT_MS - monotonic_ms();
        if (brief_ms <= 0)
            log_failure(permit_set_handover(permit, HANDOVER_WAITING), "recording that an op waits");
        if (ticket->worker || failed(permit_check(permit)))
            continue;
        int64_t look_ms = resting ? RESTING_LOOK_MS : LOOK_AGAIN_MS;
        signal_wait_idle(dispatch->gateway->loop, ticket->changed, brief_ms > 0 ? brief_ms : look_ms);
    }
    return ok();
}

bool sandbox_must_wait(Gateway *gateway, const PermitTerms *terms) {
    const Dispatch *dispatch = dispatch_of(gateway);
    const Share *share = map_get(dispatch->shares, bytes_of(terms->key.org));
    if (share && map_count(share->tickets) > dispatch->homed)
        return true;
    const Worker *worker = best_worker(dispatch, terms, NULL, false);
    return !worker || worker_seems_full(worker, worker->assigned);
}

/* An op that has been decided always gets into the queue, so the bound is kept at the door. */
Result sandbox_check_room(Gateway *gateway, const char *org) {
    const Dispatch *dispatch = dispatch_of(gateway);
    const Share *share = map_get(dispatch->shares, bytes_of(org));
    size_t waiting = share ? map_count(share->tickets) : 0;
    if (waiting > 0 && (int64_t)waiting >= dispatch->queue_max)
        return fail(REASON_RATE_LIMITED, "%zu of this org's ops already wait for a worker; try again.",
                    waiting);
    return ok();
}

Result placement_take(Dispatch *dispatch, Permit *permit, const char *home, int64_t since, Signal *changed,
                      Worker **worker) {
    Ticket held = {.terms = permit_terms(permit), .home = home, .changed = changed}, *ticket = &held;
    Share *share = share_of(dispatch, held.terms->key.org);
    map_put(share->tickets, ticket_key(&ticket), ticket);
    dispatch->homed += home != NULL;
    Result placed = await_place(dispatch, permit, since, ticket);
    dispatch->homed -= home != NULL;
    map_remove(share->tickets, ticket_key(&ticket));
    *worker = held.worker;
    return placed;
}

void placement_release(Dispatch *dispatch, const Permit *permit, Worker *worker) {
    const PermitTerms *terms = permit_terms(permit);
    Share *share = share_of(dispatch, terms->key.org);
    worker->assigned--;
    share->holding--;
    free(map_remove(share->starting, terms_key(&terms)));
    placement_offer(dispatch);
}

size_t placement_waiting(const Dispatch *dispatch) {
    size_t waiting = 0;
    for (MapCursor at = {0}; map_next(dispatch->shares, &at);)
        waiting += map_count(((const Share *)at.value)->tickets);
    return waiting;
}
