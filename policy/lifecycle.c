#include "policy/lifecycle.h"

#define BACKOFF_FIRST_MS SECOND_MS
#define BACKOFF_LEAST_MS 100
#define BACKOFF_MOST_MS (5 * MINUTE_MS)

static int64_t least(int64_t left, int64_t right) {
    return left < right ? left : right;
}

static int64_t lifetime(const Manifest *manifest) {
    return manifest->expires_at - manifest->created_at;
}

int64_t lifecycle_refresh_at(const Manifest *manifest) {
    return least(manifest->expires_at - DAY_MS, manifest->expires_at - lifetime(manifest) / 4);
}

int64_t lifecycle_backoff_ms(const Manifest *manifest, unsigned failures) {
    int64_t doubled = BACKOFF_FIRST_MS << least(failures ? failures - 1 : 0, 20);
    int64_t wait = least(doubled, least(BACKOFF_MOST_MS, lifetime(manifest) / 8));
    return wait < BACKOFF_LEAST_MS ? BACKOFF_LEAST_MS : wait;
}

Result lifecycle_admit(const Manifest *manifest, int64_t now) {
    if (manifest->created_at - now > CLOCK_SKEW_MAX_MS)
        return fail(REASON_CLOCK_SKEW,
                    "the manifest was made at %s, but it is only %s here; check both clocks",
                    time_text(manifest->created_at).text, time_text(now).text);
    if (now >= manifest->expires_at)
        return fail(REASON_MANIFEST_EXPIRED,
                    "the manifest expired at %s; publish a new one with `capgate "
                    "manifest renew`",
                    time_text(manifest->expires_at).text);
    return ok();
}

static int64_t grace_ends_at(const Manifest *manifest) {
    return manifest->expires_at + manifest->grace_ms;
}

int64_t lifecycle_run_ends_at(const Manifest *manifest, int64_t claimed_at, int64_t paused_ms) {
    return least(claimed_at + paused_ms + manifest->max_runtime_ms, grace_ends_at(manifest));
}

Result lifecycle_check_run(const Manifest *manifest, int64_t claimed_at, int64_t paused_ms, int64_t now) {
    int64_t ends_at = lifecycle_run_ends_at(manifest, claimed_at, paused_ms);
    if (now <= ends_at)
        return ok();
    if (ends_at == grace_ends_at(manifest))
        return fail(
            REASON_MANIFEST_EXPIRED_WITH_GRACE_EXCEEDED,
            "the run's manifest expired at %s and its grace ended at %s; start a new run from this one",
            time_text(manifest->expires_at).text, time_text(ends_at).text);
    return fail(REASON_RUN_TIMEOUT, "the run used up its maxRuntimeMs of %lld; start a new run from this one",
                (long long)manifest->max_runtime_ms);
}
