/* Orgs; the tokens by which people hold roles in them; and sign-ins, the cookies and one-time links that
 * stand for a token. Of every secret only the hash is kept. */
#pragma once

#include "lib/store/row_json.h"

/* Adds the transaction's org; *created is false if it was there. */
MUST_USE Result orgs_insert(Tx *tx, bool *created);
/* Appends the org's description to the array. */
MUST_USE Result orgs_describe(Db *db, const char *org, Json *orgs);
extern const Shape org_row;

typedef struct {
    const char *id;
    Hash secret_hash;
    const char *person;
    const char *created_by;
    const char *issuer_id; /* the token that makes it, if one does */
    int64_t expires_at;
    Texts aliases;
    Hash sign_in; /* the session that it ends with, if any */
} NewToken;

/* Gives the token a role in the transaction's org. */
void tokens_insert(Tx *tx, const NewToken *token, const char *role);
/* With `issuer_id`, only those that descend from that token. */
MUST_USE Result tokens_list(Db *db, const char *issuer_id, ListPage *page);
extern const Shape token_row;

typedef struct {
    const char *org;
    const char *role;
    bool revoked;
} HeldRole;

typedef struct {
    const char *id; /* NULL if no token has this hash */
    const char *person;
    int64_t expires_at;
    Texts aliases;
    Hash sign_in;
    LIST(HeldRole) roles; /* one for each org that it reaches, sorted */
} StoredToken;

MUST_USE Result tokens_find(Db *db, Arena *arena, Hash secret_hash, StoredToken *token);

/* A number that grows whenever an org, a token, a revocation or a specialist's newest manifest changes, and
 * the database's clock. */
MUST_USE Result identity_version_read(Db *db, int64_t *version, int64_t *now);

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
