#include "cli/dev/deployment.h"

#include "cli/dev/credentials.h"
#include "cli/dev/postgres.h"
#include "gateway/auth/tokens.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/store/migrate.h"
#include "lib/store/workers.h"

#define TOKEN_LIFETIME_MS (365 * DAY_MS)
#define TOKEN_RENEWAL_MS (30 * DAY_MS)

static void close_db(void *db) {
    db_close(db);
}

static Result read_password(const Deployment *deployment, Arena *arena, const char *file, Secret **password) {
    TRY(secret_read(path_join(arena, deployment->cli->directory, file), password));
    secret_tie(arena, *password);
    return ok();
}

/* The pool lives as long as the arena. */
static Result log_in(const Deployment *deployment, Arena *arena, bool superuser, Db **db) {
    Secret *password = NULL;
    TRY(read_password(deployment, arena, superuser ? SUPERUSER_PASSWORD_FILE : GATEWAY_PASSWORD_FILE,
                      &password));
    DbOptions options = {
        .url = postgres_url(arena, deployment->ports.database, superuser ? "postgres" : "capgate_gateway",
                            NULL, "postgres"),
        .password = password,
    };
    TRY(db_open(deployment->cli->loop, &options, db));
    arena_defer(arena, close_db, *db);
    return ok();
}

static Result renew_token(const Deployment *deployment, Arena *arena, Db *db) {
    const char *path = path_join(arena, deployment->cli->directory, ADMIN_TOKEN_FILE);
    AUTO_SECRET Secret *kept = NULL;
    int64_t expires_at = 0;
    if (succeeded(secret_read(path, &kept)))
        TRY(token_expiry(db, kept, &expires_at));
    if (expires_at > wall_ms() + TOKEN_RENEWAL_MS)
        return ok();
    Secret *token = NULL;
    TRY(token_issue_first_admin(db, arena, "admin", TOKEN_LIFETIME_MS, &token));
    return file_replace(path, secret_reveal(token), 0600);
}

Result records_create(const Deployment *deployment) {
    AUTO_ARENA Arena *arena = arena_new();
    Db *superuser = NULL, *gateway = NULL;
    Secret *password = NULL;
    Texts applied;
    TRY(log_in(deployment, arena, true, &superuser));
    TRY(migrate_apply(superuser, arena, &applied));
    TRY(read_password(deployment, arena, GATEWAY_PASSWORD_FILE, &password));
    TRY(migrate_set_gateway_password(superuser, password));
    TRY(log_in(deployment, arena, false, &gateway));
    TRY(org_create(gateway, NULL, DEV_ORG, &(bool){false}));
    return renew_token(deployment, arena, gateway);
}

Result records_renew_token(const Deployment *deployment) {
    AUTO_ARENA Arena *arena = arena_new();
    Db *db = NULL;
    TRY(log_in(deployment, arena, false, &db));
    return renew_token(deployment, arena, db);
}

Result records_enrol_worker(const Deployment *deployment, const char *name) {
    AUTO_ARENA Arena *arena = arena_new();
    Db *db = NULL;
    PublicKey evidence_key;
    TRY(public_key_load(path_join(arena, deployment->cli->directory, EVIDENCE_KEY_FILE ".pub"),
                        &evidence_key));
    TRY(log_in(deployment, arena, false, &db));
    AUTO_TX Tx *tx = tx_begin(db, arena, NULL);
    workers_enrol(tx, name, evidence_key, NULL);
    return tx_commit(tx);
}
