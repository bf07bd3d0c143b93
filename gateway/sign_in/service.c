#include "gateway/sign_in/sign_in.h"
#include "lib/base/file.h"
#include "lib/wire/url.h"

#include <string.h>

extern const Service sign_in_service;

const SignIn *sign_in_of(const Gateway *gateway) {
    return gateway_state(gateway, &sign_in_service);
}

/* GROUP=ORG:ROLE, split from the right, since a group's name may hold either sign. */
static Result add_mapping(Arena *arena, SignIn *sign_in, const char *mapping) {
    char *group = text_copy(arena, mapping), *org = strrchr(group, '='),
         *role = org ? strchr(org, ':') : NULL;
    if (!role || org == group || !role_from_name(role + 1))
        return fail(REASON_USAGE, "write GROUP=ORG:ROLE, where ROLE is admin, ops, expert, auditor, "
                                  "provisioner, member or delegator");
    *org++ = *role++ = '\0';
    if (text_equal(org, SYSTEM_ORG))
        return fail(REASON_USAGE, SYSTEM_ORG " is reached through a role in " EVERY_ORG);
    if (!text_equal(org, EVERY_ORG))
        TRY(tenant_name_check("an org's name", org));
    PUSH(arena, &sign_in->group_roles, (GroupRole){group, {org, role_from_name(role)}});
    return ok();
}

static Result start(Gateway *gateway, void *state) {
    SignIn *sign_in = state;
    if (sign_in->session_ms < SECOND_MS)
        return fail(REASON_USAGE, "--session-lifetime must be at least 1s");
    if (!sign_in->issuer)
        return ok();
    if (!sign_in->client_id || !sign_in->client_secret_file || !sign_in->redirect_url ||
        !sign_in->mappings.count)
        return fail(REASON_USAGE, "--oidc-issuer needs --oidc-client-id, --oidc-client-secret-file, "
                                  "--oidc-redirect-url and an --oidc-group");
    Url url;
    if (failed(url_parse(gateway->arena, sign_in->issuer, &url)) || !url.secure)
        return fail(REASON_USAGE, "--oidc-issuer must be an https URL");
    if (!text_starts_with(sign_in->redirect_url, "https://") ||
        !text_ends_with(sign_in->redirect_url, OIDC_CALLBACK_PATH))
        return fail(REASON_USAGE,
                    "--oidc-redirect-url must be this gateway's https URL and " OIDC_CALLBACK_PATH);
    for (size_t i = 0; i < sign_in->mappings.count; i++)
        TRY(in_context(add_mapping(gateway->arena, sign_in, sign_in->mappings.items[i]), "--oidc-group %s",
                       sign_in->mappings.items[i]));
    Secret *secret = NULL;
    TRY(secret_read(sign_in->client_secret_file, &secret));
    sign_in->client_secret = secret_tie(gateway->arena, secret);
    TlsFiles tls = {0};
    if (sign_in->ca_file)
        TRY(file_read_text(gateway->arena, sign_in->ca_file, 4 * MIB, &tls.authorities));
    sign_in->client = http_client_new(gateway->loop, tls);
    return ok();
}

static void stop(Gateway *gateway, void *state) {
    (void)gateway;
    http_client_free(((SignIn *)state)->client);
}

static const Flag flags[] = {
    {"session-lifetime", FLAG_DURATION, offsetof(SignIn, session_ms), "TIME",
     "How long a sign-in to the dashboard lasts.", .fallback = "12h"},
    {"oidc-issuer", FLAG_TEXT, offsetof(SignIn, issuer), "URL",
     "Let people sign in through this OpenID provider."},
    {"oidc-client-id", FLAG_TEXT, offsetof(SignIn, client_id), "ID", "The gateway's client id there."},
    {"oidc-client-secret-file", FLAG_TEXT, offsetof(SignIn, client_secret_file), "FILE",
     "Its client secret."},
    {"oidc-redirect-url", FLAG_TEXT, offsetof(SignIn, redirect_url), "URL",
     "The dashboard's URL and " OIDC_CALLBACK_PATH ", as registered there."},
    {"oidc-group", FLAG_TEXTS, offsetof(SignIn, mappings), "GROUP=ORG:ROLE",
     "Give a group a role in an org, or in * for all. The first match for an org counts."},
    {"oidc-groups-claim", FLAG_TEXT, offsetof(SignIn, groups_claim), "NAME", "The claim that lists groups.",
     .fallback = "groups"},
    {"oidc-name-claim", FLAG_TEXT, offsetof(SignIn, name_claim), "NAME",
     "The claim that names a person, as tokens and --on-behalf-of do; by default a verified `email`."},
    {"oidc-scope", FLAG_TEXT, offsetof(SignIn, scope), "SCOPES", "The scopes to ask for.",
     .fallback = "openid email"},
    {"oidc-ca-file", FLAG_TEXT, offsetof(SignIn, ca_file), "FILE",
     "The provider's authority, in place of the system's."},
    {0},
};

const Service sign_in_service = {"sign-in", sizeof(SignIn), flags, start, stop};
