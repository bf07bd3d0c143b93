/* Erases what has outlived its org's retention periods, collects the blobs that nothing refers to, and prunes
 * expired credentials. */
#include "lib/store/retention.h"
#include "gateway/frame/gateway.h"
#include "gateway/frame/metrics.h"
#include "lib/base/log.h"

#define RUNS_PER_TURN 100
/* Each may be a subtransaction, and PostgreSQL slows every session once a transaction has more than 64. */
#define BLOBS_PER_TURN 60
#define CREDENTIALS_PER_TURN 500

typedef struct {
    int64_t interval_ms;
    int64_t keep_expired_ms;
    Gateway *gateway;
} Sweeper;

static const Flag flags[] = {
    {"retention-interval", FLAG_DURATION, offsetof(Sweeper, interval_ms), "TIME",
     "How often to look for what is no longer to be kept.", .fallback = "1m"},
    {"keep-expired", FLAG_DURATION, offsetof(Sweeper, keep_expired_ms), "TIME",
     "How long expired tokens and certificates stay on record.", .fallback = "30d"},
    {0},
};

static Result sweep_org(Db *db, const char *org, bool *more) {
    AUTO_ARENA Arena *arena = arena_new();
    Erasures due;
    TRY(retention_due(db, arena, org, RUNS_PER_TURN, &due));
    for (size_t i = 0; i < due.count && !loop_stopping(db_loop(db)); i++) {
        Erased erased;
        Result result =
            erasure_commit(db, org, &due.items[i], "retention.erased", (Actor){"gateway", "system"}, &erased);
        if (result.reason != REASON_LEGAL_HOLD) /* placed just now */
            TRY(result);
    }
    *more |= due.count >= RUNS_PER_TURN;
    return ok();
}

static Result take_turn(Gateway *gateway, bool *more) {
    static const Metric collected = {
        "capgate_blobs_collected_total", "Blobs removed as unused.", METRIC_COUNTER, {0}};
    AUTO_ARENA Arena *arena = arena_new();
    Texts orgs;
    TRY(retention_orgs(gateway->db, arena, &orgs));
    for (size_t i = 0; i < orgs.count; i++)
        log_failure(in_context(sweep_org(gateway->db, orgs.items[i], more), "org %s", orgs.items[i]),
                    "erasing");
    int64_t checked = BLOBS_PER_TURN, removed;
    for (int turn = 0; turn < RUNS_PER_TURN && checked == BLOBS_PER_TURN && !loop_stopping(gateway->loop);
         turn++) {
        TRY(blobs_collect(gateway->db, BLOBS_PER_TURN, &checked, &removed));
        metric_add(gateway->metrics, &collected, NO_LABELS, (double)removed);
    }
    *more |= checked == BLOBS_PER_TURN;
    return ok();
}

static void keep_sweeping(void *state) {
    const Sweeper *sweeper = state;
    for (bool more = false; task_sleep(sweeper->gateway->loop, more ? 0 : sweeper->interval_ms);) {
        more = false;
        log_failure(take_turn(sweeper->gateway, &more), "applying retention");
        int64_t pruned = 0;
        log_failure(
            credentials_prune(sweeper->gateway->db, sweeper->keep_expired_ms, CREDENTIALS_PER_TURN, &pruned),
            "pruning expired credentials");
        more |= pruned >= CREDENTIALS_PER_TURN;
    }
}

static Result start(Gateway *gateway, void *state) {
    Sweeper *sweeper = state;
    if (sweeper->interval_ms < 1)
        return fail(REASON_USAGE, "--retention-interval must be more than nothing");
    sweeper->gateway = gateway;
    task_spawn(gateway->loop, keep_sweeping, sweeper);
    return ok();
}

const Service retention_service = {"retention", sizeof(Sweeper), flags, start};
