/* What this gateway last committed of each active run and its running ops, so that the next edit need not
 * read them first. It is never trusted: the edit's first statement locks the run, and fails the transaction
 * unless the row's revision, the identity version (and so every revocation) and the clock are as remembered.
 */
#pragma once

#include "lib/store/ops.h"
#include "lib/store/runs.h"

/* How far the database's clock may be past recall_now() when that is confirmed. */
#define RECALL_SLACK_MS 250

typedef struct Recall Recall;

Recall *recall_new(const Db *db);
void recall_free(Recall *recall);

/* The database's clock, reckoned from its last readings, so never ahead of it. */
int64_t recall_now(const Recall *recall);
/* Whether the run is remembered, is likely to be confirmed, and has more than the slack left of its time. */
bool recall_run(const Recall *recall, const char *org, const char *run_id, int64_t now);
const OpRecord *recall_op(const Recall *recall, const char *org, const char *run_id, const char *op_id);
/* A copy of such a run as of `now`. It is not recalled again until it is kept, so no mistake is repeated. */
Run recall_borrow(Recall *recall, Arena *arena, const char *org, const char *run_id, int64_t now);

/* Takes the clock and the identity version from a run that was just locked. */
void recall_learn(Recall *recall, const Run *run);
/* After a commit: a reading of the clock; then each run, and if that was kept, each of its ops that was seen.
 */
void recall_set_clock(Recall *recall, int64_t now);
bool recall_keep_run(Recall *recall, const Run *run, const char *new_revision);
void recall_keep_op(Recall *recall, const char *org, const OpRecord *op);
