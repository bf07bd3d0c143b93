/* The sessions that a worker names in a heartbeat: those that have gone, and those that must close. */
#pragma once

#include "lib/store/db.h"
#include "lib/wire/dispatch.h"

/* Those of `named` that have a cause have gone without a report, and count as lost from now on. It yields. */
MUST_USE Result sessions_note_gone(Db *db, const char *org, const char *worker, SessionNames named);
/* Adds those of `open`, which are all the org's, to *ended, each with its cause. It yields. */
MUST_USE Result sessions_find_ended(Db *db, Arena *arena, const char *org, SessionNames open,
                                    SessionNames *ended);
