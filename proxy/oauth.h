/* Asking an OAuth2 token endpoint for an access token (RFC 6749), by client credentials or a refresh
 * token. Every copy of a token is wiped with the arena. Only oauth_fetch() yields. */
#pragma once

#include "lib/net/client.h"
#include "proxy/auth.h"

typedef struct {
    const char *access_token;
    const char *refresh_token; /* the one to use next time; NULL for client credentials */
    int64_t lifetime_ms;       /* from now */
} OauthToken;

typedef struct {
    HttpCall call;
    const char *refresh_token; /* the one that it spends */
} OauthRequest;

/* The request lives in the arena alone, so it can outlast the call that needed a token. */
OauthRequest oauth_request(Arena *arena, const Tool *tool, const VendorSecret *secret, Scrubber *scrubber);
/* Sends once, and cannot be cancelled: a vendor that rotates refresh tokens may already have spent this one.
 * vendor_auth_failed if it refuses; nothing of its reply but a standard error code reaches the message. */
MUST_USE Result oauth_fetch(HttpClient *client, Arena *arena, const OauthRequest *request, OauthToken *token);
/* How long before its end a token should be renewed. */
int64_t oauth_margin_ms(int64_t lifetime_ms);

/* How a request for this tool may travel: plain HTTP only to private addresses, and to those only if it says
 * so. */
AddressReach tool_reach(const Tool *tool, const Url *url);
/* The tool's own User-Agent if it is a constant, else ours. */
const char *tool_user_agent(Arena *arena, const Tool *tool);
