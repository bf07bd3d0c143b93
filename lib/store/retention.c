#include "lib/store/retention.h"

#include "lib/store/columns.h"
#include "lib/store/events.h"
#include "lib/store/workspaces.h"

Result retention_get(Db *db, const char *org, Retention *retention) {
    STATEMENT(read_retention, "SELECT contents_ms, files_ms FROM retention WHERE org = current_org()");
    return db_read(db, NULL, org, &read_retention, NO_PARAMS,
                   INTO(&retention->contents_ms, &retention->files_ms));
}

void retention_put(Tx *tx, Retention retention) {
    STATEMENT(put_retention,
              "INSERT INTO retention (contents_ms, files_ms) VALUES ($1, $2) ON CONFLICT (org) "
              "DO UPDATE SET contents_ms = excluded.contents_ms, files_ms = excluded.files_ms");
    tx_queue(tx, &put_retention,
             PARAMS(param_int_or_null(retention.contents_ms), param_int_or_null(retention.files_ms)), NULL);
}

void holds_place(Tx *tx, const char *id, const char *run_id, const char *comment, const char *placed_by) {
    STATEMENT(lock_holds, "SELECT lock_holds()");
    STATEMENT(insert_hold,
              "INSERT INTO legal_holds (id, run_id, comment, placed_by) VALUES ($1, $2, $3, $4)");
    tx_queue(tx, &lock_holds, NO_PARAMS, NULL);
    tx_queue(tx, &insert_hold, PARAMS(id, run_id, comment, placed_by), NULL);
}

Result holds_release(Tx *tx, const char *id, const char **run_id) {
    STATEMENT(delete_hold, "DELETE FROM legal_holds WHERE org = current_org() AND id = $1 RETURNING run_id");
    Rows rows;
    TRY(tx_query(tx, &delete_hold, PARAMS(id), &rows));
    if (!rows.count)
        return fail(REASON_NOT_FOUND, "there is no legal hold %s", id);
    *run_id = row_text(rows_at(&rows, 0), 0);
    return ok();
}

const Shape hold_row = DOCUMENT("Hold", HAS(TEXT, "id"), HAS(TEXT, "org"), MAY_HAVE(TEXT, "runId"),
                                HAS(TEXT, "comment"), HAS(TEXT, "placedBy"), HAS(TIME, "placedAt"));

Result holds_list(Db *db, const char *id, ListPage *page) {
    SEARCH_STATEMENT(list_holds,
                     "SELECT id, org, run_id, comment, placed_by, placed_at, placed_at || '/' || id "
                     "FROM legal_holds WHERE org = current_org() AND ($4::text IS NULL OR id = $4) "
                     "AND ($2::text IS NULL OR (placed_at, id) > ($1, $2)) ORDER BY placed_at, id LIMIT $3");
    return db_list_page(db, &list_holds, PARAMS(PAGE_PARAMS(page), id), &hold_row, page);
}

static Result bar_verdict(const char *bar, const char *run_id) {
    if (!bar)
        return ok();
    if (text_equal(bar, "hold"))
        return fail(REASON_LEGAL_HOLD, "a legal hold keeps run %s; see `capgate retention holds`", run_id);
    if (text_equal(bar, "dead_letter"))
        return fail(REASON_CONFLICT, "run %s is a dead letter; retry or dismiss it first", run_id);
    if (text_equal(bar, "unresolved"))
        return fail(REASON_CONFLICT, "run %s has an op whose outcome is unknown; resolve it first", run_id);
    return fail(REASON_CONFLICT, "run %s has not ended; finish or cancel it first", run_id);
}

Result erasure_commit(Db *db, const char *org, const Erasure *erasure, const char *type, Actor actor,
                      Erased *erased) {
    STATEMENT(erase, "SELECT bar, ops_erased, artifacts_erased FROM erase($1, $2, $3, $4)");
    STATEMENT(erase_home, "SELECT erase_home($1)");
    /* Links, folders and inherited files have no artifact. */
    STATEMENT(count_entries, "SELECT count(*) FROM " WORKSPACE_ROWS " AND $2");
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    Rows before, rows, home = {0}, after;
    tx_queue(tx, &count_entries, PARAMS(erasure->run_id, erasure->files), &before);
    tx_queue(tx, &erase, PARAMS(erasure->run_id, erasure->op_id, erasure->contents, erasure->files), &rows);
    if (erasure->contents && !erasure->op_id)
        tx_queue(tx, &erase_home, PARAMS(erasure->run_id), &home);
    TRY(tx_query(tx, &count_entries, PARAMS(erasure->run_id, erasure->files), &after));
    const char *bar;
    rows_read(&rows, INTO(&bar, &erased->ops, &erased->artifacts));
    TRY(bar_verdict(bar, erasure->run_id));
    erased->artifacts += home.count ? row_int(rows_at(&home, 0), 0) : 0;
    Json *details = json_new_object(arena);
    json_set_int(details, "opsErased", erased->ops);
    json_set_int(details, "artifactsErased", erased->artifacts);
    if (erased->ops || erased->artifacts || row_int(rows_at(&before, 0), 0) != row_int(rows_at(&after, 0), 0))
        events_append(tx, &(Event){type, .run_id = erasure->run_id, .op_id = erasure->op_id, .actor = actor,
                                   .details = details});
    return tx_commit(tx);
}

Result workspace_check_whole(Tx *tx, const char *run_id) {
    STATEMENT(find_broken, "SELECT FROM runs WHERE org = current_org() AND id = $1 AND NOT workspace_whole");
    bool broken;
    TRY(tx_read(tx, &find_broken, PARAMS(run_id), WHETHER_ANY(&broken)));
    return broken ? fail(REASON_ERASED, "files of run %s have been erased", run_id) : ok();
}

Result retention_orgs(Db *db, Arena *arena, Texts *orgs) {
    STATEMENT(find_retaining_orgs, "SELECT orgs_with_retention()");
    return db_texts(db, arena, NULL, &find_retaining_orgs, NO_PARAMS, orgs);
}

#define RUNS_PAST(period, flag) \
    "FROM runs WHERE org = current_org() AND NOT " flag " AND ended_at <= " \
    "(SELECT now_ms() - " period " FROM retention WHERE org = current_org()) " \
    "AND NOT EXISTS (SELECT FROM legal_holds WHERE org = current_org() AND run_id IS NULL) " \
    "AND erasure_bar(id) IS NULL ORDER BY ended_at LIMIT $1"

#define CONTENTS_DUE RUNS_PAST("contents_ms", "contents_erased")
#define FILES_DUE RUNS_PAST("files_ms", "files_erased")

const Column erasure_columns[] = {
    {COLUMN(Erasure, run_id), .sql = "id"},
    {COLUMN(Erasure, contents), .sql = "bool_or(contents)"},
    {COLUMN(Erasure, files), .sql = "bool_or(NOT contents)"},
    {0},
};

Result retention_due(Db *db, Arena *arena, const char *org, int64_t limit, Erasures *due) {
    ROW_STATEMENT(find_due, erasure_columns,
                  "SELECT {columns} FROM ((SELECT id, true AS contents " CONTENTS_DUE ")"
                  " UNION ALL (SELECT id, false " FILES_DUE ")) due GROUP BY id");
    return db_read(db, arena, org, &find_due, PARAMS(limit), INTO_LIST(due));
}

Result blobs_collect(Db *db, int64_t limit, int64_t *checked, int64_t *removed) {
    STATEMENT(collect, "SELECT checked, removed FROM collect_blobs($1)");
    return db_read(db, NULL, NULL, &collect, PARAMS(limit), INTO(checked, removed));
}

Result credentials_prune(Db *db, int64_t keep_ms, int64_t limit, int64_t *handled) {
    STATEMENT(prune, "SELECT prune_credentials($1, $2)");
    return db_read(db, NULL, NULL, &prune, PARAMS(keep_ms, limit), INTO(handled));
}
