/* Finding out who issues an MCP server's tokens (RFC 9728 and 8414), and becoming a client there (RFC 7591).
 *
 * The server chooses every URL here, so each passes the address guard as the server's own does, and must be
 * https unless the server's is not. No redirect is followed, and no credential is sent.
 *
 * The functions that take an HttpClient yield; the others are pure. */
#pragma once

#include "proxy/challenge.h"
#include "proxy/consent.h"

typedef struct {
    Url server;
    /* Its endpoints, and the scope that the server asks for. The caller sets allow_private_address first. */
    ConsentTerms terms;
    const char *registration_url; /* or NULL */
    uint32_t client_methods;      /* how clients may prove themselves, as bits 1 << ClientMethod */
    bool takes_client_document;
    bool offers_refresh; /* it lists the scope offline_access */
} Discovery;

/* Asks the server for its tools without a token, to hear its challenge. There may be none. */
MUST_USE Result discovery_probe(HttpClient *client, Arena *arena, const Discovery *discovery,
                                BearerChallenge *challenge);
/* invalid_reply if a document is missing or must not be trusted, saying which. */
MUST_USE Result discovery_run(HttpClient *client, Arena *arena, BearerChallenge challenge,
                              Discovery *discovery);

/* Its two steps. The first sets the issuer that the second must be about. */
MUST_USE Result discovery_read_resource(Arena *arena, const Json *document, Discovery *discovery);
MUST_USE Result discovery_read_issuer(Arena *arena, const Json *document, Discovery *discovery);

/* A client that the issuer knows already, with the way of sending its secret that the issuer takes. */
OauthClient discovery_known_client(const Discovery *discovery, const char *id, const char *secret);
/* What we say of ourselves, in a client id metadata document or to a registration endpoint. */
Json *client_metadata(Arena *arena, const char *redirect_uri);
/* Registers a client for terms.redirect_uri. */
MUST_USE Result discovery_register(HttpClient *client, Arena *arena, const Discovery *discovery,
                                   OauthClient *registered);
MUST_USE Result discovery_read_registration(const Json *document, const char *asked_method,
                                            OauthClient *registered);
