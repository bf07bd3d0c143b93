#include "gateway/ops/machine.h"

enum { ATTEMPTS_MAX = 3 };

#define IN(state) (UINT32_C(1) << STATE_##state)
#define FRESH (IN(NEW) | IN(BEHIND))
#define UNDECIDED (FRESH | IN(QUEUED) | IN(HELD))
#define IN_LINE (IN(BEHIND) | IN(QUEUED) | IN(APPROVED) | IN(REQUEUED))
#define GOING (IN(WAITING) | IN(OFFERED) | IN(RUNNING))
#define TO_STOP (IN(WAITING_TO_STOP) | IN(OFFERED_TO_STOP) | IN(RUNNING_TO_STOP))
#define ATTEMPTING (GOING | TO_STOP)
#define UNTAKEN (IN(WAITING) | IN(OFFERED) | IN(WAITING_TO_STOP) | IN(OFFERED_TO_STOP))
#define MAY_HAVE_RUN (IN(OFFERED) | IN(RUNNING) | IN(OFFERED_TO_STOP) | IN(RUNNING_TO_STOP))

/* clang-format off */
const OpTransition op_transitions[] = {
    /* The decision */
    {FRESH | IN(QUEUED),   INPUT_REFUSED,    STATE_ENDED,    {DO_MARK_DENIED, DO_END}},
    {IN(NEW),              INPUT_DEFERRED,   STATE_BEHIND,   {DO_LOG_DEFERRED}, .when = IF_STEP, .unless = IF_RUN_ENDED},
    {UNDECIDED,            INPUT_DENIED,     STATE_ENDED,    {DO_PIN, DO_END}},
    {UNDECIDED,            INPUT_ASKED,      STATE_ASKING,   {DO_PIN, DO_LOG_ASKED, DO_OPEN_APPROVAL},
        .unless = IF_RUN_ENDED},
    {FRESH,                INPUT_ALLOWED,    STATE_QUEUED,   {DO_PIN, DO_LOG_GRANTED},
        .when = IF_RUN_PAUSED, .unless = IF_RUN_ENDED},
    {FRESH | IN(QUEUED),   INPUT_ALLOWED,    STATE_WAITING,  {DO_PIN, DO_LOG_GRANTED, DO_START},
        .when = IF_NO_WORKER, .unless = IF_RUN_ENDED},
    {FRESH | IN(QUEUED),   INPUT_ALLOWED,    STATE_RUNNING,  {DO_PIN, DO_LOG_GRANTED, DO_START},
        .unless = IF_RUN_ENDED},
    {IN(HELD),             INPUT_ALLOWED,    STATE_REQUEUED, {DO_PIN, DO_LOG_GRANTED, DO_WAKE},
        .unless = IF_RUN_ENDED},

    /* A person's answer */
    {IN(ASKING),           INPUT_APPROVED,   STATE_REQUEUED, {DO_LOG_GIVEN, DO_CONTINUE_RUN, DO_WAKE},
        .when = IF_TRIED},
    {IN(ASKING),           INPUT_APPROVED,   STATE_APPROVED, {DO_LOG_GIVEN, DO_CONTINUE_RUN, DO_WAKE}},
    {IN(ASKING),           INPUT_REJECTED,   STATE_ENDED,    {DO_LOG_GIVEN, DO_CONTINUE_RUN, DO_END, DO_WAKE}},

    /* Starting after a wait */
    {IN(APPROVED) | IN(REQUEUED), INPUT_FORBIDDEN, STATE_ENDED,   {DO_MARK_DENIED, DO_END}},
    {IN(APPROVED) | IN(REQUEUED), INPUT_CONFIRMED, STATE_WAITING, {DO_LOG_GRANTED, DO_START},
        .when = IF_NO_WORKER, .unless = IF_RUN_ENDED},
    {IN(APPROVED) | IN(REQUEUED), INPUT_CONFIRMED, STATE_RUNNING, {DO_LOG_GRANTED, DO_START},
        .unless = IF_RUN_ENDED},
    {IN(REQUEUED),         INPUT_RETRIED,    STATE_WAITING,  {DO_START},
        .when = IF_NO_WORKER, .unless = IF_RUN_ENDED | IF_RELEASES},
    {IN(REQUEUED),         INPUT_RETRIED,    STATE_RUNNING,  {DO_START},
        .unless = IF_RUN_ENDED | IF_RELEASES},
    {IN_LINE | IN(RUNNING), INPUT_UNREADABLE, STATE_ENDED,   {DO_END, DO_STOP_CHILDREN}},

    /* Finding a worker */
    {GOING,                INPUT_RETURNED,   STATE_WAITING},
    {GOING,                INPUT_OFFERED,    STATE_OFFERED},
    {GOING,                INPUT_TAKEN,      STATE_RUNNING},
    {GOING,                INPUT_ANSWERED,   STATE_RUNNING},
    {TO_STOP,              INPUT_RETURNED,   STATE_WAITING_TO_STOP},
    {TO_STOP,              INPUT_ANSWERED,   STATE_RUNNING_TO_STOP},

    /* The end of an attempt */
    {ATTEMPTING,           INPUT_REPORTED,   STATE_UNKNOWN,  {DO_FINISH, DO_STOP_CHILDREN}, .when = IF_IN_DOUBT},
    {ATTEMPTING,           INPUT_REPORTED,   STATE_ENDED,    {DO_FINISH, DO_STOP_CHILDREN}},
    {ATTEMPTING,           INPUT_UNSENT,     STATE_ENDED,    {DO_FINISH, DO_STOP_CHILDREN}},
    {IN(RUNNING),          INPUT_HELD,       STATE_HELD,     .unless = IF_RUN_ENDED},
    {MAY_HAVE_RUN,         INPUT_LOST,       STATE_UNKNOWN,  {DO_FINISH, DO_STOP_CHILDREN}, .when = IF_EXTERNAL},
    {TO_STOP,              INPUT_LOST,       STATE_ENDED,    {DO_END, DO_STOP_CHILDREN}},
    {GOING,                INPUT_LOST,       STATE_ENDED,    {DO_FINISH, DO_STOP_CHILDREN}, .when = IF_INNER},
    {GOING & MAY_HAVE_RUN, INPUT_LOST,       STATE_ENDED,    {DO_FINISH, DO_STOP_CHILDREN}, .when = IF_LAST_ATTEMPT},
    {GOING & MAY_HAVE_RUN, INPUT_LOST,       STATE_ENDED,    {DO_FINISH, DO_STOP_CHILDREN}, .when = IF_STEP},
    {GOING,                INPUT_LOST,       STATE_REQUEUED, {DO_LOG_REQUEUED, DO_STOP_CHILDREN, DO_WAKE}},

    /* Stopping */
    {IN(ASKING),           INPUT_CANCELLED,  STATE_ENDED,    {DO_VOID_APPROVAL, DO_CONTINUE_RUN, DO_END}},
    {IN_LINE,              INPUT_CANCELLED,  STATE_ENDED,    {DO_END}},
    {IN(WAITING),          INPUT_CANCELLED,  STATE_WAITING_TO_STOP, {DO_SIGNAL_STOP}},
    {IN(OFFERED),          INPUT_CANCELLED,  STATE_OFFERED_TO_STOP, {DO_SIGNAL_STOP}},
    {IN(RUNNING),          INPUT_CANCELLED,  STATE_RUNNING_TO_STOP, {DO_SIGNAL_STOP}},

    {IN(UNKNOWN),          INPUT_RESOLVED,   STATE_RESOLVED, {DO_LOG_GIVEN}},
};
/* clang-format on */
const size_t op_transition_count = COUNT(op_transitions);

static bool among(OpState state, uint32_t states) {
    return states >> state & 1;
}

const OpTransition *op_transition(OpState state, OpInput input, unsigned conditions) {
    for (const OpTransition *row = op_transitions; row < op_transitions + op_transition_count; row++)
        if (among(state, row->from) && row->input == input && (conditions & row->when) == row->when &&
            !(conditions & row->unless))
            return row;
    return NULL;
}

OpState op_state(const OpRecord *op) {
    bool to_stop = op->cancel_reason > REASON_OK;
    switch (op->status) {
    case STATUS_UNSET:
        return op->attempt > 0 ? STATE_HELD : STATE_NEW;
    case STATUS_AWAITING_APPROVAL:
        return STATE_ASKING;
    case STATUS_QUEUED:
        return op->attempt > 0 ? STATE_REQUEUED
               : op->approved  ? STATE_APPROVED
               : op->behind    ? STATE_BEHIND
                               : STATE_QUEUED;
    case STATUS_RUNNING:
        if (!op_awaits_worker(op))
            return to_stop ? STATE_RUNNING_TO_STOP : STATE_RUNNING;
        if (op->offered)
            return to_stop ? STATE_OFFERED_TO_STOP : STATE_OFFERED;
        return to_stop ? STATE_WAITING_TO_STOP : STATE_WAITING;
    default:
        return op->reason != REASON_OUTCOME_UNKNOWN ? STATE_ENDED
               : op->resolution                     ? STATE_RESOLVED
                                                    : STATE_UNKNOWN;
    }
}

bool op_in_attempt(const OpRecord *op, int64_t attempt) {
    return among(op_state(op), ATTEMPTING) && op->attempt == attempt;
}

/* A sandbox's op waits for its calls, so they cannot wait behind it; an agent's have no such op. An agent
 * that waits for a person must still be watched and stopped, and any session can be closed. */
static bool passes_pause(const OpRecord *op, const Op *request) {
    StepAction step = request ? request->step : STEP_UNSET;
    return op->parent_id ? !op->queues : step == STEP_CLOSE || (step && op->workspace_view != VIEW_SHARED);
}

static unsigned conditions_of(const OpRecord *op, const Run *run, const OpChange *change) {
    const OpAttempt *next = change->attempt;
    bool passes = passes_pause(op, next ? next->request : NULL);
    return (op->external ? IF_EXTERNAL : 0) | (op->parent_id ? IF_INNER : 0) |
           (op->attempt > 0 ? IF_TRIED : 0) | (op->attempt >= ATTEMPTS_MAX ? IF_LAST_ATTEMPT : 0) |
           (run->pending_approvals > 0 && !passes ? IF_RUN_PAUSED : 0) |
           (run->state != RUN_ACTIVE ? IF_RUN_ENDED : 0) | (next && next->no_worker ? IF_NO_WORKER : 0) |
           (op->session_id ? IF_STEP : 0) | (next && next->releases && op->approved ? IF_RELEASES : 0) |
           (change->verdict.reason == REASON_OUTCOME_UNKNOWN ? IF_IN_DOUBT : 0);
}

bool op_accepts(const OpRecord *op, const Run *run, const OpChange *change) {
    return op_transition(op_state(op), change->input, conditions_of(op, run, change)) != NULL;
}

static void store_attempt(OpRecord *op, OpState from, OpState to, const OpChange *change, int64_t now) {
    if (!among(from, ATTEMPTING)) {
        op->attempt++;
        op->attempt_token = change->attempt->token;
        op->lease_expires_at = now + change->attempt->lease_ms;
        op->started_at = now;
    } else if (among(from, UNTAKEN) && !among(to, UNTAKEN) && change->offered_ms.present) {
        op->started_at = now - change->offered_ms.value;
    }
    op->status = STATUS_RUNNING;
    op->waiting_attempt = among(to, UNTAKEN) ? op->attempt : 0;
    op->offered = among(to, UNTAKEN & MAY_HAVE_RUN);
    if (change->input == INPUT_CANCELLED)
        op->cancel_reason = change->verdict.reason;
}

static void store_end(OpRecord *op, OpState from, OpState to, OpChange *change, int64_t now) {
    static const OpStatus statuses[REASON_COUNT] = {
        [REASON_UNSET] = STATUS_FAILED,
        [REASON_OK] = STATUS_OK,
#define REASON(constant, name, http_status, op_status, ...) [REASON_##constant] = STATUS_##op_status,
#include "lib/base/reasons.def"
#undef REASON
    };
    if (change->input == INPUT_LOST && to == STATE_UNKNOWN) {
        change->verdict = fail(REASON_OUTCOME_UNKNOWN,
                               "The op may or may not have taken effect (%s). Do not send it again; a person "
                               "must check, and record the answer with `capgate ops resolve`.",
                               reason_name(change->verdict.reason));
    } else if (change->input == INPUT_LOST && among(from, TO_STOP)) {
        change->verdict = fail_plainly(op->cancel_reason);
        change->status = STATUS_CANCELLED;
    }
    op->reason = change->verdict.reason;
    op->status = change->status ? change->status : statuses[op->reason];
    op->ended_at = now;
}

/* The inverse of op_state(). */
static void store_state(OpRecord *op, OpState from, OpState to, OpChange *change, int64_t now) {
    if (change->input == INPUT_APPROVED || change->input == INPUT_REJECTED) {
        op->approved = change->input == INPUT_APPROVED;
        op->approval_comment = change->comment;
    }
    op->behind = to == STATE_BEHIND;
    op->waited |= to == STATE_ASKING || to == STATE_QUEUED;
    if (!among(to, ATTEMPTING))
        op->lease_expires_at = 0;

    if (among(to, ATTEMPTING)) {
        store_attempt(op, from, to, change, now);
    } else if (among(to, IN_LINE)) {
        op->status = STATUS_QUEUED;
    } else if (to == STATE_ASKING) {
        op->status = STATUS_AWAITING_APPROVAL;
    } else if (to == STATE_HELD) {
        /* An approval of the op, or of an earlier request, does not cover this one. */
        op->status = STATUS_UNSET;
        op->approved = false;
        op->approval_id = op->approval_comment = NULL;
    } else if (to == STATE_RESOLVED) {
        op->resolution = change->resolution;
        op->resolution_comment = change->comment;
        op->resolved_by = change->actor->name;
        op->resolved_at = now;
    } else {
        store_end(op, from, to, change, now);
    }
}

const OpTransition *op_step(OpRecord *op, const Run *run, OpChange *change) {
    OpState from = op_state(op);
    unsigned conditions = conditions_of(op, run, change);
    const OpTransition *row = op_transition(from, change->input, conditions);
    if (!row)
        return NULL;
    store_state(op, from, row->to, change, run->read_at);
    /* A step that arrives during a pause has its place in the run's queue too. */
    op->waited |= row->to == STATE_BEHIND && (conditions & IF_RUN_PAUSED);
    return row;
}

/* After a revocation no result is shown, but what may have happened outside must still be said. */
static OpChange withheld(const OpRecord *op, Result verdict) {
    if (verdict.reason == REASON_OUTCOME_UNKNOWN)
        return (OpChange){INPUT_REPORTED, .verdict = verdict};
    if (op->external && succeeded(verdict))
        return (OpChange){INPUT_REPORTED, .status = STATUS_FAILED,
                          .verdict =
                              fail(REASON_REVOKED, "The op was carried out, but its result is withheld: an "
                                                   "operator revoked the run's runner or manifest.")};
    return (OpChange){INPUT_REPORTED, .verdict = fail_plainly(REASON_REVOKED), .status = STATUS_CANCELLED};
}

OpChange op_judge(const OpRecord *op, const Run *run, const OpReport *report) {
    Result verdict = report->verdict.reason == REASON_UNSET ? fail_plainly(REASON_INTERNAL) : report->verdict;
    Reason reason = verdict.reason;
    bool to_stop = among(op_state(op), TO_STOP);
    if (reason == REASON_WORKER_LOST || reason == REASON_LEASE_LAPSED)
        return (OpChange){INPUT_LOST, .verdict = verdict};
    /* Nobody asked for that: the sandbox was stopped by a gateway that had lost its lease on it. */
    if (reason == REASON_CANCELLED && !to_stop && report->sandboxed)
        return (OpChange){INPUT_LOST, .verdict = fail_plainly(REASON_LEASE_LAPSED)};
    /* The commit in doubt was one of the executor's own, such as a look-up, made before anything was sent. */
    if (reason == REASON_COMMIT_UNKNOWN || reason == REASON_UNAVAILABLE)
        return (OpChange){op->external ? INPUT_UNSENT : INPUT_LOST,
                          .verdict = fail(REASON_UNAVAILABLE,
                                          "The op was not carried out; send it again with a new id (%s).",
                                          verdict.message)};
    if (reason == REASON_EVIDENCE_INVALID && op->external)
        verdict = fail(REASON_OUTCOME_UNKNOWN,
                       "The op could reach outside and may have taken effect, so do not repeat "
                       "it; a person must check. (%s: %s)",
                       reason_name(reason), report->verdict.message);
    if (run->revoked)
        return withheld(op, verdict);
    if (report->held && succeeded(verdict))
        return run->state == RUN_ACTIVE && !to_stop
                   ? (OpChange){INPUT_HELD}
                   : (OpChange){INPUT_REPORTED, .verdict = fail_plainly(REASON_CANCELLED)};
    if (to_stop && (reason == REASON_CANCELLED || reason == op->cancel_reason))
        return (OpChange){INPUT_REPORTED, .verdict = fail_plainly(op->cancel_reason),
                          .status = STATUS_CANCELLED};
    bool reply_too_large = reason == REASON_TOO_LARGE && !report->sandboxed; /* which is no denial */
    return (OpChange){INPUT_REPORTED, .verdict = verdict,
                      .status = reply_too_large ? STATUS_FAILED : STATUS_UNSET};
}
