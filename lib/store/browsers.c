#include "lib/store/browsers.h"

/* An op holds one request after another, each with a screenshot and perhaps downloads. */
enum { HELD_ARTIFACTS_MAX = 10000 };

STATEMENT(get_home, "SELECT worker FROM browser_homes WHERE run_id = $1");
STATEMENT(claim_home, "INSERT INTO browser_homes (run_id, worker) VALUES ($1, $3) ON CONFLICT (org, run_id)"
                      " DO UPDATE SET worker = CASE WHEN browser_homes.worker = $2 THEN excluded.worker"
                      " ELSE browser_homes.worker END RETURNING worker");

Result browser_home_get(Db *db, Arena *arena, const char *org, const char *run_id, const char **worker) {
    Rows rows;
    TRY(db_query(db, arena, org, &get_home, PARAMS(run_id), &rows));
    *worker = rows.count ? row_text(rows_at(&rows, 0), 0) : NULL;
    return ok();
}

Result browser_home_claim(Db *db, Arena *arena, const char *org, const char *run_id, const char *former,
                          const char *wanted, const char **worker) {
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    Rows rows;
    tx_queue(tx, &claim_home, PARAMS(run_id, former, wanted), &rows);
    TRY(tx_commit(tx));
    *worker = row_text(rows_at(&rows, 0), 0);
    return ok();
}

Result browser_session_add(Db *db, const BrowserSession *session) {
    STATEMENT(add_session, "INSERT INTO browser_sessions (run_id, id, start_id, instance, worker, op_id)"
                           " VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING");
    AUTO_ARENA Arena *arena = arena_new();
    return db_query(db, arena, session->org, &add_session,
                    PARAMS(session->run_id, session->id, session->start_id, session->instance,
                           session->worker, session->op_id),
                    NULL);
}

void browser_session_remove(Tx *tx, const BrowserSession *session, Rows *rows) {
    STATEMENT(remove_session, "DELETE FROM browser_sessions WHERE run_id = $1 AND id = $2 AND start_id = $3"
                              " AND instance = coalesce($4, instance) AND op_id = coalesce($5, op_id)");
    tx_queue(tx, &remove_session,
             PARAMS(session->run_id, session->id, session->start_id, session->instance, session->op_id),
             rows);
}

Result browser_sessions_lost(Db *db, Arena *arena, int64_t silence_ms, BrowserSessions *lost) {
    STATEMENT(find_lost_sessions,
              "SELECT org, run_id, id, start_id, instance, worker, op_id FROM browser_sessions_lost($1)");
    Rows rows;
    TRY(db_query(db, arena, NULL, &find_lost_sessions, PARAMS(param_int_or_null(silence_ms)), &rows));
    *lost = (BrowserSessions){0};
    FOR_EACH_ROW(row, &rows) {
        PUSH(arena, lost,
             (BrowserSession){row_text(row, 0), row_text(row, 1), row_text(row, 2), row_text(row, 3),
                              row_text(row, 4), row_text(row, 5), row_text(row, 6)});
    }
    return ok();
}

Result browser_sessions_count(Db *db, Arena *arena, BrowserCounts *counts) {
    STATEMENT(count_sessions, "SELECT worker, sessions FROM browser_sessions_by_worker()");
    Rows rows;
    TRY(db_query(db, arena, NULL, &count_sessions, NO_PARAMS, &rows));
    *counts = (BrowserCounts){0};
    FOR_EACH_ROW(row, &rows) {
        PUSH(arena, counts, (BrowserCount){row_text(row, 0), row_int(row, 1)});
    }
    return ok();
}

Result browser_held_find(Db *db, Arena *arena, const char *org, const char *run_id, const char *op_id,
                         const char *approval_id, HeldBlobs *held) {
    Artifacts all = {0};
    TRY(artifacts_list(db, arena, org, &(ArtifactFilter){run_id, op_id, .limit = HELD_ARTIFACTS_MAX}, &all));
    *held = (HeldBlobs){0};
    for (size_t i = 0; i < all.count; i++) {
        const Artifact *artifact = &all.items[i];
        Json *metadata = NULL;
        if (artifact->metadata.data)
            TRY(json_parse(arena, artifact->metadata, &metadata));
        if (approval_id && !text_equal(json_get_text(metadata, "approvalId"), approval_id))
            continue;
        if (artifact->kind == ARTIFACT_SCREENSHOT)
            held->screenshot = artifact->blob.hash;
        else if (artifact->kind == ARTIFACT_TRACE && text_equal(artifact->label, HELD_REQUEST_LABEL))
            held->request = artifact->blob.hash;
    }
    return ok();
}
