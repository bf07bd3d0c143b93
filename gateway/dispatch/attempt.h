/* An attempt at a sandboxed op: it takes a place, signs a grant for that worker, and waits for a report.
 *
 * - A grant is signed only under a permit, and names one worker and one start of its supervisor.
 * - An attempt signs another grant only once a worker has said that it started no program under the last.
 * - Whatever a worker asks about an op, it presents the grant, and must be the worker that the grant names.
 *
 * The functions that return a Result yield, except grant_of_worker(). */
#pragma once

#include "gateway/dispatch/roster.h"

/* What a worker brought back, on its way from the request that brought it to the attempt's task. That request
 * is answered when it is acknowledged, or when the task lets go of it. */
typedef struct {
    Arena *arena;
    ParcelType type;
    Outcome outcome;
    Hash workspace_held; /* for PARCEL_NEED_WORKSPACE */
    size_t holders;
    bool acknowledged;
    Signal settled;
} WorkerDelivery;

void delivery_drop(void *delivery);
/* Whether no program was started, and another grant may do better. */
bool delivery_invites_retry(const WorkerDelivery *delivery);

/* In Dispatch.attempts for as long as a worker has its grant. */
typedef struct {
    Permit *permit;
    RosterWorker *worker;
    int64_t confirmed_at; /* when the worker last said that it has it */
    size_t writers;       /* requests that are passing on its output; it cannot end before them */
    bool unpacking;       /* a large report on it is being read */
    WorkerDelivery *delivery;
    Signal changed;
} SandboxAttempt;

/* A worker's request: a parcel whose first part is a grant. */
typedef struct {
    RosterWorker *worker;
    ParcelReader body;
    Parcel parcel;
    Hash grant_hash;
    Grant grant;    /* once verified */
    Permit *permit; /* the same; good only until the task next yields, unless it is held */
} Presented;

/* Reads as far as the grant, and leaves the other parts to parcel_read_rest(). */
MUST_USE Result presented_open(Request *request, Presented *presented);
/* Verifies the grant, and that its attempt is running here or on another gateway: lease_lapsed if not. */
MUST_USE Result presented_verify(Request *request, Presented *presented);
/* NULL unless this gateway is waiting for that grant. Good only until the task next yields. */
SandboxAttempt *attempt_find(Gateway *gateway, Hash grant_hash);

/* Verifies a grant, and that it was made for this worker. */
MUST_USE Result grant_of_worker(Gateway *gateway, Arena *arena, const RosterWorker *worker, Bytes text,
                                Grant *grant);
AttemptKey grant_attempt(const Grant *grant);

/* Whose image it is: the org's own or the system's. image_invalid if it is neither's. */
MUST_USE Result image_owner(Db *db, Arena *arena, const char *org, Hash digest, const char **owner);
