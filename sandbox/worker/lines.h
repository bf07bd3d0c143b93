/* The worker's lines: one to each living gateway, with the open reply that carries its assignments and a pool
 * of connections that lead to it. lines.c dials them and sends their heartbeats, and calls.c makes requests.
 * The worker listens on no port. Every gateway_*() function but gateway_reply_close() yields. */
#pragma once

#include "sandbox/worker/worker.h"

typedef struct {
    Worker *worker;
    const char *gateway_id;
    const char *url;
    HttpClient *client;
    HttpCancel closing;
    size_t users;
    Signal idle;
} GatewayLine;

/* A task: finds every gateway and keeps a line to it. */
void lines_keep(void *worker);
void lines_close(Worker *worker);
void lines_take_identity(Worker *worker);

typedef struct {
    const char *gateway_id; /* the one to ask while there is a line to it; otherwise any is asked */
    const char *path;
    Bytes body;
    bool json;
    int tail_fd; /* with a tail_size: a file whose bytes follow the body */
    int64_t tail_size;
    int64_t silence_ms; /* default DISPATCH_SILENCE_MS */
    HttpCancel *cancel;
} GatewayCall;

typedef struct {
    HttpStream *stream;
    GatewayLine *line;
} GatewayReply;

#define AUTO_GATEWAY_REPLY __attribute__((cleanup(gateway_reply_close)))
/* Posts, and succeeds with a 2xx reply to read. A problem reply fails with the gateway's own reason. */
MUST_USE Result gateway_open(Worker *worker, Arena *arena, const GatewayCall *call, GatewayReply *reply);
void gateway_reply_close(GatewayReply *reply);
/* The same, to the reply's end; `body` may be NULL. */
MUST_USE Result gateway_send(Worker *worker, Arena *arena, const GatewayCall *call, Bytes *body);
/* One request on this client, and no second try. */
MUST_USE Result gateway_post(HttpClient *client, Arena *arena, const char *url, const GatewayCall *call,
                             HttpStream **stream);
/* Whether the same call may well succeed in a moment. */
bool call_may_be_retried(Result failure);
ParcelReader parcels_of(HttpStream *stream);
