/* On whose authority a process session's link asks. The link outlasts every attempt, so it presents the grant
 * that opened the session, and is heard for as long as the run remembers that session as open.
 *
 * The proxy cannot tell one process from another. So rules see a connection as the running step's, if that
 * starts a program; else as that of the newest program that may still run, or the opening step's.
 * policy/aliases.h adds the session's other programs. A person's approval counts only for a connection of the
 * step that is running.
 */
#pragma once

#include "gateway/ops/facts.h"
#include "gateway/ops/session_memory.h"

typedef struct {
    const OpRecord *program; /* as which rules see a connection, and the ledger records it */
    const Op *request;       /* of that */
    OpRecord newest; /* the step that says what the session holds; approved only while that is in force */
} SessionAsker;

/* `step_id` is the step that the worker says is running, or "". Fails with revoked, run_ended or
 * session_closed if the link may no longer be used. It yields. */
MUST_USE Result session_asker_find(RunEdit *edit, const Grant *opening, const char *step_id,
                                   SessionAsker *asker);
/* The parent of a call: that step if it is the session's newest, and else the opening one. Fails if
 * the session or its run is over. It yields. */
MUST_USE Result session_call_parent(Db *db, Arena *arena, const Grant *opening, const char *step_id,
                                    AttemptKey *parent);
