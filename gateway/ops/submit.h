/* Taking an op in, and waiting for what becomes of it. */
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
