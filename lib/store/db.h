/* The pool of PostgreSQL connections, and transactions that see one org's rows.
 * Statements are queued and travel together, so a transaction costs one round trip per flush or commit.
 *
 *   STATEMENT(lock_run, "SELECT state FROM runs WHERE org = current_org() AND id = $1 FOR UPDATE");
 *
 *   AUTO_TX Tx *tx = tx_begin(db, arena, org);
 *   Rows rows;
 *   TRY(tx_query(tx, &lock_run, PARAMS(id), &rows));
 *   tx_queue(tx, &end_run, PARAMS(id, "finished"), NULL);
 *   events_append(tx, &event);
 *   return tx_commit(tx);
 *
 * Failures: unavailable (no connection; nothing was committed), overloaded (a deadline, lock wait or
 * deadlock; nothing was committed), conflict (a unique key), commit_unknown (read back to settle it),
 * invalid_request (text that PostgreSQL cannot hold), internal_error (anything else). */
#pragma once

#include "lib/base/secret.h"
#include "lib/base/task.h"
#include "lib/store/params.h"
#include "lib/store/rows.h"

typedef struct Db Db;
typedef struct Tx Tx;

typedef struct {
    const char *name;
    const char *sql;
    bool planned_each_time;
    const Column *table; /* this and `written` are for columns.h */
    unsigned written;
    bool idle_without_org; /* it then changes nothing and raises no error: see tx_presume() */
} Statement;

/* One SQL command. It is prepared once on each connection. */
#define STATEMENT(name, sql, ...) static const Statement name = {#name, sql, false, __VA_ARGS__}
/* For optional filters, "($2::text IS NULL OR state = $2)", where the best plan depends on the values. */
#define SEARCH_STATEMENT(name, sql) static const Statement name = {#name, sql, true}

/* Ends an INSERT ... ON CONFLICT DO UPDATE, whose one row then says whether it inserted. */
#define WAS_CREATED " RETURNING xmax = 0"

typedef struct {
    const char *url;        /* a libpq URL or keyword string */
    const Secret *password; /* optional; must outlive the pool */
    int64_t connections;    /* at most; default 16 */
    int64_t timeout_ms;     /* for each round trip, and for getting a connection; default 30 s */
} DbOptions;

/* Makes the first connection, so a wrong URL fails here. Lost connections are made again on demand. */
MUST_USE Result db_open(Loop *loop, const DbOptions *options, Db **db);
void db_close(Db *db); /* once no task is using it; NULL is fine */
Loop *db_loop(const Db *db);

typedef struct {
    int64_t open, busy, waiting;
    int64_t round_trips;
} DbUsage;
DbUsage db_usage(const Db *db);

/* Does no I/O: a connection is taken at the first flush and held to the end, so wait for nothing slow in
 * between, and start no second transaction. With a NULL org no tenant's rows are visible. Rows are put in
 * `arena`, which must outlive the transaction. */
Tx *tx_begin(Db *db, Arena *arena, const char *org);
/* Rolls back whatever was not committed. */
#define AUTO_TX __attribute__((cleanup(tx_cleanup)))
void tx_cleanup(Tx **tx);
void tx_rollback(Tx *tx);

Loop *tx_loop(const Tx *tx);
Arena *tx_arena(const Tx *tx);
/* Lasts until the next flush: for the making of parameters, which tx_queue() copies. */
Arena *tx_outgoing(Tx *tx);
const char *tx_org(const Tx *tx);
/* Before the first flush: this transaction's deadline for a round trip, and for a wait on a lock. */
void tx_set_timeout(Tx *tx, int64_t ms);
void tx_set_lock_timeout(Tx *tx, int64_t ms);
/* Likewise, any PostgreSQL setting. Both texts must outlive the transaction. */
void tx_set(Tx *tx, const char *setting, const char *value);

/* Optimistic concurrency, for work that was done on rows which this transaction has not read. Call it before
 * the first flush. `check` runs first, and returns one row that starts with whether those rows still stand.
 * If they do not, it must also clear the org, and the transaction fails as overloaded. Only statements that
 * are idle_without_org share its round trip, so nothing is written then, and PostgreSQL logs no error. */
void tx_presume(Tx *tx, const Statement *check, Params params, Rows *rows);

/* `rows` may be NULL; otherwise it is filled by the next flush or commit and must last until then. */
void tx_queue(Tx *tx, const Statement *statement, Params params, Rows *rows);
/* After a failure the transaction is over, and every later call repeats that failure. */
MUST_USE Result tx_flush(Tx *tx);
MUST_USE Result tx_query(Tx *tx, const Statement *statement, Params params, Rows *rows); /* queue, flush */
MUST_USE Result tx_commit(Tx *tx);
void tx_after_commit(Tx *tx, void (*function)(void *state), void *state);
/* Calls function(db, topic) after a commit, as hints.h does. The topic must last until then. */
void tx_on_commit(Tx *tx, void (*function)(Db *db, const char *topic), const char *topic);

/* One statement as a whole transaction, in one round trip. */
MUST_USE Result db_query(Db *db, Arena *arena, const char *org, const Statement *statement, Params params,
                         Rows *rows);
/* The same, for the text in the first column of each row. */
MUST_USE Result db_texts(Db *db, Arena *arena, const char *org, const Statement *statement, Params params,
                         Texts *texts);
/* The database's clock; now_ms() in SQL. */
MUST_USE Result db_now(Db *db, int64_t *now_ms);
