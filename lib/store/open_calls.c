#include "lib/store/open_calls.h"

#include "lib/base/clock.h"

#define JOINABLE_MS (7 * DAY_MS)
#define KEPT_MS (90 * DAY_MS)

#define CALLS_OF_AGENT \
    "SELECT c.op_id, c.run_id, c.request_hash, r.labels, c.call_id, c.holder_run, h.runner_id," \
    " CASE WHEN h.state = 'active' AND NOT h.detached THEN h.seen_at END FROM open_calls c" \
    " JOIN runs r ON (r.org, r.id) = (c.org, c.run_id) JOIN runs h ON (h.org, h.id) = (c.org, c.holder_run)" \
    " WHERE r.specialist = $1 AND r.on_behalf_of IS NOT DISTINCT FROM $2" \
    " AND r.correlation_id IS NOT DISTINCT FROM $3"

SEARCH_STATEMENT(find_open_call, CALLS_OF_AGENT " AND (c.op_id = $4 OR c.call_id = $4) LIMIT 1");
/* A program's request means the same only on the same files. */
SEARCH_STATEMENT(find_twin_call, CALLS_OF_AGENT
                 " AND c.request_hash = $4 AND h.runner_id <> $5"
                 " AND (h.state <> 'active' OR h.detached OR h.seen_at <= $6)"
                 " AND EXISTS (SELECT FROM ops o WHERE (o.org, o.run_id, o.id) = (c.org, c.run_id, c.op_id)"
                 " AND o.request_hash = $4 AND (o.op <> 'exec_argv' OR o.workspace_hash = $7)"
                 " AND CASE WHEN o.ended_at IS NULL THEN o.external OR o.approval_id IS NOT NULL"
                 " ELSE o.external AND o.attempt > 0 AND o.ended_at > now_ms() - $8 END)"
                 " ORDER BY 8 NULLS FIRST, c.opened_at LIMIT 1");
/* A call that its run turned away is opened again in the runner's next. */
STATEMENT(insert_open_call,
          "INSERT INTO open_calls AS old (op_id, run_id, request_hash, call_id, holder_run)"
          " VALUES ($1, $2, $3, $1, $2) ON CONFLICT (org, op_id) DO UPDATE SET run_id = $2, holder_run = $2"
          " WHERE old.request_hash = $3 AND old.holder_run = old.run_id"
          " AND (SELECT runner_id FROM runs WHERE id = old.holder_run) = $4");
STATEMENT(prune_open_calls, "DELETE FROM open_calls WHERE op_id = ANY (ARRAY(SELECT op_id FROM open_calls"
                            " WHERE opened_at < $1 ORDER BY opened_at LIMIT 8 FOR UPDATE SKIP LOCKED))");
STATEMENT(take_open_call,
          "UPDATE open_calls SET call_id = $3, holder_run = $4 WHERE op_id = $1 AND holder_run = $2");
STATEMENT(delete_open_call, "DELETE FROM open_calls c WHERE op_id = $1"
                            " AND (SELECT runner_id FROM runs WHERE id = c.holder_run) = $2");

static Result find(Tx *tx, const Statement *statement, Params params, OpenCall *call) {
    Rows rows;
    TRY(tx_query(tx, statement, params, &rows));
    *call = (OpenCall){0};
    FOR_EACH_ROW(row, &rows) {
        *call = (OpenCall){.op_id = row_text(row, 0),
                           .run_id = row_text(row, 1),
                           .request_hash = row_hash(row, 2),
                           .labels = row_texts(row, 3),
                           .call_id = row_text(row, 4),
                           .holder_run = row_text(row, 5),
                           .holder_runner = row_text(row, 6),
                           .holder_seen_at = row_int(row, 7)};
    }
    return ok();
}

Result open_call_find(Tx *tx, const Run *run, const char *id, OpenCall *call) {
    return find(tx, &find_open_call, PARAMS(run->specialist, run->on_behalf_of, run->correlation_id, id),
                call);
}

Result open_call_find_twin(Tx *tx, const Run *run, Hash request_hash, int64_t unseen_since, OpenCall *call) {
    return find(tx, &find_twin_call,
                PARAMS(run->specialist, run->on_behalf_of, run->correlation_id, request_hash, run->runner_id,
                       unseen_since, run->workspace.hash, JOINABLE_MS),
                call);
}

void open_call_insert(Tx *tx, const Run *run, const char *op_id, Hash request_hash) {
    tx_queue(tx, &prune_open_calls, PARAMS(run->read_at - KEPT_MS), NULL);
    tx_queue(tx, &insert_open_call, PARAMS(op_id, run->id, request_hash, run->runner_id), NULL);
}

Result open_call_take(Tx *tx, const OpenCall *call, const Run *run, const char *call_id, bool *taken) {
    Rows rows;
    TRY(tx_query(tx, &take_open_call, PARAMS(call->op_id, call->holder_run, call_id, run->id), &rows));
    *taken = rows.affected > 0;
    return ok();
}

Result open_call_delete(Db *db, Arena *arena, const char *org, const char *runner_id, const char *op_id) {
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    tx_queue(tx, &delete_open_call, PARAMS(op_id, runner_id), NULL);
    return tx_commit(tx);
}
