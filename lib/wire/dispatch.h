/* What a worker and the gateways say to each other. The worker makes every request: it keeps one reply open
 * to each gateway, down which assignments come, and presents an op's grant with everything about that op. */
#pragma once

#include "lib/wire/grant.h"
#include "lib/wire/parcel.h"
#include "lib/wire/supervision.h"

/* Names the gateway that a request is meant for. Any other answers `misdirected` and closes the connection,
 * so behind a TCP balancer a pool soon holds only connections to the right one. */
#define GATEWAY_HEADER "Capgate-Gateway"

#define HEARTBEAT_INTERVAL_MS SECOND_MS
/* After this long without a word, either side takes the other for gone. */
#define DISPATCH_SILENCE_MS (10 * SECOND_MS)
#define DISPATCH_PARCEL_MAX SUPERVISION_FRAME_MAX
#define HEARTBEAT_RUNS_MAX 256

typedef enum {
    /* The reply to POST /v1/worker/assignments, whose body is a WorkerStatus. */
    PARCEL_WELCOME = 1, /* [the gateway's id] */
    PARCEL_PING,
    PARCEL_ASSIGN, /* [grant, request, workspace delta, the lease in milliseconds]; it may come again */
    PARCEL_CANCEL, /* [the grant's Hash] */

    /* The body of a POST to /v1/worker/NAME. */
    PARCEL_BLOBS,  /* blobs: [grant, each blob's Hash and big-endian 64-bit size]. The reply is their bytes */
    PARCEL_IMAGE,  /* image: [grant]. The reply is the tar */
    PARCEL_OUTPUT, /* output: [grant, new bytes of stdout, and of stderr, the piece's number from 1] */
    PARCEL_REPORT, /* reports: [grant, the three parts of FRAME_REPORT], and then the pack */
    PARCEL_REFUSED,        /* reports: [grant, a reason's name, a message] */
    PARCEL_NEED_WORKSPACE, /* reports: [grant, the Hash of the workspace that the supervisor has] */
    PARCEL_CLOSING,        /* closings: as PARCEL_REPORT, with the grant that opened the session */

    /* An agent's attachment, named as in agent_stream.h. The reply that its runner keeps open has
     * PARCEL_SEGMENT without the name, PARCEL_PING, and last PARCEL_REFUSED without the grant. */
    PARCEL_ATTACHED, /* with the assignments: [name, the runner's attempt]: it listens at this gateway */
    PARCEL_SEGMENT,  /* with them, and as the body for attachment: [name, a segment] */
} ParcelType;

#define BLOB_NEED_SIZE (HASH_SIZE + 8)
Bytes blob_needs_write(Arena *arena, const BlobNeed *needs, size_t count);
BlobNeed blob_need_at(Bytes written, size_t index);

typedef struct {
    const char *instance; /* new at each start of the worker */
    const char *version;
    bool stopping; /* it finishes its ops and takes no more */
    int64_t running;
    SupervisorHello *supervisor; /* NULL while it cannot be reached */
} WorkerStatus;
extern const Shape worker_status_shape;

typedef struct {
    const char *org;
    const char *run_id;
} RunName;
typedef LIST(RunName) RunNames;

/* One life of a session. */
typedef struct {
    const char *org;
    const char *run_id;
    SessionKind kind;
    const char *id;
    const char *opened_by; /* that step's id */
    const char *cause;     /* in a reply: why it is to close */
} SessionName;
typedef LIST(SessionName) SessionNames;

/* POST /v1/worker/heartbeat */
typedef struct {
    WorkerStatus status;
    Texts grants;          /* of ops in hand, whose leases are to be renewed */
    RunNames runs;         /* idle runs whose files the supervisor keeps */
    SessionNames sessions; /* that are open here */
} Heartbeat;
extern const Shape heartbeat_shape;

typedef struct {
    Texts verdicts; /* for each grant: "" to go on, `unavailable` for no verdict, or the reason to stop */
    RunNames ended_runs;
    SessionNames ended_sessions;
    Texts gateways; /* the id of each that is alive */
} HeartbeatReply;
extern const Shape heartbeat_reply_shape;
