/* What a local MCP server has of its run's workspace: the entries of a snapshot that lie in its folders. Its
 * sandbox is sent nothing else, and its grant names the hash of those entries alone. A folder that it may
 * write is always there, as a plain folder, whatever the workspace has at that very path.
 *
 * A step costs what changed since the session's last one. It yields. */
#pragma once

#include "gateway/ops/terms.h"
#include "lib/wire/grant.h"

extern const Service server_files_service;

/* Sets the grant's workspace and base hashes, and the changes between the two. With `anew`, the base is
 * empty. */
MUST_USE Result server_files_load(Gateway *gateway, Arena *arena, const PermitTerms *terms, bool anew,
                                  Grant *grant, WorkspaceDelta *changes);
