#include "lib/net/client_private.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>

#define POOLED_CONNECTIONS_MAX 1024L

void stream_end(HttpStream *stream, Result result) {
    if (!stream->client)
        return;
    curl_multi_remove_handle(stream->client->multi, stream->easy);
    TAILQ_REMOVE(&stream->client->streams, stream, link);
    stream->client = NULL;
    stream->result = result;
    signal_wake_all(&stream->changed);
}

static void advance(HttpClient *client, curl_socket_t fd, int events) {
    int count;
    curl_multi_socket_action(client->multi, fd, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
        char *private = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
        HttpStream *stream = (void *)private;
        stream_end(stream, stream_outcome(stream, message->data.result));
    }
}

typedef struct {
    HttpClient *client;
    curl_socket_t fd;
    Watch *watch;
} Socket;

static void on_ready(void *context, int events) {
    Socket *socket = context;
    advance(socket->client, socket->fd,
            (events & READABLE ? CURL_CSELECT_IN : 0) | (events & WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_timeout(void *context, int events) {
    advance(context, CURL_SOCKET_TIMEOUT, events);
}

static int change_socket(CURL *easy, curl_socket_t fd, int what, void *context, void *assigned) {
    (void)easy;
    HttpClient *client = context;
    Socket *socket = assigned;
    int events = (what & CURL_POLL_IN ? READABLE : 0) | (what & CURL_POLL_OUT ? WRITABLE : 0);
    if (what == CURL_POLL_REMOVE) {
        if (socket)
            watch_free(socket->watch);
        free(socket);
    } else if (socket) {
        watch_fd_change(socket->watch, events);
    } else {
        socket = allocate(sizeof *socket);
        *socket = (Socket){client, fd, watch_fd(client->loop, fd, events, on_ready, socket)};
        curl_multi_assign(client->multi, fd, socket);
    }
    return 0;
}

static int change_timer(CURLM *multi, long after_ms, void *context) {
    (void)multi;
    HttpClient *client = context;
    watch_timer_set(client->timer, after_ms < 0 ? FOREVER : after_ms);
    return 0;
}

HttpClient *http_client_new(Loop *loop, TlsFiles tls) {
    HttpClient *client = allocate(sizeof *client);
    client->loop = loop;
    client->timer = watch_timer(loop, on_timeout, client);
    TAILQ_INIT(&client->streams);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(client->multi = curl_multi_init()))
        abort();
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, change_socket);
    curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, change_timer);
    curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, POOLED_CONNECTIONS_MAX);
    http_client_set_tls(client, tls);
    return client;
}

/* OpenSSL takes CRLF, but older releases stumble on a byte-order mark. */
static Bytes pem_copy(Arena *arena, Bytes pem) {
    if (!pem.data)
        return pem;
    return bytes_copy(arena, bytes_starts_with(pem, "\xef\xbb\xbf") ? bytes_slice(pem, 3, pem.size) : pem);
}

static void release_store(void *store) {
    X509_STORE_free(store);
}

/* NULL if they do not load, which libcurl then finds out and reports with each call. */
static X509_STORE *trust_read(Arena *arena, Bytes pem) {
    BIO *source = BIO_new_mem_buf(pem.data, (int)pem.size);
    STACK_OF(X509_INFO) *items = source ? PEM_X509_INFO_read_bio(source, NULL, NULL, NULL) : NULL;
    X509_STORE *store = X509_STORE_new();
    arena_defer(arena, release_store, store);
    bool loaded =
        store && sk_X509_INFO_num(items) > 0 && X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (int i = 0; loaded && i < sk_X509_INFO_num(items); i++) {
        X509 *certificate = sk_X509_INFO_value(items, i)->x509;
        loaded = certificate && X509_STORE_add_cert(store, certificate);
    }
    sk_X509_INFO_pop_free(items, X509_INFO_free);
    BIO_free(source);
    ERR_clear_error();
    return loaded ? store : NULL;
}

void http_client_set_tls(HttpClient *client, TlsFiles tls) {
    Arena *arena = arena_new();
    client->tls = (TlsFiles){
        .certificate = pem_copy(arena, tls.certificate),
        .key = tls.key ? secret_tie(arena, secret_new(secret_reveal(tls.key))) : NULL,
        .authorities = pem_copy(arena, tls.authorities),
    };
    /* libcurl would parse and keep the authorities once for each connection. A client with a certificate
     * leaves that to it all the same: it has few connections, and libcurl reuses none after the files have
     * changed. */
    bool shares = tls.authorities.data && !tls.certificate.data;
    client->trust = shares ? trust_read(arena, client->tls.authorities) : NULL;
    arena_free(client->tls_arena);
    client->tls_arena = arena;
}

void http_client_free(HttpClient *client) {
    if (!client)
        return;
    while (!TAILQ_EMPTY(&client->streams))
        stream_end(TAILQ_FIRST(&client->streams), fail(REASON_CANCELLED, "The call was cancelled."));
    curl_multi_cleanup(client->multi);
    watch_free(client->timer);
    arena_free(client->tls_arena);
    free(client);
}

void http_cancel(HttpCancel *cancel) {
    cancel->cancelled = true;
    for (HttpStream *stream = LIST_FIRST(&cancel->streams); stream; stream = LIST_NEXT(stream, in_cancel))
        stream_end(stream, fail(REASON_CANCELLED, "The call was cancelled."));
    signal_wake_all(&cancel->signal);
}
