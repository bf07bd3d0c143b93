#include "lib/store/secrets.h"

#include "lib/store/columns.h"

#define SEALING_LOCK "hashtextextended('capgate sealing key', 0)"
#define THE_SECRET "org = current_org() AND name = $1 AND specialist = $2 AND person = coalesce($3, '')"

const Column secret_columns[] = {
    {COLUMN(StoredSecret, name), .written = ON_INSERT},
    {COLUMN(StoredSecret, specialist), .written = ON_INSERT},
    {COLUMN(StoredSecret, version), .written = ON_INSERT},
    {COLUMN(StoredSecret, origins), .written = ON_INSERT},
    {COLUMN(StoredSecret, key_id), .written = ON_INSERT},
    {NAMED_COLUMN("sealed", StoredSecret, box), .written = ON_INSERT},
    {COLUMN(StoredSecret, created_at), .written = ON_INSERT},
    {COLUMN(StoredSecret, created_by), .written = ON_INSERT},
    {COLUMN(StoredSecret, ended_at)},
    {COLUMN(StoredSecret, person), .sql = "nullif(person, '')"},
    {COLUMN(StoredSecret, revoked_at)},
    {COLUMN(StoredSecret, issuer), .written = ON_INSERT},
    {COLUMN(StoredSecret, scope), .written = ON_INSERT},
    {COLUMN(StoredSecret, wanted_scope)},
    {0},
};

const Column oauth_token_columns[] = {
    {COLUMN(StoredOauthToken, id)},
    {COLUMN(StoredOauthToken, generation)},
    {COLUMN(StoredOauthToken, key_id)},
    {NAMED_COLUMN("sealed", StoredOauthToken, box)},
    {COLUMN(StoredOauthToken, fresh), .sql = "renew_at > now_ms()"},
    {COLUMN(StoredOauthToken, valid), .sql = "expires_at > now_ms()"},
    {0},
};

Result secret_find_for_run(Db *db, Arena *arena, const char *org, const char *run_id, const char *name,
                           StoredSecret *secret) {
    ROW_STATEMENT(
        find_secret, secret_columns,
        "SELECT {columns} FROM secrets WHERE org = current_org() AND name = $2 AND ended_at IS NULL "
        "AND person = '' AND specialist IN ('', (SELECT specialist FROM runs WHERE org = current_org() AND "
        "id = $1)) "
        "ORDER BY specialist = '' LIMIT 1");
    TRY(db_read(db, arena, org, &find_secret, PARAMS(run_id, name), INTO_RECORD(secret)));
    return secret->name ? ok() : fail(REASON_NOT_FOUND, "There is no secret named %s.", name);
}

Result secret_find_for_person(Db *db, Arena *arena, const char *org, const char *person, const char *name,
                              StoredSecret *secret) {
    ROW_STATEMENT(find_own_secret, secret_columns,
                  "SELECT {columns} FROM secrets WHERE org = current_org() AND name = $1 AND person = $2 "
                  "AND specialist = '" PERSON_SCOPE "' AND ended_at IS NULL");
    TRY(db_read(db, arena, org, &find_own_secret, PARAMS(name, person), INTO_RECORD(secret)));
    return secret->name ? ok() : fail(REASON_NOT_FOUND, "There is no secret named %s.", name);
}

const char *secret_version_key(Arena *arena, const StoredSecret *secret) {
    return text_format(arena, "%s\n%s\n%s\n%lld", secret->name, secret->specialist,
                       secret->person ? secret->person : "", (long long)secret->version);
}

Result secrets_still_current(Db *db, Arena *arena, const char *org, Texts keys, Texts *current) {
    STATEMENT(
        current_secrets_among,
        "SELECT DISTINCT key FROM unnest($1::text[]) wanted (key), string_to_array(key, chr(10)) part, "
        "LATERAL (SELECT FROM secrets WHERE org = current_org() AND name = part[1] AND specialist = part[2] "
        "AND person = part[3] AND version = part[4]::bigint AND ended_at IS NULL AND revoked_at IS NULL "
        "LIMIT 1) found");
    return db_texts(db, arena, org, &current_secrets_among, PARAMS(keys), current);
}

Result secrets_list(Tx *tx, const char *name, const char *person, StoredSecrets *secrets) {
    ROW_SEARCH(
        list_secrets, secret_columns,
        "SELECT {columns} FROM secrets WHERE org = current_org() "
        "AND (name = $1 OR ($1::text IS NULL AND ended_at IS NULL)) AND ($2::text IS NULL OR person = $2) "
        "ORDER BY name, secrets.person, specialist, version");
    return tx_read(tx, &list_secrets, PARAMS(name, person), INTO_LIST(secrets));
}

Result secret_end(Tx *tx, StoredSecret *secret, bool *existed) {
    STATEMENT(lock_secret, "SELECT true FROM pg_advisory_xact_lock(hashtextextended('secret ' || "
                           "current_org() || ' ' || $1::text, 0))");
    STATEMENT(end_secret, "UPDATE secrets SET key_id = NULL, sealed = NULL, ended_at = now_ms() "
                          "WHERE " THE_SECRET " AND ended_at IS NULL");
    STATEMENT(drop_tokens, "DELETE FROM oauth_tokens WHERE " THE_SECRET);
    STATEMENT(newest_secret, "SELECT max(version) FROM secrets WHERE " THE_SECRET);
    Params which = PARAMS(secret->name, secret->specialist, secret->person);
    Rows ended;
    tx_queue(tx, &lock_secret, PARAMS(secret->name), NULL);
    tx_queue(tx, &end_secret, which, &ended);
    tx_queue(tx, &drop_tokens, which, NULL);
    TRY(tx_read(tx, &newest_secret, which, INTO(&secret->version)));
    *existed = ended.affected > 0;
    return ok();
}

void secret_insert(Tx *tx, const StoredSecret *secret) {
    WRITE_STATEMENT(insert_secret, secret_columns, ON_INSERT,
                    "INSERT INTO secrets (person, {columns}) VALUES (coalesce($1, ''), {values})");
    tx_write(tx, &insert_secret, PARAMS(secret->person), secret, NULL);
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
    ROW_STATEMENT(find_oauth_token, oauth_token_columns,
                  "SELECT {columns} FROM oauth_tokens WHERE org = current_org() AND id = $1");
    TRY(db_read(db, arena, org, &find_oauth_token, PARAMS(id), INTO_RECORD(token)));
    token->id = id;
    return ok();
}

Result oauth_token_lease(Db *db, const char *org, const StoredSecret *secret, const StoredOauthToken *token,
                         int64_t lease_ms, bool *won) {
    STATEMENT(lease_oauth_token,
              "INSERT INTO oauth_tokens AS held (id, name, specialist, version, leased_until, person) "
              "VALUES ($1, $2, $3, $4, now_ms() + $6, coalesce($7, '')) "
              "ON CONFLICT (org, id) DO UPDATE "
              "SET leased_until = excluded.leased_until WHERE held.generation = $5 AND held.leased_until <= "
              "now_ms()");
    return db_read(db, NULL, org, &lease_oauth_token,
                   PARAMS(token->id, secret->name, secret->specialist, secret->version, token->generation,
                          lease_ms, secret->person),
                   WHETHER_ANY(won));
}

Result oauth_token_keep_lease(Db *db, const char *org, const StoredOauthToken *token, int64_t lease_ms) {
    STATEMENT(keep_oauth_lease, "UPDATE oauth_tokens SET leased_until = now_ms() + $3 "
                                "WHERE org = current_org() AND id = $1 AND generation = $2");
    return db_execute(db, org, &keep_oauth_lease, PARAMS(token->id, token->generation, lease_ms));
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
    tx_queue(tx, &share_sealing_key, NO_PARAMS, NULL);
    return tx_read(tx, &read_sealing_key, NO_PARAMS, INTO(key_id));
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
    ROW_STATEMENT(
        secrets_to_reseal, secret_columns,
        "SELECT {columns} FROM secrets WHERE org = current_org() AND key_id <> $1 FOR NO KEY UPDATE");
    ROW_STATEMENT(tokens_to_reseal, oauth_token_columns,
                  "SELECT {columns} FROM oauth_tokens WHERE org = current_org() AND key_id <> $1 FOR UPDATE");
    TRY(tx_read(tx, &secrets_to_reseal, PARAMS(key_id), INTO_LIST(secrets)));
    return tx_read(tx, &tokens_to_reseal, PARAMS(key_id), INTO_LIST(tokens));
}

void secret_reseal(Tx *tx, const StoredSecret *secret) {
    STATEMENT(reseal_secret,
              "UPDATE secrets SET key_id = $5, sealed = $6 WHERE " THE_SECRET " AND version = $4");
    tx_queue(tx, &reseal_secret,
             PARAMS(secret->name, secret->specialist, secret->person, secret->version, secret->key_id,
                    secret->box),
             NULL);
}

void oauth_token_reseal(Tx *tx, const StoredOauthToken *token) {
    STATEMENT(reseal_oauth_token,
              "UPDATE oauth_tokens SET key_id = $2, sealed = $3 WHERE org = current_org() AND id = $1");
    tx_queue(tx, &reseal_oauth_token, PARAMS(token->id, token->key_id, token->box), NULL);
}
