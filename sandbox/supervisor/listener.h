/* The supervisor's socket: who may connect, and the one table of what may be asked. */
#pragma once

#include "sandbox/supervisor/job.h"

typedef struct {
    Supervisor *supervisor;
    uid_t worker;
    int64_t capacity;
    int socket;

    Watch *accepting;
    Map *connections; /* by descriptor */
    TaskGroup tasks;
    int64_t running;
    size_t greeters; /* connections that said hello and are still open */
} SupervisorListener;

/* The first four fields must be set. */
void listener_start(SupervisorListener *listener);
/* Hangs up on every connection, which kills its sandbox, and waits until all have been cleaned up. */
void listener_stop(SupervisorListener *listener);
Bytes listener_hello(Arena *arena, const SupervisorListener *listener);
