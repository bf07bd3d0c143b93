#include "lib/store/ended_sessions.h"

#include "lib/store/sessions.h"

Result sessions_note_gone(Db *db, const char *org, const char *worker, SessionNames named) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = NULL;
    for (size_t i = 0; i < named.count; i++) {
        const SessionName *name = &named.items[i];
        if (!name->cause)
            continue;
        tx = tx ? tx : tx_begin(db, arena, org);
        StoredSession row = {
            .run_id = name->run_id, .id = name->id, .worker = worker, .op_id = name->opened_by};
        session_set_confirmed(tx, &row, false);
    }
    return tx ? tx_commit(tx) : ok();
}

/* A process session has its row from before it opens, so one without has been recorded as lost. A browser's
 * row may also go with the late report of the one before it. */
Result sessions_find_ended(Db *db, Arena *arena, const char *org, SessionNames open, SessionNames *ended) {
    STATEMENT(find_ended_sessions,
              "SELECT CASE WHEN closed IS NULL AND asked.kind = 'process' THEN 'worker_lost'"
              " WHEN active IS NULL THEN 'run_ended' WHEN closed THEN 'closed_by_person' ELSE '' END"
              " FROM unnest($1::text[], $2::text[], $3::text[], $4::text[])"
              " WITH ORDINALITY asked (run_id, kind, id, op_id, place),"
              " LATERAL (SELECT (SELECT true FROM runs WHERE id = asked.run_id AND ended_at IS NULL) active,"
              "  bool_or(closed_by IS NOT NULL) closed FROM browser_sessions"
              "  WHERE (run_id, kind, id) = (asked.run_id, asked.kind, asked.id)"
              "  AND (kind = 'browser' OR op_id = asked.op_id)) held ORDER BY place");
    Texts run_ids = {0}, kinds = {0}, ids = {0}, op_ids = {0}, causes;
    for (size_t i = 0; i < open.count; i++) {
        PUSH(arena, &run_ids, open.items[i].run_id);
        PUSH(arena, &kinds, session_kind_names[open.items[i].kind]);
        PUSH(arena, &ids, open.items[i].id);
        PUSH(arena, &op_ids, open.items[i].opened_by);
    }
    TRY(db_texts(db, arena, org, &find_ended_sessions, PARAMS(run_ids, kinds, ids, op_ids), &causes));
    for (size_t i = 0; i < causes.count; i++) {
        SessionName session = open.items[i];
        session.cause = causes.items[i];
        if (session.cause[0])
            PUSH(arena, ended, session);
    }
    return ok();
}
