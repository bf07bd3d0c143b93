#include "lib/store/space.h"

#include "lib/base/clock.h"
#include "lib/store/blobs.h"
#include "lib/store/columns.h"
#include "lib/store/pool.h"
#include "lib/store/retention.h"

#define FILE_TABLES "chunks, blobs, blob_chunks, blob_uploads, artifacts, workspace_files"
enum { BLOBS_AT_ONCE = 1000 };

Result space_of_files(Db *db, int64_t *bytes) {
    STATEMENT(measure_tables, "SELECT sum(pg_total_relation_size(name))::bigint"
                              " FROM unnest('{" FILE_TABLES "}'::regclass[]) name");
    return db_read(db, NULL, NULL, &measure_tables, NO_PARAMS, INTO(bytes));
}

Result space_running_ops(Db *db, int64_t *count) {
    STATEMENT(count_running, "SELECT count(*) FROM ops WHERE lease_expires_at > now_ms()");
    return db_read(db, NULL, NULL, &count_running, NO_PARAMS, INTO(count));
}

Result space_ended_runs(Db *db, Arena *arena, int64_t age_ms, RunNames *runs) {
    STATEMENT(find_ended, "SELECT org, id::text FROM runs WHERE ended_at <= (SELECT now_ms() - $1)"
                          " AND NOT files_erased ORDER BY ended_at");
    Rows rows;
    TRY(db_query(db, arena, NULL, &find_ended, PARAMS(age_ms), &rows));
    *runs = (RunNames){0};
    FOR_EACH_ROW(row, &rows) {
        PUSH(arena, runs, (RunName){row_text(row, 0), row_text(row, 1)});
    }
    return ok();
}

Result space_collect(Db *db) {
    STATEMENT(end_grace, "UPDATE blobs SET check_at = 0 WHERE check_at > 0");
    TRY(db_execute(db, NULL, &end_grace, NO_PARAMS));
    int64_t removed = 0;
    for (int64_t checked = BLOBS_AT_ONCE; checked > 0;)
        TRY(blobs_collect(db, BLOBS_AT_ONCE, &checked, &removed));
    return blobs_sweep_uploads(db, HOUR_MS, &removed);
}

/* For a command that PostgreSQL refuses inside a transaction. */
static Result run_alone(Db *db, const Statement *statement) {
    AUTO_ARENA Arena *arena = arena_new();
    Connection *connection = NULL;
    TRY(pool_take(db, NULL, &connection));
    Call call = {statement};
    Result result = connection_exchange(connection, arena, (Calls){&call, 1}, pool_options(db)->timeout_ms);
    pool_return(db, connection);
    return result;
}

/* Spare segments lie ahead of the log, and go only once it has passed them while it keeps no spares. */
static Result shorten_log(Db *db) {
    STATEMENT(keep_no_spares, "ALTER SYSTEM SET wal_recycle = off");
    STATEMENT(keep_spares, "ALTER SYSTEM RESET wal_recycle");
    STATEMENT(reload, "SELECT pg_reload_conf()");
    STATEMENT(count_spares, "SELECT count(*) FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}$'"
                            " AND name > pg_walfile_name(pg_current_wal_lsn())");
    STATEMENT(pass_segment, "SELECT pg_logical_emit_message(false, 'capgate', ''), pg_switch_wal()");
    STATEMENT(checkpoint, "CHECKPOINT");
    int64_t spares = 0;
    TRY(run_alone(db, &keep_no_spares));
    TRY(run_alone(db, &reload));
    TRY(db_read(db, NULL, NULL, &count_spares, NO_PARAMS, INTO(&spares)));
    for (; spares > 0; spares--)
        TRY(run_alone(db, &pass_segment));
    TRY(run_alone(db, &checkpoint));
    TRY(run_alone(db, &keep_spares));
    return run_alone(db, &reload);
}

/* The plain vacuum needs no room, and often makes that which the rewriting needs. */
Result space_compact(Db *db) {
    STATEMENT(trim, "VACUUM " FILE_TABLES);
    STATEMENT(rewrite, "VACUUM FULL " FILE_TABLES ", pending_events");
    TRY(run_alone(db, &trim));
    TRY(run_alone(db, &rewrite));
    return shorten_log(db);
}
