#include "lib/store/workspace_changes.h"

#define ROWS \
    "SELECT " WORKSPACE_FILE_COLUMNS ", coalesce(to_version <= $3, false) AS gone FROM " WORKSPACE_ROWS

/* `size >= 0` lets the index of additions serve. */
STATEMENT(read_changes, "SELECT DISTINCT ON (path) * FROM (" ROWS
                        " AND size >= 0 AND from_version > $2 AND from_version <= $3"
                        " UNION ALL " ROWS " AND to_version > $2 AND to_version <= $3"
                        ") touched ORDER BY path, gone LIMIT $4");

Result workspace_changes(Tx *tx, const char *run_id, int64_t since, int64_t version, int64_t limit,
                         WorkspaceFiles *changes) {
    Rows rows;
    TRY(tx_query(tx, &read_changes, PARAMS(run_id, since, version, limit), &rows));
    *changes = (WorkspaceFiles){0};
    FOR_EACH_ROW(row, &rows) {
        WorkspaceFile file = workspace_file_from_row(row);
        file.entry.deleted = row_bool(row, WORKSPACE_FILE_WIDTH);
        PUSH(tx_arena(tx), changes, file);
    }
    return ok();
}
