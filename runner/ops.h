/* An op's way through the runner: checked against the manifest, sent, and awaited. Whatever happens, the
 * agent gets a result line; a refusal made here is recorded in the ledger like any other.
 *
 * A line that is made here is final only if the gateway certainly does not have the op, or will never tell us
 * about it (outcome_unknown). Otherwise it is `pending`. The op_* functions that take a run yield. */
#pragma once

#include "runner/run.h"
#include "runner/streams.h"

typedef enum {
    UNTIL_FINAL,
    UNTIL_PERSON,  /* also returns once the op waits for a person, or behind one that does */
    UNTIL_DECIDED, /* returns once the op no longer waits for a person */
    UNTIL_TAKEN,   /* returns within a moment, however far the op has got */
} Until;

typedef struct {
    Line line;      /* as the agent wrote it */
    const char *id; /* for a line without one; NULL makes one up */
    Until until;
    bool live;           /* pass on an exec_argv's output at once */
    bool in_doubt;       /* an earlier submission with this id was pending */
    bool withdrawn;      /* unless the gateway has the op already, see to it that it never takes it */
    const Json **latest; /* if given, kept at the latest line until the op ends */
} OpSubmission;

/* Never NULL. */
Json *op_submit(HeldRun *run, Arena *arena, const OpSubmission *submission);
/* A later result line for the same op. If the run is aborted meanwhile, it is the latest known. */
Json *op_await(HeldRun *run, Arena *arena, Json *result, Until until);
/* The same until its end, keeping *latest at its latest line meanwhile. */
Json *op_watch(HeldRun *run, Arena *arena, Json *result, const Json **latest);
/* op_await() for an op of which only the id is known; NULL if the run has no such op. */
Json *op_follow(HeldRun *run, Arena *arena, const char *id, Until until);
MUST_USE Result op_cancel(HeldRun *run, const char *id);

/* "/ops/ID" and `rest`, for run_call(). */
const char *op_route(Arena *arena, const char *id, const char *rest);
/* The line for an op that the gateway does not have. */
Json *result_from_failure(const HeldRun *run, Arena *arena, const char *id, Result failure);
/* The line for one that it may have, when `failure` keeps us from asking. */
Json *result_in_doubt(const HeldRun *run, Arena *arena, const char *id, Result failure);
bool result_is_pending(const Json *result);
/* The id of its first artifact of this kind, or NULL. */
const char *result_artifact(const Json *result, const char *kind);
OpStatus result_status(const Json *result); /* STATUS_UNSET for a pending one */
Reason result_reason(const Json *result);   /* REASON_UNSET if it has none */
/* Tells the person at the terminal that the op waits for approval, and how to give it. */
void result_announce_approval(const Json *result);
