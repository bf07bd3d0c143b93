/* What requests take from the gateway's memory budget (base/budget.h), and parsing within it. */
#pragma once

#include "gateway/gateway.h"

/* Whether work was turned away only because there is no room for it now. */
bool failure_is_crowding(Result result);

/* Adds to a claim for work that has not begun. It waits a few seconds at most. */
MUST_USE Result claim_more(MemoryClaim *claim, size_t more);
/* Adds what it takes to parse this JSON, decide on it and store it. */
MUST_USE Result claim_for_json(MemoryClaim *claim, Bytes text);

/* claim_for_json(), and then the parsing, off the loop if there is much. No other task may use the arena. */
MUST_USE Result json_parse_claimed(MemoryClaim *claim, Arena *arena, Bytes text, int depth_max, Json **value);
MUST_USE Result op_parse_claimed(MemoryClaim *claim, Arena *arena, Bytes text, Op *op);
