/* A token for this command alone, from an MCP server's issuer: the person opens a link, and their browser
 * comes back to a port on loopback (RFC 8252). Nothing is stored, and no refresh token is asked for. Both
 * yield. */
#pragma once

#include "cli/command.h"
#include "proxy/consent.h"

typedef struct {
    Url url;
    bool allow_private_address;
    HttpHeaders challenge;     /* the headers of the server's 401; without them, it is asked again */
    const char *client_id;     /* NULL to register a client */
    const char *client_secret; /* its value; may be NULL */
    int64_t port;              /* for the redirect; 0 picks a free one */
} ConsentOrder;

typedef struct {
    const char *access_token;
    ConsentTerms terms;
    OauthToken token;
} Consent;

/* Prints the link on stderr, and waits up to ten minutes. */
MUST_USE Result consent_obtain(Cli *cli, HttpClient *client, const ConsentOrder *order, Consent *consent);
/* Gives the token back, if there is one and the issuer takes it. */
void consent_end(Cli *cli, HttpClient *client, const Consent *consent);
