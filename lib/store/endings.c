#include "lib/store/endings.h"

STATEMENT(count_endings,
          "SELECT counted.* FROM unnest($1::text[]) WITH ORDINALITY wanted (its_run, place), LATERAL"
          " (SELECT count(*) FILTER (WHERE kind = 'denied'), count(*) FILTER (WHERE kind = 'failed'),"
          " count(*) FILTER (WHERE kind = 'unknown')"
          " FROM (SELECT " OP_TROUBLE " FROM ops WHERE run_id = its_run AND " OP_TROUBLED ") troubled (kind))"
          " counted ORDER BY place");

Result endings_count(Db *db, Arena *arena, const char *org, Texts run_ids, EndingCounts **counts) {
    Rows rows = {0};
    if (run_ids.count > 0)
        TRY(db_query(db, arena, org, &count_endings, PARAMS(run_ids), &rows));
    *counts = NEW_ARRAY(arena, EndingCounts, run_ids.count);
    EndingCounts *next = *counts;
    FOR_EACH_ROW(row, &rows) {
        *next++ = (EndingCounts){row_int(row, 0), row_int(row, 1), row_int(row, 2)};
    }
    return ok();
}
