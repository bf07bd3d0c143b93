#include "lib/store/people.h"

#include "lib/store/columns.h"

Result orgs_insert(Tx *tx, bool *created) {
    STATEMENT(insert_org, "INSERT INTO orgs DEFAULT VALUES ON CONFLICT DO NOTHING");
    return tx_read(tx, &insert_org, NO_PARAMS, WHETHER_ANY(created));
}

static const char *const role_choices[] = {"admin", "ops", "expert", "auditor", "provisioner", NULL};

const Shape org_row = DOCUMENT("Org", HAS(TEXT, "name"), HAS(TIME, "createdAt"),
                               HAS(TEXT, "role", .names = role_choices), MAY_HAVE(BOOL, "created"));

Result orgs_describe(Db *db, const char *org, Json *orgs) {
    STATEMENT(describe_org, "SELECT org, created_at FROM orgs WHERE org = current_org()");
    return db_list(db, org, &describe_org, NO_PARAMS, &org_row, orgs);
}

void tokens_insert(Tx *tx, const NewToken *token, const char *role) {
    STATEMENT(insert_token,
              "INSERT INTO tokens (id, secret_hash, person, role, created_by, expires_at, issuers, "
              "aliases, sign_in) "
              "VALUES ($1, $2, $3, $4, $5, least($6, sign_in_end($9)), token_lineage($7), $8, $9)");
    tx_queue(tx, &insert_token,
             PARAMS(token->id, token->secret_hash, token->person, role, token->created_by, token->expires_at,
                    token->issuer_id, token->aliases, token->sign_in),
             NULL);
}

const Shape token_row =
    DOCUMENT("Token", HAS(TEXT, "id"), HAS(TEXT, "org"), HAS(TEXT, "person"),
             HAS(TEXT, "role", .names = role_choices), HAS(TIME, "createdAt"), HAS(TEXT, "createdBy"),
             HAS(TIME, "expiresAt"), HAS(BOOL, "revoked"), HAS(TEXTS, "issuers"));

Result tokens_list(Db *db, const char *issuer_id, ListPage *page) {
    SEARCH_STATEMENT(
        list_tokens,
        "SELECT id, org, person, role, created_at, created_by, expires_at, is_revoked('token', id), issuers, "
        "created_at || '/' || id FROM tokens WHERE org = current_org() AND expires_at > now_ms() "
        "AND ($4::text IS NULL OR $4 = ANY (issuers)) "
        "AND ($2::text IS NULL OR (created_at, id) < ($1, $2)) ORDER BY created_at DESC, id DESC LIMIT $3");
    return db_list_page(db, &list_tokens, PARAMS(PAGE_PARAMS(page), issuer_id), &token_row, page);
}

typedef struct {
    StoredToken token;
    HeldRole held;
} TokenRole;

const Column token_role_columns[] = {
    {NAMED_COLUMN("org", TokenRole, held.org)},
    {NAMED_COLUMN("role", TokenRole, held.role)},
    {NAMED_COLUMN("revoked", TokenRole, held.revoked)},
    {NAMED_COLUMN("id", TokenRole, token.id)},
    {NAMED_COLUMN("person", TokenRole, token.person)},
    {NAMED_COLUMN("expires_at", TokenRole, token.expires_at)},
    {NAMED_COLUMN("aliases", TokenRole, token.aliases)},
    {NAMED_COLUMN("sign_in", TokenRole, token.sign_in)},
    {0},
};

Result tokens_find(Db *db, Arena *arena, Hash secret_hash, StoredToken *token) {
    ROW_STATEMENT(find_token, token_role_columns, "SELECT {columns} FROM token_roles($1)");
    LIST(TokenRole) found;
    TRY(db_read(db, arena, NULL, &find_token, PARAMS(secret_hash), INTO_LIST(&found)));
    *token = found.count ? found.items[0].token : (StoredToken){0};
    for (size_t i = 0; i < found.count; i++) /* of two roles in one org, the first counts */
        if (i == 0 || !text_equal(found.items[i].held.org, found.items[i - 1].held.org))
            PUSH(arena, &token->roles, found.items[i].held);
    return ok();
}

Result identity_version_read(Db *db, int64_t *version, int64_t *now) {
    STATEMENT(read_identity_version, "SELECT version, now_ms() FROM identity_version");
    TRY(db_read(db, NULL, NULL, &read_identity_version, NO_PARAMS, INTO(version, now)));
    return *now ? ok() : fail(REASON_INTERNAL, "identity_version has no row");
}

Result sign_in_open(Db *db, Hash secret, const char *kind, Hash token, int64_t lifetime_ms,
                    int64_t *expires_at) {
    STATEMENT(open_session, "SELECT session_open($1, $2, $3, $4)");
    return db_read(db, NULL, NULL, &open_session, PARAMS(secret, kind, token, lifetime_ms), INTO(expires_at));
}

Result sign_in_expiry(Db *db, Hash secret, int64_t *expires_at) {
    STATEMENT(find_session_end, "SELECT sign_in_end($1)");
    return db_read(db, NULL, NULL, &find_session_end, PARAMS(secret), INTO(expires_at));
}

Result sign_in_find(Db *db, Hash secret, Hash *token) {
    STATEMENT(find_session, "SELECT session_find($1)");
    return db_read(db, NULL, NULL, &find_session, PARAMS(secret), INTO(token));
}

Result sign_in_take(Db *db, Hash secret, const char *kind, Hash *token) {
    STATEMENT(take_session, "SELECT session_take($1, $2)");
    return db_read(db, NULL, NULL, &take_session, PARAMS(secret, kind), INTO(token));
}
