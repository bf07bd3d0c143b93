#include "gateway/auth/tokens.h"

#include "store/events.h"
#include "store/people.h"

#include <string.h>

#define TOKEN_BYTES 32
#define PERSON_MAX 254

Secret *token_secret_new(Arena *arena, const char *prefix) {
    static const char digits[] = "0123456789abcdef";
    AUTO_SECRET Secret *random = secret_random(TOKEN_BYTES);
    const uint8_t *bytes = (const uint8_t *)secret_reveal(random).data;
    void *text = NULL;
    Secret *token = secret_blank(strlen(prefix) + (size_t)2 * TOKEN_BYTES, &text);
    char *at = mempcpy(text, prefix, strlen(prefix));
    for (size_t i = 0; i < TOKEN_BYTES; i++) {
        *at++ = digits[bytes[i] >> 4];
        *at++ = digits[bytes[i] & 15];
    }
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

/* Each org is a transaction. If one fails the secret is never shown, so the others' rows admit nobody. */
Result token_issue(Db *db, Arena *arena, const Caller *issuer, const char *person, OrgRoles roles,
                   int64_t lifetime_ms, IssuedToken *token) {
    Bytes name = bytes_of(person);
    if (!name.size || name.size > PERSON_MAX || !bytes_is(bytes_trim(name), text_printable(arena, name)))
        return fail(REASON_INVALID_REQUEST,
                    "person: a name has 1 to %d bytes, nothing invisible, and no spaces around it",
                    PERSON_MAX);
    if (lifetime_ms < 1 || lifetime_ms > TOKEN_LIFETIME_MAX_MS)
        return fail(REASON_INVALID_REQUEST, "a token lasts at most 366 days");
    int64_t now;
    TRY(db_now(db, &now));
    *token = (IssuedToken){new_id(arena, "token"), token_secret_new(arena, PERSON_TOKEN_PREFIX),
                           now + lifetime_ms};
    NewToken row = {token->id, hash_of(secret_reveal(token->secret)), person,
                    .issuer_id = issuer ? issuer->token_id : NULL, .expires_at = token->expires_at};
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
