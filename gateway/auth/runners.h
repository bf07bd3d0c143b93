/* What a runner last told the gateway about itself and had accepted. A run's provenance comes from here. */
#pragma once

#include "gateway/auth/publications.h"
#include "lib/store/runners.h"

/* Everything that a claim needs from identity. Fails with runner_unknown if the caller has not registered,
 * manifest_stale if it registered with another manifest than `manifest_hash`, and policy_stale if the newest
 * publication has another policy. An older manifest under the same policy stays good until it expires.
 * Expiry and revocation are left to the claim's own transaction. Call it outside any transaction. */
MUST_USE Result runner_for_claim(Request *request, Hash manifest_hash, Registration *registration,
                                 const Publication **publication);
