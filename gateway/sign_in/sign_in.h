/* How people sign in to the dashboard: the gateway's flags, and OpenID Connect's code flow with PKCE.
 * The browser keeps one random seed in a cookie, from which state, nonce and verifier are derived, so any
 * gateway can finish what another began. A seed signs in once. Both oidc_ functions yield. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/net/client.h"

#define OIDC_CALLBACK_PATH "/v1/oidc/callback"

/* Members of `group` hold `held.role` in `held.org`. */
typedef struct {
    const char *group;
    OrgRole held;
} GroupRole;

typedef struct {
    int64_t session_ms;

    const char *issuer; /* NULL without OpenID Connect */
    const char *client_id;
    const char *client_secret_file;
    const char *redirect_url;
    const char *ca_file;
    const char *scope;
    const char *groups_claim;
    const char *name_claim; /* NULL for a verified e-mail address */
    Texts mappings;

    const Secret *client_secret;
    LIST(GroupRole) group_roles;
    HttpClient *client;
} SignIn;

const SignIn *sign_in_of(const Gateway *gateway);
/* Sets the cookie, and says where to send the browser. */
MUST_USE Result oidc_begin(Request *request, const char **location);
/* Redeems the provider's answer, and issues a token with the roles of the person's groups. */
MUST_USE Result oidc_finish(Request *request, Hash *token);
