/* Gives committed events their positions, off the request path.
 * Every gateway does; the database lets one at a time sequence an org. */
#include "gateway/frame/gateway.h"
#include "gateway/frame/metrics.h"
#include "lib/base/log.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"

/* One org's share of a turn, so that its flood delays the others by little. */
#define EVENTS_PER_TURN 5000
/* Under load, events gather this long between turns and are moved by few commits. */
#define GATHER_MS 100
/* For what a gateway that has since died, or a command, committed. */
#define POLL_MS 250
#define MEASURE_MS 5000

/* An org that fails does not keep the rest from their turn. */
static Result take_turn(Db *db, bool *backlog) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts orgs;
    TRY(events_pending_orgs(db, arena, &orgs));
    Result outcome = ok();
    for (size_t i = 0; i < orgs.count; i++) {
        int64_t moved = 0;
        Result result = events_sequence(db, orgs.items[i], EVENTS_PER_TURN, &moved);
        if (failed(result))
            outcome = in_context(result, "org %s", orgs.items[i]);
        *backlog |= moved == EVENTS_PER_TURN;
    }
    return outcome;
}

static void sequence(void *context) {
    Gateway *gateway = context;
    AUTO_HINT HintWatch *pending = hint_watch(gateway->db, EVENTS_PENDING_TOPIC);
    for (bool failing = false; !loop_stopping(gateway->loop);) {
        bool backlog = false;
        Result result = take_turn(gateway->db, &backlog);
        if (!failing)
            log_failure(result, "sequencing events");
        failing = failed(result);
        if (!backlog && task_sleep(gateway->loop, failing ? POLL_MS : GATHER_MS))
            hint_wait(pending, POLL_MS);
    }
}

static void watch_delay(void *context) {
    static const Metric delay = {"capgate_sequencing_delay_seconds",
                                 "How long the oldest event has waited for its position.", METRIC_GAUGE};
    Gateway *gateway = context;
    do {
        int64_t ms = 0;
        if (succeeded(events_sequencing_delay(gateway->db, &ms)))
            metric_set(gateway->metrics, &delay, NO_LABELS, (double)ms / 1e3);
    } while (task_sleep(gateway->loop, MEASURE_MS));
}

static Result start(Gateway *gateway, void *state) {
    (void)state;
    task_spawn(gateway->loop, sequence, gateway);
    task_spawn(gateway->loop, watch_delay, gateway);
    return ok();
}

const Service sequencer_service = {.name = "sequencer", .start = start};
