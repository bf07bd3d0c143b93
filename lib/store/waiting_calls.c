#include "lib/store/waiting_calls.h"

#include "lib/store/columns.h"

void waiting_call_begin(Tx *tx, const char *run_id, const char *op_id, int64_t until) {
    STATEMENT(begin_wait, "UPDATE ops SET awaited_until = $3 WHERE run_id = $1 AND id = $2");
    tx_queue(tx, &begin_wait, PARAMS(run_id, op_id, until), NULL);
}

Result waiting_call_extend(Db *db, const char *org, const char *run_id, const char *op_id, int64_t lease_ms) {
    STATEMENT(extend_wait,
              "UPDATE ops SET awaited_until = now_ms() + $3 WHERE run_id = $1 AND id = $2"
              " AND EXISTS (SELECT FROM ops WHERE run_id = $1 AND id = $2 FOR NO KEY UPDATE SKIP LOCKED)");
    return db_execute(db, org, &extend_wait, PARAMS(run_id, op_id, lease_ms));
}

Result waiting_call_read(Tx *tx, const char *run_id, const char *op_id, int64_t *until) {
    STATEMENT(read_wait, "SELECT coalesce(awaited_until, 0) FROM ops WHERE run_id = $1 AND id = $2");
    return tx_read(tx, &read_wait, PARAMS(run_id, op_id), INTO(until));
}
