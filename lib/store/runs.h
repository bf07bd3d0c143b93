/* Runs as rows. A change is made to the struct under the row's lock, and written back with run_update(). The
 * table in runs.c says which members are stored, and which may change. What returns a Result may yield. */
#pragma once

#include "lib/store/ops.h"
#include "lib/store/workspaces.h"
#include "lib/wire/modes.h"

typedef enum { RUN_UNSET, RUN_ACTIVE, RUN_FINISHED, RUN_CANCELLED, RUN_FAILED } RunState;
extern const char *const run_state_names[];

typedef struct {
    const char *org;
    const char *id;
    const char *specialist;
    Hash manifest_hash;
    Hash policy_hash;
    SandboxMode mode;
    const char *on_behalf_of;
    const char *person;    /* its person_key(), if that came from the runner's certificate; else NULL */
    bool predates_binding; /* a release made it whose runners could only say whom they acted for */
    const char *correlation_id;
    const char *from_run;
    int64_t claimed_at;
    int64_t max_runtime_ms;
    int64_t manifest_expires_at;
    int64_t grace_ms;

    const char *runner_id; /* the last holder; may be NULL */
    Hash runner_hash;
    bool detached;
    int64_t seen_at;
    RunState state;
    Reason reason;
    int64_t ended_at;
    int64_t check_at;
    Texts labels;
    Texts cleared_rules;
    int64_t op_count;
    int64_t open_ops;
    int64_t pending_approvals;
    int64_t paused_at;
    int64_t paused_ms;
    WorkspaceHead workspace;
    const char *sessions; /* see gateway/ops/session_memory.h; may be NULL */

    int64_t read_at; /* the database's clock when the row was read */
    /* Only runs_lock() reads these. */
    const char *revoked;      /* what revocation_of() said, */
    int64_t identity_version; /* which holds until this changes */
    int64_t secrets_version;  /* the org's */
    const char *written_by;   /* the id of the locking transaction, which the rows that it writes will bear */
} Run;
typedef LIST(Run) Runs;
extern const Column run_columns[];

/* A run and one of its ops as some earlier transactions wrote them. */
typedef struct {
    Run *run;
    const char *run_written_by;
    const char *op_id;
    const OpRecord *op; /* these two are NULL if there is taken to be no such op */
    const char *op_written_by;
    int64_t until;
    Rows checked;
} RunPresumption;

/* In place of runs_lock(). The transaction locks the run, and fails unless both rows are those, the run is
 * not revoked, the identity and secrets versions are the run's, and the clock is between its read_at and
 * `until`. */
void run_presume(Tx *tx, RunPresumption *presumed);
/* After the commit: sets read_at and written_by, as runs_lock() would have. */
void run_read_check(const RunPresumption *presumed, Run *run);

/* Queues the locking, so that more can travel with it. Ids that name no run give no row. */
void runs_lock(Tx *tx, Texts ids, Rows *rows);
Runs runs_from_rows(const Rows *rows);
/* Without a lock. Flushes; not_found if there is none. */
MUST_USE Result run_find(Tx *tx, const char *id, Run *run);
MUST_USE Result run_get(Db *db, Arena *arena, const char *org, const char *id, Run *run);
MUST_USE Result run_missing(const char *id); /* that failure, also for a run that the caller may not see */
/* `rows->affected` is 0 if the id is taken. */
void run_insert(Tx *tx, const Run *run, Rows *rows);
void run_update(Tx *tx, const Run *before, const Run *run);

typedef struct {
    const char *state; /* a RunState's name, or "paused" */
    const char *specialist;
    const char *search;  /* part of an id, a correlation id, a label or whom it acts for */
    int64_t before_time; /* with before_id, the last row of the previous page; 0 for none */
    const char *before_id;
    int64_t since, until; /* since <= claimed_at < until; 0 for no bound */
    const char *ending;   /* some op ended so; see OP_ENDED_AS */
    int64_t limit;
} RunFilter;

/* Newest first; appends to `runs`. */
MUST_USE Result runs_list(Db *db, Arena *arena, const char *org, const RunFilter *filter, Runs *runs);

typedef struct {
    const char *org;
    Texts ids;
} OrgRuns;
typedef LIST(OrgRuns) OrgRunsList;

/* In every org: runs whose check_at has come or that have a lapsed lease. */
MUST_USE Result runs_due(Db *db, Arena *arena, int64_t limit, OrgRunsList *due);
/* Active runs whose runner or manifest is revoked, in the orgs that have had a revocation since then. */
MUST_USE Result runs_revoked(Db *db, Arena *arena, int64_t since, OrgRunsList *revoked);

/* A runner's build, and the database's clock and verdict on it and a manifest. */
typedef struct {
    bool registered;
    const char *revoked;
    int64_t now;
} RunnerStanding;
MUST_USE Result runner_standing(Tx *tx, const char *runner_id, Hash manifest_hash, RunnerStanding *standing);

/* Those of the org's runs that are still active. */
MUST_USE Result runs_still_active(Db *db, Arena *arena, const char *org, Texts ids, Texts *active);
