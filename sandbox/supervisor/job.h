/* A job: one op, from its grant to its signed report. job_serve() in job.c takes these steps, in this order:
 *
 *   admission.c         the grant is genuine, unused and for this start of the supervisor
 *   plan.c              what sandbox it gets
 *   workspace_cache.c   the files of its snapshot, each checked against its hash
 *   pools.c, launch.c   a sandbox that has been seen to be confined
 *   slot.c              its files and its link; only then is the shell given the grant
 *   monitor.c           output, violations, the worker and the clock, until no process is left
 *   teardown.c          cgroups and mounts go, and collect.c packs what changed
 *   evidence.c          the report, which comes last because it vouches for the teardown
 *
 * A refusal means that no program was started; after the release, the worker gets a report. The first failure
 * is the outcome. Every function here may yield, but for job_fail(), job_add_violation() and
 * blame_full_disk(). */
#pragma once

#include "sandbox/link/link.h"
#include "sandbox/supervisor/admission.h"
#include "sandbox/supervisor/capture.h"
#include "sandbox/supervisor/pools.h"
#include "sandbox/supervisor/session_rules.h"
#include "sandbox/supervisor/slot.h"
#include "sandbox/supervisor/workspace_cache.h"

/* JSON may spell each byte of a file's or a page's content with six. */
#define ANSWER_BYTES_MAX(grant) (6 * (grant)->max_output_bytes + 8 * MIB)

typedef struct Session Session;

/* See sessions.h. */
typedef struct {
    const SessionLimits *limits; /* by kind */
    Map *all;                    /* by "ORG/RUN/KIND/ID" */
    TaskGroup keepers;
} Sessions;

/* What jobs share. */
typedef struct {
    Host host;
    SigningKey evidence_key;
    Hash op_table_hash;
    Admission admission;
    Images images;
    Pools pools;
    WorkspaceCache workspaces;
    Sessions sessions;
    Links *links;
    Map *executable_hashes; /* Hash by a file's identity */
} Supervisor;

typedef struct {
    Arena *arena;
    Supervisor *supervisor;
    Peer peer;
    AdmittedOp order;
    Plan plan;
    Pool *pool;
    Snapshot snapshot;
    Slot *slot;
    Link link;

    int64_t started_at; /* these three are monotonic */
    int64_t deadline;
    int64_t ended_at;
    int64_t paused_at; /* 0 while its clock runs */
    int64_t paused_ms; /* of the pauses that are over */
    Result outcome;    /* the first thing that went wrong */
    bool ended;
    bool abandoned; /* the worker has hung up */
    bool exited;    /* the shell saw the program end */
    int wait_status;
    Hash executable_hash;
    const int *outputs; /* the pipes that fill the captures; NULL if none do */
    Capture captures[2];
    Violations violations;
    Harvest harvest;

    Session *session; /* these are a step's */
    Bytes answer;     /* the shell's */
    bool refused;     /* that answer was a failure */
    Json *result;     /* the supervisor's, to which the report adds the violations and a program's output */
    AttachedFiles attachments;
    Result unkept; /* why one was lost; it fails the step only at its end, so that the session lives on */
} SandboxJob;

/* Serves a FRAME_RUN to its end. */
void job_serve(Supervisor *supervisor, Peer peer, const Frame *frame);

/* Records a failure, unless there is one already. */
void job_fail(SandboxJob *job, Result why);
/* For a step that writes to the state folder. No room there is the host's fault and not the op's, so it
 * becomes `reason`, under which the gateway tries another worker. */
MUST_USE Result blame_full_disk(Result result, Reason reason);
void job_add_violation(SandboxJob *job, Violation violation);
MUST_USE Result job_enter_snapshot(SandboxJob *job);
/* Gives the job's slot a link, and tells its shell. */
MUST_USE Result job_open_link(SandboxJob *job, Link *link);
/* Hands the shell its order, and `content` unless that is -1, and starts the clock. */
MUST_USE Result job_release(SandboxJob *job, int content);
/* Takes those of the shell's that are waiting, up to one that ends the op. False once the shell has gone. */
bool job_read_messages(SandboxJob *job);
/* Takes what the worker has said so far, and fails if the job is to stop. */
MUST_USE Result job_heed_worker(SandboxJob *job);
/* Returns once the shell has ended the op or gone, or the job has failed. */
void job_await_end(SandboxJob *job);
/* Reads what is in the job's pipes now, and ends its live output. */
void job_drain(SandboxJob *job);
/* Adds bytes to one of its captures, and to its live output. */
void job_take_output(SandboxJob *job, size_t stream, Bytes bytes);
void job_open_captures(SandboxJob *job);
/* Fails a job whose program failed with a writable place full. */
void job_blame_full_place(SandboxJob *job);
/* Returns once no process of the sandbox is left, and all of its output has been read. */
void job_monitor(SandboxJob *job);
/* After the slot's teardown, or a session's step. */
MUST_USE Result job_report(SandboxJob *job, Frame *report);
/* Sends that report, unless the worker has gone, and frees the captures and the pack. */
void job_conclude(SandboxJob *job);
