/* Keeps the leases of the attempts that run on this gateway, and stops each one that has lost its right to go
 * on. A hint makes that prompt; the regular look makes it certain. */
#include "gateway/ops/attempt.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/record.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"

enum { LOOK_EVERY_MS = 500, DRAINING_LOOK_EVERY_MS = 50 };

static void lapse(void *context, int events) {
    (void)events;
    permit_stop(context, fail(REASON_LEASE_LAPSED, "The gateway could not renew the attempt's lease."));
}

static void set_lapse(Permit *permit) {
    int64_t left_ms = permit->lease_ends_at - monotonic_ms();
    watch_timer_set(permit->lapse, left_ms > 0 ? left_ms : 0);
}

void lease_track(Permit *permit) {
    map_put(pipeline_of(permit->gateway)->attempts, bytes_of(permit->token), permit);
    permit->lapse = watch_timer(permit->gateway->loop, lapse, permit);
    set_lapse(permit);
}

void lease_untrack(Permit *permit) {
    map_remove(pipeline_of(permit->gateway)->attempts, bytes_of(permit->token));
    watch_free(permit->lapse);
    permit->lapse = NULL;
}

typedef struct {
    const char *org;
    LIST(Lease) leases;
    LIST(size_t) places; /* of each among the caller's keys */
} OrgLeases;

static Map *by_org(Arena *arena, const AttemptKey *keys, size_t count) {
    Map *orgs = map_new_in(arena);
    for (size_t i = 0; i < count; i++) {
        OrgLeases *group = map_get(orgs, bytes_of(keys[i].org));
        if (!group) {
            group = NEW(arena, OrgLeases);
            group->org = keys[i].org;
            map_put(orgs, bytes_of(group->org), group);
        }
        PUSH(arena, &group->leases, (Lease){keys[i].run_id, keys[i].op_id, keys[i].attempt});
        PUSH(arena, &group->places, i);
    }
    return orgs;
}

static Result renew_group(Gateway *gateway, OrgLeases *group) {
    return leases_renew(gateway->db, group->org, group->leases.items, group->leases.count,
                        pipeline_of(gateway)->lease_ms);
}

Result attempts_renew(Gateway *gateway, const AttemptKey *keys, size_t count, Reason *verdicts) {
    AUTO_ARENA Arena *arena = arena_new();
    Map *orgs = by_org(arena, keys, count);
    for (MapCursor at = {0}; map_next(orgs, &at);) {
        OrgLeases *group = at.value;
        TRY(renew_group(gateway, group));
        for (size_t i = 0; i < group->leases.count; i++)
            verdicts[group->places.items[i]] = group->leases.items[i].verdict;
    }
    return ok();
}

static void heed(Permit *permit, const Lease *lease, int64_t asked_at) {
    if (!permit->lapse)
        return;
    if (lease->verdict != REASON_OK)
        permit_stop(permit, fail_plainly(lease->verdict));
    permit->lease_ends_at = asked_at + lease->left_ms;
    set_lapse(permit);
}

static void look(Gateway *gateway, const Map *attempts) {
    AUTO_ARENA Arena *arena = arena_new();
    size_t count = 0;
    Permit **permits = NEW_ARRAY(arena, Permit *, map_count(attempts));
    AttemptKey *keys = NEW_ARRAY(arena, AttemptKey, map_count(attempts));
    for (MapCursor at = {0}; map_next(attempts, &at); count++) {
        permits[count] = at.value;
        keys[count] = permits[count]->terms.key;
        permit_hold(permits[count], arena);
    }
    Map *orgs = by_org(arena, keys, count);
    for (MapCursor at = {0}; map_next(orgs, &at);) {
        OrgLeases *group = at.value;
        int64_t asked_at = monotonic_ms();
        if (log_failure(renew_group(gateway, group), "renewing leases"))
            continue;
        for (size_t i = 0; i < group->leases.count; i++)
            heed(permits[group->places.items[i]], &group->leases.items[i], asked_at);
    }
}

void leases_keep(void *context) {
    Gateway *gateway = context;
    const Map *attempts = pipeline_of(gateway)->attempts;
    AUTO_HINT HintWatch *stops = hint_watch(gateway->db, STOPS_TOPIC);
    Signal never = {0};
    while (!loop_stopping(gateway->loop) || map_count(attempts) > 0) {
        if (loop_stopping(gateway->loop))
            signal_wait(gateway->loop, &never, DRAINING_LOOK_EVERY_MS);
        else
            hint_wait(stops, LOOK_EVERY_MS);
        if (map_count(attempts) > 0)
            look(gateway, attempts);
    }
}
