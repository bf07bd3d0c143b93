/* How often the rules that have a cap have matched. */
#pragma once

#include "lib/store/runs.h"

typedef struct {
    int64_t in_run;
    int64_t in_last_minute; /* by the run's specialist; the oldest second counts in full */
} RuleMatches;

/* Under the run's lock. With `per_minute` it also holds the rule against every other run, until the
 * transaction ends. Flushes. */
MUST_USE Result rule_matches_read(Tx *tx, const Run *run, const char *rule_id, bool per_minute,
                                  RuleMatches *matches);
void rule_matches_add(Tx *tx, const Run *run, const char *rule_id, bool per_minute);
/* Starts a new run at the counts of another. */
void rule_matches_copy(Tx *tx, const char *from_run, const char *to_run);
