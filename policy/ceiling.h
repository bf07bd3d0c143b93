/* The manifest as a ceiling: what no rule can allow. The runner checks it before sending an op, and
 * policy_decide() checks it again. */
#pragma once

#include "lib/wire/manifest.h"

/* Fails with op_not_allowed, tool_not_allowed, executable_not_allowed,
 * path_not_writable or network_not_allowed, and says what the manifest does allow. `mode` is the run's. */
MUST_USE Result ceiling_check(const Manifest *manifest, SandboxMode mode, const Op *op);

/* path_not_writable unless a run in this mode may write there. */
MUST_USE Result ceiling_check_write(SandboxMode mode, const char *path);

/* network_not_allowed unless allowedDomains has this host and port. */
MUST_USE Result ceiling_check_host(const Manifest *manifest, const char *host, int port);

/* manifest_widens_seal if `newer` has an op, tool or executable that `sealed` lacks;
 * environment_mismatch if it is for another environment. */
MUST_USE Result ceiling_check_within(const Manifest *newer, const Manifest *sealed);
