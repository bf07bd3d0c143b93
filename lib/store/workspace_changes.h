/* What happened to a workspace's paths between two versions, for a client that keeps a copy of it. */
#pragma once

#include "lib/store/workspaces.h"

/* Each path that was written or removed after version `since`, as it is in `version`: by path, and at most
 * `limit`. Unlike a delta, it also names one that came and went in between. */
MUST_USE Result workspace_changes(Tx *tx, const char *run_id, int64_t since, int64_t version, int64_t limit,
                                  WorkspaceFiles *changes);
