/* The client's insides, shared by its files: the pool, and one call with what has come of it so far. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/net/client.h"
#include "lib/wire/url.h"

#include <curl/curl.h>
#include <openssl/types.h>

struct HttpClient {
    Loop *loop;
    CURLM *multi;
    Watch *timer;
    Arena *tls_arena;
    TlsFiles tls;
    X509_STORE *trust; /* tls.authorities, if all connections share one reading of them */
    TAILQ_HEAD(, HttpStream) streams;
};

typedef struct Inflater Inflater;

struct HttpStream {
    HttpClient *client; /* NULL once the transfer is over */
    Loop *loop;
    Arena *arena;
    HttpCall call;
    Url url;
    int64_t deadline;
    CURL *easy;
    struct curl_slist *headers;
    curl_mime *form;
    TAILQ_ENTRY(HttpStream) link;
    LIST_ENTRY(HttpStream) in_cancel;
    Signal changed;
    Result result; /* unset until the transfer is over */
    Result fault;  /* why one of our callbacks stopped it */

    Bytes upload;
    int64_t uploaded;
    bool upload_ended;
    bool upload_cut;
    bool paused;

    HttpReply reply;
    bool head_complete;
    size_t head_size;
    size_t received;
    bool collecting; /* the caller wants it whole, so nothing is held back */
    Buffer incoming;
    Buffer handed;
    Inflater *inflater;
};

/* Sets every option on stream->easy but the callbacks that move data. */
MUST_USE Result stream_configure(HttpStream *stream);
/* Makes the body of the call's parts. Those without a value are read from `on_room`. */
MUST_USE Result stream_set_form(HttpStream *stream, curl_read_callback on_room);
Result stream_outcome(const HttpStream *stream, CURLcode code);
/* Takes the transfer out of the pool. Not from one of libcurl's callbacks. */
void stream_end(HttpStream *stream, Result result);
