/* What a new deployment needs before anyone can call it: an org and the first admin's token. These work
 * straight on the database, as the gateway's role or a superuser, and record their events like any other. */
#pragma once

#include "gateway/frame/caller.h"
#include "lib/store/db.h"

/* Fine if it exists. */
MUST_USE Result founding_create_org(Db *db, const char *org);
/* A token for `person` as admin of every org. It lives as long as the arena. */
MUST_USE Result founding_create_admin_token(Db *db, Arena *arena, const char *person, int64_t lifetime_ms,
                                            Secret **token);
/* When this token expires; 0 if it is unknown, revoked or has expired. */
MUST_USE Result token_expiry(Db *db, const Secret *token, int64_t *expires_at);
