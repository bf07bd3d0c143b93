#include "runner/session.h"

#include "lib/base/clock.h"
#include "policy/lifecycle.h"

#define TURN_MARGIN_MAX_MS MINUTE_MS
/* Several heartbeats have been missed: the gateway is away, or this process has slept. */
#define OUT_OF_TOUCH_MS (30 * SECOND_MS)
enum { TURN_RETRY_MS = 1000, APPROVAL_CHECK_MS = 250, IDLE_CHECK_MS = 5000 };

static int64_t turn_margin(const Run *run) {
    int64_t quarter = run->manifest.max_runtime_ms / 4;
    return quarter < TURN_MARGIN_MAX_MS ? quarter : TURN_MARGIN_MAX_MS;
}

static bool time_is_short(const Run *run) {
    return wall_ms() >= run->ends_at - turn_margin(run);
}

/* How long a run would last if it were claimed now. */
static int64_t next_run_ms(const Runner *runner) {
    int64_t now = wall_ms();
    return lifecycle_run_ends_at(&runner->held.manifest, now, 0) - now;
}

/* Whether an op with this timeout would do better in a new run. One that no run can hold takes a run that is
 * nearly new, so that a row of such ops does not claim one each. */
static bool lacks_time_for(const Run *run, int64_t timeout_ms) {
    int64_t next_ms = next_run_ms(run->runner), left_ms = run->ends_at - wall_ms();
    if (timeout_ms == 0 || next_ms <= 0)
        return false;
    return (left_ms < timeout_ms && timeout_ms < next_ms) ||
           (left_ms < timeout_ms + turn_margin(run) && left_ms < next_ms - next_ms / 16);
}

/* 0 for an op that takes next to no time. */
static int64_t op_timeout(Run *run, const Op *op) {
    if (!op)
        return 0;
    /* A new run has no open session, which is worse than a short time unless the step is then sure to fit. */
    if (op->session_id && op->timeout_ms + turn_margin(run) >= next_run_ms(run->runner))
        return 0;
    if (op_spec(op->kind)->network != OP_NETWORK_GATEWAY)
        return op->timeout_ms;
    const Json *tools = NULL;
    ignore(run_tools(run, &tools)); /* the op meets the same fault, and reports it */
    for (size_t i = 0; i < json_count(tools); i++)
        if (text_equal(json_get_text(json_at(tools, i), "name"), op->tool))
            return json_int_or(json_get(json_at(tools, i), "timeoutMs"), OP_TIMEOUT_DEFAULT_MS);
    return OP_TIMEOUT_DEFAULT_MS;
}

/* Finishing a run stops its ops, and some may be open that nothing here waits for: pending ones, or with
 * --detach those that wait for a person. */
static bool may_leave(Run *run) {
    bool heard = !run->ended && succeeded(run_check_in(run, true));
    return run->ended || (heard && run->open_ops == 0);
}

/* An idle agent's run is finished in good time, so that it does not end as a failure. No new one is claimed
 * until there is work for it. */
static void retire_when_idle(void *context) {
    Session *session = context;
    while (!session->closing.cancelled) {
        Run *run = session->run;
        if (session->continuous && !session->turning && session->entered == 0 && !run->ended &&
            time_is_short(run)) {
            session->turning = true;
            session->retired = may_leave(run) && time_is_short(run) && succeeded(run_end(run, RUN_FINISH));
            session->turning = false;
            signal_wake_all(&session->changed);
        }
        int64_t pause_ms = session->run->manifest.max_runtime_ms / 16 + 1;
        if (!session->closing.cancelled)
            signal_wait(session->run->runner->loop, &session->closing.signal,
                        pause_ms < IDLE_CHECK_MS ? pause_ms : IDLE_CHECK_MS);
    }
}

Result session_open(Runner *runner, const RunOrder *order, bool continuous, Session *session) {
    *session = (Session){.order = *order, .continuous = continuous};
    TRY(run_begin(runner, order, &session->run));
    if (continuous)
        task_group_spawn(runner->loop, &session->watcher, retire_when_idle, session);
    return ok();
}

void session_close(Session *session) {
    http_cancel(&session->closing);
    task_group_wait(session->run->runner->loop, &session->watcher);
    run_free(session->run);
    unsettled_free(&session->unsettled);
    session->run = NULL;
}

static bool turn_is_due(const Session *session, int64_t timeout_ms) {
    const Run *run = session->run;
    if (!session->continuous || run->abort.cancelled)
        return false;
    if (run->ended)
        return true;
    /* Leaving a paused run would void its approvals. */
    if (run->awaiting > 0 || monotonic_ms() < session->turn_not_before)
        return false;
    return time_is_short(run) || lacks_time_for(run, timeout_ms) ||
           !hash_equal(run->manifest.manifest_hash, run->runner->held.manifest.manifest_hash);
}

/* The next run is claimed first: if that is refused, the present one may still have its grace to work in. */
static void turn(Session *session, int64_t timeout_ms) {
    Run *last = session->run;
    if (!may_leave(last))
        session->turn_not_before = monotonic_ms() + TURN_RETRY_MS;
    if (!last->ended && !turn_is_due(session, timeout_ms)) /* a pause may have moved its end, too */
        return;
    RunOrder order = session->order;
    order.resume = NULL;
    order.from_run = last->id;
    order.or_afresh = false;
    /* Or an agent could have its perRun limits back at will, by asking for a long timeout. */
    order.keep_counts =
        !turn_is_due(session, 0) && last->ends_at - wall_ms() > last->manifest.max_runtime_ms / 2;
    Run *next = NULL;
    Result begun = run_begin(last->runner, &order, &next);
    if (failed(begun)) {
        if (!session->turn_not_before)
            notice("%s", begun.message);
        session->turn_not_before = monotonic_ms() + TURN_RETRY_MS;
        return;
    }
    Result finished = last->ended ? ok() : run_end(last, RUN_FINISH);
    if (failed(finished))
        notice("%s", finished.message);
    notice("run %s goes on from run %s", next->id, last->id);
    session->run = next;
    session->turn_not_before = 0;
    session->retired = false;
    run_free(last);
}

static void await_turn(Session *session) {
    while (session->turning)
        signal_wait(session->run->runner->loop, &session->changed, FOREVER);
}

static Run *enter(Session *session, int64_t timeout_ms) {
    await_turn(session);
    if (turn_is_due(session, timeout_ms)) {
        session->turning = true;
        while (session->entered > 0 && turn_is_due(session, timeout_ms))
            signal_wait(session->run->runner->loop, &session->changed, APPROVAL_CHECK_MS);
        if (turn_is_due(session, timeout_ms))
            turn(session, timeout_ms);
        session->turning = false;
        signal_wake_all(&session->changed);
    }
    session->entered++;
    return session->run;
}

Run *session_enter(Session *session) {
    await_turn(session);
    if (session->continuous && !session->run->ended && wall_ms() - session->run->heard_at > OUT_OF_TOUCH_MS) {
        session->entered++;
        ignore(run_check_in(session->run, false));
        session_leave(session);
    }
    return enter(session, 0);
}

Run *session_enter_for(Session *session, const Op *op) {
    Run *run = session_enter(session);
    int64_t timeout_ms = session->continuous ? op_timeout(run, op) : 0;
    if (!lacks_time_for(run, timeout_ms))
        return run;
    session_leave(session);
    /* It waits for the ops under way without holding up shorter ones, for which this run will do. */
    while (session->continuous && session->entered > 0 && lacks_time_for(session->run, timeout_ms))
        signal_wait(session->run->runner->loop, &session->changed, APPROVAL_CHECK_MS);
    return enter(session, timeout_ms);
}

void session_leave(Session *session) {
    session->entered--;
    signal_wake_all(&session->changed);
}

bool session_outlived(Session *session, const Op *op, const Json *result) {
    Run *run = session->run;
    Reason reason = result_reason(result);
    bool out_of_time = reason == REASON_RUN_TIMEOUT || reason == REASON_MANIFEST_EXPIRED_WITH_GRACE_EXCEEDED;
    bool turned_away = result_status(result) == STATUS_DENIED &&
                       (out_of_time || reason == REASON_RUN_ABANDONED || reason == REASON_RUN_ENDED ||
                        reason == REASON_RUN_NOT_HELD);
    bool cut_short = result_status(result) == STATUS_CANCELLED && out_of_time;
    if (!(turned_away || cut_short) || !text_equal(json_get_text(result, "runId"), run->id))
        return false;
    run->ended = true;
    /* An op can lose its time in a queue. If it could touch nothing but its workspace, it has left no trace.
     */
    return session->continuous &&
           (turned_away || (op && !op_reaches_outside(op) && op_timeout(run, op) < next_run_ms(run->runner)));
}

static const Op *op_decoded(Arena *arena, Line line) {
    Op *op = NEW(arena, Op);
    return !line.oversized && succeeded(op_parse(arena, line.text, op)) ? op : NULL;
}

Json *session_submit(Session *session, Arena *arena, const Submission *submission) {
    bool needs_op = session->continuous || unsettled_any(&session->unsettled);
    const Op *op = needs_op ? op_decoded(arena, submission->line) : NULL;
    for (bool first = true;; first = false) {
        Json *result =
            unsettled_submit(&session->unsettled, session_enter_for(session, op), arena, submission, op);
        if (result_is_pending(result) && (op || (op = op_decoded(arena, submission->line))))
            unsettled_add(&session->unsettled, op, result);
        bool again = session_outlived(session, op, result) && first;
        session_leave(session);
        if (!again)
            return result;
    }
}
