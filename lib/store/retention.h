/* How long what lies beside the ledger is kept: retention periods, legal holds, erasure, and blob collection.
 */
#pragma once

#include "lib/store/row_json.h"
#include "lib/wire/event.h"

/* Counted from a run's end; 0 is for ever. */
typedef struct {
    int64_t contents_ms; /* requests and results */
    int64_t files_ms;    /* artifacts and the workspace */
} Retention;

MUST_USE Result retention_get(Db *db, const char *org, Retention *retention);
void retention_put(Tx *tx, Retention retention);

/* A NULL run holds the whole org. */
void holds_place(Tx *tx, const char *id, const char *run_id, const char *comment, const char *placed_by);
/* not_found if there is none; otherwise *run_id is what it held. */
MUST_USE Result holds_release(Tx *tx, const char *id, const char **run_id);
/* Appends descriptions to the array. `id` may be NULL. */
MUST_USE Result holds_list(Db *db, const char *id, ListPage *page);
extern const Shape hold_row;

typedef struct {
    const char *run_id;
    const char *op_id; /* NULL for the whole run */
    bool contents;
    bool files;
} Erasure;
typedef LIST(Erasure) Erasures;

typedef struct {
    int64_t ops;
    int64_t artifacts;
} Erased;

/* Commits it with an event of this type, unless there was nothing left to erase. Fails with legal_hold, or
 * with conflict while the run, its dead letter or one of its outcomes is still open. */
MUST_USE Result erasure_commit(Db *db, const char *org, const Erasure *erasure, const char *type, Actor actor,
                               Erased *erased);
/* Fails with `erased` if some of the run's files are. */
MUST_USE Result workspace_check_whole(Tx *tx, const char *run_id);

MUST_USE Result retention_orgs(Db *db, Arena *arena, Texts *orgs);
/* Runs past one of their org's periods that nothing holds. */
MUST_USE Result retention_due(Db *db, Arena *arena, const char *org, int64_t limit, Erasures *due);

/* Looks at up to `limit` blobs of any org whose time has come, and removes those that nothing refers to. */
MUST_USE Result blobs_collect(Db *db, int64_t limit, int64_t *checked, int64_t *removed);
/* In every org: credentials that expired `keep_ms` ago. Fewer than `limit` handled means that none are left.
 */
MUST_USE Result credentials_prune(Db *db, int64_t keep_ms, int64_t limit, int64_t *handled);
