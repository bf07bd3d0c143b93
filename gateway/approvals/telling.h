/* What a person is shown of an op beyond its record: its request in words, and what became of its files. Each
 * of these waits for the database. */
#pragma once

#include "gateway/approvals/readable.h"
#include "gateway/ops/access.h"

/* Requests up to this size are worth reading with a page of ops; see OpFilter. */
#define TOLD_WITH_PAGE_MAX (4 * KIB)

/* What readable_request() makes. */
extern const Shape readable_shape;

/* readable_request() within the request's claim, and off the loop if the op's `size` or what it sends is
 * large. No other task may use the arena. */
MUST_USE Result readable_claimed(const Request *request, Arena *arena, const Op *op, size_t size,
                                 const Tool *tool, const Outgoing *outgoing, Json **readable);
/* See approvals/readable.h. *readable is NULL for a request that is erased, very large, or not a valid op.
 * The caller checks who may read it. */
MUST_USE Result op_readable(Request *request, Arena *arena, const Run *run, const OpRecord *op,
                            Json **readable);
/* Between the rows of a list, whose views differ much in cost: lets other tasks run every few milliseconds.
 */
void telling_take_turns(Gateway *gateway, int64_t *turn_began);
/* Gives rows[i] a `sentence` if the caller may read ops[i]. Reading sensitive ones is recorded first. */
MUST_USE Result ops_add_sentences(Request *request, const Run *run, OpRecords ops, Json *rows);
/* Gives each of the run's artifacts that has a path a `version`: current, replaced or removed. */
MUST_USE Result artifacts_add_versions(Request *request, const char *run_id, Json *artifacts);
