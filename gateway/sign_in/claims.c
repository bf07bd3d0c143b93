#include "gateway/sign_in/claims.h"

#include "gateway/auth/tokens.h"

#include <string.h>

/* What else a colleague might write in --on-behalf-of, or name a token by. */
static const char *const alias_claims[] = {"email", "preferred_username", "upn", NULL};

static const Json *claim(const Json *document, const char *name) {
    const Json *value = json_get(document, name);
    return value && json_type(value) != JSON_NULL ? value : NULL;
}

/* An address and the word that it is verified must come from one document. An operator who names the claim
 * vouches for it, unless the provider says otherwise. */
static const char *name_in(const SignIn *sign_in, const Json *document) {
    const char *wanted = sign_in->name_claim ? sign_in->name_claim : "email";
    const char *name = json_get_text(document, wanted);
    bool needs_verifying =
        !sign_in->name_claim || (text_equal(wanted, "email") && claim(document, "email_verified"));
    return name && *name && (!needs_verifying || json_truth(json_get(document, "email_verified"))) ? name
                                                                                                   : NULL;
}

bool claims_suffice(const SignIn *sign_in, const Json *id_token) {
    return name_in(sign_in, id_token) && claim(id_token, sign_in->groups_claim);
}

/* For a message: the claims' names, and none of their values. */
static const char *claims_sent(Arena *arena, Claims claims) {
    enum { LISTED_MAX = 32 };
    Texts protocol = TEXTS("iss", "aud", "azp", "exp", "iat", "nbf", "nonce", "at_hash"), sent = {0};
    const Json *documents[] = {claims.id_token, claims.user_info};
    for (size_t i = 0; i < COUNT(documents); i++) {
        for (size_t k = 0; k < json_count(documents[i]) && sent.count < LISTED_MAX; k++) {
            const char *name = documents[i]->items[k].key.data;
            if (!texts_contain(protocol, name) && !texts_contain(sent, name))
                PUSH(arena, &sent, name);
        }
    }
    return texts_join(arena, sent, ", ");
}

static Result explain_no_name(Arena *arena, const SignIn *sign_in, Claims claims) {
    const char *wanted = sign_in->name_claim;
    const Json *value = claim(claims.id_token, wanted);
    value = value ? value : claim(claims.user_info, wanted);
    if (!value)
        return fail(REASON_FORBIDDEN,
                    "the provider sent no `%s` claim to name you by; check --oidc-name-claim, and that "
                    "--oidc-scope (%s) brings it. It sent: %s",
                    wanted, sign_in->scope, claims_sent(arena, claims));
    if (json_text(value) && *json_text(value))
        return fail(REASON_FORBIDDEN, "the provider has not verified your e-mail address");
    return fail(REASON_FORBIDDEN, "the provider's `%s` claim is not a name; check --oidc-name-claim", wanted);
}

Result claims_names(Arena *arena, const SignIn *sign_in, Claims claims, PersonNames *person) {
    const char *account = account_name(arena, sign_in->issuer, json_get_text(claims.id_token, "sub"));
    const char *name = name_in(sign_in, claims.id_token);
    name = name ? name : name_in(sign_in, claims.user_info);
    if (!name && sign_in->name_claim)
        return explain_no_name(arena, sign_in, claims);
    *person = (PersonNames){name ? name : account};
    if (name)
        PUSH(arena, &person->aliases, account);
    const Json *documents[] = {claims.id_token, claims.user_info};
    for (size_t i = 0; i < COUNT(documents); i++) {
        for (const char *const *key = alias_claims; *key; key++) {
            const char *alias = json_get_text(documents[i], *key);
            if (alias && *alias && strlen(alias) <= PERSON_NAME_MAX && !name_is_account(alias) &&
                !text_equal(alias, name) && !texts_contain(person->aliases, alias))
                PUSH(arena, &person->aliases, alias);
        }
    }
    return ok();
}

Result claims_groups(Arena *arena, const SignIn *sign_in, Claims claims, Texts *groups) {
    const char *wanted = sign_in->groups_claim;
    const Json *listed = claim(claims.id_token, wanted);
    listed = listed ? listed : claim(claims.user_info, wanted);
    if (!listed && (json_get(json_get(claims.id_token, "_claim_names"), wanted) ||
                    json_get(json_get(claims.user_info, "_claim_names"), wanted)))
        return fail(
            REASON_FORBIDDEN,
            "the provider sent a link in place of the `%s` claim, as Entra ID does for someone in over "
            "200 groups; have it send only the groups that are assigned to this application, or use "
            "app roles with --oidc-groups-claim roles",
            wanted);
    if (!listed)
        return fail(REASON_FORBIDDEN,
                    "the provider sent no `%s` claim; unless you are in no group at all, check "
                    "--oidc-groups-claim, and that --oidc-scope (%s) brings it. It sent: %s",
                    wanted, sign_in->scope, claims_sent(arena, claims));
    *groups = (Texts){0};
    bool many = json_type(listed) == JSON_ARRAY;
    size_t count = many ? listed->count : 1;
    for (size_t i = 0; i < count; i++) {
        const char *group = json_text(many ? json_at(listed, i) : listed);
        if (group)
            PUSH(arena, groups, group);
    }
    if (count && !groups->count)
        return fail(REASON_FORBIDDEN,
                    "the provider's `%s` claim is not a list of names; check --oidc-groups-claim", wanted);
    return ok();
}
