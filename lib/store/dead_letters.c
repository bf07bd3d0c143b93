#include "lib/store/dead_letters.h"

#include "lib/store/columns.h"

const Column letter_columns[] = {
    {COLUMN(DeadLetter, run_id)},
    {COLUMN(DeadLetter, specialist), .sql = "(SELECT specialist FROM runs WHERE id = run_id)"},
    {COLUMN(DeadLetter, reason)},
    {COLUMN(DeadLetter, created_at)},
    {COLUMN(DeadLetter, state), .written = ON_UPDATE},
    {COLUMN(DeadLetter, retry_run_id), .written = ON_UPDATE},
    {COLUMN(DeadLetter, settled_by), .written = ON_UPDATE},
    {COLUMN(DeadLetter, settled_at), .written = ON_UPDATE},
    {0},
};

STATEMENT(insert_letter, "INSERT INTO dead_letters (run_id, reason, created_at) VALUES ($1, $2, $3)");
ROW_STATEMENT(find_letter, letter_columns, "SELECT {columns} FROM dead_letters WHERE run_id = $1");
WRITE_STATEMENT(settle_letter, letter_columns, ON_UPDATE,
                "UPDATE dead_letters SET {assignments} WHERE run_id = $1");
SEARCH_STATEMENT(list_letters,
                 "SELECT run_id, (SELECT specialist FROM runs WHERE id = run_id), reason, created_at, state,"
                 " retry_run_id, settled_by, settled_at, org, created_at || '/' || run_id FROM dead_letters"
                 " WHERE ($4::text IS NULL OR state = $4)"
                 " AND ($2::text IS NULL OR (created_at, run_id) > ($1::bigint, $2)) ORDER BY "
                 "created_at, run_id LIMIT $3");

void dead_letter_insert(Tx *tx, const char *run_id, Reason reason, int64_t now) {
    tx_queue(tx, &insert_letter, PARAMS(run_id, param_reason(reason), now), NULL);
}

Result dead_letter_find(Tx *tx, const char *run_id, DeadLetter *letter) {
    TRY(tx_read(tx, &find_letter, PARAMS(run_id), INTO_RECORD(letter)));
    return letter->run_id ? ok() : fail(REASON_NOT_FOUND, "There is no dead letter for run %s.", run_id);
}

void dead_letter_settle(Tx *tx, const DeadLetter *letter) {
    tx_write(tx, &settle_letter, PARAMS(letter->run_id), letter, NULL);
}

const Shape dead_letter_row = REPLY(
    NULL, DeadLetter, ALWAYS(TEXT, "runId", DeadLetter, run_id),
    ALWAYS(TEXT, "specialist", DeadLetter, specialist), ALWAYS(REASON, "reason", DeadLetter, reason),
    ALWAYS(TIME, "createdAt", DeadLetter, created_at), ALWAYS(TEXT, "state", DeadLetter, state),
    IF_SET(TEXT, "retryRunId", DeadLetter, retry_run_id), IF_SET(TEXT, "settledBy", DeadLetter, settled_by),
    IF_SET(TIME, "settledAt", DeadLetter, settled_at), MAY_HAVE(TEXT, "org"));

Result dead_letters_list(Db *db, const char *state, ListPage *page) {
    return db_list_page(db, &list_letters, PARAMS(PAGE_PARAMS(page), state), &dead_letter_row, page);
}
