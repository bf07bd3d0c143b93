#include "lib/store/dead_letters.h"

#define LETTER_COLUMNS \
    "run_id, (SELECT specialist FROM runs WHERE id = run_id), reason, created_at, state, retry_run_id," \
    " settled_by, settled_at"

STATEMENT(insert_letter, "INSERT INTO dead_letters (run_id, reason, created_at) VALUES ($1, $2, $3)");
STATEMENT(find_letter, "SELECT " LETTER_COLUMNS " FROM dead_letters WHERE run_id = $1");
STATEMENT(settle_letter, "UPDATE dead_letters SET state = $2, retry_run_id = $3, settled_by = $4,"
                         " settled_at = $5 WHERE run_id = $1");
SEARCH_STATEMENT(list_letters, "SELECT " LETTER_COLUMNS ", org, created_at || '/' || run_id FROM dead_letters"
                               " WHERE ($4::text IS NULL OR state = $4)"
                               " AND ($2::text IS NULL OR (created_at, run_id) > ($1::bigint, $2)) ORDER BY "
                               "created_at, run_id LIMIT $3");

static DeadLetter letter_from_row(Row row) {
    return (DeadLetter){row_text(row, 0), row_text(row, 1), row_reason(row, 2), row_int(row, 3),
                        row_text(row, 4), row_text(row, 5), row_text(row, 6),   row_int(row, 7)};
}

void dead_letter_insert(Tx *tx, const char *run_id, Reason reason, int64_t now) {
    tx_queue(tx, &insert_letter, PARAMS(run_id, param_reason(reason), now), NULL);
}

Result dead_letter_find(Tx *tx, const char *run_id, DeadLetter *letter) {
    Rows rows;
    TRY(tx_query(tx, &find_letter, PARAMS(run_id), &rows));
    if (rows.count == 0)
        return fail(REASON_NOT_FOUND, "There is no dead letter for run %s.", run_id);
    *letter = letter_from_row(rows_at(&rows, 0));
    return ok();
}

void dead_letter_settle(Tx *tx, const DeadLetter *letter) {
    tx_queue(
        tx, &settle_letter,
        PARAMS(letter->run_id, letter->state, letter->retry_run_id, letter->settled_by, letter->settled_at),
        NULL);
}

Result dead_letters_list(Db *db, const char *org, const char *state, ListPage *page, Json *rows) {
    static const Cell cells[] = {{"runId", CELL_TEXT},     {"specialist", CELL_TEXT},
                                 {"reason", CELL_TEXT},    {"createdAt", CELL_TIME},
                                 {"state", CELL_TEXT},     {"retryRunId", CELL_TEXT},
                                 {"settledBy", CELL_TEXT}, {"settledAt", CELL_TIME},
                                 {"org", CELL_TEXT},       {0}};
    return db_list_page(db, org, &list_letters, PARAMS(PAGE_PARAMS(page), state), cells, page, rows);
}
