#include "lib/store/open_sessions.h"

#include "lib/store/columns.h"

const Shape open_session_row =
    DOCUMENT("OpenSession", HAS(TEXT, "org"), HAS(TEXT, "runId"), HAS(TEXT, "specialist"), HAS(TEXT, "id"),
             HAS(TEXT, "kind", .names = session_kind_names), HAS(TEXT, "worker"), HAS(TEXT, "opId"),
             HAS(TIME, "openedAt"), MAY_HAVE(TEXT, "closedBy"));

Result open_sessions_list(Db *db, const char *run_id, ListPage *page) {
    SEARCH_STATEMENT(
        list_sessions,
        "SELECT org, run_id, (SELECT specialist FROM runs WHERE runs.id = run_id), id, kind, worker,"
        " op_id, opened_at, closed_by, opened_at || '/' || place FROM browser_sessions,"
        " concat_ws('.', run_id, op_id, start_id, instance) place"
        " WHERE ($4::text IS NULL OR run_id = $4)"
        " AND ($2::text IS NULL OR (opened_at, place COLLATE \"C\") < ($1::bigint, $2))"
        " ORDER BY opened_at DESC, place COLLATE \"C\" DESC LIMIT $3");
    return db_list_page(db, &list_sessions, PARAMS(PAGE_PARAMS(page), run_id), &open_session_row, page);
}

Result open_session_mark(Tx *tx, const char *run_id, SessionKind kind, const char *id, const char *person,
                         const char **opened_by) {
    STATEMENT(mark_session, "UPDATE browser_sessions SET closed_by = $4 WHERE run_id = $1 AND kind = $2"
                            " AND id = $3 AND closed_by IS NULL RETURNING op_id");
    STATEMENT(find_session, "SELECT id FROM browser_sessions WHERE run_id = $1 AND kind = $2 AND id = $3");
    const char *name = session_kind_names[kind], *found;
    TRY(tx_read(tx, &find_session, PARAMS(run_id, name, id), INTO(&found)));
    if (!found)
        return fail(REASON_NOT_FOUND, "Run %s has no open %s session named %s.", run_id, name, id);
    return tx_read(tx, &mark_session, PARAMS(run_id, name, id, person), INTO(opened_by));
}
