/* Begins and commits edits (edit.h). Many requests' edits share one transaction of two round trips: lock and
 * read, then write and commit. Each request does its own part, on its own stack:
 *
 *   EditLoop loop = {gateway, arena, {org, run_id, op_id}};
 *   while (edit_begin(&loop))
 *       edit_commit(&loop, cancel(loop.edit, op_id));
 *   TRY(loop.result);
 *
 * - Before anyone sees a run, it has been ended if it is revoked or out of time.
 * - An edit that is alone in its batch, and whose target `expects` something, is optimistic. It starts from
 *   the rows that this gateway last wrote (run_cache.h), and the lock and a check of those rows travel with
 *   its writes. The body cannot tell. If the rows have changed, nothing is written and the batch fails.
 * - The loop goes round again if its batch failed, or if the commit went unanswered. So its body must
 *   overwrite its outputs, must know its own earlier work, and must not leave the loop.
 * - A failed verdict does not roll back what the body did, nor disturb the others in its batch: refuse before
 *   changing anything that must not stay.
 * - Outputs may point into the edit's arena. After a commit, that lasts as long as the loop's own.
 *
 * All of these yield. */
#pragma once

#include "gateway/frame/gateway.h"
#include "gateway/ops/edit.h"
#include "lib/store/batcher.h"

typedef struct {
    Gateway *gateway;
    Arena *arena;
    EditTarget target;
    RunEdit *edit; /* inside the loop */
    Result result; /* after it: the verdict once that is committed; not_found if there is no such run */

    /* batch.c's own. */
    BatchMember member;
    RunPresumption *presumed;
    int doubts; /* tries since a commit went unanswered */
    bool wakes;
} EditLoop;

bool edit_begin(EditLoop *loop);
void edit_commit(EditLoop *loop, Result verdict);

/* One edit in the caller's own transaction. Before it commits, the caller passes *edits to edits_write(). */
MUST_USE Result edit_begin_in(Tx *tx, const EditTarget *target, Map **edits, RunEdit **edit);
