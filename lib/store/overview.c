#include "lib/store/overview.h"

#include "lib/store/columns.h"

const Column op_count_columns[] = {
    {COLUMN(OpCount, start)},
    {COLUMN(OpCount, measure)},
    {COLUMN(OpCount, label)},
    {COLUMN(OpCount, count)},
    {0},
};

ROW_STATEMENT(read_op_counts, op_count_columns,
              "SELECT {columns} FROM op_counts "
              "WHERE org = current_org() AND width = $1 AND start >= $2");
STATEMENT(list_dangerous_runs,
          "(SELECT org, id FROM runs WHERE org = current_org() AND state = 'active' "
          " AND sandbox_mode = 'danger-full-access' LIMIT 10) UNION "
          "SELECT org, run_id FROM (SELECT org, run_id, time FROM events WHERE org = current_org() "
          " AND type = 'sandbox.danger_full_access' ORDER BY position DESC LIMIT 1) latest WHERE time >= $1");

Result op_counts_read(Db *db, Arena *arena, const char *org, int64_t width_ms, int64_t since,
                      OpCounts *counts) {
    return db_read(db, arena, org, &read_op_counts, PARAMS(width_ms, since), APPEND_TO(counts));
}

const Shape run_name_row = DOCUMENT("RunName", HAS(TEXT, "org"), HAS(TEXT, "runId"));

Result dangerous_runs_list(Db *db, const char *org, int64_t since, Json *runs) {
    return db_list(db, org, &list_dangerous_runs, PARAMS(since), &run_name_row, runs);
}
