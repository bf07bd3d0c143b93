/* The one HTTP server (libmicrohttpd, driven from the loop). Each request's handler runs in a task of its
 * own, so it may wait for anything; meanwhile its connection is suspended and holds no thread.
 *
 * - A handler sees only requests with one framing, whose path and query decode to UTF-8 without NUL.
 * - A client's certificate counts only once http_peer() has verified it, and a cut-off reply never looks
 *   whole.
 *
 * http_read_body(), http_read_piece() and http_stream_write() yield. */
#pragma once

#include "certs/certificate.h"
#include "lib/base/task.h"
#include "lib/net/http.h"
#include "lib/wire/shape.h"

typedef struct HttpServer HttpServer;

/* Read-only. It and its arena last until the handler has returned and the reply has left. */
typedef struct {
    Arena *arena;
    Loop *loop;
    const char *method;
    const char *target;    /* path and query, exactly as sent */
    const char *raw_path;  /* as sent: split this, not `path`, where a segment may hold %2F */
    const char *raw_query; /* as sent, without '?'; NULL if there is none */
    const char *path;     /* decoded; a request whose path or query cannot be is refused before the handler */
    HttpParameters query; /* decoded */
    HttpHeaders headers;
    int64_t content_length; /* 0 without a body, -1 if chunked */
    const char *peer_address;
} HttpRequest;

/* A handler that returns without replying gives a 500. It may go on working after it has replied. */
typedef void HttpHandler(HttpRequest *request, void *context);

typedef struct {
    /* "HOST:PORT", "[::1]:PORT" (port 0 picks a free one), or "fd:N" for a listening socket, which the
     * server then owns. */
    const char *address;
    /* With `authorities`, clients are asked for a certificate; see http_peer(). */
    TlsFiles tls;
    bool plain; /* no TLS at all */
    HttpHandler *handler;
    void *context;
    size_t connections_max;  /* default 16,384; further ones wait in the listen queue */
    int64_t idle_timeout_ms; /* default 60 s: bounds a silence, and the time to send a request's head */
    bool short_heads;        /* no browser calls, so each connection makes do with half the memory */
} HttpServerOptions;

MUST_USE Result http_server_start(Loop *loop, const HttpServerOptions *options, HttpServer **server);
int http_server_port(const HttpServer *server);
/* The listening socket, until the server is drained. It stays the server's. */
int http_server_socket(const HttpServer *server);
/* New connections are shown the new certificate. The authorities hold for open ones too: a client that was
 * verified under one that is gone is cut off, and its handler sees it leave. */
MUST_USE Result http_server_reload_tls(HttpServer *server, TlsFiles tls);
/* Takes no more connections, and closes each open one after its next reply. */
void http_server_drain(HttpServer *server);
/* Hangs up on each connection that has no request under way. */
void http_server_close_idle(HttpServer *server);
size_t http_server_connections(const HttpServer *server);
/* Before loop_free(). Sends the replies that are ready; handlers still running see their clients gone. */
void http_server_stop(HttpServer *server);

typedef struct {
    Bytes certificate; /* the leaf, in DER */
    Certificate leaf;
} HttpPeer;

/* The client's verified certificate: chain, key purpose and, on every call, dates. Nothing is verified
 * unless this is called, and each connection is verified for itself. Fails with unauthenticated if there is
 * none, clock_skew if it is not valid yet, connection_reset if the client has left, and otherwise
 * certificate_invalid. From then on, the request is cut off if it outlasts the certificate. */
MUST_USE Result http_peer(HttpRequest *request, HttpPeer **peer);
/* Lets a request last as long as `peer`, which its client has shown since on another connection. */
void http_peer_renewed(HttpRequest *request, const HttpPeer *peer);
/* The same, for a client whose own certificate may have ended less than `grace_ms` ago. The verdict is for
 * this request alone, and lives in its arena. */
MUST_USE Result http_lapsed_peer(HttpRequest *request, int64_t grace_ms, HttpPeer **peer);

/* Whether all of the body is here, so that reading it will not wait. */
bool http_body_arrived(HttpRequest *request);
/* The whole body, in the request's arena and ending in an uncounted NUL; too_large past `limit`. */
MUST_USE Result http_read_body(HttpRequest *request, size_t limit, Bytes *body);
/* The next piece, good until the next call; empty at the end. The client is held back between calls.
 * Both fail with connection_reset if the client leaves, stalls or falls under 1,000 bytes a second. */
MUST_USE Result http_read_piece(HttpRequest *request, Bytes *piece);

/* Adds a header to the reply to come. Both strings are copied. */
void http_set_header(HttpRequest *request, const char *name, const char *value);
/* Copies the body and never waits. `content_type` may be NULL. Only the first reply counts, and what is
 * left of the request's body is then discarded. */
void http_reply(HttpRequest *request, int status, const char *content_type, Bytes body);
/* An RFC 9457 problem: the reason's status, with `title`, `status`, `reason` and the message as `detail`. */
void http_reply_problem(HttpRequest *request, Result failure);
extern const Shape problem_shape;
int http_reply_status(const HttpRequest *request); /* 0 before any reply */

/* A reply in pieces. `size` is -1 if unknown. Without http_stream_end() the connection is cut, so a client
 * never takes part of a body for all of it. */
void http_stream_begin(HttpRequest *request, int status, const char *content_type, int64_t size);
/* Copies, and waits while the client is behind. connection_reset once it has gone. */
MUST_USE Result http_stream_write(HttpRequest *request, Bytes piece);
void http_stream_end(HttpRequest *request);

bool http_client_gone(HttpRequest *request);
/* Also wakes this signal if the client leaves, until the handler returns or names another (or NULL). */
void http_wake_when_gone(HttpRequest *request, Signal *signal);
