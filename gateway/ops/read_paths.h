/* The files that a policy's `path` tests see in an exec_argv. A workspace is listed once for each version and
 * policy, and only the few paths that decide those tests are remembered, so unchanged files cost an op
 * nothing. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/runs.h"
#include "policy/policy.h"

/* Of the workspace whose version and hash `run` holds. The paths are in the transaction's arena. */
MUST_USE Result read_paths_of(Gateway *gateway, Tx *tx, const Policy *policy, const Run *run, Texts *paths);
/* Frees what has been remembered. */
void read_paths_forget(Map *remembered);
