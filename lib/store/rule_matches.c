#include "lib/store/rule_matches.h"

#include "lib/store/columns.h"

STATEMENT(
    hold_rule,
    "SELECT pg_advisory_xact_lock(hashtextextended(concat_ws('/', current_org(), $1::text, $2::text), 0))"
    " IS NULL");
STATEMENT(read_matches,
          "SELECT (SELECT count FROM rule_matches_by_run WHERE run_id = $1 AND rule_id = $3),"
          " (SELECT sum(count)::bigint FROM rule_matches_by_second WHERE specialist = $2 AND rule_id = $3"
          " AND second >= now_ms() / 1000 - 60)");
STATEMENT(count_in_run, "INSERT INTO rule_matches_by_run AS old (run_id, rule_id, count) VALUES ($1, $2, 1)"
                        " ON CONFLICT (org, run_id, rule_id) DO UPDATE SET count = old.count + 1");
STATEMENT(copy_run_counts, "INSERT INTO rule_matches_by_run (run_id, rule_id, count)"
                           " SELECT $2, rule_id, count FROM rule_matches_by_run WHERE run_id = $1");
STATEMENT(count_in_second,
          "INSERT INTO rule_matches_by_second AS old (specialist, rule_id, slot, second, count)"
          " SELECT $1, $2, at / 1000 % 64, at / 1000, 1 FROM now_ms() at"
          " ON CONFLICT (org, specialist, rule_id, slot) DO UPDATE SET second = excluded.second,"
          " count = CASE WHEN old.second = excluded.second THEN old.count + 1 ELSE 1 END");

Result rule_matches_read(Tx *tx, const Run *run, const char *rule_id, bool per_minute, RuleMatches *matches) {
    if (per_minute)
        tx_queue(tx, &hold_rule, PARAMS(run->specialist, rule_id), NULL);
    return tx_read(tx, &read_matches, PARAMS(run->id, run->specialist, rule_id),
                   INTO(&matches->in_run, &matches->in_last_minute));
}

void rule_matches_add(Tx *tx, const Run *run, const char *rule_id, bool per_minute) {
    tx_queue(tx, &count_in_run, PARAMS(run->id, rule_id), NULL);
    if (per_minute)
        tx_queue(tx, &count_in_second, PARAMS(run->specialist, rule_id), NULL);
}

void rule_matches_copy(Tx *tx, const char *from_run, const char *to_run) {
    tx_queue(tx, &copy_run_counts, PARAMS(from_run, to_run), NULL);
}
