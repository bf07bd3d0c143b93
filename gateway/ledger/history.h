/* Reads the events that make up one op's story. It yields. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/store/ledger.h"

typedef struct {
    Json *events;      /* an array, in ledger order */
    LedgerItems lines; /* the same, as their leaves */
} OpHistory;

/* Of the events up to position `through`, or all for 0. */
MUST_USE Result op_history(Db *db, Arena *arena, const char *org, const char *run_id, const char *op_id,
                           int64_t through, OpHistory *history);
