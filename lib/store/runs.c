#include "lib/store/runs.h"

#include "lib/store/endings.h"

#include <string.h>

const char *const run_state_names[] = {"", "active", "finished", "cancelled", "failed", NULL};

#define RUN_COLUMNS \
    "org, id, specialist, manifest_hash, policy_hash, sandbox_mode, on_behalf_of, correlation_id, from_run," \
    " claimed_at, max_runtime_ms, manifest_expires_at, grace_ms, runner_id, runner_hash, detached, seen_at," \
    " state, reason, ended_at, check_at, labels, cleared_rules, op_count, open_ops, pending_approvals," \
    " paused_at, paused_ms, workspace_version, workspace_hash, workspace_files, sensitive_files," \
    " workspace_linked"

#define UNLOCKED_COLUMNS RUN_COLUMNS ", now_ms(), NULL::text, 0"

STATEMENT(lock_runs,
          "SELECT run.*, now_ms(), revocation_of(run.runner_id, run.manifest_hash),"
          " (SELECT version FROM identity_version) FROM unnest($1::text[]) wanted (run_id), LATERAL"
          " (SELECT " RUN_COLUMNS " FROM runs WHERE id = run_id FOR NO KEY UPDATE) run");
STATEMENT(find_run, "SELECT " UNLOCKED_COLUMNS " FROM runs WHERE id = $1");
STATEMENT(update_counts,
          "UPDATE runs SET op_count = ($2::bigint[])[array_position($1::text[], id::text)],"
          " open_ops = ($3::bigint[])[array_position($1::text[], id::text)],"
          " seen_at = ($4::bigint[])[array_position($1::text[], id::text)] WHERE id = ANY ($1)");
STATEMENT(
    insert_run,
    "INSERT INTO runs (id, specialist, manifest_hash, policy_hash, sandbox_mode, on_behalf_of,"
    " correlation_id, from_run, claimed_at, max_runtime_ms, manifest_expires_at, grace_ms, runner_id,"
    " runner_hash, detached, seen_at, check_at, labels, workspace_version, workspace_hash,"
    " workspace_files, sensitive_files, workspace_linked)"
    " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20,"
    " $21, $22, $23) ON CONFLICT DO NOTHING");
STATEMENT(update_run,
          "UPDATE runs SET runner_id = $2, runner_hash = $3, detached = $4, seen_at = $5, state = $6,"
          " reason = $7, ended_at = $8, check_at = $9, labels = $10, cleared_rules = $11, op_count = $12,"
          " open_ops = $13, pending_approvals = $14, paused_at = $15, paused_ms = $16,"
          " workspace_version = $17, workspace_hash = $18, workspace_files = $19, sensitive_files = $20,"
          " workspace_linked = $21 WHERE id = $1");
SEARCH_STATEMENT(
    list_runs,
    "SELECT " UNLOCKED_COLUMNS " FROM runs WHERE claimed_at > 0"
    " AND ($1::text IS NULL OR state = $1) AND ($2::boolean IS NULL OR (paused_at > 0) IS TRUE = $2)"
    " AND ($3::text IS NULL OR specialist = $3)"
    " AND ($4::text IS NULL OR strpos(folded(concat_ws(' ', id, correlation_id, on_behalf_of,"
    " array_to_string(labels, ' '))), folded($4)) > 0)"
    " AND ($8::bigint IS NULL OR claimed_at >= $8) AND ($9::bigint IS NULL OR claimed_at < $9)"
    " AND ($10::text IS NULL OR EXISTS (SELECT FROM ops WHERE ops.run_id = runs.id AND " OP_ENDED_AS(
        "$10") "))"
               " AND ($5::bigint IS NULL OR (claimed_at <= $5 AND (claimed_at, id COLLATE \"C\") < ($5, "
               "$6::text)))"
               " ORDER BY claimed_at DESC, id COLLATE \"C\" DESC LIMIT $7");
STATEMENT(find_due, "SELECT org, id FROM runs_due(now_ms(), $1) ORDER BY org");
STATEMENT(find_revoking_orgs, "SELECT orgs_with_revocations($1)");
STATEMENT(find_revoked, "SELECT id FROM runs WHERE state = 'active'"
                        " AND revocation_of(runner_id, manifest_hash) IS NOT NULL");
STATEMENT(read_standing, "SELECT EXISTS (SELECT FROM runners WHERE id = $1 AND registered_at IS NOT NULL),"
                         " revocation_of($1, $2), now_ms()");

static Run run_from_row(Row row) {
    Run run = {0};
    size_t at = 0;
    run.org = row_text(row, at++);
    run.id = row_text(row, at++);
    run.specialist = row_text(row, at++);
    run.manifest_hash = row_hash(row, at++);
    run.policy_hash = row_hash(row, at++);
    run.mode = (SandboxMode)row_enum(row, at++, sandbox_mode_names);
    run.on_behalf_of = row_text(row, at++);
    run.correlation_id = row_text(row, at++);
    run.from_run = row_text(row, at++);
    run.claimed_at = row_int(row, at++);
    run.max_runtime_ms = row_int(row, at++);
    run.manifest_expires_at = row_int(row, at++);
    run.grace_ms = row_int(row, at++);
    run.runner_id = row_text(row, at++);
    run.runner_hash = row_hash(row, at++);
    run.detached = row_bool(row, at++);
    run.seen_at = row_int(row, at++);
    run.state = (RunState)row_enum(row, at++, run_state_names);
    run.reason = row_reason(row, at++);
    run.ended_at = row_int(row, at++);
    run.check_at = row_int(row, at++);
    run.labels = row_texts(row, at++);
    run.cleared_rules = row_texts(row, at++);
    run.op_count = row_int(row, at++);
    run.open_ops = row_int(row, at++);
    run.pending_approvals = row_int(row, at++);
    run.paused_at = row_int(row, at++);
    run.paused_ms = row_int(row, at++);
    run.workspace.version = row_int(row, at++);
    run.workspace.hash = row_hash(row, at++);
    run.workspace.files = row_int(row, at++);
    run.workspace.sensitive_files = row_int(row, at++);
    run.workspace.linked = row_bool(row, at++);
    run.read_at = row_int(row, at++);
    run.revoked = row_text(row, at++);
    run.identity_version = row_int(row, at);
    return run;
}

void runs_lock(Tx *tx, Texts ids, Rows *rows) {
    /* In one order, so that two of these cannot deadlock. */
    Texts sorted = {0};
    for (size_t i = 0; i < ids.count; i++)
        PUSH(tx_arena(tx), &sorted, ids.items[i]);
    texts_sort(sorted);
    tx_queue(tx, &lock_runs, PARAMS(sorted), rows);
}

Runs runs_from_rows(const Rows *rows) {
    Runs runs = {0};
    FOR_EACH_ROW(row, rows) {
        PUSH(rows->arena, &runs, run_from_row(row));
    }
    return runs;
}

Result run_missing(const char *id) {
    return fail(REASON_NOT_FOUND, "There is no run %s.", id);
}

static Result only_run(const Rows *rows, const char *id, Run *run) {
    if (rows->count == 0)
        return run_missing(id);
    *run = run_from_row(rows_at(rows, 0));
    return ok();
}

Result run_find(Tx *tx, const char *id, Run *run) {
    Rows rows;
    TRY(tx_query(tx, &find_run, PARAMS(id), &rows));
    return only_run(&rows, id, run);
}

Result run_get(Db *db, Arena *arena, const char *org, const char *id, Run *run) {
    Rows rows;
    TRY(db_query(db, arena, org, &find_run, PARAMS(id), &rows));
    return only_run(&rows, id, run);
}

void run_insert(Tx *tx, const Run *run, Rows *rows) {
    const WorkspaceHead *head = &run->workspace;
    tx_queue(tx, &insert_run,
             PARAMS(run->id, run->specialist, run->manifest_hash, run->policy_hash,
                    sandbox_mode_names[run->mode], run->on_behalf_of, run->correlation_id, run->from_run,
                    run->claimed_at, run->max_runtime_ms, run->manifest_expires_at, run->grace_ms,
                    run->runner_id, run->runner_hash, run->detached, run->seen_at, run->check_at, run->labels,
                    head->version, head->hash, head->files, head->sensitive_files, head->linked),
             rows);
}

void run_update(Tx *tx, const Run *run) {
    const WorkspaceHead *head = &run->workspace;
    tx_queue(tx, &update_run,
             PARAMS(run->id, run->runner_id, run->runner_hash, run->detached, run->seen_at,
                    run_state_names[run->state], param_reason(run->reason), param_int_or_null(run->ended_at),
                    param_int_or_null(run->check_at), run->labels, run->cleared_rules, run->op_count,
                    run->open_ops, run->pending_approvals, param_int_or_null(run->paused_at), run->paused_ms,
                    head->version, head->hash, head->files, head->sensitive_files, head->linked),
             NULL);
}

bool run_differs_beyond_counts(const Run *before, const Run *after) {
    Run counted;
    memcpy(&counted, before, sizeof counted);
    counted.seen_at = after->seen_at;
    counted.op_count = after->op_count;
    counted.open_ops = after->open_ops;
    return !IDENTICAL(&counted, after);
}

void runs_update_counts(Tx *tx, Runs runs) {
    Param columns[4] = {0};
    for (const Run *run = runs.items; run < runs.items + runs.count; run++)
        columns_add_row(tx_arena(tx), columns, PARAMS(run->id, run->op_count, run->open_ops, run->seen_at));
    tx_queue(tx, &update_counts, (Params){columns, COUNT(columns)}, NULL);
}

Result runs_list(Db *db, Arena *arena, const char *org, const RunFilter *filter, Runs *runs) {
    bool paused = text_equal(filter->state, "paused");
    bool open = paused || text_equal(filter->state, "active");
    Rows rows;
    TRY(db_query(db, arena, org, &list_runs,
                 PARAMS(open ? "active" : filter->state, open ? param_int(paused) : param_text(NULL),
                        filter->specialist, filter->search, param_int_or_null(filter->before_time),
                        filter->before_id, filter->limit, param_int_or_null(filter->since),
                        param_int_or_null(filter->until), filter->ending),
                 &rows));
    FOR_EACH_ROW(row, &rows) {
        PUSH(arena, runs, run_from_row(row));
    }
    return ok();
}

static void add_to_org(Arena *arena, OrgRunsList *list, const char *org, const char *id) {
    if (list->count == 0 || !text_equal(list->items[list->count - 1].org, org))
        PUSH(arena, list, (OrgRuns){.org = org});
    PUSH(arena, &list->items[list->count - 1].ids, id);
}

Result runs_due(Db *db, Arena *arena, int64_t limit, OrgRunsList *due) {
    Rows rows;
    TRY(db_query(db, arena, NULL, &find_due, PARAMS(limit), &rows));
    *due = (OrgRunsList){0};
    FOR_EACH_ROW(row, &rows) {
        add_to_org(arena, due, row_text(row, 0), row_text(row, 1));
    }
    return ok();
}

Result runs_revoked(Db *db, Arena *arena, int64_t since, OrgRunsList *revoked) {
    Rows orgs;
    TRY(db_query(db, arena, NULL, &find_revoking_orgs, PARAMS(since), &orgs));
    *revoked = (OrgRunsList){0};
    FOR_EACH_ROW(org, &orgs) {
        Rows rows;
        TRY(db_query(db, arena, row_text(org, 0), &find_revoked, NO_PARAMS, &rows));
        FOR_EACH_ROW(row, &rows) {
            add_to_org(arena, revoked, row_text(org, 0), row_text(row, 0));
        }
    }
    return ok();
}

Result runner_standing(Tx *tx, const char *runner_id, Hash manifest_hash, RunnerStanding *standing) {
    Rows rows;
    TRY(tx_query(tx, &read_standing, PARAMS(runner_id, manifest_hash), &rows));
    Row row = rows_at(&rows, 0);
    *standing = (RunnerStanding){row_bool(row, 0), row_text(row, 1), row_int(row, 2)};
    return ok();
}

Result runs_still_active(Db *db, Arena *arena, const char *org, Texts ids, Texts *active) {
    STATEMENT(active_runs_among,
              "SELECT id FROM runs WHERE org = current_org() AND id = ANY ($1::text[]) AND ended_at IS NULL");
    return db_texts(db, arena, org, &active_runs_among, PARAMS(ids), active);
}
