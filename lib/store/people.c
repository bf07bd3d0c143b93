#include "lib/store/people.h"

Result orgs_insert(Tx *tx, bool *created) {
    STATEMENT(insert_org, "INSERT INTO orgs DEFAULT VALUES ON CONFLICT DO NOTHING");
    Rows rows;
    TRY(tx_query(tx, &insert_org, NO_PARAMS, &rows));
    *created = rows.affected > 0;
    return ok();
}

Result orgs_describe(Db *db, const char *org, Json *orgs) {
    STATEMENT(describe_org, "SELECT org, created_at FROM orgs WHERE org = current_org()");
    static const Cell cells[] = {{"name", CELL_TEXT}, {"createdAt", CELL_TIME}, {0}};
    return db_list(db, org, &describe_org, NO_PARAMS, cells, orgs);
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

Result tokens_list(Db *db, const char *org, const char *issuer_id, ListPage *page, Json *tokens) {
    SEARCH_STATEMENT(
        list_tokens,
        "SELECT id, org, person, role, created_at, created_by, expires_at, is_revoked('token', id), issuers, "
        "created_at || '/' || id FROM tokens WHERE org = current_org() AND expires_at > now_ms() "
        "AND ($4::text IS NULL OR $4 = ANY (issuers)) "
        "AND ($2::text IS NULL OR (created_at, id) < ($1, $2)) ORDER BY created_at DESC, id DESC LIMIT $3");
    static const Cell cells[] = {{"id", CELL_TEXT},        {"org", CELL_TEXT},
                                 {"person", CELL_TEXT},    {"role", CELL_TEXT},
                                 {"createdAt", CELL_TIME}, {"createdBy", CELL_TEXT},
                                 {"expiresAt", CELL_TIME}, {"revoked", CELL_BOOL},
                                 {"issuers", CELL_TEXTS},  {0}};
    return db_list_page(db, org, &list_tokens, PARAMS(PAGE_PARAMS(page), issuer_id), cells, page, tokens);
}

Result tokens_find(Db *db, Arena *arena, Hash secret_hash, StoredToken *token) {
    STATEMENT(find_token,
              "SELECT org, role, id, person, expires_at, revoked, aliases, sign_in FROM token_roles($1)");
    Rows rows;
    TRY(db_query(db, arena, NULL, &find_token, PARAMS(secret_hash), &rows));
    *token = (StoredToken){0};
    FOR_EACH_ROW(row, &rows) {
        HeldRole held = {row_text(row, 0), row_text(row, 1), row_bool(row, 5)};
        if (token->roles.count && text_equal(held.org, token->roles.items[token->roles.count - 1].org))
            continue;
        PUSH(arena, &token->roles, held);
        if (token->id)
            continue;
        token->id = row_text(row, 2);
        token->person = row_text(row, 3);
        token->expires_at = row_int(row, 4);
        token->aliases = row_texts(row, 6);
        token->sign_in = row_hash(row, 7);
    }
    return ok();
}

Result identity_version_read(Db *db, int64_t *version, int64_t *now) {
    STATEMENT(read_identity_version, "SELECT version, now_ms() FROM identity_version");
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    TRY(db_query(db, arena, NULL, &read_identity_version, NO_PARAMS, &rows));
    if (rows.count != 1)
        return fail(REASON_INTERNAL, "identity_version has %zu rows", rows.count);
    *version = row_int(rows_at(&rows, 0), 0);
    *now = row_int(rows_at(&rows, 0), 1);
    return ok();
}
