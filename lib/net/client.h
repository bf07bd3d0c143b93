/* The one HTTP client (libcurl's multi interface, driven from the loop).
 *
 * - It speaks HTTP/1.1, follows no redirect, retries nothing and ignores proxy variables.
 * - The address guard judges the very address that is dialled, and a pooled connection before each
 *   request.
 *
 * http_send(), http_write(), http_await_reply(), http_read(), http_read_rest() and http_linger() yield. */
#pragma once

#include "lib/base/task.h"
#include "lib/net/address.h"
#include "lib/net/http.h"

#include <sys/queue.h>

/* A pool of connections under one identity. */
typedef struct HttpClient HttpClient;

/* Without `authorities` it trusts the system's; without `certificate` it shows none. */
HttpClient *http_client_new(Loop *loop, TlsFiles tls);
/* For a renewed certificate: calls under way finish as they began. */
void http_client_set_tls(HttpClient *client, TlsFiles tls);
void http_client_free(HttpClient *client); /* NULL is fine; calls under way fail as cancelled */

/* Zeroed is ready. Serves any number of calls, and must outlive them. */
typedef struct {
    bool cancelled;
    LIST_HEAD(, HttpStream) streams;
    Signal signal; /* woken by http_cancel(), for pauses between calls */
} HttpCancel;
/* Calls under way, and later ones, fail as cancelled. Safe from a callback. */
void http_cancel(HttpCancel *cancel);

/* One part of a multipart form. Its names may hold any text. */
typedef struct {
    const char *name;
    const char *file_name;    /* may be NULL */
    const char *content_type; /* may be NULL */
    Bytes value;              /* if absent, `size` bytes come through http_write(), in the parts' order */
    int64_t size;
} HttpPart;

typedef struct {
    const char *method; /* default GET, or POST with a body */
    const char *url;    /* http or https; path and query go out exactly as written */
    HttpHeaders headers;
    const char *content_type;
    Bytes body; /* not copied */
    /* For http_open(): the body comes through http_write(). `upload_size` 0 means unknown (chunked). */
    bool upload;
    int64_t upload_size;
    LIST(HttpPart) parts; /* for http_open(), in place of those three and of `content_type` */

    int64_t timeout_ms; /* for the whole call: default 30 s; may be FOREVER */
    int64_t silence_ms; /* for each wait on the peer; default none */
    size_t reply_max;   /* default 64 MiB for http_send(), none for a stream */
    /* For a request that must not arrive twice: libcurl sends again when a reused connection dies. */
    bool fresh_connection;
    bool decompress;      /* ask for and undo gzip; `reply_max` counts the result */
    AddressReach reach;   /* default REACH_PUBLIC; our own daemons want REACH_ANY */
    Texts private_ranges; /* CIDR ranges that count as reachable all the same */
    bool frugal;          /* one of many that mostly wait: it reads in smaller pieces */
    HttpCancel *cancel;
} HttpCall;

typedef struct {
    int status;
    HttpHeaders headers;
    Bytes body; /* from http_send(); ends in an uncounted NUL */
    bool sent;  /* also set on failure: false means that no byte of the request left */
} HttpReply;

/* Any status is success. Failures: address_not_allowed, connection_failed, tls_failed, clock_skew,
 * connection_reset, invalid_reply, too_large, timeout, cancelled, and invalid_request for a bad URL or
 * header. Messages name host and port, never path, query or header values. */
MUST_USE Result http_send(HttpClient *client, Arena *arena, const HttpCall *call, HttpReply *reply);

/* The same in steps, for one task: open, write..., await the reply, read..., close. */
typedef struct HttpStream HttpStream;

#define AUTO_HTTP_STREAM __attribute__((cleanup(http_close)))
/* Never waits. The reply's headers go in `arena`, which must outlive the stream. */
MUST_USE Result http_open(HttpClient *client, Arena *arena, const HttpCall *call, HttpStream **stream);
/* Waits until the piece is taken. If the peer has refused early the piece is dropped; see http_answered().
 */
MUST_USE Result http_write(HttpStream *stream, Bytes piece);
bool http_answered(const HttpStream *stream);
bool http_sent(const HttpStream *stream);       /* as HttpReply's `sent`, so far */
bool http_upload_cut(const HttpStream *stream); /* some of what was announced or written was not taken */
/* Ends the upload, if any, and waits for the status and headers. */
MUST_USE Result http_await_reply(HttpStream *stream, HttpReply *reply);
/* Replaces the call's `reply_max`, for when the reply's head decides it. */
void http_limit_reply(HttpStream *stream, size_t reply_max);
/* The next piece, good until the next call; empty at the end. The peer is held back between calls. */
MUST_USE Result http_read(HttpStream *stream, Bytes *piece);
/* All that is left, in the stream's arena. */
MUST_USE Result http_read_rest(HttpStream *stream, size_t limit, Bytes *body);
/* Gives a body that has no more to say this long to end, so that its connection can serve again. */
void http_linger(HttpStream *stream, int64_t ms);
void http_close(HttpStream **stream); /* at any point; NULL is fine */
