#include "gateway/dispatch/dispatch.h"

#include "gateway/dispatch/placement.h"
#include "gateway/frame/metrics.h"
#include "gateway/sessions/sessions.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"
#include "lib/store/workers.h"

enum { REFRESH_INTERVAL_MS = 2000 };

static const Flag flags[] = {
    {"grant-key", FLAG_TEXT, offsetof(Dispatch, grant_key_source), "FILE",
     "The Ed25519 key that signs grants; the same on every gateway.", .required = true},
    {"dispatch-queue", FLAG_NUMBER, offsetof(Dispatch, queue_max), "N",
     "How many ops of one org may wait here for a place on a worker.", .fallback = "1024"},
    {"dispatch-wait", FLAG_DURATION, offsetof(Dispatch, queue_wait_ms), "TIME",
     "How long an op waits while every worker is full.", .fallback = "10m"},
    {"dispatch-burst", FLAG_NUMBER, offsetof(Dispatch, burst), "N",
     "Ops that a busy org may be starting, for every two of the workers' processors, while a quieter org is "
     "at work; 0 for any number.",
     .fallback = "1"},
    {"worker-wait", FLAG_DURATION, offsetof(Dispatch, worker_wait_ms), "TIME",
     "How long an op waits while there is no worker at all.", .fallback = "30s"},
    {"org-sessions-max", FLAG_NUMBER, offsetof(Dispatch, org_sessions_max), "N",
     "How many sessions of processes one org may have open, on all workers together.", .fallback = "64"},
    {"image-max", FLAG_NUMBER, offsetof(Dispatch, image_max_bytes), "BYTES",
     "The largest image that may be imported.", .fallback = "16G"},
    {0},
};

Dispatch *dispatch_of(const Gateway *gateway) {
    return gateway_state(gateway, &dispatch_service);
}

Result dispatch_refresh(Dispatch *dispatch) {
    TRY(roster_refresh(dispatch));
    for (MapCursor at = {0}; map_next(dispatch->images, &at);)
        map_remove(dispatch->images, at.key);
    placement_offer(dispatch);
    return ok();
}

static void measure(Gateway *gateway, void *state) {
    const Dispatch *dispatch = state;
    static const Metric places = {"capgate_worker_capacity", "Places on the workers that take ops.",
                                  METRIC_GAUGE};
    static const Metric workers = {"capgate_workers", "Workers in touch with this gateway.", METRIC_GAUGE};
    static const Metric ops = {
        "capgate_sandbox_ops", "This gateway's sandboxed ops.", METRIC_GAUGE, {"state"}};
    double present = 0, capacity = 0;
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        const RosterWorker *worker = at.value;
        present += worker_present(worker);
        if (worker_takes_ops(worker))
            capacity += (double)worker->status.supervisor->capacity;
    }
    Metrics *metrics = gateway->metrics;
    metric_set(metrics, &places, NO_LABELS, capacity);
    metric_set(metrics, &workers, NO_LABELS, present);
    metric_set(metrics, &ops, LABELS("running"), (double)map_count(dispatch->attempts));
    metric_set(metrics, &ops, LABELS("waiting"), (double)placement_waiting(dispatch));
}

static void keep_roster(void *state) {
    Dispatch *dispatch = state;
    Gateway *gateway = dispatch->gateway;
    AUTO_HINT HintWatch *watch = hint_watch(gateway->db, WORKERS_TOPIC);
    int64_t listening_since = monotonic_ms(), looked_at = 0;
    for (bool failing = false, known = false; !loop_stopping(gateway->loop);) {
        Result refreshed = dispatch_refresh(dispatch);
        if (!failing)
            log_failure(refreshed, "reading the workers");
        failing = failed(refreshed);
        /* The other gateways tell their workers about this one. */
        if (!failing && !known)
            hint_send(gateway->db, WORKERS_TOPIC);
        known = known || !failing;
        int64_t now = 0;
        bool heard = !failing && succeeded(db_now(gateway->db, &now));
        /* A worker's silence counts only as far as this gateway has been up and awake, with its database, to
         * hear it. The monotonic clock does not show that a machine has slept. */
        if (!heard || now - looked_at > DISPATCH_SILENCE_MS)
            listening_since = monotonic_ms();
        looked_at = now;
        int64_t silence_ms = DISPATCH_SILENCE_MS + dispatch->worker_wait_ms;
        if (heard)
            log_failure(sessions_record_losses(
                            gateway, monotonic_ms() - listening_since > silence_ms ? now - silence_ms : 0),
                        "recording lost sessions");
        hint_wait(watch, REFRESH_INTERVAL_MS);
    }
    ignore(gateways_check_out(gateway->db, gateway->id));
}

static Result start(Gateway *gateway, void *state) {
    Dispatch *dispatch = state;
    dispatch->gateway = gateway;
    dispatch->workers = map_new_in(gateway->arena);
    dispatch->attempts = map_new_in(gateway->arena);
    dispatch->attachees = map_new_in(gateway->arena);
    dispatch->images = map_new_in(gateway->arena);
    TRY(in_context(signing_key_load(gateway->arena, dispatch->grant_key_source, &dispatch->grant_key),
                   "--grant-key"));
    placement_start(dispatch);
    task_spawn(gateway->loop, keep_roster, dispatch);
    return ok();
}

static void stop(Gateway *gateway, void *state) {
    (void)gateway;
    placement_stop(state);
    roster_free(state);
}

static void add_shortfall(Json *reasons, const Shortfall *shortfall) {
    for (size_t i = 0; i < json_count(reasons); i++)
        if (text_equal(json_get_text(json_at(reasons, i), "reason"), shortfall->reason))
            return;
    Json *added = json_append_object(reasons);
    json_set_text(added, "reason", shortfall->reason);
    json_set_text(added, "message", shortfall->message);
    json_set_text(added, "cure", shortfall->cure);
}

static Result readiness(Gateway *gateway, void *state, Json *report) {
    const Dispatch *dispatch = state;
    Json *sandbox = json_set_object(report, "sandbox");
    json_set_text(sandbox, "verdict", "NO_GO");
    Json *reasons = json_set_array(sandbox, "reasons");
    int64_t workers = 0, capacity = 0;
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        const RosterWorker *worker = at.value;
        if (!worker_takes_ops(worker))
            continue;
        const SupervisorHello *supervisor = worker->status.supervisor;
        workers++;
        capacity += supervisor->capacity & INT32_MAX;
        Shortfalls shortfalls = worker_shortfalls(report->arena, supervisor, worker->evidence_key);
        if (shortfalls.count == 0)
            json_set_text(sandbox, "verdict", "GO");
        for (size_t i = 0; i < shortfalls.count; i++)
            add_shortfall(reasons, &shortfalls.items[i]);
    }
    if (workers == 0)
        add_shortfall(reasons,
                      &(Shortfall){"worker_unavailable", "No worker is taking ops from this gateway.",
                                   "Start capgate-worker, and see capgate worker list."});
    json_set_int(sandbox, "workers", workers);
    json_set_int(sandbox, "capacity", capacity);
    json_set_int(sandbox, "running", (int64_t)map_count(dispatch->attempts));
    json_set_int(sandbox, "waiting", (int64_t)placement_waiting(dispatch));
    if (text_equal(gateway->environment, "production") &&
        !text_equal(json_get_text(sandbox, "verdict"), "GO"))
        return fail_plainly(REASON_NOT_READY);
    return ok();
}

const Service dispatch_service = {.name = "dispatch",
                                  .state_size = sizeof(Dispatch),
                                  .flags = flags,
                                  .start = start,
                                  .stop = stop,
                                  .readiness = readiness,
                                  .measure = measure};
