/* Browser sessions: the one kind of sandbox that outlives an op. A session belongs to one run and id, and
 * keeps its slot and link from step to step. Each step is still a job with its own grant and report.
 * Orgs share the worker's places for sessions equally: when none is free, an org below its share takes one
 * from the org that has the most. */
#pragma once

#include "sandbox/shell/protocol.h"
#include "sandbox/supervisor/job.h"

/* sessions.c */

struct Session {
    Arena *arena;
    Supervisor *supervisor;
    const char *key;
    const char *org;
    AdmittedOp opening; /* the step that started it, to which an unasked closing is reported */
    Plan plan;
    Pool *pool;
    Slot *slot;
    Link link;
    Hash executable_hash;
    int trace;   /* the shell appends to it */
    int closing; /* the worker waits at its other end */
    int64_t opened_at;

    int64_t used_at;
    bool holding;            /* a request waits for a person */
    SandboxJob *job;         /* the step that it serves, or its closing */
    const char *close_cause; /* why it is to close */
    bool replaced;           /* a new session waits for its place */
    bool closed;
    size_t users;
    Signal changed;
};

/* Waits for the turn of the job's session, starting that if the grant allows. Sets job->session and slot. */
MUST_USE Result session_enter(SandboxJob *job);
/* Kills and tears down the job's session, and attaches its trace. The slot stays readable until it is left.
 */
void session_close(SandboxJob *job);
void session_leave(SandboxJob *job);
/* Closes a run's sessions, or for a NULL org all. */
void sessions_drop(Sessions *sessions, const char *org, const char *run_id);

/* steps.c */

/* Serves an admitted browser_step. A failure means that nothing was done, and nothing has been sent. */
MUST_USE Result step_serve(SandboxJob *job);
/* False if it is not one of a browser's messages. */
bool step_take_message(SandboxJob *job, const ShellMessage *message, int fd);
MUST_USE Result step_attach(SandboxJob *job, AttachedKind kind, const char *label, int fd);
