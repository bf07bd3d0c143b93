/* Sign-in cookies and one-time links. Each stands for a token, and only its secret's hash is kept. */
#pragma once

#include "lib/store/db.h"

#define SIGN_IN_COOKIE "cookie"
#define SIGN_IN_LINK "link"
#define SIGN_IN_STATE "state" /* has no token: it only marks an OpenID sign-in as used */

/* conflict if this secret has been used before. */
MUST_USE Result sign_in_open(Db *db, Hash secret, const char *kind, Hash token, int64_t lifetime_ms,
                             int64_t *expires_at);
/* Both leave *token absent if there is no such session, or it has expired. Taking one ends it. */
MUST_USE Result sign_in_find(Db *db, Hash secret, Hash *token);
MUST_USE Result sign_in_take(Db *db, Hash secret, const char *kind, Hash *token);
/* When a cookie's session ends; 0 if it is gone. */
MUST_USE Result sign_in_expiry(Db *db, Hash secret, int64_t *expires_at);

/* What a token that descends from a sign-in cannot outlive. Zeroed for any other token. */
typedef struct {
    Hash session; /* ending it ends the token */
    int64_t ends_at;
} SignInBound;
