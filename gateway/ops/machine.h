/* The op's state machine. One table says what an op in each state does with each input; docs/auditing.md
 * draws it. Everything here is pure: nothing waits, reads a clock or touches the database. transition.c
 * carries out the effects, and is the only caller of op_step().
 *
 * tests/unit/gateway/machine.c tries every state, input and condition, and every path, for these rules:
 * - An attempt starts only after a decision that allows it, or after a person's approval that the newest
 *   policy has confirmed, and never in a run that has ended.
 * - An external op that a worker may have had gets no second attempt. It ends as outcome_unknown.
 * - Nor does a step of a session, and one that stands behind another is not decided before its turn.
 * - An op that was told to stop is not offered to a worker and gets no further attempt.
 * - An op ends once. After that, only the resolution of an outcome_unknown is added to it.
 * - Every change of an op's status has an event.
 * - An input for which the table has no row changes nothing. */
#pragma once

#include "lib/store/ops.h"
#include "lib/store/runs.h"
#include "lib/wire/event.h"
#include "policy/decision.h"

typedef enum {
    STATE_NEW,      /* not decided yet; the database refuses to store it */
    STATE_BEHIND,   /* a step that waits, undecided, for the earlier ones of its session */
    STATE_ASKING,   /* for a person's approval */
    STATE_QUEUED,   /* allowed, behind its run's pause; it is decided again when its turn comes */
    STATE_APPROVED, /* and not yet confirmed by the newest policy */
    STATE_REQUEUED, /* between two attempts */
    STATE_WAITING,  /* an attempt has begun, and no worker has its grant */
    STATE_OFFERED,  /* a worker has the grant, and may have accepted it */
    STATE_RUNNING,
    STATE_WAITING_TO_STOP, /* the last three, once the op has been told to stop */
    STATE_OFFERED_TO_STOP,
    STATE_RUNNING_TO_STOP,
    STATE_HELD, /* its attempt stopped short of a request, which is not decided yet; never stored either */
    STATE_ENDED,
    STATE_UNKNOWN, /* it ended as outcome_unknown */
    STATE_RESOLVED,
    STATE_COUNT
} OpState;

typedef enum {
    INPUT_REFUSED,  /* before any rule was asked */
    INPUT_DEFERRED, /* its session has an earlier step open */
    INPUT_DENIED,   /* this and the next two: by the run's policy */
    INPUT_ASKED,
    INPUT_ALLOWED,
    INPUT_APPROVED,
    INPUT_REJECTED,  /* a person denied it, or nobody decided in time */
    INPUT_CONFIRMED, /* this and the next: by the newest policy, after an approval */
    INPUT_FORBIDDEN,
    INPUT_RETRIED,
    INPUT_UNREADABLE, /* its stored request, or the one that it holds */
    INPUT_RETURNED,   /* no worker has the grant */
    INPUT_OFFERED,    /* this and the next ask leave to send a worker the grant */
    INPUT_TAKEN,
    INPUT_ANSWERED, /* a worker turns out to have had it */
    INPUT_REPORTED,
    INPUT_UNSENT, /* the executor failed before it sent anything */
    INPUT_HELD,
    INPUT_LOST,      /* its lease or its worker, so nobody knows how the attempt went */
    INPUT_CANCELLED, /* by its sender, or by the end of its run or its parent */
    INPUT_RESOLVED,
    INPUT_COUNT
} OpInput;

typedef enum {
    IF_EXTERNAL = 1 << 0,     /* it could touch the outside */
    IF_INNER = 1 << 1,        /* it came from inside another op's sandbox */
    IF_TRIED = 1 << 2,        /* it has had an attempt */
    IF_LAST_ATTEMPT = 1 << 3, /* it has had as many as an op gets */
    IF_RUN_PAUSED = 1 << 4,   /* and it is not one of those that pass the queue */
    IF_RUN_ENDED = 1 << 5,
    IF_NO_WORKER = 1 << 6, /* none would take it at once */
    IF_RELEASES = 1 << 7,  /* its next attempt would send a held request that a person approved */
    IF_IN_DOUBT = 1 << 8,  /* the verdict is outcome_unknown */
    IF_STEP = 1 << 9,      /* of a session of processes */
    CONDITIONS_END = 1 << 10
} OpCondition;

typedef enum {
    DO_NOTHING,       /* ends a list */
    DO_PIN,           /* keep the decision with the workspace and labels that it saw, and label the run */
    DO_MARK_DENIED,   /* keep a denial that pins nothing */
    DO_LOG_DEFERRED,  /* capability.deferred */
    DO_LOG_GRANTED,   /* capability.granted */
    DO_LOG_ASKED,     /* approval.requested */
    DO_OPEN_APPROVAL, /* and pause the run */
    DO_VOID_APPROVAL, /* approval.voided */
    DO_LOG_GIVEN,     /* the event that came with the input */
    DO_CONTINUE_RUN,  /* unless another op is asking */
    DO_START,         /* the starting event; the attempt's permit is valid once that commits */
    DO_LOG_REQUEUED,  /* capability.requeued */
    DO_SIGNAL_STOP,   /* capability.stopping, and a hint to whichever gateway has the attempt */
    DO_END,           /* the result line, and the events of a failure */
    DO_FINISH,        /* the same after an executor had it, so with a finishing event */
    DO_STOP_CHILDREN,
    DO_WAKE, /* look for ops of the run that can start */
} OpEffect;

typedef struct {
    uint32_t from; /* a bit for each OpState */
    OpInput input;
    OpState to;
    OpEffect effects[5];
    unsigned when, unless; /* OpConditions: all of those hold, and none of these */
} OpTransition;

/* The first row that matches is taken. */
extern const OpTransition op_transitions[];
extern const size_t op_transition_count;
/* NULL if the input is refused. */
const OpTransition *op_transition(OpState state, OpInput input, unsigned conditions);

/* What the stored columns amount to. */
OpState op_state(const OpRecord *op);
/* Whether that attempt has begun and is not over, though it may have been told to stop. */
bool op_in_attempt(const OpRecord *op, int64_t attempt);

typedef struct {
    const Op *request;
    const char *token; /* tells a gateway its own attempt after a commit that went unanswered */
    int64_t lease_ms;
    bool no_worker;
    bool releases; /* it has a held request to send */
} OpAttempt;

/* An input, and what comes with it. */
typedef struct {
    OpInput input;
    const OpAttempt *attempt; /* with an input that may start one */
    Result verdict;           /* with one that may end the op or its attempt */
    OpStatus status;          /* if left unset, it follows from the verdict */
    OptionalInt offered_ms;   /* how long ago the worker that took it was offered it */
    const char *resolution;
    const char *comment; /* of an approval or a resolution */
    const Actor *actor;  /* if not the runner */

    /* These are only for the effects. */
    const Decision *decision;
    bool reads_sensitive, external; /* what that was made on */
    bool refers; /* to more than its request, such as files, which its approver must see too */
    const Event *event;
    const Json *details;
    const Json *result;
    const Json *evidence;
    const Json *artifacts; /* references */
    OptionalInt exit_code;
} OpChange;

/* Takes the op to its next state, as of the time when the run was read, and returns the row whose effects
 * must follow. If the op ends, change->verdict becomes the one that it ends with. */
const OpTransition *op_step(OpRecord *op, const Run *run, OpChange *change);
/* Whether op_step() has a row for it. */
bool op_accepts(const OpRecord *op, const Run *run, const OpChange *change);

/* What an executor says of an attempt. */
typedef struct {
    Result verdict;
    bool sandboxed;
    bool held; /* it stopped short of a request */
} OpReport;

/* The input, verdict and status that this amounts to, given what has become of the op and its run. */
OpChange op_judge(const OpRecord *op, const Run *run, const OpReport *report);
