/* The manifest's ceiling over a local MCP server. Its program comes from a pinned definition, and so is in no
 * list of the manifest's; its network is held to the manifest's as any program's is. Pure. */
#pragma once

#include "lib/wire/manifest.h"

/* Succeeds for an op that no server carries out. */
MUST_USE Result server_check_ceiling(const Manifest *manifest, SandboxMode mode, const Op *op);
