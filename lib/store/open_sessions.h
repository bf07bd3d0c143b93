/* The rows of sessions.h as people see them. */
#pragma once

#include "lib/store/row_json.h"
#include "lib/wire/session.h"

/* Newest first. `run_id` may be NULL. */
MUST_USE Result open_sessions_list(Db *db, const char *run_id, ListPage *page);
extern const Shape open_session_row;
/* Notes that a person wants it closed, and gives the op that opened it, or NULL if somebody has asked
 * already. Flushes; not_found if it is not open. */
MUST_USE Result open_session_mark(Tx *tx, const char *run_id, SessionKind kind, const char *id,
                                  const char *person, const char **opened_by);
