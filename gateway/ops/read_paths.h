/* The files that a policy's `path` tests see when a program runs. A workspace is listed once for each policy,
 * and only the few paths that decide those tests are cached, so unchanged files cost an op nothing. An entry
 * is found by the hashes of both, so none can be out of date. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/runs.h"
#include "policy/policy.h"

extern const Service read_paths_service;

/* Of the view whose version and hash `run` holds, and for a session of every version since the one that
 * its op number `opened` saw (else 0). With no policy, all of them. In the transaction's arena; it can yield.
 * It fails with quota_exceeded if a session has held too many. */
MUST_USE Result read_paths_of(Gateway *gateway, Tx *tx, const Policy *policy, const Run *run,
                              WorkspaceView view, int64_t opened, Texts *paths);
