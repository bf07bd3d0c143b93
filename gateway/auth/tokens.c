#include "gateway/auth/tokens.h"

#include "lib/store/events.h"

#include <string.h>

#define TOKEN_BYTES 32

Secret *token_secret_new(Arena *arena, const char *prefix) {
    AUTO_SECRET Secret *random = secret_random(TOKEN_BYTES);
    void *text = NULL;
    Secret *token = secret_blank(strlen(prefix) + (size_t)2 * TOKEN_BYTES, &text);
    hex_write(secret_reveal(random), mempcpy(text, prefix, strlen(prefix)));
    return secret_tie(arena, token);
}

static Actor actor_in(const Caller *person, const char *org) {
    Role role = person ? caller_role_in(person, org) : ROLE_NONE;
    return (Actor){person ? person->name : "database", role ? role_names[role] : "system"};
}

static Result grant_role(Db *db, Arena *arena, const Caller *issuer, NewToken token, OrgRole held) {
    const char *org = text_equal(held.org, EVERY_ORG) ? SYSTEM_ORG : held.org;
    Actor actor = actor_in(issuer, org);
    token.created_by = actor.name;
    Json *details = json_new_object(arena);
    json_set_text(details, "tokenId", token.id);
    json_set_text(details, "issuedBy", token.issuer_id);
    json_set_text(details, "person", token.person);
    json_set_text(details, "role", role_names[held.role]);
    json_set_time(details, "expiresAt", token.expires_at);

    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    tokens_insert(tx, &token, role_names[held.role]);
    events_append(tx, &(Event){"admin.token.created", .actor = actor, .details = details});
    return tx_commit(tx);
}

Result caller_sign_in_bound(Db *db, const Caller *caller, SignInBound *bound) {
    *bound = (SignInBound){.session = hash_present(caller->sign_in) ? caller->sign_in : caller->session};
    if (!hash_present(bound->session))
        return ok();
    int64_t session_end = caller->expires_at;
    if (hash_present(caller->session))
        TRY(sign_in_expiry(db, caller->session, &session_end));
    if (!session_end)
        return fail(REASON_UNAUTHENTICATED, "the session has ended; sign in again");
    bound->ends_at = session_end < caller->expires_at ? session_end : caller->expires_at;
    return ok();
}

/* Each org is a transaction. If one fails the secret is never shown, so the others' rows admit nobody. */
Result token_issue(Db *db, Arena *arena, const Caller *issuer, PersonNames person, OrgRoles roles,
                   int64_t lifetime_ms, IssuedToken *token) {
    Bytes name = bytes_of(person.name);
    if (!name.size || name.size > PERSON_NAME_MAX || !bytes_is(bytes_trim(name), text_printable(arena, name)))
        return fail(REASON_INVALID_REQUEST,
                    "person: a name has 1 to %d bytes, nothing invisible, and no spaces around it",
                    PERSON_NAME_MAX);
    if (lifetime_ms < 0 || lifetime_ms > TOKEN_LIFETIME_MAX_MS)
        return fail(REASON_INVALID_REQUEST, "a token lasts at most 366 days");
    SignInBound bound = {0};
    if (issuer)
        TRY(caller_sign_in_bound(db, issuer, &bound));
    int64_t now;
    TRY(db_now(db, &now));
    int64_t expires_at = now + (lifetime_ms ? lifetime_ms : TOKEN_LIFETIME_DEFAULT_MS);
    if (bound.ends_at && expires_at > bound.ends_at) {
        if (lifetime_ms)
            return fail(REASON_FORBIDDEN,
                        "a token cannot outlive the sign-in that it comes from, which ends at %s; ask for a "
                        "shorter lifetime, or use an admin's token that no sign-in made",
                        time_text(bound.ends_at).text);
        expires_at = bound.ends_at;
    }
    *token = (IssuedToken){new_id(arena, "token"), token_secret_new(arena, PERSON_TOKEN_PREFIX), expires_at};
    NewToken row = {.id = token->id,
                    .secret_hash = hash_of(secret_reveal(token->secret)),
                    .person = person.name,
                    .issuer_id = issuer ? issuer->token_id : NULL,
                    .expires_at = expires_at,
                    .aliases = person.aliases,
                    .sign_in = bound.session};
    for (size_t i = 0; i < roles.count; i++)
        TRY(grant_role(db, arena, issuer, row, roles.items[i]));
    return ok();
}

Result org_create(Db *db, const Caller *creator, const char *org, bool *created) {
    TRY(tenant_name_check("an org's name", org));
    if (text_equal(org, SYSTEM_ORG))
        return fail(REASON_INVALID_REQUEST, "the name " SYSTEM_ORG " is reserved");
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    TRY(orgs_insert(tx, created));
    if (*created)
        events_append(tx, &(Event){"admin.org.created", .actor = actor_in(creator, SYSTEM_ORG)});
    return tx_commit(tx);
}

Result token_issue_first_admin(Db *db, Arena *arena, const char *person, int64_t lifetime_ms,
                               Secret **token) {
    IssuedToken issued = {0};
    if (lifetime_ms < 1)
        return fail(REASON_INVALID_REQUEST, "a token's lifetime must be more than 0");
    TRY(token_issue(db, arena, NULL, (PersonNames){person}, (OrgRoles){&(OrgRole){EVERY_ORG, ROLE_ADMIN}, 1},
                    lifetime_ms, &issued));
    *token = issued.secret;
    return ok();
}

Result token_expiry(Db *db, const Secret *token, int64_t *expires_at) {
    AUTO_ARENA Arena *arena = arena_new();
    StoredToken stored;
    int64_t now;
    TRY(tokens_find(db, arena, hash_of(secret_reveal(token)), &stored));
    TRY(db_now(db, &now));
    *expires_at = 0;
    for (size_t i = 0; i < stored.roles.count; i++)
        if (!stored.roles.items[i].revoked && stored.expires_at > now)
            *expires_at = stored.expires_at;
    return ok();
}
