#include "lib/store/model_tokens.h"

#include "lib/store/columns.h"

#define ITS_CHAIN "coalesce((SELECT first_run FROM run_chains WHERE run_id = $1), $1)"

Result model_budget_lock(Tx *tx, const char *run_id, const char *op_id, ModelBudget *budget) {
    STATEMENT(lock_model_budget,
              "INSERT INTO model_budgets AS old (first_run, charged) VALUES (" ITS_CHAIN ", 0)"
              " ON CONFLICT (org, first_run) DO UPDATE SET charged = old.charged");
    STATEMENT(
        read_model_budget,
        "SELECT charged::bigint, (SELECT coalesce(sum(charged), 0)::bigint FROM model_calls call"
        " WHERE first_run = budget.first_run AND NOT settled"
        " AND (SELECT status FROM ops WHERE run_id = call.run_id AND id = call.op_id LIMIT 1) = 'running'),"
        " EXISTS (SELECT FROM model_calls WHERE run_id = $1 AND op_id = $2)"
        " FROM model_budgets budget WHERE first_run = " ITS_CHAIN);
    tx_queue(tx, &lock_model_budget, PARAMS(run_id), NULL);
    return tx_read(tx, &read_model_budget, PARAMS(run_id, op_id),
                   INTO(&budget->charged, &budget->pending, &budget->has_call));
}

void model_tokens_reserve(Tx *tx, const char *run_id, const char *op_id, int64_t tokens) {
    STATEMENT(reserve_model_tokens,
              "WITH call AS (INSERT INTO model_calls (run_id, op_id, first_run, charged)"
              " VALUES ($1, $2, " ITS_CHAIN ", $3::bigint))"
              " UPDATE model_budgets SET charged = charged + $3::bigint WHERE first_run = " ITS_CHAIN);
    tx_queue(tx, &reserve_model_tokens, PARAMS(run_id, op_id, tokens), NULL);
}

Result model_tokens_settle(Db *db, const char *org, const char *run_id, const char *op_id,
                           ModelTokens tokens) {
    /* The subquery sees the call as it was before this statement. */
    STATEMENT(
        settle_model_tokens,
        "WITH call AS (UPDATE model_calls SET settled = true, input_tokens = $3::bigint,"
        " output_tokens = $4::bigint, charged = $5::bigint WHERE run_id = $1 AND op_id = $2 AND NOT settled"
        " RETURNING first_run) UPDATE model_budgets SET charged = charged + $5::bigint"
        " - (SELECT charged FROM model_calls WHERE run_id = $1 AND op_id = $2)"
        " WHERE first_run = (SELECT first_run FROM call)");
    return db_execute(db, org, &settle_model_tokens,
                      PARAMS(run_id, op_id, tokens.input, tokens.output, tokens.charged));
}

Result model_tokens_of_run(Db *db, Arena *arena, const char *org, const char *run_id, ModelTokens *own,
                           int64_t *chain) {
    STATEMENT(sum_model_tokens,
              "SELECT sum(input_tokens)::bigint, sum(output_tokens)::bigint, sum(charged)::bigint,"
              " (SELECT charged::bigint FROM model_budgets WHERE first_run = " ITS_CHAIN ")"
              " FROM model_calls WHERE run_id = $1");
    return db_read(db, arena, org, &sum_model_tokens, PARAMS(run_id),
                   INTO(&own->input, &own->output, &own->charged, chain));
}
