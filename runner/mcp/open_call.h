/* The gateway's record of a call whose result the agent has not been given. It outlives this server, so that
 * a later one can join the call's op. Both functions yield. */
#pragma once

#include "runner/run.h"

typedef struct {
    bool undecided; /* another server has the same call, and may or may not be alive: ask again */
    const char *asked_at;
    /* Of the op that the call has joined; NULL if it is to make its own. */
    const char *run_id;
    const char *op_id;
    Hash request;
} OpenCall;

/* `call` starts zeroed, and is passed again each time. Without a `request` it only joins, by the id of a call
 * or of its op, and is not_found if there is none. Joining gives this run the labels of the op's run. */
MUST_USE Result open_call_open(Run *run, Arena *arena, const char *id, Hash request, OpenCall *call);
/* If this fails, a later server at worst gives the result once more, and says that it is an earlier call's.
 */
void open_call_close(Runner *runner, const char *op_id);
