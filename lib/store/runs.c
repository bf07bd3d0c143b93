#include "lib/store/runs.h"

#include "lib/store/columns.h"
#include "lib/store/endings.h"

const char *const run_state_names[] = {"", "active", "finished", "cancelled", "failed", NULL};

/* The short update is that of most ops, which change only their run's counts and when it was last seen. */
const Column run_columns[] = {
    {COLUMN(Run, org)},
    {COLUMN(Run, id), .written = ON_INSERT},
    {COLUMN(Run, specialist), .written = ON_INSERT},
    {COLUMN(Run, manifest_hash), .written = ON_INSERT},
    {COLUMN(Run, policy_hash), .written = ON_INSERT},
    {NAMED_COLUMN("sandbox_mode", Run, mode), .written = ON_INSERT, .names = sandbox_mode_names},
    {COLUMN(Run, on_behalf_of), .written = ON_INSERT},
    {COLUMN(Run, person), .written = ON_INSERT},
    {COLUMN(Run, predates_binding), .written = ON_INSERT},
    {COLUMN(Run, correlation_id), .written = ON_INSERT},
    {COLUMN(Run, from_run), .written = ON_INSERT},
    {COLUMN(Run, claimed_at), .written = ON_INSERT},
    {COLUMN(Run, max_runtime_ms), .written = ON_INSERT},
    {COLUMN(Run, manifest_expires_at), .written = ON_INSERT},
    {COLUMN(Run, grace_ms), .written = ON_INSERT},
    {COLUMN(Run, runner_id), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(Run, runner_hash), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(Run, detached), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(Run, seen_at), .written = ON_INSERT | ON_UPDATE | ON_SHORT_UPDATE},
    {COLUMN(Run, state), .written = ON_UPDATE, .names = run_state_names},
    {COLUMN(Run, reason), .written = ON_UPDATE},
    {COLUMN(Run, ended_at), .written = ON_UPDATE, .zero_is_null = true},
    {COLUMN(Run, check_at), .written = ON_INSERT | ON_UPDATE, .zero_is_null = true},
    {COLUMN(Run, labels), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(Run, cleared_rules), .written = ON_UPDATE},
    {COLUMN(Run, op_count), .written = ON_UPDATE | ON_SHORT_UPDATE},
    {COLUMN(Run, open_ops), .written = ON_UPDATE | ON_SHORT_UPDATE},
    {COLUMN(Run, pending_approvals), .written = ON_UPDATE},
    {COLUMN(Run, paused_at), .written = ON_UPDATE, .zero_is_null = true},
    {COLUMN(Run, paused_ms), .written = ON_UPDATE},
    {NAMED_COLUMN("workspace_version", Run, workspace.version), .written = ON_INSERT | ON_UPDATE},
    {NAMED_COLUMN("workspace_hash", Run, workspace.hash), .written = ON_INSERT | ON_UPDATE},
    {NAMED_COLUMN("workspace_files", Run, workspace.files), .written = ON_INSERT | ON_UPDATE},
    {NAMED_COLUMN("sensitive_files", Run, workspace.sensitive_files), .written = ON_INSERT | ON_UPDATE},
    {NAMED_COLUMN("workspace_linked", Run, workspace.linked), .written = ON_INSERT | ON_UPDATE},
    {NAMED_COLUMN("home_hash", Run, workspace.home_hash), .written = ON_INSERT | ON_UPDATE},
    {NAMED_COLUMN("whole_hash", Run, workspace.whole_hash), .written = ON_INSERT | ON_UPDATE},
    {NAMED_COLUMN("home_sensitive_files", Run, workspace.home_sensitive_files),
     .written = ON_INSERT | ON_UPDATE},
    {COLUMN(Run, sessions), .written = ON_INSERT | ON_UPDATE | ON_SHORT_UPDATE},
    {COLUMN(Run, read_at), .on_request = true},
    {COLUMN(Run, revoked), .on_request = true},
    {COLUMN(Run, identity_version), .on_request = true},
    {COLUMN(Run, secrets_version), .on_request = true},
    {COLUMN(Run, written_by), .on_request = true},
    {0},
};

/* A row's xmin is the transaction that wrote it. After a failover, another server may use that id again. */
#define ON_THIS_SERVER "::text || '@' || date_part('epoch', pg_postmaster_start_time())"
#define SECRETS_VERSION "(SELECT secrets_version FROM orgs)"
#define REVOCATION \
    "CASE WHEN EXISTS (SELECT FROM any_revocation) THEN revocation_of(run.runner_id, run.manifest_hash) END"

/* The clock is read once the lock is held, and the revocations as they were when the statement began. Most
 * batches have one run, and the statement without an array takes less time. */
#define SELECT_LOCKED \
    "SELECT run.*, now_ms() AS read_at, " REVOCATION " AS revoked, (SELECT version FROM identity_version)" \
    " AS identity_version, " SECRETS_VERSION " AS secrets_version," \
    " pg_current_xact_id()::xid" ON_THIS_SERVER " AS written_by FROM "
ROW_STATEMENT(lock_run, run_columns,
              SELECT_LOCKED "(SELECT {columns} FROM runs WHERE id = $1 FOR NO KEY UPDATE) run");
ROW_STATEMENT(lock_runs, run_columns,
              SELECT_LOCKED "unnest($1::text[]) wanted (run_id),"
                            " LATERAL (SELECT {columns} FROM runs WHERE id = run_id FOR NO KEY UPDATE) run");
STATEMENT(check_presumed,
          "SELECT CASE WHEN (SELECT $2 = xmin" ON_THIS_SERVER " AND " REVOCATION " IS NULL"
          " AND now_ms() BETWEEN $5 AND $6 FROM (SELECT xmin, runner_id, manifest_hash FROM runs"
          " WHERE id = $1 FOR NO KEY UPDATE) run) AND $7 = (SELECT version FROM identity_version) AND"
          " $8 = " SECRETS_VERSION " AND"
          " $4 IS NOT DISTINCT FROM (SELECT xmin" ON_THIS_SERVER " FROM ops WHERE run_id = $1 AND id = $3)"
          " THEN true ELSE set_config('capgate.org', '', true) IS NULL END,"
          " now_ms(), pg_current_xact_id()::xid" ON_THIS_SERVER);
ROW_STATEMENT(find_run, run_columns, "SELECT {columns}, now_ms() AS read_at FROM runs WHERE id = $1");
WRITE_STATEMENT(insert_run, run_columns, ON_INSERT,
                "INSERT INTO runs ({columns}) VALUES ({values}) ON CONFLICT DO NOTHING");
WRITE_STATEMENT(update_run, run_columns, ON_UPDATE, "UPDATE runs SET {assignments} WHERE id = $1",
                .idle_without_org = true);
/* Not `id = ANY` for a whole batch: a plan for that, made for a small org, reads all of a large one. */
WRITE_STATEMENT(update_counts, run_columns, ON_SHORT_UPDATE, "UPDATE runs SET {assignments} WHERE id = $1",
                .idle_without_org = true);
ROW_SEARCH(
    list_runs, run_columns,
    "SELECT {columns}, now_ms() AS read_at FROM runs WHERE claimed_at > 0"
    " AND ($1::text IS NULL OR state = $1) AND ($2::boolean IS NULL OR (paused_at > 0) IS TRUE = $2)"
    " AND ($3::text IS NULL OR specialist = $3)"
    " AND ($4::text IS NULL OR strpos(folded(concat_ws(' ', id, correlation_id, on_behalf_of,"
    " array_to_string(labels, ' '))), folded($4)) > 0)"
    " AND ($8::bigint IS NULL OR claimed_at >= $8) AND ($9::bigint IS NULL OR claimed_at < $9)"
    " AND ($10::text IS NULL OR EXISTS (SELECT FROM ops WHERE ops.run_id = runs.id"
    " AND " OP_ENDED_AS "$10))"
    " AND ($5::bigint IS NULL OR (claimed_at <= $5 AND (claimed_at, id COLLATE \"C\") < ($5, $6::text)))"
    " ORDER BY claimed_at DESC, id COLLATE \"C\" DESC LIMIT $7");
const Column org_runs_columns[] = {{COLUMN(OrgRuns, org)}, {COLUMN(OrgRuns, ids)}, {0}};
ROW_STATEMENT(find_due, org_runs_columns,
              "SELECT org, array_agg(id) AS ids FROM runs_due(now_ms(), $1) GROUP BY org ORDER BY org");
STATEMENT(find_revoking_orgs, "SELECT orgs_with_revocations($1)");
STATEMENT(find_revoked, "SELECT id FROM runs WHERE state = 'active'"
                        " AND revocation_of(runner_id, manifest_hash) IS NOT NULL");
STATEMENT(read_standing, "SELECT EXISTS (SELECT FROM runners WHERE id = $1 AND registered_at IS NOT NULL),"
                         " revocation_of($1, $2), now_ms()");

void runs_lock(Tx *tx, Texts ids, Rows *rows) {
    /* In one order, so that two of these cannot deadlock. */
    Texts sorted = {0};
    for (size_t i = 0; i < ids.count; i++)
        PUSH(tx_arena(tx), &sorted, ids.items[i]);
    texts_sort(sorted);
    if (ids.count == 1)
        tx_queue(tx, &lock_run, PARAMS(ids.items[0]), rows);
    else
        tx_queue(tx, &lock_runs, PARAMS(sorted), rows);
}

void run_presume(Tx *tx, RunPresumption *presumed) {
    const Run *run = presumed->run;
    tx_presume(tx, &check_presumed,
               PARAMS(run->id, presumed->run_written_by, presumed->op_id, presumed->op_written_by,
                      run->read_at, presumed->until, run->identity_version, run->secrets_version),
               &presumed->checked);
}

void run_read_check(const RunPresumption *presumed, Run *run) {
    bool held;
    rows_read(&presumed->checked, INTO(&held, &run->read_at, &run->written_by));
}

Runs runs_from_rows(const Rows *rows) {
    Runs runs;
    rows_read(rows, INTO_LIST(&runs));
    return runs;
}

Result run_missing(const char *id) {
    return fail(REASON_NOT_FOUND, "There is no run %s.", id);
}

Result run_find(Tx *tx, const char *id, Run *run) {
    TRY(tx_read(tx, &find_run, PARAMS(id), INTO_RECORD(run)));
    return run->id ? ok() : run_missing(id);
}

Result run_get(Db *db, Arena *arena, const char *org, const char *id, Run *run) {
    TRY(db_read(db, arena, org, &find_run, PARAMS(id), INTO_RECORD(run)));
    return run->id ? ok() : run_missing(id);
}

void run_insert(Tx *tx, const Run *run, Rows *rows) {
    tx_write(tx, &insert_run, NO_PARAMS, run, rows);
}

void run_update(Tx *tx, const Run *before, const Run *run) {
    bool only_counts = !needs_full_update(run_columns, before, run);
    tx_write(tx, only_counts ? &update_counts : &update_run, PARAMS(run->id), run, NULL);
}

Result runs_list(Db *db, Arena *arena, const char *org, const RunFilter *filter, Runs *runs) {
    bool paused = text_equal(filter->state, "paused");
    bool open = paused || text_equal(filter->state, "active");
    return db_read(db, arena, org, &list_runs,
                   PARAMS(open ? "active" : filter->state, open ? param_int(paused) : param_text(NULL),
                          filter->specialist, filter->search, param_int_or_null(filter->before_time),
                          filter->before_id, filter->limit, param_int_or_null(filter->since),
                          param_int_or_null(filter->until), filter->ending),
                   APPEND_TO(runs));
}

Result runs_due(Db *db, Arena *arena, int64_t limit, OrgRunsList *due) {
    return db_read(db, arena, NULL, &find_due, PARAMS(limit), INTO_LIST(due));
}

Result runs_revoked(Db *db, Arena *arena, int64_t since, OrgRunsList *revoked) {
    Texts orgs;
    TRY(db_texts(db, arena, NULL, &find_revoking_orgs, PARAMS(since), &orgs));
    *revoked = (OrgRunsList){0};
    for (size_t i = 0; i < orgs.count; i++) {
        OrgRuns found = {.org = orgs.items[i]};
        TRY(db_texts(db, arena, found.org, &find_revoked, NO_PARAMS, &found.ids));
        if (found.ids.count > 0)
            PUSH(arena, revoked, found);
    }
    return ok();
}

Result runner_standing(Tx *tx, const char *runner_id, Hash manifest_hash, RunnerStanding *standing) {
    return tx_read(tx, &read_standing, PARAMS(runner_id, manifest_hash),
                   INTO(&standing->registered, &standing->revoked, &standing->now));
}

Result runs_still_active(Db *db, Arena *arena, const char *org, Texts ids, Texts *active) {
    STATEMENT(active_runs_among,
              "SELECT id FROM unnest($1::text[]) wanted (run_id), LATERAL"
              " (SELECT id FROM runs WHERE id = run_id AND ended_at IS NULL LIMIT 1) found");
    return db_texts(db, arena, org, &active_runs_among, PARAMS(ids), active);
}
