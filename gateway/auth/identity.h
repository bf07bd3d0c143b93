/* What a gateway keeps about callers and specialists, without ever being out of date.
 *
 * One number in the database, the identity version, grows with every change to an org, a token, a revocation
 * or a specialist's newest manifest. Each request waits for a read of it that began after the request
 * arrived, and shares that read with every request of the same moment. It then looks in the caches at that
 * version. So a revocation holds, on every gateway, for each request that arrives after its commit. */
#pragma once

#include "gateway/frame/cache.h"
#include "gateway/frame/gateway.h"

typedef struct {
    int64_t runner_certificate_ms;
    int64_t runner_renewal_grace_ms;
    int64_t worker_certificate_ms;

    Cache *people;       /* a Caller, by token hash */
    Cache *machines;     /* what revokes it, or NULL, by certificate fingerprint */
    Cache *newest;       /* a manifest's hash, by org and specialist */
    Cache *publications; /* by hash and org; its version is that of the trusted keys */

    uint64_t reads_begun, reads_ended;
    Signal read_ended;
    Result outcome; /* of the last read to end, as are these two */
    int64_t version, now;
} Identity;

Identity *identity_of(const Gateway *gateway);
/* Brings `version` and `now`, the database's clock, up to date. Yields; call it outside any transaction. */
MUST_USE Result identity_refresh(Gateway *gateway);
