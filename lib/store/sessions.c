#include "lib/store/sessions.h"

#include "lib/store/columns.h"

const Column session_columns[] = {
    {COLUMN(StoredSession, org)},
    {COLUMN(StoredSession, run_id), .written = ON_INSERT},
    {COLUMN(StoredSession, kind), .written = ON_INSERT, .names = session_kind_names},
    {COLUMN(StoredSession, id), .written = ON_INSERT},
    {COLUMN(StoredSession, start_id), .written = ON_INSERT},
    {COLUMN(StoredSession, instance), .written = ON_INSERT},
    {COLUMN(StoredSession, worker), .written = ON_INSERT},
    {COLUMN(StoredSession, op_id), .written = ON_INSERT},
    {0},
};

Result session_home_get(Db *db, Arena *arena, const char *org, const char *run_id, const char **worker) {
    STATEMENT(get_home, "SELECT worker FROM browser_homes WHERE run_id = $1");
    return db_read(db, arena, org, &get_home, PARAMS(run_id), INTO(worker));
}

Result session_home_claim(Db *db, Arena *arena, const char *org, const char *run_id, const char *former,
                          const char *wanted, const char **worker) {
    STATEMENT(claim_home,
              "INSERT INTO browser_homes (run_id, worker) VALUES ($1, $3) ON CONFLICT (org, run_id)"
              " DO UPDATE SET worker = CASE WHEN browser_homes.worker = $2 THEN excluded.worker"
              " ELSE browser_homes.worker END RETURNING worker");
    return db_read(db, arena, org, &claim_home, PARAMS(run_id, former, wanted), INTO(worker));
}

Result session_add(Db *db, const StoredSession *session) {
    WRITE_STATEMENT(add_session, session_columns, ON_INSERT,
                    "INSERT INTO browser_sessions ({columns}) VALUES ({values}) ON CONFLICT DO NOTHING");
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, session->org);
    tx_write(tx, &add_session, NO_PARAMS, session, NULL);
    return tx_commit(tx);
}

Result session_add_within(Db *db, const StoredSession *session, int64_t most, bool *added) {
    STATEMENT(lock_quota,
              "SELECT true FROM pg_advisory_xact_lock(hashtextextended('sessions ' || current_org(), 0))");
    WRITE_STATEMENT(add_within_quota, session_columns, ON_INSERT,
                    "INSERT INTO browser_sessions ({columns}) SELECT {values} WHERE $1 > (SELECT count(*)"
                    " FROM browser_sessions held WHERE kind = 'process' AND (run_id, id) <> ($2, $3)"
                    " AND (SELECT ended_at IS NULL FROM runs WHERE runs.id = held.run_id))"
                    " ON CONFLICT ON CONSTRAINT browser_sessions_pkey"
                    " DO UPDATE SET op_id = excluded.op_id, opened_at = now_ms(), closed_by = NULL,"
                    " confirmed = false");
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, session->org);
    Rows rows;
    tx_queue(tx, &lock_quota, NO_PARAMS, NULL);
    tx_write(tx, &add_within_quota, PARAMS(most, session->run_id, session->id), session, &rows);
    TRY(tx_commit(tx));
    *added = rows.affected > 0;
    return ok();
}

void session_remove(Tx *tx, const StoredSession *session, Rows *rows) {
    STATEMENT(remove_session, "DELETE FROM browser_sessions WHERE run_id = $1 AND kind = $2 AND id = $3"
                              " AND start_id = coalesce($4, start_id) AND instance = coalesce($5, instance) "
                              "AND op_id = coalesce($6, op_id)");
    tx_queue(tx, &remove_session,
             PARAMS(session->run_id, session_kind_names[session->kind], session->id, session->start_id,
                    session->instance, session->op_id),
             rows);
}

void session_set_confirmed(Tx *tx, const StoredSession *session, bool confirmed) {
    STATEMENT(confirm_session, "UPDATE browser_sessions SET confirmed = $5 WHERE run_id = $1"
                               " AND kind = 'process' AND id = $2 AND op_id = $3 AND worker = $4");
    tx_queue(tx, &confirm_session,
             PARAMS(session->run_id, session->id, session->op_id, session->worker, confirmed), NULL);
}

Result sessions_lost(Db *db, Arena *arena, int64_t silent_since, StoredSessions *lost) {
    ROW_STATEMENT(find_lost_sessions, session_columns,
                  "SELECT {columns} FROM browser_sessions_lost(now_ms() - $1)");
    return db_read(db, arena, NULL, &find_lost_sessions, PARAMS(param_int_or_null(silent_since)),
                   INTO_LIST(lost));
}

Result sessions_count(Db *db, Arena *arena, Map **counts) {
    STATEMENT(count_sessions, "SELECT worker, sessions FROM browser_sessions_by_worker()");
    Rows rows;
    TRY(db_query(db, arena, NULL, &count_sessions, NO_PARAMS, &rows));
    *counts = map_new_in(arena);
    FOR_EACH_ROW(row, &rows) {
        int64_t *count = NEW(arena, int64_t);
        *count = row_int(row, 1);
        map_put(*counts, row_bytes(row, 0), count);
    }
    return ok();
}
