/* The op pipeline's settings, and what it keeps in memory. None of that is needed by another gateway.
 *
 * An op goes through submit.c (arrival), decide.c (the decision), perhaps queue.c (waiting), permit.c (its
 * attempt) and outcome.c (the result). Each step is one edit of its run (batch.h), in which the state
 * machine (machine.h) is given an input and transition.c carries out the effects. */
#pragma once

#include "gateway/auth/publications.h"
#include "gateway/ops/run_cache.h"
#include "lib/base/map.h"
#include "lib/store/batcher.h"
#include "lib/store/runs.h"

typedef struct WokenRun {
    struct WokenRun *next;
    Gateway *gateway;
    Arena *arena; /* this is in it */
    const char *org;
    const char *run_id;
} WokenRun;

typedef struct {
    int64_t lease_ms;
    int64_t abandon_ms;
    Shares running;

    Batcher *edits;
    RunCache *runs;
    Map *attempts;   /* the Permits whose executors run here */
    WokenRun *woken; /* for queue.c */
    Signal woke;
} Pipeline;

extern const Service pipeline_service;
Pipeline *pipeline_of(const Gateway *gateway);

/* What the run is pinned to. Outside any transaction; it yields unless both are remembered. */
MUST_USE Result run_publication(Gateway *gateway, Arena *arena, const char *org, const char *run_id,
                                const Publication **publication);

/* After a commit: has whatever can now start in the run started, by another task. If the gateway dies first,
 * a sweeper does it. */
void ops_wake_run(Gateway *gateway, const char *org, const char *run_id);
