/* A model call as a person reads it: which model, and what it is sent that it has not been sent before. A
 * part counts as sent before only if an earlier call of the run, which the provider accepted, held the very
 * same. */
#pragma once

#include "gateway/ops/access.h"

/* As readable_claimed(), for the decoded request of a record whose part is PART_MODEL_CALL. *readable stays
 * NULL if its body is no JSON object. It waits for the database. */
MUST_USE Result model_call_readable(const Request *request, Arena *arena, const char *org,
                                    const OpRecord *record, const Op *op, Json **readable);
