#include "lib/store/ops.h"

#include "lib/store/endings.h"

#include <string.h>

#define INSERTED_COLUMNS \
    "run_id, id, number, op, tool, correlation_id, parent_id, runner_id, runner_hash, live, created_at," \
    " request_hash, salt, decision, rule_id, run_labels, cleared_rules, reads_sensitive, sensitive, " \
    "external," \
    " workspace_version, workspace_hash, approval_id, approved, approval_comment, waited, status, reason," \
    " attempt, attempt_token, lease_expires_at, cancel_reason, started_at, ended_at, waiting_attempt"
#define OP_COLUMNS \
    INSERTED_COLUMNS \
    ", resolution, resolution_comment, resolved_by, resolved_at, offered, exit_code, http_status"
enum { INSERTED_WIDTH = 35, OP_WIDTH = 42 };

#define OPEN_IN_RUN " FROM ops WHERE run_id = $1 AND ended_at IS NULL"
#define QUEUE_MOVES \
    "NOT EXISTS (SELECT" OPEN_IN_RUN " AND status = 'awaiting_approval')" \
    " AND NOT EXISTS (SELECT" OPEN_IN_RUN " AND status = 'running' AND waited AND parent_id IS NULL)" \
    " AND NOT EXISTS (SELECT" OPEN_IN_RUN \
    " AND status = 'queued' AND (approved OR (waited AND attempt > 0)))"

/* LIMIT keeps each look-up a probe of the primary key, whatever the planner believes about the table. */
STATEMENT(find_ops, "SELECT found.* FROM unnest($1::text[], $2::text[]) wanted (its_run, its_id), LATERAL"
                    " (SELECT " OP_COLUMNS " FROM ops WHERE run_id = its_run AND id = its_id LIMIT 1) found");
STATEMENT(find_open, "SELECT " OP_COLUMNS OPEN_IN_RUN " ORDER BY number");
STATEMENT(find_startable, "SELECT id" OPEN_IN_RUN " AND status = 'queued' AND (approved OR attempt > 0)"
                          " AND parent_id IS NULL"
                          " UNION ALL (SELECT id" OPEN_IN_RUN " AND status = 'queued' AND NOT approved"
                          " AND attempt = 0 AND " QUEUE_MOVES " ORDER BY number LIMIT 1)");
STATEMENT(test_queue, "SELECT " QUEUE_MOVES);
STATEMENT(get_op, "SELECT " OP_COLUMNS ", CASE WHEN $3 THEN request END, CASE WHEN $4 THEN result END,"
                  " CASE WHEN status = 'awaiting_approval' THEN (SELECT r.manifest_expires_at + r.grace_ms"
                  " FROM runs r, approvals a WHERE r.org = ops.org AND r.id = ops.run_id AND a.org = ops.org"
                  " AND a.id = ops.approval_id AND r.manifest_expires_at + r.grace_ms < a.expires_at) END"
                  " FROM ops WHERE run_id = $1 AND id = $2");
STATEMENT(insert_op, "INSERT INTO ops (" INSERTED_COLUMNS
                     ", request, result) VALUES ($1, $2::text, $3, $4, $5, $6, $7, $8,"
                     " $9, $10, $11, $12, $13, $14::text, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, "
                     "$25, $26, $27::text, $28, $29, $30, $31,"
                     " $32, $33, $34, $35, $36, $37)");
STATEMENT(
    insert_ops,
    "INSERT INTO ops (" INSERTED_COLUMNS ", request, result)"
    " SELECT run_id, id, number, op, tool, correlation_id, parent_id, runner_id, runner_hash, live,"
    " created_at, request_hash, salt, decision, rule_id, run_labels::text[], cleared_rules::text[],"
    " reads_sensitive, sensitive, external, workspace_version, workspace_hash, approval_id, approved,"
    " approval_comment, waited, status, reason, attempt, attempt_token, lease_expires_at, cancel_reason,"
    " started_at, ended_at, waiting_attempt, request, result"
    " FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::text[],"
    " $8::text[], $9::bytea[], $10::boolean[], $11::bigint[], $12::bytea[], $13::bytea[], $14::text[],"
    " $15::text[], $16::text[], $17::text[], $18::boolean[], $19::boolean[], $20::boolean[],"
    " $21::bigint[], $22::bytea[], $23::text[], $24::boolean[], $25::text[], $26::boolean[], $27::text[],"
    " $28::text[], $29::bigint[], $30::text[], $31::bigint[], $32::text[], $33::bigint[], $34::bigint[],"
    " $35::bigint[], $36::bytea[], $37::bytea[]) given (" INSERTED_COLUMNS ", request, result)");
STATEMENT(
    update_op,
    "UPDATE ops SET result = coalesce($3, result), decision = $4::text, rule_id = $5, run_labels = $6,"
    " cleared_rules = $7, reads_sensitive = $8, sensitive = $9, external = $10, workspace_version = $11,"
    " workspace_hash = $12, approval_id = $13, approved = $14, approval_comment = $15, waited = $16,"
    " status = $17::text, reason = $18, attempt = $19, attempt_token = $20,"
    " lease_expires_at = CASE WHEN $21::bigint IS NOT NULL THEN greatest($21, lease_expires_at) END,"
    " cancel_reason = $22, started_at = $23, ended_at = $24, resolution = $25, resolution_comment = $26,"
    " resolved_by = $27, resolved_at = $28, waiting_attempt = $29, offered = $30, exit_code = $31,"
    " http_status = $32 WHERE run_id = $1 AND id = $2");
STATEMENT(
    end_op,
    "UPDATE ops SET result = $3, status = $4::text, reason = $5, ended_at = $6, lease_expires_at = NULL,"
    " exit_code = $7, http_status = $8 WHERE run_id = $1 AND id = $2");
SEARCH_STATEMENT(list_ops,
                 "SELECT " OP_COLUMNS ", CASE WHEN octet_length(request) <= $6 THEN request END,"
                 " octet_length(request)::bigint FROM ops WHERE run_id = $1 AND number > 0 AND number > $2"
                 " AND (NOT $3 OR ended_at IS NULL) AND ($5::text IS NULL OR " OP_ENDED_AS(
                     "$5") ")"
                           " ORDER BY number LIMIT $4");
STATEMENT(list_unresolved, "SELECT " OP_COLUMNS " FROM ops WHERE reason = 'outcome_unknown'"
                           " AND resolution IS NULL AND (ended_at, run_id, id) > ($1, $2::text, $3::text)"
                           " ORDER BY ended_at, run_id, id LIMIT $4");
STATEMENT(read_leases,
          "SELECT place, lease_expires_at - now_ms(), coalesce(cancel_reason,"
          " (SELECT 'revoked' FROM runs WHERE id = its_run"
          " AND revocation_of(runner_id, manifest_hash) IS NOT NULL))"
          " FROM unnest($1::text[], $2::text[], $3::bigint[]) WITH ORDINALITY"
          " wanted (its_run, its_id, its_attempt, place), LATERAL (SELECT lease_expires_at, cancel_reason"
          " FROM ops WHERE run_id = its_run AND id = its_id AND attempt = its_attempt AND status = 'running'"
          " LIMIT 1) found");
/* It skips a row that is being changed, so it can neither wait for a batch nor deadlock with one. */
STATEMENT(renew_lease,
          "UPDATE ops SET lease_expires_at = now_ms() + $4 WHERE run_id = $1 AND id = $2 AND attempt = $3"
          " AND status = 'running'"
          " AND EXISTS (SELECT FROM ops WHERE run_id = $1 AND id = $2 FOR NO KEY UPDATE SKIP LOCKED)");

static OpRecord op_from_row(Row row) {
    OpRecord op = {0};
    size_t at = 0;
    op.run_id = row_text(row, at++);
    op.id = row_text(row, at++);
    op.number = row_int(row, at++);
    op.kind = (OpKind)row_enum(row, at++, op_names);
    op.tool = row_text(row, at++);
    op.correlation_id = row_text(row, at++);
    op.parent_id = row_text(row, at++);
    op.runner_id = row_text(row, at++);
    op.runner_hash = row_hash(row, at++);
    op.live = row_bool(row, at++);
    op.created_at = row_int(row, at++);
    op.request_hash = row_hash(row, at++);
    op.salt = row_bytes(row, at++);
    op.decision = row_text(row, at++);
    op.rule_id = row_text(row, at++);
    op.run_labels = row_texts(row, at++);
    op.cleared_rules = row_texts(row, at++);
    op.reads_sensitive = row_bool(row, at++);
    op.sensitive = row_bool(row, at++);
    op.external = row_bool(row, at++);
    op.workspace_version = row_int(row, at++);
    op.workspace_hash = row_hash(row, at++);
    op.approval_id = row_text(row, at++);
    op.approved = row_bool(row, at++);
    op.approval_comment = row_text(row, at++);
    op.waited = row_bool(row, at++);
    op.status = (OpStatus)row_enum(row, at++, op_status_names);
    op.reason = row_reason(row, at++);
    op.attempt = row_int(row, at++);
    op.attempt_token = row_text(row, at++);
    op.lease_expires_at = row_int(row, at++);
    op.cancel_reason = row_reason(row, at++);
    op.started_at = row_int(row, at++);
    op.ended_at = row_int(row, at++);
    op.waiting_attempt = row_int(row, at++);
    op.resolution = row_text(row, at++);
    op.resolution_comment = row_text(row, at++);
    op.resolved_by = row_text(row, at++);
    op.resolved_at = row_int(row, at++);
    op.offered = row_bool(row, at++);
    op.exit_code = row_int(row, at++);
    op.http_status = row_int(row, at);
    return op;
}

bool op_awaits_worker(const OpRecord *op) {
    return op->status == STATUS_RUNNING && op->waiting_attempt == op->attempt;
}

void ops_find(Tx *tx, Texts run_ids, Texts ids, Rows *rows) {
    tx_queue(tx, &find_ops, PARAMS(run_ids, ids), rows);
}

OpRecords ops_from_rows(const Rows *rows) {
    OpRecords ops = {0};
    FOR_EACH_ROW(row, rows) {
        PUSH(rows->arena, &ops, op_from_row(row));
    }
    return ops;
}

Result ops_open(Tx *tx, const char *run_id, OpRecords *ops) {
    Rows rows;
    TRY(tx_query(tx, &find_open, PARAMS(run_id), &rows));
    *ops = ops_from_rows(&rows);
    return ok();
}

Result ops_startable(Db *db, Arena *arena, const char *org, const char *run_id, Texts *ids) {
    return db_texts(db, arena, org, &find_startable, PARAMS(run_id), ids);
}

Result ops_queue_moves(Tx *tx, const char *run_id, bool *moves) {
    Rows rows;
    TRY(tx_query(tx, &test_queue, PARAMS(run_id), &rows));
    *moves = row_bool(rows_at(&rows, 0), 0);
    return ok();
}

Result op_missing(const char *run_id, const char *id) {
    return fail(REASON_NOT_FOUND, "Run %s has no op %s.", run_id, id);
}

Result op_get(Db *db, Arena *arena, const char *org, const char *run_id, const char *id, int contents,
              OpRecord *op) {
    Rows rows;
    TRY(db_query(db, arena, org, &get_op,
                 PARAMS(run_id, id, (contents & WITH_REQUEST) != 0, (contents & WITH_RESULT) != 0), &rows));
    if (rows.count == 0)
        return op_missing(run_id, id);
    Row row = rows_at(&rows, 0);
    *op = op_from_row(row);
    op->request = row_bytes(row, OP_WIDTH);
    op->result = row_bytes(row, OP_WIDTH + 1);
    op->cut_short_at = row_int(row, OP_WIDTH + 2);
    return ok();
}

void ops_insert(Tx *tx, OpRecords ops) {
    if (ops.count == 0)
        return;
    Param columns[INSERTED_WIDTH + 2] = {0};
    for (const OpRecord *op = ops.items; op < ops.items + ops.count; op++) {
        Params request = PARAMS(op->run_id, op->id, op->number, op->kind ? op_names[op->kind] : NULL,
                                op->tool, op->correlation_id, op->parent_id, op->runner_id, op->runner_hash,
                                op->live, op->created_at, op->request_hash, op->salt);
        Params course = PARAMS(op->decision, op->rule_id, op->run_labels, op->cleared_rules,
                               op->reads_sensitive, op->sensitive, op->external, op->workspace_version,
                               op->workspace_hash, op->approval_id, op->approved, op->approval_comment,
                               op->waited, op_status_names[op->status], param_reason(op->reason), op->attempt,
                               op->attempt_token, param_int_or_null(op->lease_expires_at),
                               param_reason(op->cancel_reason), param_int_or_null(op->started_at),
                               param_int_or_null(op->ended_at), op->waiting_attempt, op->request, op->result);
        columns_add_row(tx_outgoing(tx), columns, request);
        columns_add_row(tx_outgoing(tx), columns + request.count, course);
    }
    bool alone = columns_unwrap_row(columns, COUNT(columns));
    tx_queue(tx, alone ? &insert_op : &insert_ops, (Params){columns, COUNT(columns)}, NULL);
}

static bool only_ended(const OpRecord *before, const OpRecord *after) {
    OpRecord ended;
    memcpy(&ended, before, sizeof ended);
    ended.result = after->result;
    ended.status = after->status;
    ended.reason = after->reason;
    ended.ended_at = after->ended_at;
    ended.exit_code = after->exit_code;
    ended.http_status = after->http_status;
    ended.lease_expires_at = 0;
    return after->ended_at && after->result.data && IDENTICAL(&ended, after);
}

void op_update(Tx *tx, const OpRecord *before, const OpRecord *op) {
    if (only_ended(before, op)) {
        tx_queue(tx, &end_op,
                 PARAMS(op->run_id, op->id, op->result, op_status_names[op->status], param_reason(op->reason),
                        op->ended_at, op->exit_code, op->http_status),
                 NULL);
        return;
    }
    tx_queue(tx, &update_op,
             PARAMS(op->run_id, op->id, op->result, op->decision, op->rule_id, op->run_labels,
                    op->cleared_rules, op->reads_sensitive, op->sensitive, op->external,
                    op->workspace_version, op->workspace_hash, op->approval_id, op->approved,
                    op->approval_comment, op->waited, op_status_names[op->status], param_reason(op->reason),
                    op->attempt, op->attempt_token, param_int_or_null(op->lease_expires_at),
                    param_reason(op->cancel_reason), param_int_or_null(op->started_at),
                    param_int_or_null(op->ended_at), op->resolution, op->resolution_comment, op->resolved_by,
                    param_int_or_null(op->resolved_at), op->waiting_attempt, op->offered, op->exit_code,
                    op->http_status),
             NULL);
}

Result ops_list(Db *db, Arena *arena, const char *org, const char *run_id, OpFilter filter, OpRecords *ops) {
    Rows rows;
    TRY(db_query(
        db, arena, org, &list_ops,
        PARAMS(run_id, filter.after, filter.open_only, filter.limit, filter.ending, filter.request_max),
        &rows));
    *ops = ops_from_rows(&rows);
    for (size_t i = 0; i < ops->count; i++) {
        ops->items[i].request = row_bytes(rows_at(&rows, i), OP_WIDTH);
        ops->items[i].request_size = row_int(rows_at(&rows, i), OP_WIDTH + 1);
    }
    return ok();
}

Result ops_unresolved(Db *db, Arena *arena, const char *org, const OpRecord *after, int64_t limit,
                      OpRecords *ops) {
    Rows rows;
    TRY(db_query(db, arena, org, &list_unresolved, PARAMS(after->ended_at, after->run_id, after->id, limit),
                 &rows));
    *ops = ops_from_rows(&rows);
    return ok();
}

static Result read_verdicts(Tx *tx, Lease *leases, size_t count) {
    Column run_ids = {0}, op_ids = {0}, attempts = {0};
    for (Lease *lease = leases; lease < leases + count; lease++) {
        COLUMN_ADD(tx_arena(tx), &run_ids, lease->run_id);
        COLUMN_ADD(tx_arena(tx), &op_ids, lease->op_id);
        COLUMN_ADD(tx_arena(tx), &attempts, lease->attempt);
        lease->verdict = REASON_LEASE_LAPSED;
        lease->left_ms = 0;
    }
    Rows rows;
    TRY(tx_query(tx, &read_leases, PARAMS(run_ids, op_ids, attempts), &rows));
    FOR_EACH_ROW(row, &rows) {
        Lease *lease = &leases[row_int(row, 0) - 1];
        lease->left_ms = row_int(row, 1);
        lease->verdict = row_reason(row, 2);
    }
    return ok();
}

Result leases_renew(Db *db, const char *org, Lease *leases, size_t count, int64_t lease_ms) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    tx_set_timeout(tx, lease_ms);
    TRY(read_verdicts(tx, leases, count));
    Rows *renewed = NEW_ARRAY(arena, Rows, count);
    for (size_t i = 0; i < count; i++)
        if (leases[i].verdict != REASON_LEASE_LAPSED && leases[i].left_ms < lease_ms * 2 / 3)
            tx_queue(tx, &renew_lease, PARAMS(leases[i].run_id, leases[i].op_id, leases[i].attempt, lease_ms),
                     &renewed[i]);
    TRY(tx_commit(tx));
    for (size_t i = 0; i < count; i++)
        if (renewed[i].affected > 0)
            leases[i].left_ms = lease_ms;
    return ok();
}
