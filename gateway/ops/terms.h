/* What passes between the pipeline and an executor: the terms of one attempt, and its outcome. */
#pragma once

#include "gateway/auth/publications.h"
#include "lib/store/artifacts.h"
#include "lib/wire/event.h"
#include "lib/wire/session.h"
#include "lib/wire/workspace.h"

typedef struct Permit Permit; /* see permit.h */

typedef struct {
    const char *org;
    const char *run_id;
    const char *op_id;
    int64_t attempt; /* from 1 */
} AttemptKey;

/* Of a step of a session of processes; else zeroed. */
typedef struct {
    SessionTerms session;
    NetworkMode network;
    const char *worker; /* that has the session; NULL if this step opens it */
    int64_t received;   /* the version of the workspace that the session was last given */
} StepTerms;

typedef struct {
    AttemptKey key;
    const char *correlation_id; /* may be NULL */
    const Op *op;
    const struct Driver *driver;
    Bytes request; /* op_request() */
    Hash request_hash;
    const Publication *publication; /* the run's pinned manifest, policy and tools */
    SandboxMode mode;
    const char *person;        /* the run's, as runs.h has it: never what a runner merely said */
    int64_t secrets_version;   /* when the attempt began; 0 for an adopted one */
    int64_t workspace_version; /* the snapshot; see lib/store/workspaces.h */
    Hash workspace_hash;
    const char *from_run;
    bool workspace_linked;   /* the snapshot may have links */
    Blob reference;          /* the artifact behind a contentRef or requestRef */
    const struct Call *call; /* what a tool_call or http_request sends; NULL if it has a flaw */
    Result flaw;
    MemoryClaim *claim;           /* on the memory that the op holds, which its executor adds to */
    Hash release;                 /* of the request that an earlier attempt held, and may now send */
    bool external;                /* it could touch the outside, so there will be no other attempt */
    bool live;                    /* someone waits for permit_output() */
    const struct ReplySink *sink; /* of a call from inside a sandbox; else NULL */
    int64_t lease_ms;             /* this gateway renews the lease for as long as the executor runs */
    StepTerms step;
} PermitTerms;

/* An artifact outside the workspace: a whole stdout, a large reply, a screenshot. */
typedef struct {
    ArtifactKind kind;
    const char *label;
    Blob blob;
    const char *result_member; /* if given, that member of the result is set to the artifact's id */
} Attachment;

/* The pipeline turns this into the result line, artifacts and events (sandbox.exec.finished or tool.finished,
 * the reason's own, artifact.created), and redacts inline output. Zeroed, it is a failure. */
typedef struct {
    /* The status follows from the reason. worker_lost and lease_lapsed mean that nobody knows how the attempt
     * went: the op is dispatched again, or if it is external ends as outcome_unknown. After a stop, give
     * `cancelled`, or outcome_unknown if a write may have left. */
    Result verdict;
    bool untaken; /* no worker took the attempt, so after lease_lapsed even an external op can have another */
    Json *result; /* may come with a failure too */
    const Json *evidence;
    OptionalInt exit_code;
    const char *resolved_path; /* the grant's */
    const Json *details;       /* an object of further members for the finishing event */
    WorkspaceDelta changes;    /* against the snapshot; each file becomes an artifact */
    bool saves_reply;          /* the one change is a vendor's file, which is an attachment too */
    bool emptied;              /* of outputs that could not be stored */
    WorkspaceDelta unfinished; /* a stopped program's files, which become artifacts and nothing more */
    LIST(Attachment) attachments;
    Bytes held;           /* it stopped at this HeldRequest, so the op is not over */
    LIST(Bytes) contents; /* blobs of the above that are not stored yet; they commit with the result */
    LIST(Event) events;   /* more, such as path.denied; the op's ids, hashes and actor are filled in */
    struct {
        const char *worker; /* if a step's report came, its sender */
        bool closed;
        bool restarted; /* its server's state was gone */
        Texts programs; /* the report's */
        Bytes started;  /* and those of its outputs */
        int64_t started_from;
    } session;
    /* The worker that brought it. If that has been revoked by the time of the commit, the attempt is lost. */
    const Caller *reporter;
    /* Called once the outcome has been committed or will never be wanted; not if the database stayed away. */
    void (*acknowledge)(void *context);
    void *acknowledge_context;
} Outcome;
