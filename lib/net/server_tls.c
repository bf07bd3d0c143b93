#include "lib/net/server_private.h"

#define CHAIN_MAX 8

static gnutls_datum_t datum(Bytes bytes) {
    return (gnutls_datum_t){(unsigned char *)bytes.data, (unsigned)bytes.size};
}

static Result load(ServerTls *tls, TlsFiles files) {
    if (!files.certificate.data || !files.key)
        return fail(REASON_USAGE, "A TLS listener needs a certificate and its key.");
    gnutls_datum_t certificate = datum(files.certificate), key = datum(secret_reveal(files.key));
    int error = gnutls_certificate_allocate_credentials(&tls->credentials);
    if (error >= 0)
        error =
            gnutls_certificate_set_x509_key_mem(tls->credentials, &certificate, &key, GNUTLS_X509_FMT_PEM);
    if (error < 0)
        return fail(REASON_CERTIFICATE_INVALID, "The listener's certificate and key do not load: %s",
                    gnutls_strerror(error));
    return files.authorities.data ? trust_new(tls->arena, files.authorities, &tls->trust) : ok();
}

Result server_tls_new(TlsFiles files, ServerTls **tls) {
    Arena *arena = arena_new();
    ServerTls *made = NEW(arena, ServerTls);
    *made = (ServerTls){.arena = arena, .references = 1};
    Result result = load(made, files);
    if (failed(result))
        server_tls_release(made);
    else
        *tls = made;
    return result;
}

void server_tls_release(ServerTls *tls) {
    if (!tls || --tls->references > 0)
        return;
    if (tls->credentials)
        gnutls_certificate_free_credentials(tls->credentials);
    arena_free(tls->arena);
}

static gnutls_session_t session_of(const HttpConnection *connection) {
    return MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
}

/* The library keeps the certificate that it started with, so each session is given the present one. */
void connection_begin_tls(HttpConnection *connection, ServerTls *tls) {
    connection->tls = tls;
    tls->references++;
    if (gnutls_credentials_set(session_of(connection), GNUTLS_CRD_CERTIFICATE, tls->credentials) < 0)
        shutdown(connection->fd, SHUT_RDWR);
    if (tls->trust)
        gnutls_certificate_server_set_request(session_of(connection), GNUTLS_CERT_REQUEST);
}

/* The handshake has shown only that the client holds the first certificate's key. */
void connection_keep_chain(HttpConnection *connection) {
    if (!connection->tls || !connection->tls->trust || connection->chain.count > 0)
        return;
    unsigned count = 0;
    const gnutls_datum_t *chain = gnutls_certificate_get_peers(session_of(connection), &count);
    for (unsigned i = 0; chain && i < count && i < CHAIN_MAX; i++)
        PUSH(connection->arena, &connection->chain,
             bytes_copy(connection->arena, (Bytes){(const char *)chain[i].data, chain[i].size}));
}

static Result verify(HttpConnection *connection, int64_t now) {
    AUTO_ARENA Arena *scratch = arena_new();
    HttpPeer *peer = &connection->peer;
    Certificate leaf;
    TRY(trust_verify_client(connection->server->tls->trust, scratch, connection->chain.items,
                            connection->chain.count, now, &leaf));
    if (!peer->certificate.data) {
        *peer = (HttpPeer){.certificate = connection->chain.items[0], .leaf = leaf};
        arena_adopt(connection->arena, scratch);
        scratch = NULL;
    }
    peer->leaf.authority = leaf.authority;
    peer->leaf.trusted_until = connection->verified_until = leaf.trusted_until;
    return ok();
}

static void cut_off(HttpConnection *connection) {
    connection->verified_until = 0; /* for a request that has arrived already */
    shutdown(connection->fd, SHUT_RDWR);
    if (connection->exchange)
        exchange_mark_gone(connection->exchange);
}

/* Comparing fingerprints, where verifying each chain again would stall a server with thousands of clients. */
void connection_check_authority(HttpConnection *connection) {
    const Trust *trust = connection->server->tls->trust;
    if (connection->peer.certificate.data && !(trust && trust_holds(trust, connection->peer.leaf.authority)))
        cut_off(connection);
}

void connection_check_expiry(HttpConnection *connection, int64_t wall_now) {
    const HttpExchange *exchange = connection->exchange;
    if (exchange && exchange->certified_until && wall_now > exchange->certified_until)
        cut_off(connection);
}

void http_peer_renewed(HttpRequest *request, const HttpPeer *peer) {
    HttpExchange *exchange = exchange_of(request);
    if (peer->leaf.trusted_until > exchange->certified_until)
        exchange->certified_until = peer->leaf.trusted_until;
}

static Result check_chain_shown(HttpRequest *request) {
    const HttpConnection *connection = exchange_of(request)->connection;
    if (exchange_of(request)->finished)
        return fail(REASON_CONNECTION_RESET, "The client has gone.");
    if (connection->chain.count == 0 || !connection->server->tls->trust)
        return fail(REASON_UNAUTHENTICATED, "This listener needs a client certificate, and none was shown.");
    return ok();
}

Result http_lapsed_peer(HttpRequest *request, int64_t grace_ms, HttpPeer **peer) {
    TRY(check_chain_shown(request));
    const HttpConnection *connection = exchange_of(request)->connection;
    *peer = NEW(request->arena, HttpPeer);
    (*peer)->certificate = bytes_copy(request->arena, connection->chain.items[0]);
    return trust_verify_lapsed_client(connection->server->tls->trust, request->arena, connection->chain.items,
                                      connection->chain.count, wall_ms(), grace_ms, &(*peer)->leaf);
}

Result http_peer(HttpRequest *request, HttpPeer **peer) {
    TRY(check_chain_shown(request));
    HttpConnection *connection = exchange_of(request)->connection;
    int64_t now = wall_ms();
    if (now >= connection->verified_until)
        TRY(verify(connection, now));
    *peer = &connection->peer;
    http_peer_renewed(request, *peer);
    return ok();
}
