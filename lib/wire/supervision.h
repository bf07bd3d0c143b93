/* What a worker and its supervisor say to each other, in frames. One connection carries one exchange: a
 * hello, a dropped run, or an op. Closing an op's connection kills its sandbox. */
#pragma once

#include "lib/wire/evidence.h"
#include "lib/wire/frame.h"
#include "lib/wire/workspace.h"

#define SUPERVISION_FRAME_MAX (WORKSPACE_DELTA_BYTES_MAX + 4 * JSON_BODY_MAX)
/* The part of a hello from a worker that knows of no run here, so that none is kept for it. */
#define HELLO_FIRST "first"

typedef enum {
    /* From the worker, to open an exchange. */
    FRAME_HELLO = 1, /* answered by FRAME_HELLO: [SupervisorHello]. Left open, it ends with the supervisor */
    FRAME_DROP_RUN,  /* [org, run id]: forget the run's files. Answered by FRAME_DROP_RUN */
    FRAME_RUN,       /* [the grant's envelope, the request, a workspace delta] */

    /* From the worker, during an op. */
    FRAME_BLOBS,  /* a regular file holding, end to end and in order, the blobs asked for */
    FRAME_IMAGE,  /* a regular file holding the grant's image: an uncompressed tar in GNU format */
    FRAME_CANCEL, /* the op still ends in FRAME_REPORT or FRAME_REFUSED */

    /* From the supervisor, during an op. */
    FRAME_NEED_BLOBS, /* [an array of BlobNeed] */
    FRAME_NEED_IMAGE,
    FRAME_OUTPUT, /* for an exec_argv: ["stdout" or "stderr", bytes that end on a whole character], up to
 LIVE_OUTPUT_MAX bytes of each stream */

    /* From the supervisor, to end an op. */
    FRAME_REPORT,  /* [the Report's envelope, the result, the Outputs], with the pack if there are Outputs */
    FRAME_REFUSED, /* [a reason's name, a message]: no program was started */
    FRAME_NEED_WORKSPACE, /* [the Hash of the workspace that it has]: the delta did not lead from there, and
 no program was started. A delta from the empty workspace always does */

    /* During an op that has a link. */
    FRAME_LINK,  /* from the supervisor: the socket on which the op's egress process asks; see lib/wire/link.h
                  */
    FRAME_PAUSE, /* from the worker: a call from the sandbox waits for a person, so the op's clock stops */
    FRAME_RESUME, /* the clock also runs again once it has stood for LINK_PAUSE_MAX_MS in all */

    /* From the supervisor, in the step that opens a session: a socket on which a FRAME_REPORT comes
     * if the session closes between steps. */
    FRAME_SESSION,
    /* After that, for an agent: the socket for its terminal's frames; see lib/wire/agent.h. */
    FRAME_TERMINAL,
} FrameType;

#define LIVE_OUTPUT_MAX (4 * MIB)

typedef struct {
    Hash hash;
    int64_t size;
} BlobNeed;

/* One reason for NO_GO. */
typedef struct {
    const char *reason;
    const char *message;
    const char *cure;
} Shortfall;
typedef LIST(Shortfall) Shortfalls;

typedef struct {
    const char *version;
    const char *build;
    const char *start_id;     /* new at each start; grants name it */
    const char *evidence_key; /* public_key_text() */
    SandboxBackend backend;
    int64_t capacity; /* ops at once; past it, FRAME_REFUSED with overloaded */
    int64_t running;  /* ops now */
    int64_t processors;
    Shortfalls shortfalls; /* why production ops are refused; none is GO */
} SupervisorHello;

extern const Shape shortfall_shape;
extern const Shape supervisor_hello_shape;

/* A failure that another part sent by name; sandbox_unavailable if the name is no reason's. */
MUST_USE Result refusal_named(const char *reason, const char *message);
/* The one that a FRAME_REFUSED holds. */
MUST_USE Result refusal_of(const Frame *frame);
