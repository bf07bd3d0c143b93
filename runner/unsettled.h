/* The ops that an agent has been told are pending, until it has been given their results. A repeat of one, by
 * its id or by its request, is the same op. */
#pragma once

#include "lib/base/map.h"
#include "runner/ops.h"

/* Zeroed is empty. */
typedef struct {
    Map *by_id;
    Map *by_request;
} Unsettled;

/* op_submit(), but a repeat joins its op, also in an earlier run. `op` is the line decoded; NULL if it is no
 * op.
 */
Json *unsettled_submit(Unsettled *unsettled, Run *run, Arena *arena, const Submission *submission,
                       const Op *op);
/* Notes an op whose line was pending. */
void unsettled_add(Unsettled *unsettled, const Op *op, const Json *result);
bool unsettled_any(const Unsettled *unsettled);
/* Says on stderr what has become of each. False if any is still open, or cannot be asked about. */
bool unsettled_report(const Unsettled *unsettled, Runner *runner);
void unsettled_free(Unsettled *unsettled);
