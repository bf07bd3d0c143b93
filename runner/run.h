/* One run, as its runner holds it: claimed or resumed, kept alive by heartbeats, and ended. It keeps the
 * manifest that it began under, whatever the runner refreshes to. Every function here can yield. */
#pragma once

#include "lib/base/map.h"
#include "runner/runner.h"

typedef struct HeldRun HeldRun;
typedef struct RunOrder RunOrder;

struct RunOrder {
    const char *resume; /* a run to take over; the rest is for a new one, and all may be NULL */
    const char *from_run;
    bool or_afresh;   /* if that run or its files are gone, start empty */
    bool keep_counts; /* go on from its counts towards the policy's perRun limits */
    const char *on_behalf_of;
    const char *correlation_id;
    Result (*enrolled)(const Runner *runner, RunOrder *order); /* optional: once a job knows who it is */
    void (*prepare)(Runner *runner, const RunOrder *order);    /* optional: before a job's first run */
    void (*begun)(void *context, const HeldRun *run);          /* optional; it must not yield */
    void (*sessions_closed)(void *context, HeldRun *run); /* optional: their last files are now in the run */
    void *context;
};

struct HeldRun {
    Runner *runner;
    Arena *arena;
    const char *id;
    const char *from_run;  /* the run that it started from, if any */
    int64_t first_version; /* of its workspace, when we took hold of it */
    Manifest manifest;
    SandboxMode mode;
    int64_t ends_at;
    int64_t left_at;   /* of a resumed run: when its last holder was last heard */
    int64_t heard_at;  /* when the gateway last described it, by the calendar */
    int64_t open_ops;  /* as of then */
    bool ended;        /* or another runner has taken it over */
    bool released;     /* we have detached it, or tried to */
    bool left;         /* only its files are still read */
    const Json *tools; /* these two are tools.c's own */
    Map *tools_by_name;
    size_t awaiting;  /* ops of ours that wait for a person */
    HttpCancel abort; /* ends every call made for the run but run_end() */
    TaskGroup heartbeat;
    Map *sessions; /* sessions.c's own */
};

typedef enum { RUN_FINISH, RUN_CANCEL, RUN_DETACH } RunEnding;

/* Refreshes the runner's manifest at once if the gateway calls it stale. */
MUST_USE Result run_begin(Runner *runner, const RunOrder *order, HeldRun **run);
/* Fails with the run's own reason if it had already ended in another way. */
MUST_USE Result run_end(HeldRun *run, RunEnding ending);
/* After an abort, and once no call is under way: lets calls through again, to fetch what was finished. */
void run_leave(HeldRun *run);
void run_free(HeldRun *run); /* NULL is fine; no call may be under way */

/* A heartbeat now, which brings `ends_at`, `open_ops` and `ended` up to date. */
MUST_USE Result run_check_in(HeldRun *run, bool patiently);

/* `call.path` is what follows /v1/runs/{run}. A run that the gateway detached because we were silent is taken
 * back first, unless another runner has it. */
MUST_USE Result run_call(HeldRun *run, Arena *arena, RemoteCall call, Json **reply);
MUST_USE Result run_fetch_artifact(HeldRun *run, const char *id, Transfer *download);
/* Visits each element of a paged list beneath the run. */
typedef Result RunRowFunction(const Json *row, void *context);
MUST_USE Result run_each(HeldRun *run, const char *path, const char *member, RunRowFunction *function,
                         void *context);
