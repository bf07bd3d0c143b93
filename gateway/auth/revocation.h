/* Revocation, as the rest of the gateway meets it. In any statement of an org's transaction,
 *
 *   revocation_of(runner_id text, manifest_hash bytea)
 *
 * is NULL if all is well, and otherwise the kind of thing that was revoked: 'certificate', 'token' or 'build'
 * for the runner, 'manifest' or 'key' for the manifest. Either argument may be NULL. */
#pragma once

#include "lib/base/result.h"

/* A hint (lib/store/hints.h) sent to every gateway when a revocation commits. orgs_with_revocations(since_ms)
 * tells a sweeper where to look. */
#define REVOCATIONS_TOPIC "revocations"

/* revoked, naming the kind that revocation_of() gave; ok for NULL. */
MUST_USE Result revocation_verdict(const char *kind);
