/* The server's insides, shared by its files: the listener, a connection, and one request with its reply. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/server.h"

#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <sys/queue.h>

/* Past this many bytes in either direction, the faster side waits. */
#define EXCHANGE_WINDOW ((size_t)(128 * KIB))

/* A certificate and whom it trusts. Connections keep the one that they began under for its certificate; only
 * the server's present one says who is trusted. */
typedef struct {
    Arena *arena;
    size_t references;
    gnutls_certificate_credentials_t credentials;
    Trust *trust;
} ServerTls;

typedef struct HttpExchange HttpExchange;

/* Outlives its socket for as long as a handler holds it. */
typedef struct HttpConnection {
    Arena *arena;
    size_t references;
    HttpServer *server;
    struct MHD_Connection *handle;
    int fd;
    const char *address;
    int64_t deadline; /* for what the client owes us before a handler can start or a reply leave */
    HttpExchange *exchange;
    ServerTls *tls;
    LIST(Bytes) chain;
    HttpPeer peer;
    int64_t verified_until;
    TAILQ_ENTRY(HttpConnection) link;
} HttpConnection;

struct HttpServer {
    Loop *loop;
    HttpServerOptions options;
    struct MHD_Daemon *daemon;
    ServerTls *tls;
    int port;
    int hangups; /* an epoll set of suspended sockets, which the library does not watch */
    Watch *activity;
    Watch *hangup_activity;
    Watch *next_turn;
    Watch *sweep;
    TAILQ_HEAD(, HttpConnection) connections;
    size_t connection_count;
    bool draining;
    bool stopping;
};

typedef enum { AT_REQUEST_LINE, AT_HEADERS, AT_BODY, AT_END } ExchangePhase;
typedef enum { STREAM_OPEN, STREAM_ENDED, STREAM_ABANDONED } StreamState;

/* Held by the library until the reply has left, and by the handler until it returns. */
struct HttpExchange {
    HttpRequest request;
    size_t references;
    HttpConnection *connection;
    ExchangePhase phase;
    bool started;
    bool suspended;
    bool finished; /* the library has let go: the socket and the server may be gone */
    bool gone;
    bool watching_hangup;
    int64_t certified_until; /* on the wall clock; 0 unless http_peer() has vouched for the client */
    Signal changed;
    Signal *gone_signal;

    bool wants_body;
    int64_t patience_ms;
    Buffer incoming;
    Buffer handed;

    int status;
    HttpHeaders reply_headers;
    struct MHD_Response *response;
    StreamState stream;
    int64_t stream_left; /* negative if unknown */
    Buffer outgoing;
    size_t outgoing_offset;
};

static inline HttpExchange *exchange_of(HttpRequest *request) {
    return (HttpExchange *)request;
}

MUST_USE Result server_tls_new(TlsFiles files, ServerTls **tls);
void server_tls_release(ServerTls *tls);
void connection_begin_tls(HttpConnection *connection, ServerTls *tls);
void connection_keep_chain(HttpConnection *connection);
/* Cuts the connection if its client was verified under an authority that the server no longer trusts. */
void connection_check_authority(HttpConnection *connection);
/* Cuts the connection if a request under way has outlived the certificate that it was let in on. */
void connection_check_expiry(HttpConnection *connection, int64_t wall_now);
void connection_release(HttpConnection *connection);

void exchange_begin(HttpConnection *connection, const char *target);
enum MHD_Result exchange_advance(HttpExchange *exchange, const char *method, const char *data, size_t *size);
void exchange_conclude(HttpExchange *exchange);
void exchange_suspend(HttpExchange *exchange);
void exchange_resume(HttpExchange *exchange);
void exchange_mark_gone(HttpExchange *exchange);
