/* Where a run's browser sessions are, and the artifacts that its steps hold for approval. */
#pragma once

#include "lib/store/artifacts.h"

#define HELD_REQUEST_LABEL "held-request.json"

/* *worker is NULL if the run has never had a browser. */
MUST_USE Result browser_home_get(Db *db, Arena *arena, const char *org, const char *run_id,
                                 const char **worker);
/* Makes `wanted` the home if that is still `former` (NULL for none). *worker is the home afterwards. */
MUST_USE Result browser_home_claim(Db *db, Arena *arena, const char *org, const char *run_id,
                                   const char *former, const char *wanted, const char **worker);

/* A session that may be open on a worker. */
typedef struct {
    const char *org;
    const char *run_id;
    const char *id;
    const char *start_id; /* of the supervisor */
    const char *instance; /* of the worker */
    const char *worker;
    const char *op_id; /* the step that was to open it */
} BrowserSession;
typedef LIST(BrowserSession) BrowserSessions;

/* Changes nothing if it is known already. */
MUST_USE Result browser_session_add(Db *db, const BrowserSession *session);
/* By run, id and start id, and by instance and op where those are given. rows->affected counts them. */
void browser_session_remove(Tx *tx, const BrowserSession *session, Rows *rows);
/* In every org, some whose worker was removed or restarted, or has been silent for `silence_ms` (0: never).
 */
MUST_USE Result browser_sessions_lost(Db *db, Arena *arena, int64_t silence_ms, BrowserSessions *lost);

typedef struct {
    const char *worker;
    int64_t sessions;
} BrowserCount;
typedef LIST(BrowserCount) BrowserCounts;

/* Of every org, for each worker that has any. */
MUST_USE Result browser_sessions_count(Db *db, Arena *arena, BrowserCounts *counts);

typedef struct {
    Hash request; /* blobs; absent if there is none */
    Hash screenshot;
} HeldBlobs;

/* What the op held for this approval, or for a NULL id what it held last. */
MUST_USE Result browser_held_find(Db *db, Arena *arena, const char *org, const char *run_id,
                                  const char *op_id, const char *approval_id, HeldBlobs *held);
