/* What a session of processes adds to the facts of one of its steps, or of a connection made under one. */
#pragma once

#include "gateway/ops/session_memory.h"
#include "policy/decision.h"

/* Zeroed for an op that is no step. */
typedef struct {
    const Op *op;    /* the step, with the session's network and agent */
    bool sees_files; /* it gives the session its snapshot, which every process there can read */
    WorkspaceView view;
    bool sensitive;            /* the session could read something that is */
    int64_t opened;            /* the number of the op that opened it; 0 if none has */
    const char *recipient;     /* the step whose program gets this one's text */
    Texts programs;            /* the other steps whose programs may still run */
    const LocalServer *server; /* in place of `sees_files`, if it sees only that server's folders */
} SessionFacts;

/* `pinned` is the step's record if its decision has been made and stands; else NULL. With `as_decided`, the
 * session too is taken as it was then. Pure. */
SessionFacts session_facts(Arena *arena, const Run *run, const Op *op, const OpRecord *pinned,
                           bool as_decided);
/* Reads the requests of the recipient, and if `all` of the other programs. It yields only if there are any.
 */
MUST_USE Result session_programs_load(Tx *tx, const Run *run, const SessionFacts *session, bool all,
                                      SessionPrograms *programs);
/* Makes a server's session sensitive if its folders hold a sensitive file. It can yield. */
MUST_USE Result session_server_load(Tx *tx, const Run *run, SessionFacts *session);
