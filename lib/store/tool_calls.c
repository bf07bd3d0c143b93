#include "lib/store/tool_calls.h"

#include "lib/store/columns.h"

Result tool_turn_take(Db *db, const char *org, const TurnRequest *request, int64_t *wait_ms) {
    STATEMENT(take_tool_turn, "SELECT take_tool_turn($1, $2, $3, $4)");
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    Rows rows;
    tx_set(tx, "synchronous_commit", "off");
    tx_queue(tx, &take_tool_turn,
             PARAMS(request->name, request->calls, request->per_ms, request->patience_ms), &rows);
    TRY(tx_commit(tx));
    rows_read(&rows, INTO(wait_ms));
    return ok();
}

#define THE_KEY "held.org = current_org() AND held.tool = $1 AND held.key_hash = $2"
/* As a join, a plan that was made for a small org could read all of a large one's ops. */
#define ITS_OP "FROM ops WHERE run_id = held.run_id AND id = held.op_id LIMIT 1"

static KeyState state_of(const KeyClaim *claim, const KeyHolder *holder, const char *status,
                         const char *resolution) {
    if (text_equal(holder->run_id, claim->run_id) && text_equal(holder->op_id, claim->op_id))
        return KEY_OURS;
    if (text_equal(status, "running") || text_equal(resolution, "did_not_happen"))
        return KEY_BUSY;
    return text_equal(status, "ok") || text_equal(resolution, "happened") ? KEY_SPENT : KEY_UNRESOLVED;
}

Result idempotency_claim(Db *db, Arena *arena, const char *org, const KeyClaim *claim, KeyHolder *holder) {
    STATEMENT(free_resolved_key, "DELETE FROM idempotency_keys held WHERE " THE_KEY
                                 " AND (SELECT resolution " ITS_OP ") = 'did_not_happen'");
    STATEMENT(claim_key, "INSERT INTO idempotency_keys (tool, key_hash, input_hash, run_id, op_id) "
                         "VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING");
    /* An op that failed as revoked was carried out, and only its result withheld. */
    STATEMENT(
        read_key_holder,
        "SELECT held.input_hash, held.run_id, held.op_id, "
        "CASE WHEN ops.status = 'failed' AND ops.reason = 'revoked' THEN 'ok' ELSE ops.status END, "
        "ops.resolution, "
        "CASE ops.status WHEN 'ok' THEN ops.result END, "
        "(SELECT specialist FROM runs WHERE org = held.org AND id = held.run_id), "
        "(SELECT person FROM runs WHERE org = held.org AND id = held.run_id), "
        "(SELECT on_behalf_of FROM runs WHERE org = held.org AND id = held.run_id AND predates_binding), "
        "COALESCE((SELECT times FROM refused_writes "
        "WHERE org = held.org AND tool = held.tool AND input_hash = held.input_hash), 0) "
        "FROM idempotency_keys held, LATERAL (SELECT * " ITS_OP ") ops WHERE " THE_KEY);
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    Rows rows;
    tx_queue(tx, &free_resolved_key, PARAMS(claim->tool, claim->key_hash), NULL);
    tx_queue(tx, &claim_key,
             PARAMS(claim->tool, claim->key_hash, claim->input_hash, claim->run_id, claim->op_id), NULL);
    tx_queue(tx, &read_key_holder, PARAMS(claim->tool, claim->key_hash), &rows);
    TRY(tx_commit(tx));
    Hash input_hash;
    const char *status, *resolution;
    rows_read(&rows,
              INTO(&input_hash, &holder->run_id, &holder->op_id, &status, &resolution, &holder->result_line,
                   &holder->specialist, &holder->person, &holder->earlier_name, &holder->refusals));
    holder->same_input = hash_equal(input_hash, claim->input_hash);
    holder->state = rows.count ? state_of(claim, holder, status, resolution) : KEY_BUSY;
    return ok();
}

Result idempotency_release(Db *db, const char *org, const KeyClaim *claim, bool refused) {
    STATEMENT(release_key,
              "WITH freed AS (DELETE FROM idempotency_keys WHERE org = current_org() AND tool = $1 "
              "AND key_hash = $2 AND run_id = $3 AND op_id = $4 RETURNING tool, input_hash) "
              "INSERT INTO refused_writes AS known (tool, input_hash) SELECT * FROM freed WHERE $5 "
              "ON CONFLICT (org, tool, input_hash) DO UPDATE SET times = known.times + 1");
    return db_execute(db, org, &release_key,
                      PARAMS(claim->tool, claim->key_hash, claim->run_id, claim->op_id, refused));
}
