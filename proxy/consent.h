/* A person's consent to act in their account: OAuth2's authorization code flow with PKCE (RFC 6749, 7636,
 * 8707 and 9207), and giving the grant back (RFC 7009). Who may begin and finish a flow is the caller's to
 * check.
 *
 * A code, a verifier or a token goes only to the endpoints that were fixed before the person was sent away.
 * consent_redeem() and consent_revoke() yield. */
#pragma once

#include "proxy/oauth.h"

/* With whom a grant is made, and as which client. It is kept sealed, since it may hold a client's secret. */
typedef struct ConsentTerms {
    const char *server; /* the MCP server, if the grant is for one */
    const char *issuer; /* if its endpoints were discovered */
    bool names_issuer;  /* the issuer has promised `iss` in its answers */
    const char *authorize_url;
    const char *token_url;
    const char *revoke_url; /* may be NULL, as may the next two */
    const char *resource;
    const char *scope; /* asked for, and once the code is redeemed, granted */
    TextPairs token_params;
    bool allow_private_address;
    OauthClient client;
    const char
        *client_secret_name; /* of the org's secret that holds client.secret, which is then not kept here */
    const char *registration_name; /* of the org's secret that keeps a client that was registered */
    int64_t registration_version;
    const char *asked_scope;
    int64_t step_ups; /* consents in a row that the server asked for, to get more scopes */

    /* Until the code is redeemed. */
    const char *redirect_uri;
    const char *verifier;
} ConsentTerms;

extern const Shape consent_terms_shape;

/* Makes terms->verifier, and says where to send the person. */
const char *consent_url(Arena *arena, ConsentTerms *terms, const char *state, TextPairs more);

/* What the person's browser brought back. Any may be NULL. */
typedef struct {
    const char *state;
    const char *code;
    const char *issuer;
    const char *error;
    const char *error_description;
} ConsentAnswer;

/* The caller has matched the state. Nothing is sent unless the answer is from the terms' issuer.
 * vendor_auth_failed if it is not, or if the person or the vendor refused. */
MUST_USE Result consent_redeem(HttpClient *client, Arena *arena, ConsentTerms *terms,
                               const ConsentAnswer *answer, OauthToken *token);
/* For oauth_fetch(). It lives in the arena alone. */
OauthRequest consent_refresh_request(Arena *arena, const ConsentTerms *terms, const char *refresh_token,
                                     Scrubber *scrubber);
/* Needs terms->revoke_url. */
MUST_USE Result consent_revoke(HttpClient *client, Arena *arena, const ConsentTerms *terms,
                               const OauthToken *token);
