#include "gateway/ops/pipeline.h"

#include "gateway/frame/metrics.h"
#include "gateway/ops/edit.h"
#include "lib/base/clock.h"

#include <stdlib.h>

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

static Result start(Gateway *gateway, void *state) {
    Pipeline *pipeline = state;
    if (pipeline->lease_ms < 2 * SECOND_MS)
        return fail(REASON_USAGE, "--lease must be at least 2s");
    pipeline->edits = batcher_new(gateway->db, edits_apply, NULL, BATCH_MAX);
    pipeline->manifests = map_new();
    pipeline->attempts = map_new();
    task_spawn(gateway->loop, leases_keep, gateway);
    task_spawn(gateway->loop, runs_sweep, gateway);
    return ok();
}

static void stop(Gateway *gateway, void *state) {
    (void)gateway;
    Pipeline *pipeline = state;
    for (MapCursor at = {0}; map_next(pipeline->manifests, &at);)
        free(at.value);
    map_free(pipeline->manifests);
    map_free(pipeline->attempts);
    batcher_free(pipeline->edits);
}

static void measure(Gateway *gateway, void *state) {
    static const Metric running = {"capgate_ops_running", "Ops that this gateway is carrying out.",
                                   METRIC_GAUGE};
    metric_set(gateway->metrics, &running, NO_LABELS, (double)((const Pipeline *)state)->running.held);
}

const Service pipeline_service = {"pipeline", sizeof(Pipeline), flags, start, stop, .measure = measure};
