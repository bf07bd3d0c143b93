/* Runs that were cut off through no fault of their own, kept for an operator to retry or dismiss. */
#pragma once

#include "lib/store/row_json.h"

typedef struct {
    const char *run_id;
    const char *specialist;
    Reason reason;
    int64_t created_at;
    const char *state; /* "open", "retried" or "dismissed" */
    const char *retry_run_id;
    const char *settled_by;
    int64_t settled_at;
} DeadLetter;

void dead_letter_insert(Tx *tx, const char *run_id, Reason reason, int64_t now);
/* Flushes; not_found if there is none. */
MUST_USE Result dead_letter_find(Tx *tx, const char *run_id, DeadLetter *letter);
/* Under the run's lock. */
void dead_letter_settle(Tx *tx, const DeadLetter *letter);
/* Oldest first. `state` may be NULL. */
MUST_USE Result dead_letters_list(Db *db, const char *state, ListPage *page);
extern const Shape dead_letter_row;
