/* The test as the gateway of one session of processes, on a supervisor of its own. */
#pragma once

#include "tests/support/supervised.h"

typedef struct {
    Supervised *rig;
    SessionTerms terms; /* of the next step; `opens` and `alone` hold only for that one */
    Exchange *opening;
} Seat;

Seat *seat_at(Supervised *rig, const char *id);
/* These make the op a step of the session. The rig's other ops stay plain. */
Exchange *seat_send(Seat *seat, Json *op);
Served seat_step(Seat *seat, Json *op);
/* A step that must be carried out and exit 0. */
Served seat_run(Seat *seat, Json *op);
/* Starts the op in the background, and returns its processId. */
const char *seat_start(Seat *seat, Json *op);
