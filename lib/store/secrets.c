#include "lib/store/secrets.h"

#define SECRET_COLUMNS "name, specialist, version, origins, key_id, sealed, created_at, created_by, ended_at"
#define TOKEN_COLUMNS "id, generation, key_id, sealed, renew_at > now_ms(), expires_at > now_ms()"
#define SEALING_LOCK "hashtextextended('capgate sealing key', 0)"

static StoredSecret secret_from(Row row) {
    return (StoredSecret){row_text(row, 0),  row_text(row, 1), row_int(row, 2),
                          row_texts(row, 3), row_text(row, 4), row_bytes(row, 5),
                          row_int(row, 6),   row_text(row, 7), row_int(row, 8)};
}

static StoredSecrets secrets_from(const Rows *rows) {
    StoredSecrets secrets = {0};
    FOR_EACH_ROW(row, rows) {
        PUSH(rows->arena, &secrets, secret_from(row));
    }
    return secrets;
}

static StoredOauthToken token_from(Row row) {
    return (StoredOauthToken){row_hash(row, 0),  row_int(row, 1),  row_text(row, 2),
                              row_bytes(row, 3), row_bool(row, 4), row_bool(row, 5)};
}

Result secret_find_for_run(Db *db, Arena *arena, const char *org, const char *run_id, const char *name,
                           StoredSecret *secret) {
    STATEMENT(find_secret,
              "SELECT " SECRET_COLUMNS
              " FROM secrets WHERE org = current_org() AND name = $2 AND ended_at IS NULL "
              "AND specialist IN ('', (SELECT specialist FROM runs WHERE org = current_org() AND id = $1)) "
              "ORDER BY specialist = '' LIMIT 1");
    Rows rows;
    TRY(db_query(db, arena, org, &find_secret, PARAMS(run_id, name), &rows));
    if (rows.count == 0)
        return fail(REASON_NOT_FOUND, "There is no secret named %s.", name);
    *secret = secret_from(rows_at(&rows, 0));
    return ok();
}

Result secrets_list(Tx *tx, const char *name, StoredSecrets *secrets) {
    SEARCH_STATEMENT(
        list_secrets,
        "SELECT " SECRET_COLUMNS " FROM secrets WHERE org = current_org() "
        "AND (name = $1 OR ($1::text IS NULL AND ended_at IS NULL)) ORDER BY name, specialist, version");
    Rows rows;
    TRY(tx_query(tx, &list_secrets, PARAMS(name), &rows));
    *secrets = secrets_from(&rows);
    return ok();
}

Result secret_end(Tx *tx, const char *name, const char *specialist, int64_t *newest, bool *existed) {
    STATEMENT(lock_secret, "SELECT true FROM pg_advisory_xact_lock(hashtextextended('secret ' || "
                           "current_org() || ' ' || $1::text, 0))");
    STATEMENT(end_secret, "UPDATE secrets SET key_id = NULL, sealed = NULL, ended_at = now_ms() "
                          "WHERE org = current_org() AND name = $1 AND specialist = $2 AND ended_at IS NULL");
    STATEMENT(drop_tokens,
              "DELETE FROM oauth_tokens WHERE org = current_org() AND name = $1 AND specialist = $2");
    STATEMENT(newest_secret,
              "SELECT max(version) FROM secrets WHERE org = current_org() AND name = $1 AND specialist = $2");
    Rows ended, versions;
    tx_queue(tx, &lock_secret, PARAMS(name), NULL);
    tx_queue(tx, &end_secret, PARAMS(name, specialist), &ended);
    tx_queue(tx, &drop_tokens, PARAMS(name, specialist), NULL);
    TRY(tx_query(tx, &newest_secret, PARAMS(name, specialist), &versions));
    *newest = row_int(rows_at(&versions, 0), 0);
    *existed = ended.affected > 0;
    return ok();
}

void secret_insert(Tx *tx, const StoredSecret *secret) {
    STATEMENT(
        insert_secret,
        "INSERT INTO secrets (name, specialist, version, origins, key_id, sealed, created_at, created_by) "
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8)");
    tx_queue(tx, &insert_secret,
             PARAMS(secret->name, secret->specialist, secret->version, secret->origins, secret->key_id,
                    secret->box, secret->created_at, secret->created_by),
             NULL);
}

Result secrets_users(Db *db, Arena *arena, const char *org, const char *specialist,
                     ManifestHashes *manifests) {
    STATEMENT(newest_manifests, "SELECT manifest_hash FROM specialists WHERE org = current_org() "
                                "AND manifest_hash IS NOT NULL AND $1::text IN ('', name) ORDER BY name");
    Rows rows;
    TRY(db_query(db, arena, org, &newest_manifests, PARAMS(specialist), &rows));
    *manifests = (ManifestHashes){0};
    FOR_EACH_ROW(row, &rows) {
        PUSH(arena, manifests, row_hash(row, 0));
    }
    return ok();
}

Result oauth_token_find(Db *db, Arena *arena, const char *org, Hash id, StoredOauthToken *token) {
    STATEMENT(find_oauth_token,
              "SELECT " TOKEN_COLUMNS " FROM oauth_tokens WHERE org = current_org() AND id = $1");
    Rows rows;
    TRY(db_query(db, arena, org, &find_oauth_token, PARAMS(id), &rows));
    *token = rows.count ? token_from(rows_at(&rows, 0)) : (StoredOauthToken){.id = id};
    return ok();
}

Result oauth_token_lease(Db *db, const char *org, const StoredSecret *secret, const StoredOauthToken *token,
                         int64_t lease_ms, bool *won) {
    STATEMENT(lease_oauth_token,
              "INSERT INTO oauth_tokens AS held (id, name, specialist, version, leased_until) "
              "VALUES ($1, $2, $3, $4, now_ms() + $6) ON CONFLICT (org, id) DO UPDATE "
              "SET leased_until = excluded.leased_until WHERE held.generation = $5 AND held.leased_until <= "
              "now_ms()");
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    TRY(db_query(
        db, arena, org, &lease_oauth_token,
        PARAMS(token->id, secret->name, secret->specialist, secret->version, token->generation, lease_ms),
        &rows));
    *won = rows.affected > 0;
    return ok();
}

Result oauth_token_keep_lease(Db *db, const char *org, const StoredOauthToken *token, int64_t lease_ms) {
    STATEMENT(keep_oauth_lease, "UPDATE oauth_tokens SET leased_until = now_ms() + $3 "
                                "WHERE org = current_org() AND id = $1 AND generation = $2");
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    return db_query(db, arena, org, &keep_oauth_lease, PARAMS(token->id, token->generation, lease_ms), &rows);
}

void oauth_token_save(Tx *tx, const StoredOauthToken *token, int64_t renew_in_ms, int64_t expires_in_ms) {
    STATEMENT(save_oauth_token,
              "UPDATE oauth_tokens SET generation = generation + 1, key_id = $3, sealed = $4, "
              "renew_at = now_ms() + $5, expires_at = now_ms() + $6, leased_until = 0 "
              "WHERE org = current_org() AND id = $1 AND generation = $2");
    tx_queue(tx, &save_oauth_token,
             PARAMS(token->id, token->generation, token->key_id, token->box, renew_in_ms, expires_in_ms),
             NULL);
}

void oauth_token_give_up(Tx *tx, const StoredOauthToken *token) {
    STATEMENT(
        give_up_oauth_token,
        "UPDATE oauth_tokens SET leased_until = 0 WHERE org = current_org() AND id = $1 AND generation = $2");
    tx_queue(tx, &give_up_oauth_token, PARAMS(token->id, token->generation), NULL);
}

Result sealing_key_hold(Tx *tx, const char **key_id) {
    STATEMENT(share_sealing_key, "SELECT true FROM pg_advisory_xact_lock_shared(" SEALING_LOCK ")");
    STATEMENT(read_sealing_key, "SELECT key_id FROM sealing_key");
    Rows rows;
    tx_queue(tx, &share_sealing_key, NO_PARAMS, NULL);
    TRY(tx_query(tx, &read_sealing_key, NO_PARAMS, &rows));
    *key_id = rows.count ? row_text(rows_at(&rows, 0), 0) : NULL;
    return ok();
}

Result sealing_key_switch(Tx *tx, const char *key_id) {
    STATEMENT(own_sealing_key, "SELECT true FROM pg_advisory_xact_lock(" SEALING_LOCK ")");
    STATEMENT(
        set_sealing_key,
        "INSERT INTO sealing_key (key_id) VALUES ($1) ON CONFLICT (only_row) DO UPDATE SET key_id = $1");
    tx_queue(tx, &own_sealing_key, NO_PARAMS, NULL);
    return tx_query(tx, &set_sealing_key, PARAMS(key_id), NULL);
}

Result orgs_sealed_under_other_keys(Db *db, Arena *arena, const char *key_id, Texts *orgs) {
    STATEMENT(orgs_to_reseal, "SELECT orgs_sealed_under_other_keys($1)");
    return db_texts(db, arena, NULL, &orgs_to_reseal, PARAMS(key_id), orgs);
}

Result sealed_under_other_keys(Tx *tx, const char *key_id, StoredSecrets *secrets,
                               StoredOauthTokens *tokens) {
    STATEMENT(secrets_to_reseal,
              "SELECT " SECRET_COLUMNS
              " FROM secrets WHERE org = current_org() AND key_id <> $1 FOR NO KEY UPDATE");
    STATEMENT(tokens_to_reseal, "SELECT " TOKEN_COLUMNS
                                " FROM oauth_tokens WHERE org = current_org() AND key_id <> $1 FOR UPDATE");
    Rows secret_rows, token_rows;
    tx_queue(tx, &secrets_to_reseal, PARAMS(key_id), &secret_rows);
    TRY(tx_query(tx, &tokens_to_reseal, PARAMS(key_id), &token_rows));
    *secrets = secrets_from(&secret_rows);
    *tokens = (StoredOauthTokens){0};
    FOR_EACH_ROW(row, &token_rows) {
        PUSH(tx_arena(tx), tokens, token_from(row));
    }
    return ok();
}

void secret_reseal(Tx *tx, const StoredSecret *secret) {
    STATEMENT(reseal_secret, "UPDATE secrets SET key_id = $4, sealed = $5 "
                             "WHERE org = current_org() AND name = $1 AND specialist = $2 AND version = $3");
    tx_queue(tx, &reseal_secret,
             PARAMS(secret->name, secret->specialist, secret->version, secret->key_id, secret->box), NULL);
}

void oauth_token_reseal(Tx *tx, const StoredOauthToken *token) {
    STATEMENT(reseal_oauth_token,
              "UPDATE oauth_tokens SET key_id = $2, sealed = $3 WHERE org = current_org() AND id = $1");
    tx_queue(tx, &reseal_oauth_token, PARAMS(token->id, token->key_id, token->box), NULL);
}
