/* For the superuser of a database that serves nothing else, as under `capgate dev`: what takes up its disk,
 * and giving that back to the system. */
#pragma once

#include "lib/store/db.h"

/* The bytes of the tables that hold files, and list them. */
MUST_USE Result space_of_files(Db *db, int64_t *bytes);
MUST_USE Result space_running_ops(Db *db, int64_t *count);

typedef struct {
    const char *org, *id;
} RunName;
typedef LIST(RunName) RunNames;

/* Runs that still have their files, and ended at least this long ago. */
MUST_USE Result space_ended_runs(Db *db, Arena *arena, int64_t age_ms, RunNames *runs);
/* Removes the content that nothing refers to, without its usual hour of grace. An op that has stored files
 * and not yet committed them would fail. */
MUST_USE Result space_collect(Db *db);
/* Rewrites the tables of files, locking each meanwhile, and shortens the write-ahead log. */
MUST_USE Result space_compact(Db *db);
