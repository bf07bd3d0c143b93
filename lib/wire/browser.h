/* What gateway, supervisor and shell must agree on about browser sessions. */
#pragma once

#include "lib/wire/shape.h"

#define BROWSER_SESSIONS_PER_RUN 4
/* What a step has, beyond its timeoutMs, for starting Chromium and taking the screenshot. */
#define BROWSER_GRACE_MS (90 * INT64_C(1000))
#define BROWSER_BODY_MAX MIB        /* of a request that is held */
#define BROWSER_HELD_MAX (8 * MIB)  /* of its description */
#define BROWSER_FILE_MAX (64 * MIB) /* of one attachment */
#define BROWSER_ATTACHMENTS_MAX 16  /* of one step */
#define BROWSER_SECRET_MAX 1024

/* The part of a grant that only a browser step has. */
typedef struct {
    const char *id;
    bool opens; /* it may start the session */
    bool closes;
    Hash release;        /* of the description of the held request that may now be sent */
    Bytes sealed_secret; /* for the step's placeholder; only the supervisor's key opens it */
    Texts secret_origins;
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

/* A writing request that a page has made and the browser has not sent. Secrets are placeholders here. */
typedef struct {
    const char *id; /* random, so that two requests alike need an approval each */
    const char *method;
    const char *url;
    TextPairs headers;
    Bytes body;        /* if it is UTF-8; otherwise, */
    Bytes body_base64; /* its bytes */
} HeldRequest;
extern const Shape held_request_shape;

/* NAME, if the text is exactly {{secret:NAME}}; otherwise NULL. */
const char *browser_placeholder_name(Arena *arena, const char *text);
/* Where Chromium may be in a sandbox's root: the manifest's CHROMIUM_PATH, or the usual places. */
Texts browser_programs(Arena *arena, TextPairs env);
