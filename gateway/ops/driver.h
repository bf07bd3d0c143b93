/* A driver: all that the gateway knows of one kind of op beyond its row in lib/wire/ops/. The pipeline,
 * dispatch and approvals reach a kind only through this type. The table is in gateway/drivers/, and is
 * gateway->driver_for(). Every member but `executor` is optional, and a kind without a driver is a plain
 * sandboxed op. Only `execute`, `prepare`, `grant`, `recast` and `adopt` can yield. */
#pragma once

#include "gateway/ops/terms.h"
#include "lib/wire/report.h"

/* Where attempts are carried out: on a worker, or by this gateway. */
typedef struct {
    /* Runs in a task. The arena is the permit's and outlives the commit. */
    void (*execute)(Gateway *gateway, Permit *permit, Arena *arena, Outcome *outcome);
    /* Optional. Asked before an op is recorded: rate_limited while its org's queue is full. */
    Result (*check_room)(Gateway *gateway, const char *org);
    /* Optional. Asked as an attempt begins: whether, as things stand, nobody would take it at once. Of the
     * terms, only the org, the run, the op and the driver are set yet. */
    bool (*must_wait)(Gateway *gateway, const PermitTerms *terms);
} Executor;

struct Subject;
struct Reading;

typedef struct Driver {
    const Executor *executor;

    /* Before a decision, and outside any transaction: works out what the op would send. A failure is the
     * subject's flaw. It may give the subject another driver, and the op as that one needs it. */
    Result (*prepare)(struct Subject *subject, Arena *arena, const char *org, MemoryClaim *claim);
    /* For an approver: lays the op out (gateway/approvals/readable.h), and may return a sentence in place of
     * the kind's summary. `tool` may be NULL. */
    const char *(*show)(struct Reading *reading, const Op *op, const Tool *tool);

    /* For an op with a session_id: the session that it is a step of. It is asked before a worker is chosen.
     */
    SessionTerms (*session)(const PermitTerms *terms);
    /* Adds to the grant, once it is for the supervisor that has this key. */
    Result (*grant)(Gateway *gateway, Arena *arena, const PermitTerms *terms, PublicKey supervisor,
                    Grant *grant);
    /* For an op whose sandbox is sent another request, and other files, than the op's own: sets those in the
     * grant. With `anew`, the supervisor is taken to have no files yet. */
    Result (*recast)(Gateway *gateway, Arena *arena, const PermitTerms *terms, bool anew, Grant *grant,
                     Bytes *request, WorkspaceDelta *changes);
    /* Does what the executor would have done with a worker's outcome, had its gateway not died. */
    void (*adopt)(Gateway *gateway, Arena *arena, const PermitTerms *terms, Outcome *outcome);
    /* Adds what a checked report means for this kind. The outcome has its verdict and result already. */
    void (*describe)(Arena *arena, const Grant *grant, const Report *report, Outcome *outcome);

    /* Takes what matches the manifest's patterns out of the outcome's result, which is an object. */
    void (*redact)(Arena *arena, uint32_t patterns, const Op *op, const Outcome *outcome);
    /* The finishing event's details, in place of the outcome's own. */
    const Json *(*details)(Arena *arena, const Op *op, const Outcome *outcome);
} Driver;
