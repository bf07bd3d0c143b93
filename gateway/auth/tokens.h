/* Making tokens: 256 random bits behind a prefix that secret scanners can look for. Only a token's hash is
 * stored, together with its event, and a token never outlives the sign-in that it descends from. What takes a
 * Db yields, and needs no gateway. */
#pragma once

#include "gateway/auth/names.h"
#include "gateway/frame/caller.h"
#include "lib/base/clock.h"
#include "lib/store/people.h"

#define TOKEN_LIFETIME_MAX_MS (366 * DAY_MS)
#define TOKEN_LIFETIME_DEFAULT_MS (30 * DAY_MS)
#define PERSON_NAME_MAX 254
#define PERSON_TOKEN_PREFIX "cgp_"
#define BOOTSTRAP_TOKEN_PREFIX "cgb_"

/* Lives as long as the arena. */
Secret *token_secret_new(Arena *arena, const char *prefix);

typedef struct {
    const char *id;
    Secret *secret;
    int64_t expires_at;
} IssuedToken;

/* What the tokens that this person makes cannot outlive. Zeroed unless they act through a sign-in. */
MUST_USE Result caller_sign_in_bound(Db *db, const Caller *caller, SignInBound *bound);

/* Records the token and its event in each org; EVERY_ORG is the system org. `issuer` is NULL for one made
 * straight on the database. The caller has checked that the issuer may give these roles.
 * A lifetime of 0 is the default, or what is left of the issuer's sign-in; forbidden for one that is longer
 * than that sign-in. */
MUST_USE Result token_issue(Db *db, Arena *arena, const Caller *issuer, PersonNames person, OrgRoles roles,
                            int64_t lifetime_ms, IssuedToken *token);
/* Creates the org with its event, unless it exists. `creator` may be NULL, as `issuer` above. */
MUST_USE Result org_create(Db *db, const Caller *creator, const char *org, bool *created);
/* A token for `person` as admin of every org. It lives as long as the arena. */
MUST_USE Result token_issue_first_admin(Db *db, Arena *arena, const char *person, int64_t lifetime_ms,
                                        Secret **token);
/* When this token expires; 0 if it is unknown, revoked or has expired. */
MUST_USE Result token_expiry(Db *db, const Secret *token, int64_t *expires_at);
