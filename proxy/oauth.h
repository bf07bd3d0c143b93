/* Asking an OAuth2 token endpoint for an access token (RFC 6749), by client credentials, a refresh
 * token or a code (consent.h). Every copy of a token is wiped with the arena. Only oauth_fetch() yields. */
#pragma once

#include "lib/base/clock.h"
#include "lib/base/version.h"
#include "lib/net/client.h"
#include "proxy/auth.h"

#define OAUTH_USER_AGENT "capgate/" CAPGATE_VERSION
/* An answer that is not waited for may hold the only refresh token that still works. */
#define OAUTH_ROTATION_TIMEOUT_MS (2 * MINUTE_MS)

typedef struct {
    const char *id;
    const char *secret; /* NULL for a public client */
    ToolClientAuth auth;
    int64_t expires_at; /* of a registered client's secret; 0 for never */
} OauthClient;
extern const Shape oauth_client_shape;

/* The refusals that trying again will not cure. */
typedef enum { OAUTH_NOT_REFUSED, OAUTH_GRANT_REFUSED, OAUTH_CLIENT_REFUSED } OauthRefusal;

typedef struct {
    const char *access_token;
    const char *refresh_token; /* the one to use next time; NULL for client credentials */
    int64_t lifetime_ms;       /* from now */
    const char *scope;         /* if the endpoint says what it granted */
    OauthRefusal refusal;      /* set on failure too */
} OauthToken;

typedef struct {
    HttpCall call;
    const char *refresh_token; /* the one that it spends */
    bool redeems_code;
} OauthRequest;

/* The request lives in the arena alone, so it can outlast the call that needed a token. */
OauthRequest oauth_request(Arena *arena, const Tool *tool, const VendorSecret *secret, Scrubber *scrubber);
/* Sends once, and cannot be cancelled: a vendor that rotates refresh tokens may already have spent this one.
 * vendor_auth_failed if it refuses; nothing of its reply but a standard error code reaches the message. */
MUST_USE Result oauth_fetch(HttpClient *client, Arena *arena, const OauthRequest *request, OauthToken *token);
/* How long before its end a token should be renewed. */
int64_t oauth_margin_ms(int64_t lifetime_ms);

/* A form from this client, to be sent once. The caller sets its URL, reach and timeout. */
HttpCall oauth_post(Arena *arena, const OauthClient *client, const char *form, const char *user_agent,
                    Scrubber *scrubber);
/* The same form if `value` is NULL. */
const char *oauth_form_add(Arena *arena, const char *form, const char *name, const char *value);
/* The start of a vendor's text, fit for a message; "" for NULL. */
const char *oauth_quote(Arena *arena, const char *text);

/* How a request for this tool may travel: plain HTTP only to private addresses, and to those only if it says
 * so. */
AddressReach tool_reach(const Tool *tool, const Url *url);
AddressReach oauth_reach(bool allow_private_address, bool secure);
/* The tool's own User-Agent if it is a constant, else ours. */
const char *tool_user_agent(Arena *arena, const Tool *tool);
