/* Sessions: the sandboxes that outlive an op. One belongs to a run, a kind and an id, and keeps its slot and
 * link from step to step. Each step is still a job with its own grant and report.
 *
 * - It serves one step at a time, under the plan that it opened with. Only a grant that `opens` starts one.
 * - Its open connections are decided again before each step (session_link.h).
 * - Each step renews its lease, as does a living agent. It closes when that runs out, when its run ends or
 *   its worker goes, when a step says so or gets no answer, and when an org below its share needs the place
 *   (session_rules.h).
 * - However it closes, a signed report has the evidence of its teardown: the last step's, or one of its own.
 *
 * step_serve() and step_take_message() yield. */
#pragma once

#include "sandbox/shell/protocol.h"
#include "sandbox/supervisor/agent_session.h"

struct Session {
    Arena *arena;
    Supervisor *supervisor;
    const char *key;
    SessionKind kind;
    AdmittedOp opening; /* the step that started it, to which an unasked closing is reported */
    Plan plan;
    Pool *pool;
    Slot *slot;
    Link link;                      /* unless it has no network */
    struct ProcessTable *processes; /* a session of processes has these, */
    struct SessionFiles *files;     /* and these */
    AgentSession agent;
    Hash executable_hash;
    int trace;   /* the shell appends to it */
    int closing; /* the worker waits at its other end */
    int64_t opened_at;
    int64_t ends_at; /* at the latest */

    int64_t used_at;         /* its lease runs from here */
    bool holding;            /* a request waits for a person */
    SandboxJob *job;         /* the step that it serves, or its closing */
    const char *close_cause; /* why it is to close */
    bool replaced;           /* a new session waits for its place */
    Hash last_grant;         /* of its newest step */
    Hash doubted_grant;      /* of a step whose report may not have been committed, as its worker says */
    bool closed;
    size_t users;
    Signal changed;
};

/* Serves an admitted step. A failure means that nothing was done, and nothing has been sent. */
MUST_USE Result step_serve(SandboxJob *job);
/* False if it is not one of a session's messages. */
bool step_take_message(SandboxJob *job, const ShellMessage *message, int fd);
/* A person has closed it. A step that it is serving is stopped, if that is safe. */
void sessions_close_one(Sessions *sessions, const char *org, const char *run_id, SessionKind kind,
                        const char *id);
/* For a kind's part in a step: readies the link, and hands the shell its order. */
MUST_USE Result step_release(SandboxJob *job);
/* Has a run's sessions closed, or for a NULL org all. */
void sessions_drop(Sessions *sessions, const char *org, const char *run_id);
