/* What the gateway remembers of a run's sessions of processes. It is kept in the run's row, so it changes
 * under the run's lock and with the op that changes it, and reading it costs nothing.
 *
 * - A session is remembered from the commit that starts its opening step, so before it can hold anything.
 * - Only that step's grant may open it, and a supervisor then replaces whatever has the same id. So no step
 *   enters a sandbox that has held more than is remembered here.
 * - Its network never changes, and `sensitive` is never taken back.
 * - Once it has closed, the agent is told so before its id opens another. Until then it is not forgotten,
 *   unless it was an earlier run's and its place is needed.
 *
 * Nothing here yields. */
#pragma once

#include "gateway/ops/edit.h"
#include "lib/wire/session.h"

typedef struct {
    const char *id;
    const char *opened_by; /* the op; NULL for a session of the run that this one continues */
    int64_t opened;        /* that op's number */
    int64_t ends_at;
    NetworkMode network;
    bool agent, own_tools; /* as its opening step asked */
    bool sensitive;        /* it could read something that is */
    const char *worker;    /* NULL until a report has shown that it opened */
    const char *last_step;
    /* The steps whose programs may have a process there, oldest first. Each counts from its start until a
     * report leaves it out. */
    Texts programs;
    Texts large; /* those of them that are: see step_is_large() */

    int64_t recorded; /* of an agent's record of started programs: see lib/wire/started.h */

    const char *merged_step; /* the last whose changes were not refused */
    int64_t received;        /* the version of the workspace that it was last given, */
    int64_t merged;          /* and the one that its own changes to that made */

    int64_t restarted; /* the number of the call that last found its server's state gone */

    const char *cause; /* of its closing; NULL while it is open */
    int64_t told;      /* the run's ops after this number were sent in knowledge of that; 0 for none */
    bool reported;     /* its closing report has been taken */
} SessionMemory;
typedef LIST(SessionMemory) SessionMemories;

/* Oldest first, closed ones too. */
SessionMemories sessions_of(Arena *arena, const Run *run);
/* The newest with that id, and the one that this op opened. Each is a copy, or NULL. */
SessionMemory *session_find(Arena *arena, const Run *run, const char *id);
SessionMemory *session_opened_by(Arena *arena, const Run *run, const char *op_id);
/* As of the time when the run was read. `session` may be NULL. */
bool session_is_open(const SessionMemory *session, const Run *run);
/* Whether a further one could be remembered. If not, quota_exceeded. */
MUST_USE Result sessions_check_room(Arena *arena, const Run *run);
/* Puts a new or changed one into the run. */
void session_store(Arena *arena, Run *run, const SessionMemory *session);

/* A program's request is read again for later steps, under the run's lock, so few may be larger than this. */
#define STEP_USUAL_MAX (256 * KIB)
bool step_is_large(const Op *request);

/* The first cause stays. It is the word in session.closed, such as "idle" or "lifetime". */
void session_mark_closed(RunEdit *edit, const char *opened_by, const char *cause);
/* For a run that starts from `source`: the sessions that were open there have closed. */
void sessions_inherit(Arena *arena, Run *run, const Run *source);

/* The step, which has just been decided, is for the session that is open now, or else opens one. */
void session_pin(Arena *arena, const Run *run, OpRecord *step, const Op *request);
/* What a step has of the workspace: what its open session has, or with NULL what the one that it opens would.
 */
WorkspaceView step_view(const SessionMemory *open, const Op *request);
/* After any change to an op: takes in what a step that has started brings to its session. One that is
 * `starting` gets the session's level, which may have risen while it waited for approval. */
void session_remember(RunEdit *edit, OpRecord *op, const Op *starting);
/* For a connection or call from the session of a step, which may have ended: revoked, run_ended or
 * session_closed unless that session is open, or opening. */
MUST_USE Result session_check_link(const RunEdit *edit, const OpRecord *step, SessionMemory **session);
/* For the result of a step whose server has started anew, or whose session is near its end; else NULL. */
const char *session_warning(Arena *arena, const Run *run, const OpRecord *op);
