/* From a worker's report to the Outcome that the pipeline commits. */
#pragma once

#include "gateway/dispatch/dispatch.h"

/* Checks the report's evidence, and only then reads its pack from `body` and stores it. A report or pack that
 * does not hold gives an outcome of evidence_invalid with nothing else; the result is a failure only if the
 * connection or the database was, or there is no room in the request's claim. */
MUST_USE Result outcome_from_report(const Request *request, Arena *arena, const Presented *presented,
                                    const Parcel *report, ParcelReader *body, Outcome *outcome);
