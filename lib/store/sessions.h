/* Which sessions may be open, and the worker that is home to a run's. The tables, which the first release's
 * gateways use during an upgrade, are browser_sessions and browser_homes whatever the kind. */
#pragma once

#include "lib/base/map.h"
#include "lib/store/db.h"
#include "lib/wire/session.h"

/* *worker is NULL if the run has never had a session. */
MUST_USE Result session_home_get(Db *db, Arena *arena, const char *org, const char *run_id,
                                 const char **worker);
/* Makes `wanted` the home if that is still `former` (NULL for none). *worker is the home afterwards. */
MUST_USE Result session_home_claim(Db *db, Arena *arena, const char *org, const char *run_id,
                                   const char *former, const char *wanted, const char **worker);

typedef struct {
    const char *org;
    const char *run_id;
    SessionKind kind;
    const char *id;
    const char *start_id; /* of the supervisor */
    const char *instance; /* of the worker */
    const char *worker;
    const char *op_id; /* the step that was to open it */
} StoredSession;
typedef LIST(StoredSession) StoredSessions;

/* Changes nothing if it is known already. */
MUST_USE Result session_add(Db *db, const StoredSession *session);
/* For a session of processes, which takes the place of any with its key. *added is false if the org's active
 * runs have `most` others. */
MUST_USE Result session_add_within(Db *db, const StoredSession *session, int64_t most, bool *added);
/* By run, kind and id, and by start id, instance and op where those are given. rows->affected counts them. */
void session_remove(Tx *tx, const StoredSession *session, Rows *rows);
/* For a session of processes, by its run, id, op and worker. */
void session_set_confirmed(Tx *tx, const StoredSession *session, bool confirmed);
/* In every org, some whose worker was removed or restarted, or not heard after `silent_since` (0: never), and
 * sessions of processes that are not confirmed though their opening step has ended. */
MUST_USE Result sessions_lost(Db *db, Arena *arena, int64_t silent_since, StoredSessions *lost);
/* Of every org: an int64_t by the name of each worker that has any. */
MUST_USE Result sessions_count(Db *db, Arena *arena, Map **counts);
