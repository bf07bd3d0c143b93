#include "lib/store/migrate.h"

#include "lib/base/clock.h"
#include "lib/base/embedded.h"
#include "lib/store/columns.h"
#include "lib/store/pool.h"

#define MIGRATION_TIMEOUT_MS HOUR_MS

/* Advisory locks are named by a number; this one spells "capgate". */
STATEMENT(lock_migrations, "SELECT pg_advisory_xact_lock(x'63617067617465'::bigint)");
STATEMENT(find_history, "SELECT EXISTS (SELECT FROM pg_tables"
                        " WHERE schemaname = 'public' AND tablename = 'schema_migrations'),"
                        " current_setting('server_encoding')");
STATEMENT(read_history, "SELECT name, hash FROM schema_migrations ORDER BY name COLLATE \"C\"");
STATEMENT(become_owner, "SET LOCAL ROLE capgate_owner");
/* A file has many commands and a pipeline's statement only one, so the file is handed over as a setting. */
STATEMENT(load_script, "SELECT set_config('capgate.migration', $1, true)");
STATEMENT(run_script, "DO $$ BEGIN EXECUTE current_setting('capgate.migration'); END $$");
STATEMENT(record_migration, "INSERT INTO schema_migrations VALUES ($1, $2, now_ms())");
STATEMENT(set_gateway_password, "DO $$ BEGIN EXECUTE format('ALTER ROLE capgate_gateway PASSWORD %L',"
                                " current_setting('capgate.verifier')); END $$");
STATEMENT(find_powers, "SELECT current_user, EXISTS (SELECT FROM pg_roles WHERE pg_has_role(oid, 'MEMBER')"
                       " AND (rolsuper OR rolbypassrls OR rolcreaterole"
                       "      OR rolname IN ('capgate_owner', 'capgate_definer')))");

static Result check_applied(const EmbeddedFile *known, const char *name, Hash hash) {
    if (!known->path)
        return fail(REASON_SCHEMA_MISMATCH,
                    "the database is newer than this build of capgate (it has %s); upgrade capgate", name);
    if (!text_equal(known->path, name) || !hash_equal(hash_of(known->content), hash))
        return fail(REASON_SCHEMA_MISMATCH,
                    "the database was made by another build of capgate: its %s is not this build's %s", name,
                    known->path);
    return ok();
}

/* Finds the first migration that the database lacks. */
static Result find_next(Tx *tx, const EmbeddedFile **next) {
    Rows rows;
    *next = embedded_migrations;
    bool has_history;
    const char *encoding;
    TRY(tx_read(tx, &find_history, NO_PARAMS, INTO(&has_history, &encoding)));
    if (!text_equal(encoding, "UTF8"))
        return fail(REASON_SCHEMA_MISMATCH, "the database's encoding is %s; create it with ENCODING 'UTF8'",
                    encoding);
    if (!has_history)
        return ok();
    TRY(tx_query(tx, &read_history, NO_PARAMS, &rows));
    FOR_EACH_ROW(row, &rows) {
        TRY(check_applied(*next, row_text(row, 0), row_hash(row, 1)));
        (*next)++;
    }
    return ok();
}

static Result apply_file(Tx *tx, const EmbeddedFile *file) {
    if (file != embedded_migrations) /* the first one makes the role */
        tx_queue(tx, &become_owner, NO_PARAMS, NULL);
    tx_queue(tx, &load_script, PARAMS(file->content), NULL);
    tx_queue(tx, &run_script, NO_PARAMS, NULL);
    tx_queue(tx, &become_owner, NO_PARAMS, NULL);
    return in_context(tx_query(tx, &record_migration, PARAMS(file->path, hash_of(file->content)), NULL), "%s",
                      file->path);
}

Result migrate_apply(Db *db, Arena *arena, Texts *applied) {
    AUTO_TX Tx *tx = tx_begin(db, arena, NULL);
    tx_set_timeout(tx, MIGRATION_TIMEOUT_MS);
    tx_queue(tx, &lock_migrations, NO_PARAMS, NULL);
    const EmbeddedFile *next = NULL;
    TRY(find_next(tx, &next));
    for (*applied = (Texts){0}; next->path; next++) {
        TRY(apply_file(tx, next));
        PUSH(arena, applied, next->path);
    }
    return tx_commit(tx);
}

Result migrate_missing(Db *db, Arena *arena, Texts *missing) {
    AUTO_TX Tx *tx = tx_begin(db, arena, NULL);
    const EmbeddedFile *next = NULL;
    TRY(find_next(tx, &next));
    for (*missing = (Texts){0}; next->path; next++)
        PUSH(arena, missing, next->path);
    return ok();
}

Result migrate_set_gateway_password(Db *db, const Secret *password) {
    AUTO_ARENA Arena *arena = arena_new();
    Connection *connection = NULL;
    TRY(pool_take(db, NULL, &connection));
    char *verifier = PQencryptPasswordConn(connection->handle, secret_reveal(password).data,
                                           "capgate_gateway", "scram-sha-256");
    pool_return(db, connection);
    if (!verifier)
        return fail(REASON_INTERNAL, "libpq could not hash the password");
    arena_defer(arena, PQfreemem, verifier);
    AUTO_TX Tx *tx = tx_begin(db, arena, NULL);
    tx_set(tx, "capgate.verifier", verifier);
    tx_queue(tx, &lock_migrations, NO_PARAMS, NULL);
    tx_queue(tx, &set_gateway_password, NO_PARAMS, NULL);
    return tx_commit(tx);
}

Result migrate_check_gateway(Db *db) {
    AUTO_ARENA Arena *arena = arena_new();
    Texts missing;
    TRY(migrate_missing(db, arena, &missing));
    if (missing.count > 0)
        return fail(REASON_SCHEMA_MISMATCH, "the database lacks %s; run `capgate migrate`", missing.items[0]);
    const char *login;
    bool too_powerful;
    TRY(db_read(db, arena, NULL, &find_powers, NO_PARAMS, INTO(&login, &too_powerful)));
    if (too_powerful)
        return fail(REASON_FORBIDDEN,
                    "the database login %s can get round row-level security; connect as capgate_gateway",
                    login);
    return ok();
}
