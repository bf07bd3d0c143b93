/* A manifest's three windows: when runners refresh it, until when it admits new runs, and how long the
 * runs it admitted may go on. Times are parameters; the gateway passes the database's. */
#pragma once

#include "lib/base/clock.h"
#include "lib/wire/manifest.h"

/* How far ahead the signer's clock may have been. */
#define CLOCK_SKEW_MAX_MS (5 * MINUTE_MS)

/* The earlier of a day and a quarter of its lifetime before it expires. For a manifest that lives less than
 * a day, that is before it was made. */
int64_t lifecycle_refresh_at(const Manifest *manifest);
/* The wait after this many refreshes in a row (from 1) that failed or found nothing newer. It doubles, up to
 * five minutes or an eighth of the lifetime, so that a short manifest still gets several tries. */
int64_t lifecycle_backoff_ms(const Manifest *manifest, unsigned failures);

/* The gate for publishing, registering and claiming: manifest_expired from expiresAt on, and clock_skew for
 * one made more than CLOCK_SKEW_MAX_MS after `now`. */
MUST_USE Result lifecycle_admit(const Manifest *manifest, int64_t now);

/* A run's last instant, which is never past expiresAt plus grace. `paused_ms` is all its time paused so far,
 * a present pause included. */
int64_t lifecycle_run_ends_at(const Manifest *manifest, int64_t claimed_at, int64_t paused_ms);
/* Past that instant: run_timeout or manifest_expired_with_grace_exceeded, for whichever bound came first. */
MUST_USE Result lifecycle_check_run(const Manifest *manifest, int64_t claimed_at, int64_t paused_ms,
                                    int64_t now);
