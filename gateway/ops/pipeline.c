#include "gateway/ops/pipeline.h"

#include "gateway/frame/metrics.h"
#include "lib/base/clock.h"

enum { BATCH_MAX = 128 };

static const Flag flags[] = {
    {"lease", FLAG_DURATION, offsetof(Pipeline, lease_ms), "TIME",
     "How long an op's attempt outlives the gateway that runs it.", .fallback = "15s"},
    {"abandon-after", FLAG_DURATION, offsetof(Pipeline, abandon_ms), "TIME",
     "End a run whose runner has been silent this long.", .fallback = "5m"},
    {"running-ops-max", FLAG_NUMBER, offsetof(Pipeline, running.limit), "N",
     "Ops that this gateway runs at once, which orgs share.", .fallback = "10000"},
    {0},
};

Pipeline *pipeline_of(const Gateway *gateway) {
    return gateway_state(gateway, &pipeline_service);
}

Result run_publication(Gateway *gateway, Arena *arena, const char *org, const char *run_id,
                       const Publication **publication) {
    Hash known = run_cache_manifest(pipeline_of(gateway)->runs, org, run_id);
    if (hash_present(known))
        return publication_get(gateway, arena, org, known, publication);
    Run run;
    TRY(run_get(gateway->db, arena, org, run_id, &run));
    run_cache_put(pipeline_of(gateway)->runs, &run, NULL);
    return publication_get(gateway, arena, org, run.manifest_hash, publication);
}

void ops_wake_run(Gateway *gateway, const char *org, const char *run_id) {
    if (loop_stopping(gateway->loop))
        return;
    Pipeline *pipeline = pipeline_of(gateway);
    Arena *arena = arena_new();
    WokenRun *run = NEW(arena, WokenRun);
    *run = (WokenRun){pipeline->woken, gateway, arena, text_copy(arena, org), text_copy(arena, run_id)};
    pipeline->woken = run;
    signal_wake_one(&pipeline->woke);
}

static Result start(Gateway *gateway, void *state) {
    Pipeline *pipeline = state;
    if (pipeline->lease_ms < 2 * SECOND_MS)
        return fail(REASON_USAGE, "--lease must be at least 2s");
    pipeline->edits = batcher_new(gateway->db, BATCH_MAX);
    pipeline->runs = run_cache_new();
    pipeline->attempts = map_new();
    return ok();
}

static void stop(Gateway *gateway, void *state) {
    (void)gateway;
    Pipeline *pipeline = state;
    run_cache_free(pipeline->runs);
    map_free(pipeline->attempts);
    batcher_free(pipeline->edits);
    shares_free(&pipeline->running);
}

static void measure(Gateway *gateway, void *state) {
    static const Metric running = {"capgate_ops_running", "Ops that this gateway is carrying out.",
                                   METRIC_GAUGE};
    metric_set(gateway->metrics, &running, NO_LABELS, (double)((const Pipeline *)state)->running.held);
}

const Service pipeline_service = {"pipeline", sizeof(Pipeline), flags, start, stop, .measure = measure};
