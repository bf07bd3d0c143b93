#include "gateway/auth/identity.h"

#include "gateway/auth/publications.h"
#include "lib/base/clock.h"
#include "lib/store/people.h"

enum { CALLERS_MAX = 16384, PUBLICATIONS_MAX = 1024 };

static const Flag flags[] = {
    {"runner-certificate-lifetime", FLAG_DURATION, offsetof(Identity, runner_certificate_ms), "TIME",
     "How long a runner's certificate lasts.", .fallback = "24h"},
    {"runner-renewal-grace", FLAG_DURATION, offsetof(Identity, runner_renewal_grace_ms), "TIME",
     "How long after its certificate's end a runner that slept may renew it.", .fallback = "30d"},
    {"worker-certificate-lifetime", FLAG_DURATION, offsetof(Identity, worker_certificate_ms), "TIME",
     "How long a worker's certificate lasts.", .fallback = "30d"},
    {0},
};

static Result start(Gateway *gateway, void *state) {
    Identity *identity = state;
    if (identity->runner_certificate_ms < 2 * SECOND_MS || identity->worker_certificate_ms < 2 * SECOND_MS)
        return fail(REASON_USAGE, "a certificate must last at least 2s");
    identity->people = cache_new(gateway->arena, gateway->loop, sizeof(Caller), CALLERS_MAX);
    identity->machines = cache_new(gateway->arena, gateway->loop, sizeof(const char *), CALLERS_MAX);
    identity->newest = cache_new(gateway->arena, gateway->loop, sizeof(Hash), PUBLICATIONS_MAX);
    identity->publications = cache_new(gateway->arena, gateway->loop, sizeof(Publication), PUBLICATIONS_MAX);
    return ok();
}

const Service identity_service = {"identity", sizeof(Identity), flags, start};

Identity *identity_of(const Gateway *gateway) {
    return gateway_state(gateway, &identity_service);
}

Result identity_refresh(Gateway *gateway) {
    Identity *identity = identity_of(gateway);
    /* A read under way may have missed a change that this caller already knows of. */
    uint64_t needed = identity->reads_begun + 1;
    while (identity->reads_ended < needed) {
        if (identity->reads_begun > identity->reads_ended) {
            signal_wait(gateway->loop, &identity->read_ended, FOREVER);
            continue;
        }
        identity->reads_begun++;
        identity->outcome = identity_version_read(gateway->db, &identity->version, &identity->now);
        identity->reads_ended++;
        signal_wake_all(&identity->read_ended);
    }
    return identity->outcome;
}
