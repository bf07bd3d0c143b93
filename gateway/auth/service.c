#include "gateway/auth/identity.h"

#include "lib/base/clock.h"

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
    identity->keeper = memory_keeper_new(gateway->arena, gateway->db);
    identity->publications = publication_cache_new(gateway->arena);
    return ok();
}

const Service identity_service = {"identity", sizeof(Identity), flags, start};

Identity *identity_of(const Gateway *gateway) {
    return gateway_state(gateway, &identity_service);
}
