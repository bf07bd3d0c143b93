/* The queue for places on workers. Each org waits in its own line, and fairness.h says who goes next.
 *
 * - This gateway never gives a worker more ops than its capacity.
 * - In production, only a worker that is GO gets an op.
 * - All of a run's sessions are on one worker, its home, which serves them even while it drains.
 *
 * Only placement_take() yields. */
#pragma once

#include "gateway/dispatch/roster.h"

/* One attempt's claim to a place. It must not move while it waits or holds one. */
typedef struct {
    Permit *permit;
    Signal *changed;      /* what its task waits on */
    int64_t since;        /* when the attempt began, which bounds all of its waits together */
    const char *home;     /* the one worker that can take it, or NULL */
    RosterWorker *worker; /* once it has a place */
    int64_t placed_at;
} Place;

void placement_start(Dispatch *dispatch);
void placement_stop(Dispatch *dispatch);
/* Waits for place->worker, and records a long wait in the op's row. Fails with overloaded, a NO_GO reason,
 * worker_unavailable, session_gone(), or the permit's reason. */
MUST_USE Result placement_take(Dispatch *dispatch, Arena *arena, Place *place);
void placement_release(Dispatch *dispatch, Place *place);
/* Hands free places to waiting ops. Call it after anything that may have made room. */
void placement_offer(Dispatch *dispatch);
size_t placement_waiting(const Dispatch *dispatch);
