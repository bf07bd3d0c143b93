/* Calls whose results their agents have not been given, kept so that a runner which starts later can find
 * their ops. A run sees only the calls of runs that have its specialist, person and correlation id. */
#pragma once

#include "lib/store/runs.h"

typedef struct {
    const char *op_id; /* NULL if there is no such call */
    const char *run_id;
    Hash request_hash;
    Texts labels; /* of the op's run */
    const char *call_id;
    const char *holder_run;
    const char *holder_runner;
    int64_t holder_seen_at; /* 0 if the holder has left its run, or that has ended */
} OpenCall;

/* Whether any of the org's has this id or this request. If not, the two searches below, which are planned
 * each time and so cost far more, would find nothing. */
MUST_USE Result open_calls_have_alike(Tx *tx, const char *id, Hash request_hash, bool *any);
/* By the id of its op, or of the call that joined it. Flushes. */
MUST_USE Result open_call_find(Tx *tx, const Run *run, const char *id, OpenCall *call);
/* Another runner's call with this request, whose op must not be made twice: it may still happen, or it
 * reached the outside within the last week. A holder that has been seen since `unseen_since` keeps its call.
 * Flushes. */
MUST_USE Result open_call_find_twin(Tx *tx, const Run *run, Hash request_hash, int64_t unseen_since,
                                    OpenCall *call);
/* For an op that is about to be sent to this run. */
void open_call_insert(Tx *tx, const Run *run, const char *op_id, Hash request_hash);
/* Hands it to a call of this run. *taken is false if another got there first. Flushes. */
MUST_USE Result open_call_take(Tx *tx, const OpenCall *call, const Run *run, const char *call_id,
                               bool *taken);
/* Does nothing unless this runner holds it. */
MUST_USE Result open_call_delete(Db *db, Arena *arena, const char *org, const char *runner_id,
                                 const char *op_id);
