#include "gateway/auth/founding.h"

#include "gateway/auth/tokens.h"
#include "lib/store/people.h"

Result founding_create_org(Db *db, const char *org) {
    bool created;
    return org_create(db, NULL, org, &created);
}

Result founding_create_admin_token(Db *db, Arena *arena, const char *person, int64_t lifetime_ms,
                                   Secret **token) {
    IssuedToken issued;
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
