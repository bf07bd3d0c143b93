/* Inside lib/store/: what the pool shares with transactions, hints and the ledger. */
#pragma once

#include "lib/net/s3.h"
#include "lib/store/connection.h"

typedef struct Hints Hints;

/* A connection that is the caller's own, and not counted. */
MUST_USE Result pool_connect(Db *db, Connection **connection);
/* Waits for a connection, and makes one if none is idle. Orgs take turns; `org` may be NULL. */
MUST_USE Result pool_take(Db *db, const char *org, Connection **connection);
void pool_return(Db *db, Connection *connection);
void pool_count_round_trip(Db *db);
const DbOptions *pool_options(const Db *db);
Hints *pool_hints(const Db *db);
S3 *pool_bucket(const Db *db); /* NULL if blobs go to the database */
void pool_set_bucket(Db *db, S3 *bucket);

Hints *hints_new(Db *db);
void hints_free(Hints *hints);

/* Zeroed state in which to gather rows until the next flush, when queue(tx, state) turns them into a
 * statement. Asking again with the same function before then gives the same state. */
void *tx_gather(Tx *tx, void (*queue)(Tx *tx, void *state), size_t size);
