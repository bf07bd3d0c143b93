#include "lib/store/consents.h"

#include "lib/store/columns.h"

#define CURRENT_SECRET \
    "org = current_org() AND name = $1 AND specialist = $2 AND person = coalesce($3, '') AND ended_at IS " \
    "NULL"

extern const Column secret_columns[];

const Column consent_columns[] = {
    {COLUMN(StoredConsent, name), .written = ON_INSERT},
    {COLUMN(StoredConsent, person), .sql = "nullif(person, '')"},
    {COLUMN(StoredConsent, state_hash), .written = ON_INSERT},
    {COLUMN(StoredConsent, begun_with), .written = ON_INSERT},
    {COLUMN(StoredConsent, origins), .written = ON_INSERT},
    {COLUMN(StoredConsent, key_id), .written = ON_INSERT},
    {NAMED_COLUMN("sealed", StoredConsent, box), .written = ON_INSERT},
    {COLUMN(StoredConsent, expired), .sql = "expires_at <= now_ms()"},
    {0},
};

void consent_put(Tx *tx, const StoredConsent *consent, int64_t lifetime_ms) {
    STATEMENT(
        drop_expired_consents,
        "DELETE FROM consents WHERE org = current_org() AND state_hash IN (SELECT state_hash FROM consents "
        "WHERE org = current_org() AND expires_at <= now_ms() FOR UPDATE SKIP LOCKED)");
    WRITE_STATEMENT(
        put_consent, consent_columns, ON_INSERT,
        "INSERT INTO consents (person, expires_at, {columns}) "
        "VALUES (coalesce($1, ''), now_ms() + $2, {values}) ON CONFLICT (org, name, person) DO UPDATE "
        "SET state_hash = excluded.state_hash, begun_with = excluded.begun_with, "
        "origins = excluded.origins, key_id = excluded.key_id, sealed = excluded.sealed, "
        "expires_at = excluded.expires_at");
    tx_write(tx, &put_consent, PARAMS(consent->person, lifetime_ms), consent, NULL);
    tx_queue(tx, &drop_expired_consents, NO_PARAMS, NULL);
}

Result consent_take(Tx *tx, Hash state_hash, StoredConsent *consent) {
    ROW_STATEMENT(take_consent, consent_columns,
                  "DELETE FROM consents WHERE org = current_org() AND state_hash = $1 RETURNING {columns}");
    return tx_read(tx, &take_consent, PARAMS(state_hash), INTO_RECORD(consent));
}

Result secret_find_current(Db *db, Arena *arena, const char *org, const StoredSecret *which,
                           StoredSecret *secret) {
    ROW_STATEMENT(find_current_secret, secret_columns, "SELECT {columns} FROM secrets WHERE " CURRENT_SECRET);
    return db_read(db, arena, org, &find_current_secret,
                   PARAMS(which->name, which->specialist, which->person), INTO_RECORD(secret));
}

Result secret_mark_revoked(Tx *tx, const StoredSecret *secret, bool *changed) {
    STATEMENT(mark_secret_revoked, "UPDATE secrets SET revoked_at = now_ms() WHERE " CURRENT_SECRET
                                   " AND version = $4 AND revoked_at IS NULL");
    return tx_read(tx, &mark_secret_revoked,
                   PARAMS(secret->name, secret->specialist, secret->person, secret->version),
                   WHETHER_ANY(changed));
}

Result secret_mark_restored(Tx *tx, const StoredSecret *secret, bool *changed) {
    STATEMENT(mark_secret_restored, "UPDATE secrets SET revoked_at = NULL WHERE " CURRENT_SECRET
                                    " AND version = $4 AND revoked_at IS NOT NULL");
    return tx_read(tx, &mark_secret_restored,
                   PARAMS(secret->name, secret->specialist, secret->person, secret->version),
                   WHETHER_ANY(changed));
}

Result secret_want_scope(Tx *tx, const StoredSecret *secret, const char *scope, bool *changed) {
    STATEMENT(want_scope, "UPDATE secrets SET wanted_scope = $5 WHERE " CURRENT_SECRET
                          " AND version = $4 AND wanted_scope IS DISTINCT FROM $5");
    return tx_read(tx, &want_scope,
                   PARAMS(secret->name, secret->specialist, secret->person, secret->version, scope),
                   WHETHER_ANY(changed));
}

Result oauth_token_is_latest(Tx *tx, const StoredOauthToken *token, bool *latest) {
    STATEMENT(oauth_token_stands,
              "SELECT true FROM oauth_tokens WHERE org = current_org() AND id = $1 AND generation = $2");
    return tx_read(tx, &oauth_token_stands, PARAMS(token->id, token->generation), WHETHER_ANY(latest));
}

void oauth_token_create(Tx *tx, const StoredSecret *secret, Hash id) {
    STATEMENT(create_oauth_token,
              "INSERT INTO oauth_tokens (id, name, specialist, person, version, leased_until) "
              "VALUES ($1, $2, $3, coalesce($4, ''), $5, 0)");
    tx_queue(tx, &create_oauth_token,
             PARAMS(id, secret->name, secret->specialist, secret->person, secret->version), NULL);
}

Result connections_count_revoked(Db *db, int64_t *count) {
    STATEMENT(count_revoked_connections, "SELECT revoked_connections()");
    return db_read(db, NULL, NULL, &count_revoked_connections, NO_PARAMS, INTO(count));
}
