/* The state that authentication and publications share. */
#pragma once

#include "gateway/auth/memory.h"
#include "gateway/auth/publications.h"

typedef struct {
    int64_t runner_certificate_ms;
    int64_t runner_renewal_grace_ms;
    int64_t worker_certificate_ms;
    MemoryKeeper *keeper;
    PublicationCache *publications;
} Identity;

Identity *identity_of(const Gateway *gateway);
