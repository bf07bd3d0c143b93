#include "lib/store/ops.h"

#include "lib/store/columns.h"
#include "lib/store/endings.h"
#include "lib/store/pieces.h"

const char *const op_part_names[] = {"", "model_call", "agent_start", "agent_end", "upkeep", NULL};

/* The short update is an op's end. */
const Column op_columns[] = {
    {COLUMN(OpRecord, run_id), .written = ON_INSERT},
    {COLUMN(OpRecord, id), .written = ON_INSERT},
    {COLUMN(OpRecord, number), .written = ON_INSERT},
    {NAMED_COLUMN("op", OpRecord, kind), .written = ON_INSERT, .names = op_names},
    {COLUMN(OpRecord, tool), .written = ON_INSERT},
    {COLUMN(OpRecord, part), .written = ON_INSERT | ON_UPDATE, .names = op_part_names},
    {COLUMN(OpRecord, correlation_id), .written = ON_INSERT},
    {COLUMN(OpRecord, parent_id), .written = ON_INSERT},
    {COLUMN(OpRecord, runner_id), .written = ON_INSERT},
    {COLUMN(OpRecord, runner_hash), .written = ON_INSERT},
    {COLUMN(OpRecord, live), .written = ON_INSERT},
    {COLUMN(OpRecord, created_at), .written = ON_INSERT},
    {COLUMN(OpRecord, request_hash), .written = ON_INSERT},
    {COLUMN(OpRecord, salt), .written = ON_INSERT},
    {COLUMN(OpRecord, decision), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, rule_id), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, run_labels), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, cleared_rules), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, reads_sensitive), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, sensitive), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, external), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, workspace_version), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, workspace_view), .written = ON_INSERT | ON_UPDATE, .names = workspace_view_names},
    {COLUMN(OpRecord, workspace_hash), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, approval_id), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, approved), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, approval_comment), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, waited), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, queues), .written = ON_INSERT},
    {COLUMN(OpRecord, session_id), .written = ON_INSERT},
    {COLUMN(OpRecord, behind), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, session_opened), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, session_network), .written = ON_INSERT | ON_UPDATE, .names = network_mode_names},
    {COLUMN(OpRecord, session_programs), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, status), .written = ON_INSERT | ON_UPDATE | ON_SHORT_UPDATE, .names = op_status_names},
    {COLUMN(OpRecord, reason), .written = ON_INSERT | ON_UPDATE | ON_SHORT_UPDATE},
    {COLUMN(OpRecord, attempt), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, attempt_token), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, lease_expires_at), .written = ON_INSERT | ON_UPDATE | ON_SHORT_UPDATE,
     .zero_is_null = true, .assignment = "CASE WHEN ? IS NOT NULL THEN greatest(?, lease_expires_at) END"},
    {COLUMN(OpRecord, cancel_reason), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, started_at), .written = ON_INSERT | ON_UPDATE, .zero_is_null = true},
    {COLUMN(OpRecord, ended_at), .written = ON_INSERT | ON_UPDATE | ON_SHORT_UPDATE, .zero_is_null = true},
    {COLUMN(OpRecord, exit_code), .written = ON_UPDATE | ON_SHORT_UPDATE},
    {COLUMN(OpRecord, http_status), .written = ON_UPDATE | ON_SHORT_UPDATE},
    {COLUMN(OpRecord, input_tokens), .written = ON_UPDATE},
    {COLUMN(OpRecord, output_tokens), .written = ON_UPDATE},
    {COLUMN(OpRecord, waiting_attempt), .written = ON_INSERT | ON_UPDATE},
    {COLUMN(OpRecord, offered), .written = ON_UPDATE},
    {COLUMN(OpRecord, resolution), .written = ON_UPDATE},
    {COLUMN(OpRecord, resolution_comment), .written = ON_UPDATE},
    {COLUMN(OpRecord, resolved_by), .written = ON_UPDATE},
    {COLUMN(OpRecord, resolved_at), .written = ON_UPDATE, .zero_is_null = true},
    {COLUMN(OpRecord, request), .written = ON_INSERT, .on_request = true},
    {COLUMN(OpRecord, result), .written = ON_INSERT | ON_UPDATE | ON_SHORT_UPDATE, .on_request = true,
     .assignment = "coalesce(?, result)"},
    {COLUMN(OpRecord, request_root), .written = ON_INSERT, .on_request = true},
    {COLUMN(OpRecord, pieced_size), .written = ON_INSERT, .on_request = true, .zero_is_null = true},
    {COLUMN(OpRecord, sentence), .written = ON_INSERT, .on_request = true},
    {COLUMN(OpRecord, request_size), .on_request = true},
    {COLUMN(OpRecord, cut_short_at), .on_request = true},
    {0},
};

#define OPEN_IN_RUN " FROM ops WHERE run_id = $1 AND ended_at IS NULL"
/* Whether its run's queue waits for it. An agent's steps do not count, nor the calls that pass a pause. */
#define HOLDS_QUEUE " AND (parent_id IS NULL OR queues) AND workspace_view = 'shared'"
#define QUEUE_MOVES \
    "NOT EXISTS (SELECT" OPEN_IN_RUN " AND status = 'awaiting_approval')" \
    " AND NOT EXISTS (SELECT" OPEN_IN_RUN " AND status = 'running' AND waited" HOLDS_QUEUE ")" \
    " AND NOT EXISTS (SELECT" OPEN_IN_RUN \
    " AND status = 'queued' AND (approved OR (waited AND attempt > 0))" HOLDS_QUEUE ")"

/* LIMIT keeps each look-up a probe of the primary key, whatever the planner believes about the table. */
ROW_STATEMENT(find_ops, op_columns,
              "SELECT found.* FROM unnest($1::text[], $2::text[]) wanted (its_run, its_id), LATERAL"
              " (SELECT {columns} FROM ops WHERE run_id = its_run AND id = its_id LIMIT 1) found");
ROW_STATEMENT(find_op, op_columns, "SELECT {columns} FROM ops WHERE run_id = $1 AND id = $2");
ROW_STATEMENT(find_open, op_columns, "SELECT {columns}" OPEN_IN_RUN " ORDER BY number");
/* A step that arrived during a pause is decided at once only while that lasts, and later with the queue. */
STATEMENT(find_startable,
          "WITH first AS (SELECT DISTINCT ON (session_id) id, behind, waited" OPEN_IN_RUN
          " AND session_id IS NOT NULL ORDER BY session_id, number)"
          " SELECT id" OPEN_IN_RUN
          " AND status = 'queued' AND (approved OR attempt > 0) AND parent_id IS NULL"
          " UNION ALL SELECT id FROM (SELECT id, parent_id" OPEN_IN_RUN
          " AND status = 'queued' AND NOT approved AND attempt = 0"
          " AND (NOT behind OR id IN (SELECT id FROM first WHERE waited)) AND " QUEUE_MOVES
          " ORDER BY number LIMIT 1) oldest WHERE parent_id IS NULL OR id = $2"
          " UNION ALL SELECT id FROM first WHERE behind"
          " AND (NOT waited OR EXISTS (SELECT" OPEN_IN_RUN " AND status = 'awaiting_approval'))");
STATEMENT(test_queue, "SELECT " QUEUE_MOVES);
ROW_STATEMENT(get_op, op_columns,
              "SELECT {columns}, CASE WHEN $3 THEN " OP_REQUEST " END AS request, " OP_REQUEST_SIZE
              " AS request_size,"
              " CASE WHEN $4 THEN result END AS result,"
              " CASE WHEN status = 'awaiting_approval' THEN (SELECT r.manifest_expires_at + r.grace_ms"
              " FROM runs r, approvals a WHERE r.org = ops.org AND r.id = ops.run_id AND a.org = ops.org"
              " AND a.id = ops.approval_id AND r.manifest_expires_at + r.grace_ms < a.expires_at) END"
              " AS cut_short_at FROM ops WHERE run_id = $1 AND id = $2");
WRITE_STATEMENT(insert_op, op_columns, ON_INSERT,
                "INSERT INTO ops ({columns}) SELECT {values} WHERE current_org() <> ''",
                .idle_without_org = true);
WRITE_STATEMENT(insert_ops, op_columns, ON_INSERT, "INSERT INTO ops ({columns}) SELECT {arrays}");
WRITE_STATEMENT(update_op, op_columns, ON_UPDATE,
                "UPDATE ops SET {assignments} WHERE run_id = $1 AND id = $2", .idle_without_org = true);
WRITE_STATEMENT(end_op, op_columns, ON_SHORT_UPDATE,
                "UPDATE ops SET {assignments} WHERE run_id = $1 AND id = $2", .idle_without_org = true);
ROW_SEARCH(list_ops, op_columns,
           "SELECT {columns}, CASE WHEN octet_length(request) <= $6 THEN request END AS request,"
           " " OP_REQUEST_SIZE " AS request_size, sentence"
           " FROM ops WHERE run_id = $1 AND number > 0 AND number > $2"
           " AND (NOT $3 OR ended_at IS NULL) AND ($5::text IS NULL OR " OP_ENDED_AS "$5)"
           " AND (NOT $7 OR decision IS NOT NULL)"
           " AND (NOT $8 OR part IS DISTINCT FROM 'upkeep' OR status <> 'ok')"
           " ORDER BY number LIMIT $4");
ROW_STATEMENT(list_unresolved, op_columns,
              "SELECT {columns} FROM ops WHERE reason = 'outcome_unknown'"
              " AND resolution IS NULL AND (ended_at, run_id, id) > ($1, $2::text, $3::text)"
              " ORDER BY ended_at, run_id, id LIMIT $4");
const Column lease_columns[] = {{COLUMN(Lease, left_ms)}, {COLUMN(Lease, verdict)}, {0}};
/* One row for each lease, in their order. */
ROW_STATEMENT(
    read_leases, lease_columns,
    "SELECT lease_expires_at - now_ms() AS left_ms, CASE WHEN lease_expires_at IS NULL THEN 'lease_lapsed'"
    " ELSE coalesce(cancel_reason, (SELECT 'revoked' FROM runs WHERE id = its_run"
    " AND revocation_of(runner_id, manifest_hash) IS NOT NULL)) END AS verdict"
    " FROM unnest($1::text[], $2::text[], $3::bigint[]) WITH ORDINALITY wanted (its_run, its_id, "
    "its_attempt, place)"
    " LEFT JOIN LATERAL (SELECT lease_expires_at, cancel_reason FROM ops WHERE run_id = its_run AND id = "
    "its_id"
    " AND attempt = its_attempt AND status = 'running' LIMIT 1) found ON true ORDER BY place");
/* It skips a row that is being changed, so it can neither wait for a batch nor deadlock with one. */
STATEMENT(renew_lease,
          "UPDATE ops SET lease_expires_at = now_ms() + $4 WHERE run_id = $1 AND id = $2 AND attempt = $3"
          " AND status = 'running'"
          " AND EXISTS (SELECT FROM ops WHERE run_id = $1 AND id = $2 FOR NO KEY UPDATE SKIP LOCKED)");

bool op_awaits_worker(const OpRecord *op) {
    return op->status == STATUS_RUNNING && op->waiting_attempt == op->attempt;
}

void ops_find(Tx *tx, Texts run_ids, Texts ids, Rows *rows) {
    if (ids.count == 1)
        tx_queue(tx, &find_op, PARAMS(run_ids.items[0], ids.items[0]), rows);
    else
        tx_queue(tx, &find_ops, PARAMS(run_ids, ids), rows);
}

OpRecords ops_from_rows(const Rows *rows) {
    OpRecords ops;
    rows_read(rows, INTO_LIST(&ops));
    return ops;
}

Result ops_open(Tx *tx, const char *run_id, OpRecords *ops) {
    return tx_read(tx, &find_open, PARAMS(run_id), INTO_LIST(ops));
}

Result ops_startable(Db *db, Arena *arena, const char *org, const char *run_id, const char *call_id,
                     Texts *ids) {
    return db_texts(db, arena, org, &find_startable, PARAMS(run_id, call_id), ids);
}

Result ops_queue_moves(Tx *tx, const char *run_id, bool *moves) {
    return tx_read(tx, &test_queue, PARAMS(run_id), INTO(moves));
}

Result ops_requests(Tx *tx, const char *run_id, Texts ids, OpRecords *ops) {
    ROW_STATEMENT(find_requests, op_columns,
                  "SELECT found.* FROM unnest($2::text[]) wanted (its_id), LATERAL"
                  " (SELECT {columns}, " OP_REQUEST " AS request"
                  " FROM ops WHERE run_id = $1 AND id = its_id LIMIT 1) found");
    return tx_read(tx, &find_requests, PARAMS(run_id, ids), INTO_LIST(ops));
}

Result ops_earlier_steps(Db *db, Arena *arena, const char *org, const OpRecord *step, int64_t limit,
                         int64_t request_max, OpRecords *ops) {
    ROW_STATEMENT(list_earlier_steps, op_columns,
                  "SELECT found.* FROM ((SELECT id FROM ops WHERE run_id = $1 AND number > 0 AND number >= $2"
                  " AND number < $3 AND session_opened = $2 AND attempt > 0 ORDER BY number DESC LIMIT $4)"
                  " UNION SELECT unnest($6::text[])) wanted (its_id), LATERAL"
                  " (SELECT {columns}, CASE WHEN octet_length(request) <= $5 THEN request END AS request,"
                  " octet_length(request) AS request_size FROM ops WHERE run_id = $1 AND id = its_id LIMIT 1)"
                  " found ORDER BY number DESC");
    return db_read(
        db, arena, org, &list_earlier_steps,
        PARAMS(step->run_id, step->session_opened, step->number, limit, request_max, step->session_programs),
        INTO_LIST(ops));
}

Result ops_earlier_model_calls(Db *db, Arena *arena, const char *org, const OpRecord *call, int64_t limit,
                               OpRecords *ops) {
    ROW_STATEMENT(list_earlier_calls, op_columns,
                  "SELECT {columns}, pieced_size AS request_size FROM ops WHERE run_id = $1 AND number < $2"
                  " AND request_root IS NOT NULL AND tool = $3 AND http_status BETWEEN 200 AND 299"
                  " AND ($4 OR NOT sensitive) ORDER BY number DESC LIMIT $5");
    return db_read(db, arena, org, &list_earlier_calls,
                   PARAMS(call->run_id, call->number, call->tool, call->sensitive, limit), INTO_LIST(ops));
}

Result op_missing(const char *run_id, const char *id) {
    return fail(REASON_NOT_FOUND, "Run %s has no op %s.", run_id, id);
}

Result op_get(Db *db, Arena *arena, const char *org, const char *run_id, const char *id, int contents,
              OpRecord *op) {
    OpRecord found;
    TRY(db_read(db, arena, org, &get_op,
                PARAMS(run_id, id, (contents & WITH_REQUEST) != 0, (contents & WITH_RESULT) != 0),
                INTO_RECORD(&found)));
    if (!found.id)
        return op_missing(run_id, id);
    *op = found;
    return ok();
}

void ops_insert(Tx *tx, OpRecords ops) {
    for (size_t i = 0; i < ops.count; i++) {
        OpRecord *op = &ops.items[i];
        if (!op->pieces)
            continue;
        pieces_put(tx, op->run_id, op->pieces);
        op->request_root = op->pieces->root;
        op->pieced_size = (int64_t)op->request.size;
        op->request = (Bytes){0};
    }
    if (ops.count == 1) /* arrays would cost PostgreSQL more than the work itself */
        tx_write(tx, &insert_op, NO_PARAMS, ops.items, NULL);
    else
        tx_write_all(tx, &insert_ops, NO_PARAMS, ops.items, ops.count);
}

void op_update(Tx *tx, const OpRecord *before, const OpRecord *op) {
    bool only_ends = op->ended_at && !needs_full_update(op_columns, before, op);
    tx_write(tx, only_ends ? &end_op : &update_op, PARAMS(op->run_id, op->id), op, NULL);
}

Result ops_list(Db *db, Arena *arena, const char *org, const char *run_id, OpFilter filter, OpRecords *ops) {
    return db_read(db, arena, org, &list_ops,
                   PARAMS(run_id, filter.after, filter.open_only, filter.limit, filter.ending,
                          filter.request_max, filter.decided_only, filter.without_upkeep),
                   INTO_LIST(ops));
}

Result ops_unresolved(Db *db, Arena *arena, const char *org, const OpRecord *after, int64_t limit,
                      OpRecords *ops) {
    return db_read(db, arena, org, &list_unresolved, PARAMS(after->ended_at, after->run_id, after->id, limit),
                   INTO_LIST(ops));
}

Result leases_renew(Db *db, const char *org, Lease *leases, size_t count, int64_t lease_ms) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    tx_set_timeout(tx, lease_ms);
    Param arrays[3] = {0};
    for (size_t i = 0; i < count; i++)
        arrays_add_row(arena, arrays, PARAMS(leases[i].run_id, leases[i].op_id, leases[i].attempt));
    LIST(Lease) found;
    TRY(tx_read(tx, &read_leases, (Params){arrays, COUNT(arrays)}, INTO_LIST(&found)));
    Rows *renewed = NEW_ARRAY(arena, Rows, count);
    for (size_t i = 0; i < count; i++) {
        leases[i].verdict = found.items[i].verdict;
        leases[i].left_ms = found.items[i].left_ms;
        if (leases[i].verdict != REASON_LEASE_LAPSED && leases[i].left_ms < lease_ms * 2 / 3)
            tx_queue(tx, &renew_lease, PARAMS(leases[i].run_id, leases[i].op_id, leases[i].attempt, lease_ms),
                     &renewed[i]);
    }
    TRY(tx_commit(tx));
    for (size_t i = 0; i < count; i++)
        if (renewed[i].affected > 0)
            leases[i].left_ms = lease_ms;
    return ok();
}
