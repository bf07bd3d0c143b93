/* What the model calls of each chain of runs are charged. A call is charged its reservation until it is
 * settled, which happens once at most. What returns a Result may yield. */
#pragma once

#include "lib/store/db.h"

typedef struct {
    int64_t charged; /* to the whole chain */
    int64_t pending; /* the part of that which is reserved by calls that still run */
    bool has_call;   /* this op has reserved before */
} ModelBudget;

/* Locks the budget of the run's chain until the transaction ends. */
MUST_USE Result model_budget_lock(Tx *tx, const char *run_id, const char *op_id, ModelBudget *budget);
/* Under that lock. */
void model_tokens_reserve(Tx *tx, const char *run_id, const char *op_id, int64_t tokens);

typedef struct {
    int64_t input;
    int64_t output;
    int64_t charged;
} ModelTokens;

MUST_USE Result model_tokens_settle(Db *db, const char *org, const char *run_id, const char *op_id,
                                    ModelTokens tokens);
/* The sums of one run's calls, and what its whole chain is charged. */
MUST_USE Result model_tokens_of_run(Db *db, Arena *arena, const char *org, const char *run_id,
                                    ModelTokens *own, int64_t *chain);
