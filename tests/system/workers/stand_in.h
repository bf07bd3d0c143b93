/* A worker and its supervisor played by the test, properly enrolled, so that it can say what no real one
 * would. */
#pragma once

#include "lib/wire/report.h"
#include "sandbox/worker/lines.h"
#include "tests/support/agent.h"

typedef struct {
    const char *url;
    HttpClient *client;
    SigningKey evidence_key;
    SupervisorHello supervisor;
    HttpStream *stream;
    ParcelReader parcels;
} StandIn;

typedef struct {
    Bytes text;
    Grant grant;
    WorkspaceDelta delta;
} Assignment;

/* A private stack whose gateway does not wait, as it stops, for ops that a stand-in will never finish. */
Stack *stand_in_stack(Texts flags);
StandIn *stand_in_connect(const Stack *stack, const char *name, int64_t capacity);
/* A gateway gives up a worker that is silent for DISPATCH_SILENCE_MS. */
void stand_in_beat(StandIn *worker);
Assignment stand_in_next(StandIn *worker);
/* Posts a parcel, and `tail` after it, to /v1/worker/NAME. `reply` may be NULL. */
MUST_USE Result stand_in_post(StandIn *worker, const char *name, Parcel parcel, Bytes tail, Bytes *reply);
/* Ends the op, without evidence, as sandbox_unavailable. */
void stand_in_refuse(StandIn *worker, const Assignment *assignment);
