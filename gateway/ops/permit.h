/* Permission to carry out one attempt of one op. Only the decision path makes a Permit, and only after the
 * decision and the attempt have committed. An executor takes one and fills in an Outcome. */
#pragma once

#include "gateway/auth/publications.h"
#include "lib/store/artifacts.h"
#include "lib/wire/workspace.h"

typedef struct Permit Permit;

typedef struct {
    const char *org;
    const char *run_id;
    const char *op_id;
    int64_t attempt; /* from 1 */
} AttemptKey;

typedef struct {
    AttemptKey key;
    const char *correlation_id; /* may be NULL */
    const Op *op;
    const struct Driver *driver;
    Bytes request; /* op_request() */
    Hash request_hash;
    const Publication *publication; /* the run's pinned manifest, policy and tools */
    SandboxMode mode;
    int64_t identity_version;  /* when the attempt began; 0 for an adopted one */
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
} PermitTerms;

const PermitTerms *permit_terms(const Permit *permit);
/* Keeps it and its terms in memory until the arena is freed, though its attempt may end. */
void permit_hold(Permit *permit, Arena *holder);

/* Fails once the attempt must stop: cancelled, revoked, the run's own end, or lease_lapsed. */
MUST_USE Result permit_check(const Permit *permit);
/* Calls function(context) when that happens, at once if it has. It must not wait. One at a time; NULL removes
 * it, and so does the executor's return. */
void permit_on_stop(Permit *permit, void (*function)(void *context), void *context);

/* How far a sandboxed attempt has got. It is shown as running only once it is taken. An external one must be
 * recorded as offered or taken before any worker gets a grant, because one that is lost while it is recorded
 * as waiting is dispatched again. */
typedef enum { HANDOVER_UNKNOWN, HANDOVER_WAITING, HANDOVER_OFFERED, HANDOVER_TAKEN } Handover;

/* What is recorded; unknown after a failure to record it. */
Handover permit_handover(const Permit *permit);
/* Waits for the database only if that is a change. Fails with lease_lapsed if the attempt is over, and with
 * cancelled if it must go no further. */
MUST_USE Result permit_set_handover(Permit *permit, Handover handover);
/* A worker has a place for it now. If that worker takes it, this is when the op started. */
void permit_note_offer(Permit *permit);

typedef enum { LIVE_STDOUT, LIVE_STDERR } LiveStream;
/* A piece of a program's stdout and stderr, cut anywhere. A repeat of its number is ignored, unless that is
 * 0. It waits for the database. */
void permit_output(Permit *permit, int64_t number, Bytes output, Bytes errors);

/* An artifact outside the workspace: a whole stdout, a large reply, a screenshot. */
typedef struct {
    ArtifactKind kind;
    const char *label;
    Blob blob;
    const Json *metadata;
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
    WorkspaceDelta unfinished; /* a stopped program's files, which become artifacts and nothing more */
    LIST(Attachment) attachments;
    Bytes held;           /* it stopped at this HeldRequest, so the op is not over */
    LIST(Bytes) contents; /* blobs of the above that are not stored yet; they commit with the result */
    LIST(Event) events;   /* more, such as path.denied; the op's ids, hashes and actor are filled in */
    /* Called once the outcome has been committed or will never be wanted; not if the database stayed away. */
    void (*acknowledge)(void *context);
    void *acknowledge_context;
} Outcome;

/* For a worker whose gateway has died, and for serving a worker's blobs. */

/* Extends the leases. verdicts[i] is what permit_check() would say of keys[i]. */
MUST_USE Result attempts_renew(Gateway *gateway, const AttemptKey *keys, size_t count, Reason *verdicts);
/* The permit of an attempt that is running, here or elsewhere; otherwise lease_lapsed. It lives as long as
 * the arena, and nothing renews or stops it. */
MUST_USE Result permit_adopt(Gateway *gateway, Arena *arena, const AttemptKey *key, Permit **permit);
/* Commits an adopted attempt's outcome. Succeeds too if the attempt is over already. */
MUST_USE Result permit_complete(Permit *permit, const Outcome *outcome);
