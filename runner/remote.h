/* Calls to one of a gateway's listeners: JSON or a stream each way, problem replies as Results, and patient
 * retries while the gateway is away. remote_call() yields. */
#pragma once

#include "lib/net/client.h"
#include "lib/wire/hash.h"

typedef struct {
    Loop *loop;
    HttpClient *client;
    const char *url;
    HttpHeaders headers;
    int64_t patience_ms; /* how long an outage is ridden out; 0 never retries */
    int64_t away_since;  /* shared by all calls, so that a backlog of them does not each wait in turn */
    bool away_noticed;
    bool reached; /* a call has succeeded */
} Remote;

/* Bytes that go from or to a descriptor. A call that is sent again carries on rightly. */
typedef struct Transfer Transfer;
struct Transfer {
    int fd;
    int64_t done;  /* bytes moved so far; a download skips this many */
    Hasher hasher; /* of the bytes written by a download */
    /* Optional, for an upload: called before each read, and at the end. A failure abandons the upload. */
    Result (*observe)(const Transfer *upload, bool at_end);
    void *context;
};

typedef struct {
    const char *method;
    const char *path;
    Bytes body; /* JSON, unless there is a media type */
    Transfer *upload;
    Transfer *download;
    int64_t wait_ms; /* how long the gateway has been asked to hold its reply */
    bool once;       /* for a caller with retries of its own */
    HttpCancel *cancel;
    /* Optional. Set once a try has left here and has not been plainly refused, so that the gateway may have
     * acted on it whatever the call returns. Never cleared. */
    bool *in_doubt;
    const char *media_type;
    int64_t silence_ms; /* optional: in place of the usual bound on a silence */
    /* Optional: reads a successful reply as it comes. */
    Result (*read_reply)(HttpStream *reply, void *context);
    void *context;
} RemoteCall;

/* `reply` may be NULL; *reply is NULL for an empty one. A gateway that cannot be reached is `unavailable`. */
MUST_USE Result remote_call(Remote *remote, Arena *arena, const RemoteCall *call, Json **reply);

/* Whether a call that failed so might succeed later, with nothing changed here. */
bool remote_failure_is_transient(Result failure);

/* The path with one more query parameter; unchanged if `value` is NULL. */
const char *path_with_query(Arena *arena, const char *path, const char *name, const char *value);
