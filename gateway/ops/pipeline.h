/* The op pipeline's settings and state. An op goes through submit.c (decoding), decide.c (the decision),
 * perhaps queue.c (waiting), attempt.c (its executor) and outcome.c (the result); each step is an edit.h. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/base/map.h"
#include "lib/store/batcher.h"

typedef struct {
    int64_t lease_ms;
    int64_t abandon_ms;
    Shares running;

    Batcher *edits;
    Map *manifests; /* of runs seen lately, by "org/run" */
    Map *attempts;  /* the Permits whose executors run here */
} Pipeline;

extern const Service pipeline_service;
Pipeline *pipeline_of(const Gateway *gateway);

/* Background tasks; the context is the Gateway. */
TaskFunction leases_keep;
TaskFunction runs_sweep;
