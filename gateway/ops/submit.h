/* Taking an op in, from a runner or from inside a sandbox, and waiting for what becomes of it.
 *
 * - Every op is recorded with its decision before anything runs, even one that cannot be decoded.
 * - An id is used once in a run. The same request again gets the first one's answer, and another is refused.
 * - Only the run's holder, or a running attempt of one of its ops, may send one.
 *
 * All of these yield. */
#pragma once

#include "gateway/ops/permit.h"
#include "lib/store/ops.h"

typedef struct {
    const char *org;
    const char *run_id;
    const Caller *runner;     /* the run's holder; or, */
    const AttemptKey *parent; /* the attempt from whose sandbox it comes */
    const struct ReplySink *sink;
    MemoryClaim *claim; /* the org's, which holds the body already; the op adds to it */
    Bytes body;         /* the op as the agent wrote it */
    const char *id;     /* for a body that has none; may be NULL */
    bool live;
    const Result *refusal; /* it is refused already, and is only to be recorded */
    bool refused_by_runner;
} Submission;

typedef struct {
    const char *op_id;
    OpStatus status;
    Bytes line;     /* absent if it must be read back */
    Permit *permit; /* if the op is running on this gateway */
    /* It is a model call from a sandbox, so `op_id` may be an earlier one's: see repeats.h. */
    bool repeatable;
    bool behind; /* that has another request, and this is to be sent again once a person has answered */
} Submitted;

/* Returns once the decision is committed; an op that may run has then been started, and goes on whatever the
 * caller does. A denial is a success with its line. Fails if the sender may not submit to this run. */
MUST_USE Result op_submit(Gateway *gateway, Arena *arena, const Submission *submission, Submitted *submitted);

typedef struct {
    const char *org;
    const char *run_id;
    const char *op_id;
    int64_t wait_ms;
    OpStatus known;    /* what the caller last saw; may be unset */
    Permit *permit;    /* may be NULL */
    HttpRequest *http; /* the wait ends if its client leaves; may be NULL */
} Awaited;

/* The op's line, once it is final, has come to need a person, or the wait is over. */
MUST_USE Result op_await(Gateway *gateway, Arena *arena, const Awaited *awaited, Bytes *line);

/* A tool or HTTP call made from inside a running sandbox. It is an op of its own, with the sandbox's op as
 * its parent: it runs on this gateway, and is cancelled when its parent ends. It skips a paused run's queue,
 * unless it is an agent's call to anything but a model. */
typedef struct {
    Bytes op_json;      /* a tool_call or http_request */
    MemoryClaim *claim; /* as a Submission's */
    /* Optional: told when the op begins, and ceases, to wait for a person. */
    void (*waiting)(void *context, bool for_a_person);
    /* Optional: asked a few times a second; true cancels the op. */
    bool (*gone)(void *context);
    const struct ReplySink *sink; /* for the executor; it is not used after this call returns */
    void *context;
    const Result *refusal; /* optional: the op is recorded as denied for this, and no rule is asked */
} InnerCall;

/* Waits for the op's final line, in which the members of `result` are not parsed further.
 * lease_lapsed unless the parent attempt is running. */
MUST_USE Result ops_call_from_sandbox(Gateway *gateway, Arena *arena, const AttemptKey *parent,
                                      const InnerCall *call, Json **line);
