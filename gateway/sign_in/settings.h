/* How people sign in to the dashboard: the gateway's flags, checked when it starts. */
#pragma once

#include "gateway/frame/gateway.h"
#include "lib/net/client.h"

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
