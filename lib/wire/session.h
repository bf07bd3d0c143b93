/* A session is a sandbox that outlives an op. It belongs to one run, and each op that it serves is a step,
 * with a grant and a report of its own. This is what gateway, worker and supervisor must agree on. */
#pragma once

#include "lib/wire/server.h"

#define ATTACHED_BYTES_MAX (64 * MIB) /* of one attachment */
#define HELD_REQUEST_MAX (8 * MIB)    /* of its description */
#define STEP_ATTACHMENTS_MAX 16
#define SESSION_ID_DEFAULT "default"

/* Each has a row in gateway/sessions/sessions.c and in sandbox/supervisor/session_rules.c. */
typedef enum { SESSION_BROWSER, SESSION_PROCESS, SESSION_KINDS } SessionKind;
extern const char *const session_kind_names[];

/* The part of a grant that only a step has. */
typedef struct {
    const char *id; /* among its run's sessions of the kind */
    bool opens;     /* it may start the session */
    bool closes;
    Hash release;        /* of the description of the held request that may now be sent */
    Bytes sealed_secret; /* for the step's placeholder; only the supervisor's key opens it */
    Texts secret_origins;
    SessionKind kind;
    bool alone; /* a person approved it: it runs on exactly its snapshot, with other processes frozen */
    int64_t lifetime_ms;     /* from this step's start, the most that the session may last; 0 for no bound */
    const char *merged_step; /* the op id of the session's latest step whose changes, if any, were merged */
    bool agent;              /* the session is an agent's: said in each of its steps */
    bool own_tools;          /* and that agent has the workspace and the helpers */
    int64_t recorded;        /* how much of its record of started programs the gateway has: see started.h */
    Texts model_profiles;    /* in an agent's opening step: see EgressSetup */
    ServerReach *server;     /* the session is a local MCP server's: said in each of its steps */
} SessionTerms;
extern const Shape session_terms_shape;

typedef enum {
    ATTACHED_SCREENSHOT,
    ATTACHED_DOWNLOAD,
    ATTACHED_HELD_REQUEST,
    ATTACHED_TRACE,
    ATTACHED_KINDS
} AttachedKind;

/* A file that a step or a session left outside the workspace. */
typedef struct {
    AttachedKind kind;
    const char *label;
    Hash content_hash;
    int64_t size;
} Attached;
typedef LIST(Attached) AttachedFiles;
extern const Shape attached_shape;

/* A writing request that a step has stopped at, and not sent. Secrets are placeholders here. */
typedef struct {
    const char *id; /* random, so that two requests alike need an approval each */
    const char *method;
    const char *url;
    TextPairs headers;
    Bytes body;        /* if it is UTF-8; otherwise, */
    Bytes body_base64; /* its bytes */
} HeldRequest;
extern const Shape held_request_shape;
