#include "gateway/ops/batch.h"

#include "gateway/ops/pipeline.h"
#include "gateway/ops/transition.h"

enum { SETTLE_TRIES = 50, SETTLE_PAUSE_MS = 200 };

/* With a presumption, that stands in for the reading. */
static Result lock_runs(Tx *tx, const EditTarget *const *targets, size_t count, RunPresumption *presumed,
                        Map **edits) {
    if (presumed)
        *edits = edits_presume(tx, presumed);
    else
        TRY(edits_read(tx, targets, count, edits));
    for (MapCursor at = {0}; map_next(*edits, &at);)
        TRY(run_enforce_end(at.value));
    return ok();
}

Result edit_begin_in(Tx *tx, const EditTarget *target, Map **edits, RunEdit **edit) {
    TRY(lock_runs(tx, &target, 1, NULL, edits));
    *edit = map_get(*edits, bytes_of(target->run_id));
    return *edit ? ok() : run_missing(target->run_id);
}

/* A batch of many shares its one read, and would all have to go round again for one stale row. */
static RunPresumption *presumption_for(const EditLoop *loop) {
    const BatchMember *member = &loop->member;
    if (!member->first || !member->last || !loop->target.expects || member->result.reason != REASON_UNSET)
        return NULL;
    Arena *arena = tx_arena(member->batch->tx);
    RunPresumption *presumed = NEW(arena, RunPresumption);
    return run_cache_take(pipeline_of(loop->gateway)->runs, arena, &loop->target, presumed) ? presumed : NULL;
}

static void cache_rows(const EditLoop *loop) {
    const OpRecord *op;
    if (!loop->edit || !edit_was_written(loop->edit, loop->target.op_id, &op))
        return;
    Run run = loop->edit->run;
    if (loop->presumed)
        run_read_check(loop->presumed, &run);
    run_cache_put(pipeline_of(loop->gateway)->runs, &run, op);
}

/* The first member locks every member's run. If it cannot, nobody gets an edit, and the commit fails. */
static RunEdit *find_edit(const EditLoop *loop) {
    TxBatch *batch = loop->member.batch;
    if (loop->member.first) {
        Map *edits = NULL;
        if (succeeded(lock_runs(batch->tx, (const EditTarget *const *)batch->items.items, batch->items.count,
                                loop->presumed, &edits)))
            batch->shared = edits;
        else
            tx_rollback(batch->tx);
    }
    return batch->shared ? map_get(batch->shared, bytes_of(loop->target.run_id)) : NULL;
}

/* Taking the run's lock again waits for a commit in doubt to end, one way or the other. */
static bool tries_to_settle(EditLoop *loop) {
    Result committed = loop->member.result;
    bool in_doubt = loop->doubts > 0 || committed.reason == REASON_COMMIT_UNKNOWN;
    return in_doubt && failure_is_transient(committed) && loop->doubts++ < SETTLE_TRIES &&
           task_sleep(loop->gateway->loop, SETTLE_PAUSE_MS);
}

bool edit_begin(EditLoop *loop) {
    const EditTarget *target = &loop->target;
    for (bool joined = loop->member.batcher;; joined = false) {
        if (!joined)
            loop->member = (BatchMember){pipeline_of(loop->gateway)->edits, loop->arena, target->org, target};
        while (batch_take_turn(&loop->member)) {
            loop->presumed = presumption_for(loop);
            loop->edit = find_edit(loop);
            loop->wakes = loop->edit && !loop->edit->wake; /* else an earlier member does */
            if (loop->edit)
                return true;
            edit_commit(loop, run_missing(target->run_id));
        }
        if (!tries_to_settle(loop))
            break;
    }
    if (succeeded(loop->member.result))
        cache_rows(loop);
    loop->edit = NULL;
    /* Callers take storage_full to mean that nothing was written. */
    if (loop->doubts > 0 && loop->member.result.reason == REASON_STORAGE_FULL)
        loop->result = fail_plainly(REASON_COMMIT_UNKNOWN);
    else if (failed(loop->member.result))
        loop->result = loop->member.result;
    else if (loop->wakes || loop->doubts > 0)
        ops_wake_run(loop->gateway, target->org, target->run_id);
    return false;
}

/* A body that failed because the database did has spoiled the transaction, and the commit says so. */
void edit_commit(EditLoop *loop, Result verdict) {
    const TxBatch *batch = loop->member.batch;
    loop->result = verdict;
    loop->wakes = loop->wakes && loop->edit->wake;
    if (loop->member.last && batch->shared)
        edits_write(batch->tx, batch->shared);
    batch_end_turn(&loop->member);
}
