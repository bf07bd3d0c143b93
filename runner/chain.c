#include "runner/chain.h"

#include "lib/base/clock.h"
#include "policy/lifecycle.h"
#include "runner/sessions.h"
#include "runner/tools.h"

#define ROLLOVER_MARGIN_MAX_MS MINUTE_MS
/* Several heartbeats have been missed: the gateway is away, or this process has slept. */
#define OUT_OF_TOUCH_MS (30 * SECOND_MS)
#define HANG_UP_MAX_MS (30 * SECOND_MS)
enum { ROLLOVER_RETRY_MS = 1000, APPROVAL_CHECK_MS = 250, IDLE_CHECK_MS = 5000 };

typedef struct {
    Arena *arena;
    const char *id;
    const char *run_id;
    Hash request;
} PendingOp;

bool pending_any(const PendingOps *pending) {
    return pending->by_id && map_count(pending->by_id) > 0;
}

static void forget(PendingOps *pending, const char *id) {
    PendingOp *entry = map_remove(pending->by_id, bytes_of(id));
    if (!entry)
        return;
    if (map_get(pending->by_request, hash_bytes(&entry->request)) == entry)
        map_remove(pending->by_request, hash_bytes(&entry->request));
    arena_free(entry->arena);
}

void pending_add(PendingOps *pending, const Op *op, const Json *result) {
    if (!pending->by_id)
        *pending = (PendingOps){map_new(), map_new()};
    const char *id = json_get_text(result, "id");
    if (map_get(pending->by_id, bytes_of(id)))
        return;
    Arena *arena = arena_new();
    PendingOp *entry = NEW(arena, PendingOp);
    *entry = (PendingOp){arena, text_copy(arena, id), text_copy(arena, json_get_text(result, "runId")),
                         op_request_hash(op)};
    map_put(pending->by_id, bytes_of(entry->id), entry);
    map_put(pending->by_request, hash_bytes(&entry->request), entry);
}

static const PendingOp *repeated(const PendingOps *pending, const Op *op) {
    if (!op || !pending_any(pending))
        return NULL;
    Hash request = op_request_hash(op);
    const PendingOp *entry = op->id ? map_get(pending->by_id, bytes_of(op->id))
                                    : map_get(pending->by_request, hash_bytes(&request));
    return entry && hash_equal(entry->request, request) ? entry : NULL;
}

/* op_submit(), but a repeat of a pending op joins it, also in an earlier run. `op` may be NULL. */
static Json *pending_submit(PendingOps *pending, HeldRun *run, Arena *arena, const OpSubmission *submission,
                            const Op *op) {
    const PendingOp *entry = repeated(pending, op);
    if (!entry)
        return op_submit(run, arena, submission);
    OpSubmission again = *submission;
    again.id = text_copy(arena, entry->id);
    again.in_doubt = true;
    Json *result = NULL;
    if (!text_equal(entry->run_id, run->id)) {
        HeldRun left = {.runner = run->runner, .id = text_copy(arena, entry->run_id)};
        result = op_follow(&left, arena, again.id, submission->until);
        if (!result) /* it never arrived there, and now it cannot */
            forget(pending, again.id);
    }
    if (!result)
        result = op_submit(run, arena, &again);
    if (op_status_final(result_status(result)))
        forget(pending, again.id);
    return result;
}

bool pending_report(const PendingOps *pending, Runner *runner) {
    bool settled = true;
    for (MapCursor at = {0}; pending->by_id && map_next(pending->by_id, &at);) {
        const PendingOp *entry = at.value;
        AUTO_ARENA Arena *arena = arena_new();
        Json *result =
            op_follow(&(HeldRun){.runner = runner, .id = entry->run_id}, arena, entry->id, UNTIL_TAKEN);
        notice("op %s of run %s, which was pending, %s%s", entry->id, entry->run_id,
               result ? "is now: " : "has not reached the gateway",
               result ? json_get_text(result, "status") : "");
        settled &= !result || op_status_final(result_status(result));
    }
    return settled;
}

static int64_t rollover_margin(const HeldRun *run) {
    int64_t quarter = run->manifest.max_runtime_ms / 4;
    return quarter < ROLLOVER_MARGIN_MAX_MS ? quarter : ROLLOVER_MARGIN_MAX_MS;
}

static bool time_is_short(const HeldRun *run) {
    return wall_ms() >= run->ends_at - rollover_margin(run);
}

/* How long a run would last if it were claimed now. */
static int64_t next_run_ms(const Runner *runner) {
    int64_t now = wall_ms();
    return lifecycle_run_ends_at(&runner->held.manifest, now, 0) - now;
}

/* Whether an op with this timeout would do better in a new run. One that no run can hold takes a run that is
 * nearly new, so that a row of such ops does not claim one each. */
static bool lacks_time_for(const HeldRun *run, int64_t timeout_ms) {
    int64_t next_ms = next_run_ms(run->runner), left_ms = run->ends_at - wall_ms();
    if (timeout_ms == 0 || next_ms <= 0)
        return false;
    return (left_ms < timeout_ms && timeout_ms < next_ms) ||
           (left_ms < timeout_ms + rollover_margin(run) && left_ms < next_ms - next_ms / 16);
}

/* 0 for an op that takes next to no time. */
static int64_t op_timeout(HeldRun *run, const Op *op) {
    if (!op)
        return 0;
    /* A new run has no open session, which is worse than a short time unless the step is then sure to fit. */
    if (op->session_id && op->timeout_ms + rollover_margin(run) >= next_run_ms(run->runner))
        return 0;
    if (op_spec(op->kind)->network != OP_NETWORK_GATEWAY)
        return op->timeout_ms;
    const Json *tool = NULL;
    ignore(run_tool(run, op->tool, &tool)); /* the op meets the same fault, and reports it */
    return json_int_or(json_get(tool, "timeoutMs"), OP_TIMEOUT_DEFAULT_MS);
}

/* Finishing a run stops its ops, and some may be open that nothing here waits for: pending ones, or with
 * --detach those that wait for a person. */
static bool may_leave(HeldRun *run) {
    bool heard = !run->ended && succeeded(run_check_in(run, true));
    return run->ended || (heard && run->open_ops == 0);
}

void chain_close_sessions(RunChain *chain) {
    if (sessions_close(chain->run) && chain->order.sessions_closed)
        chain->order.sessions_closed(chain->order.context, chain->run);
}

/* An idle agent's run is finished in good time, so that it does not end as a failure. No new one is claimed
 * until there is work for it. */
static void retire_when_idle(void *context) {
    RunChain *chain = context;
    while (!chain->closing.cancelled) {
        HeldRun *run = chain->run;
        if (chain->continuous && !chain->rolling_over && chain->entered == 0 && !run->ended &&
            time_is_short(run)) {
            chain->rolling_over = true;
            if (may_leave(run) && time_is_short(run)) {
                chain_close_sessions(chain);
                chain->retired = succeeded(run_end(run, RUN_FINISH));
            }
            chain->rolling_over = false;
            signal_wake_all(&chain->changed);
        }
        int64_t pause_ms = chain->run->manifest.max_runtime_ms / 16 + 1;
        if (!chain->closing.cancelled)
            signal_wait(chain->run->runner->loop, &chain->closing.signal,
                        pause_ms < IDLE_CHECK_MS ? pause_ms : IDLE_CHECK_MS);
    }
}

Result chain_open(Runner *runner, const RunOrder *order, bool continuous, RunChain *chain) {
    *chain = (RunChain){.order = *order, .continuous = continuous};
    TRY(run_begin(runner, order, &chain->run));
    if (continuous)
        task_group_spawn(runner->loop, &chain->watcher, retire_when_idle, chain);
    return ok();
}

void chain_close(RunChain *chain) {
    http_cancel(&chain->closing);
    task_group_wait(chain->run->runner->loop, &chain->watcher);
    run_free(chain->run);
    for (MapCursor at = {0}; chain->pending.by_id && map_next(chain->pending.by_id, &at);)
        arena_free(((PendingOp *)at.value)->arena);
    map_free(chain->pending.by_id);
    map_free(chain->pending.by_request);
    chain->run = NULL;
}

static bool is_behind(const RunChain *chain) {
    return !hash_equal(chain->run->manifest.manifest_hash, chain->run->runner->held.manifest.manifest_hash);
}

static bool rollover_is_due(const RunChain *chain, int64_t timeout_ms) {
    const HeldRun *run = chain->run;
    if (!chain->continuous || run->abort.cancelled)
        return false;
    if (run->ended)
        return true;
    /* Leaving a paused run would void its approvals. */
    if (run->awaiting > 0 || monotonic_ms() < chain->rollover_not_before)
        return false;
    return time_is_short(run) || lacks_time_for(run, timeout_ms) || is_behind(chain);
}

/* The next run is claimed first: if that is refused, the present one may still have its grace to work in. */
static void roll_over(RunChain *chain, int64_t timeout_ms) {
    HeldRun *last = chain->run;
    if (!may_leave(last))
        chain->rollover_not_before = monotonic_ms() + ROLLOVER_RETRY_MS;
    if (!last->ended && !rollover_is_due(chain, timeout_ms)) /* a pause may have moved its end, too */
        return;
    RunOrder order = chain->order;
    order.resume = NULL;
    order.from_run = last->id;
    order.or_afresh = false;
    /* Or an agent could have its perRun limits back at will, by asking for a long timeout. */
    order.keep_counts =
        !rollover_is_due(chain, 0) && last->ends_at - wall_ms() > last->manifest.max_runtime_ms / 2;
    chain_close_sessions(chain);
    HeldRun *next = NULL;
    Result begun = run_begin(last->runner, &order, &next);
    if (failed(begun)) {
        chain->rollover_failure = begun;
        if (!chain->rollover_not_before)
            notice("%s", begun.message);
        chain->rollover_not_before = monotonic_ms() + ROLLOVER_RETRY_MS;
        return;
    }
    Result finished = last->ended ? ok() : run_end(last, RUN_FINISH);
    if (failed(finished))
        notice("%s", finished.message);
    notice("run %s goes on from run %s", next->id, last->id);
    sessions_inherit_loss(next, sessions_left_behind(last, last->arena));
    chain->run = next;
    chain->rollover_not_before = 0;
    chain->retired = false;
    run_free(last);
}

static void await_rollover(RunChain *chain) {
    while (chain->rolling_over)
        signal_wait(chain->run->runner->loop, &chain->changed, FOREVER);
}

static HeldRun *enter(RunChain *chain, int64_t timeout_ms) {
    await_rollover(chain);
    if (rollover_is_due(chain, timeout_ms)) {
        chain->rolling_over = true;
        while (chain->entered > 0 && rollover_is_due(chain, timeout_ms))
            signal_wait(chain->run->runner->loop, &chain->changed, APPROVAL_CHECK_MS);
        if (rollover_is_due(chain, timeout_ms))
            roll_over(chain, timeout_ms);
        chain->rolling_over = false;
        signal_wake_all(&chain->changed);
    }
    chain->entered++;
    return chain->run;
}

HeldRun *chain_enter(RunChain *chain) {
    await_rollover(chain);
    if (chain->continuous && !chain->run->ended && wall_ms() - chain->run->heard_at > OUT_OF_TOUCH_MS) {
        chain->entered++;
        ignore(run_check_in(chain->run, false));
        chain_leave(chain);
    }
    return enter(chain, 0);
}

HeldRun *chain_enter_for(RunChain *chain, const Op *op) {
    HeldRun *run = chain_enter(chain);
    int64_t timeout_ms = chain->continuous ? op_timeout(run, op) : 0;
    if (!lacks_time_for(run, timeout_ms))
        return run;
    chain_leave(chain);
    /* It waits for the ops under way without holding up shorter ones, for which this run will do. */
    while (chain->continuous && chain->entered > 0 && lacks_time_for(chain->run, timeout_ms))
        signal_wait(chain->run->runner->loop, &chain->changed, APPROVAL_CHECK_MS);
    return enter(chain, timeout_ms);
}

void chain_leave(RunChain *chain) {
    chain->entered--;
    signal_wake_all(&chain->changed);
}

Result chain_catch_up(RunChain *chain) {
    await_rollover(chain);
    if (!is_behind(chain))
        return ok();
    chain->entered++;
    /* A background process's tool call is an open op, which ends a moment after its session. */
    chain_close_sessions(chain);
    HeldRun *run = chain->run;
    int64_t deadline = monotonic_ms() + HANG_UP_MAX_MS;
    while (!may_leave(run) && chain->continuous && monotonic_ms() < deadline)
        signal_wait(run->runner->loop, &run->abort.signal, APPROVAL_CHECK_MS);
    chain_leave(chain);
    chain->rollover_not_before = 0;
    chain->rollover_failure = fail(REASON_UNAVAILABLE, "the present run cannot be left yet");
    chain_enter(chain);
    chain_leave(chain);
    return is_behind(chain) ? chain->rollover_failure : ok();
}

bool chain_outlived(RunChain *chain, const Op *op, const Json *result) {
    HeldRun *run = chain->run;
    Reason reason = result_reason(result);
    bool out_of_time = reason == REASON_RUN_TIMEOUT || reason == REASON_MANIFEST_EXPIRED_WITH_GRACE_EXCEEDED;
    bool turned_away = result_status(result) == STATUS_DENIED &&
                       (out_of_time || reason == REASON_RUN_ABANDONED || reason == REASON_RUN_ENDED ||
                        reason == REASON_RUN_NOT_HELD);
    bool cut_short = result_status(result) == STATUS_CANCELLED && out_of_time;
    if (!(turned_away || cut_short) || !text_equal(json_get_text(result, "runId"), run->id))
        return false;
    run->ended = true;
    /* An op can lose its time in a queue. If it could touch nothing but its workspace, it has left no trace;
     * but a step may have, in its session. */
    return chain->continuous &&
           (turned_away || (op && !op_reaches_outside(op) && !op_in_process_session(op) &&
                            op_timeout(run, op) < next_run_ms(run->runner)));
}

static const Op *op_decoded(Arena *arena, Line line) {
    Op *op = NEW(arena, Op);
    return !line.oversized && succeeded(op_parse(arena, line.text, op)) ? op : NULL;
}

Json *chain_submit(RunChain *chain, Arena *arena, const OpSubmission *submission) {
    bool needs_op = chain->continuous || pending_any(&chain->pending);
    const Op *op = needs_op ? op_decoded(arena, submission->line) : NULL;
    for (bool first = true;; first = false) {
        Json *result = pending_submit(&chain->pending, chain_enter_for(chain, op), arena, submission, op);
        if (result_is_pending(result) && (op || (op = op_decoded(arena, submission->line))))
            pending_add(&chain->pending, op, result);
        bool again = chain_outlived(chain, op, result) && first;
        chain_leave(chain);
        if (!again)
            return result;
    }
}
