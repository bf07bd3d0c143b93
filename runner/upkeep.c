#include "runner/runner.h"

#include "policy/lifecycle.h"
#include "runner/streams.h"

/* Timers do not count the time a laptop sleeps, so a long wait looks at the calendar now and then. */
#define NAP_MAX_MS (30 * SECOND_MS)
enum { RENEWAL_PAUSE_FIRST_MS = 250 };

/* False once the runner is stopping. */
static bool sleep_until(Runner *runner, int64_t time) {
    for (int64_t left; !runner->stopping.cancelled && (left = time - wall_ms()) > 0;)
        signal_wait(runner->loop, &runner->stopping.signal, left < NAP_MAX_MS ? left : NAP_MAX_MS);
    return !runner->stopping.cancelled;
}

static void keep_certificate(void *context) {
    Runner *runner = context;
    int64_t pause_ms = RENEWAL_PAUSE_FIRST_MS;
    while (sleep_until(runner, runner->renew_at)) {
        if (wall_ms() < runner->renew_at) /* a call has renewed it meanwhile */
            continue;
        Result renewed = runner_certify(runner, false);
        if (succeeded(renewed) || renewed.reason == REASON_CANCELLED) {
            pause_ms = RENEWAL_PAUSE_FIRST_MS;
            continue;
        }
        if (pause_ms == RENEWAL_PAUSE_FIRST_MS)
            notice("cannot renew the certificate yet: %s", renewed.message);
        runner->renew_at = wall_ms() + pause_ms;
        pause_ms = pause_after(pause_ms, RENEWAL_PAUSE_FIRST_MS, NAP_MAX_MS);
    }
}

/* One manifest's refreshes. */
typedef struct {
    Hash manifest_hash;
    unsigned tries;
    Result first_failure; /* unset until there is one */
    bool recorded;
} Attempts;

/* Finding nothing newer is ordinary, until the manifest is in the last quarter of its life. */
static Result refresh_attempt(Runner *runner, Hash old) {
    TRY(runner_refresh(runner, false));
    const Manifest *held = &runner->held.manifest;
    if (hash_equal(held->manifest_hash, old) &&
        wall_ms() >= held->expires_at - (held->expires_at - held->created_at) / 4)
        return fail(REASON_NOT_FOUND, "no newer manifest has been published, and this one ends at %s",
                    time_text(held->expires_at).text);
    return ok();
}

static bool failure_record(Runner *runner, const Attempts *attempts) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *body = json_new_object(arena);
    json_set_hash(body, "manifestHash", attempts->manifest_hash);
    json_set_text(body, "reason", reason_name(attempts->first_failure.reason));
    json_set_text(body, "message", attempts->first_failure.message);
    RemoteCall call = {"POST", "/v1/refresh-failures", json_compact(arena, body), .once = true,
                       .cancel = &runner->stopping};
    return succeeded(runner_call(runner, arena, &call, NULL));
}

static void refresh_and_record(Runner *runner, Attempts *attempts) {
    Result refreshed = refresh_attempt(runner, attempts->manifest_hash);
    attempts->tries++;
    if (failed(refreshed) && refreshed.reason != REASON_CANCELLED && !attempts->first_failure.reason) {
        attempts->first_failure = refreshed;
        notice("keeping the manifest in use, as the refresh failed: %s", refreshed.message);
    }
    /* If the failure was that the gateway is away, it is recorded when the gateway is back. */
    if (attempts->first_failure.reason && !attempts->recorded)
        attempts->recorded = failure_record(runner, attempts);
}

static void keep_manifest(void *context) {
    Runner *runner = context;
    Attempts attempts = {0};
    while (!runner->stopping.cancelled) {
        const Manifest *held = &runner->held.manifest;
        if (!hash_equal(attempts.manifest_hash, held->manifest_hash))
            attempts = (Attempts){.manifest_hash = held->manifest_hash};
        int64_t due = lifecycle_refresh_at(held);
        int64_t rested = wall_ms() + lifecycle_backoff_ms(held, attempts.tries ? attempts.tries : 1);
        /* A claim may have refreshed meanwhile to a manifest that ends sooner, so look again each nap. */
        if (due > rested + NAP_MAX_MS)
            sleep_until(runner, wall_ms() + NAP_MAX_MS);
        else if (sleep_until(runner, due > rested ? due : rested) &&
                 hash_equal(attempts.manifest_hash, runner->held.manifest.manifest_hash))
            refresh_and_record(runner, &attempts);
    }
}

void upkeep_start(Runner *runner) {
    task_group_spawn(runner->loop, &runner->upkeep, keep_certificate, runner);
    task_group_spawn(runner->loop, &runner->upkeep, keep_manifest, runner);
}
