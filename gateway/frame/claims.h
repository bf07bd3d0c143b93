/* What requests take from the gateway's memory budget (lib/base/budget.h), and parsing within it.
 * Memory is claimed before it is used. A function that claims may yield while it waits for room. */
#pragma once

#include "gateway/frame/gateway.h"

/* Whether work was turned away only because there is no room for it now. */
bool failure_is_crowding(Result result);

/* Adds to a claim for work that has not begun. It waits a few seconds at most. */
MUST_USE Result claim_more(MemoryClaim *claim, size_t more);
/* Adds what a blob takes on its way to or from a client, which may be slow. `size` is -1 if unknown. */
MUST_USE Result claim_for_transfer(const Request *request, int64_t size);
/* Adds what it takes to parse this JSON, decide on it and store it. */
MUST_USE Result claim_for_json(MemoryClaim *claim, Bytes text);

/* The same two for a worker's report, whose op has run: it goes before new work, one that is larger than any
 * claim takes the largest, and the only failure is overloaded, after which a worker sends it again. */
MUST_USE Result claim_more_for_report(MemoryClaim *claim, size_t more);
MUST_USE Result claim_for_report_json(MemoryClaim *claim, Bytes result, Bytes outputs);

/* claim_for_json(), and then the parsing, off the loop if there is much. No other task may use the arena. */
MUST_USE Result json_parse_claimed(MemoryClaim *claim, Arena *arena, Bytes text, int depth_max, Json **value);
/* The same for a tree that is only looked at. The claim then has what the arena has gained. */
MUST_USE Result json_parse_to_read(MemoryClaim *claim, Arena *arena, Bytes text, const Json **value);
/* For a stored op, whose text is not in the claim yet. */
MUST_USE Result op_parse_claimed(MemoryClaim *claim, Arena *arena, Bytes text, Op *op);
