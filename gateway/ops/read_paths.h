/* The files that a policy's `path` tests see when a program runs. A workspace is listed once for each policy,
 * and only the few paths that decide those tests are cached, so unchanged files cost an op nothing. An entry
 * is found by the hashes of both, so none can be out of date. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/runs.h"
#include "policy/policy.h"

extern const Service read_paths_service;

typedef struct {
    WorkspaceView view;
    int64_t opened;            /* of a session: every version counts since the one that this op saw */
    const LocalServer *server; /* if set, only what lies in its folders counts */
} ReadScope;

/* Of the view whose version and hash `run` holds. With no policy, all of them. In the transaction's arena; it
 * can yield. It fails with quota_exceeded if a session has held too many. */
MUST_USE Result read_paths_of(Gateway *gateway, Tx *tx, const Policy *policy, const Run *run, ReadScope scope,
                              Texts *paths);
