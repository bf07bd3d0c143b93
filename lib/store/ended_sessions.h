/* Which of the sessions that a worker has open must close. */
#pragma once

#include "lib/store/db.h"
#include "lib/wire/dispatch.h"

/* Adds those of `open`, which are all the org's, to *ended, each with its cause. It yields. */
MUST_USE Result sessions_find_ended(Db *db, Arena *arena, const char *org, SessionNames open,
                                    SessionNames *ended);
