/* Transactions: statements are queued, then sent in one pipeline with whatever opens or ends the transaction.
 */
#include "lib/store/pool.h"

STATEMENT(begin, "BEGIN ISOLATION LEVEL READ COMMITTED");
STATEMENT(commit, "COMMIT", .idle_without_org = true);
STATEMENT(rollback, "ROLLBACK");
STATEMENT(set_one, "SELECT set_config($1, $2, true)");
STATEMENT(set_three, "SELECT set_config($1, $2, true), set_config($3, $4, true), set_config($5, $6, true)");
STATEMENT(read_clock, "SELECT now_ms()");

typedef struct {
    void (*function)(void *state);
    void *state;
} AfterCommit;

typedef struct {
    void (*function)(Db *db, const char *topic);
    Db *db;
    const char *topic;
} Announcement;

typedef struct {
    void (*queue)(Tx *tx, void *state);
    void *state;
} Gathering;

struct Tx {
    Db *db;
    Arena *arena;
    const char *org;
    int64_t timeout_ms;
    LIST(Param) settings; /* a name, then its value */
    Call check;           /* see tx_presume() */
    Connection *connection;
    Arena *outgoing; /* for the next two, so that what has been sent costs no more memory */
    Calls queued;
    LIST(Gathering) gatherings;
    LIST(AfterCommit) after_commit;
    Result state; /* ok until the transaction is over */
};

static void drop_outgoing(void *object) {
    Tx *tx = object;
    arena_cleanup(&tx->outgoing);
    tx->queued = (Calls){0};
    tx->gatherings.items = NULL;
    tx->gatherings.count = 0;
}

Tx *tx_begin(Db *db, Arena *arena, const char *org) {
    Tx *tx = NEW(arena, Tx);
    tx->db = db;
    tx->arena = arena;
    tx->org = text_copy(arena, org);
    tx->timeout_ms = pool_options(db)->timeout_ms;
    tx->state = ok();
    arena_defer(arena, drop_outgoing, tx);
    if (org)
        tx_set(tx, "capgate.org", tx->org);
    return tx;
}

Loop *tx_loop(const Tx *tx) {
    return db_loop(tx->db);
}

Arena *tx_arena(const Tx *tx) {
    return tx->arena;
}

Arena *tx_outgoing(Tx *tx) {
    if (!tx->outgoing)
        tx->outgoing = arena_new();
    return tx->outgoing;
}

const char *tx_org(const Tx *tx) {
    return tx->org;
}

void tx_set(Tx *tx, const char *setting, const char *value) {
    PUSH(tx->arena, &tx->settings, PARAM(setting));
    PUSH(tx->arena, &tx->settings, PARAM(value));
}

void tx_set_timeout(Tx *tx, int64_t ms) {
    tx->timeout_ms = ms;
    tx_set(tx, "statement_timeout", text_format(tx->arena, "%ld", ms));
}

void tx_set_lock_timeout(Tx *tx, int64_t ms) {
    tx_set(tx, "lock_timeout", text_format(tx->arena, "%ld", ms));
}

void tx_queue(Tx *tx, const Statement *statement, Params params, Rows *rows) {
    if (rows)
        *rows = (Rows){0};
    Arena *arena = tx_outgoing(tx);
    PUSH(arena, &tx->queued, (Call){statement, params_encode(arena, params), rows});
}

void tx_presume(Tx *tx, const Statement *check, Params params, Rows *rows) {
    *rows = (Rows){0};
    tx->check = (Call){check, params_encode(tx->arena, params), rows};
}

void *tx_gather(Tx *tx, void (*queue)(Tx *tx, void *state), size_t size) {
    for (size_t i = 0; i < tx->gatherings.count; i++)
        if (tx->gatherings.items[i].queue == queue)
            return tx->gatherings.items[i].state;
    void *state = arena_alloc(tx_outgoing(tx), 1, size);
    PUSH(tx->outgoing, &tx->gatherings, (Gathering){queue, state});
    return state;
}

void tx_after_commit(Tx *tx, void (*function)(void *state), void *state) {
    PUSH(tx->arena, &tx->after_commit, (AfterCommit){function, state});
}

static void announce(void *state) {
    const Announcement *announcement = state;
    announcement->function(announcement->db, announcement->topic);
}

void tx_on_commit(Tx *tx, void (*function)(Db *db, const char *topic), const char *topic) {
    Announcement *announcement = NEW(tx->arena, Announcement);
    *announcement = (Announcement){function, tx->db, topic};
    tx_after_commit(tx, announce, announcement);
}

static void queue_gathered(Tx *tx) {
    for (size_t i = 0; i < tx->gatherings.count; i++)
        tx->gatherings.items[i].queue(tx, tx->gatherings.items[i].state);
    tx->gatherings.items = NULL;
    tx->gatherings.count = 0;
}

static Result exchange(Tx *tx) {
    pool_count_round_trip(tx->db);
    TRY(connection_exchange(tx->connection, tx->arena, tx->queued, tx->timeout_ms));
    tx->queued = (Calls){0};
    if (tx->check.rows && (tx->check.rows->count != 1 || !row_bool(rows_at(tx->check.rows, 0), 0)))
        return fail(REASON_OVERLOADED, "database: %s: the rows have changed", tx->check.statement->name);
    return ok();
}

static bool all_idle_without_org(Calls calls) {
    for (size_t i = 0; i < calls.count; i++)
        if (!calls.items[i].statement->idle_without_org)
            return false;
    return true;
}

/* Takes a connection, and puts what opens the transaction ahead of the queued statements. */
static Result open_transaction(Tx *tx) {
    TRY(pool_take(tx->db, tx->org, &tx->connection));
    Calls work = tx->queued;
    tx->queued = (Calls){0};
    tx_queue(tx, &begin, NO_PARAMS, NULL);
    if (tx->connection->behind_pooler)
        PUSH(tx->outgoing, &tx->queued, connection_settings(tx->outgoing, tx->timeout_ms, true));
    for (size_t done = 0; done < tx->settings.count;) {
        Params some = {tx->settings.items + done, tx->settings.count - done >= 6 ? 6 : 2};
        tx_queue(tx, some.count == 6 ? &set_three : &set_one, some, NULL);
        done += some.count;
    }
    if (tx->check.statement)
        PUSH(tx->outgoing, &tx->queued, tx->check);
    if (tx->check.statement && !all_idle_without_org(work))
        TRY(exchange(tx));
    for (size_t i = 0; i < work.count; i++)
        PUSH(tx->outgoing, &tx->queued, work.items[i]);
    return ok();
}

static Result exchange_queued(Tx *tx) {
    Result result = exchange(tx);
    drop_outgoing(tx);
    return result;
}

static void end(Tx *tx, Result state) {
    tx->state = state;
    drop_outgoing(tx);
    Connection *connection = tx->connection;
    if (!connection)
        return;
    if (!connection->broken && PQtransactionStatus(connection->handle) != PQTRANS_IDLE) {
        tx_queue(tx, &rollback, NO_PARAMS, NULL);
        ignore(exchange_queued(tx)); /* the pool closes a connection that is still in a transaction */
    }
    tx->connection = NULL;
    pool_return(tx->db, connection);
}

static Result send_queued(Tx *tx, bool committing) {
    Result result = tx->connection ? ok() : open_transaction(tx);
    if (succeeded(result)) {
        result = exchange_queued(tx);
        if (committing && tx->connection->broken)
            result = fail(REASON_COMMIT_UNKNOWN, "a commit went unanswered: %s", result.message);
    }
    if (failed(result))
        end(tx, result);
    return result;
}

Result tx_flush(Tx *tx) {
    TRY(tx->state);
    queue_gathered(tx);
    return tx->queued.count > 0 ? send_queued(tx, false) : ok();
}

Result tx_query(Tx *tx, const Statement *statement, Params params, Rows *rows) {
    tx_queue(tx, statement, params, rows);
    return tx_flush(tx);
}

Result tx_commit(Tx *tx) {
    TRY(tx->state);
    queue_gathered(tx);
    if (tx->connection || tx->queued.count > 0 || tx->check.statement) {
        tx_queue(tx, &commit, NO_PARAMS, NULL);
        TRY(send_queued(tx, true));
    }
    end(tx, fail(REASON_INTERNAL, "the transaction was already committed"));
    for (size_t i = 0; i < tx->after_commit.count; i++)
        tx->after_commit.items[i].function(tx->after_commit.items[i].state);
    return ok();
}

void tx_rollback(Tx *tx) {
    if (succeeded(tx->state))
        end(tx, fail(REASON_INTERNAL, "the transaction was rolled back"));
}

void tx_cleanup(Tx **tx) {
    if (*tx)
        tx_rollback(*tx);
}

Result db_query(Db *db, Arena *arena, const char *org, const Statement *statement, Params params,
                Rows *rows) {
    AUTO_TX Tx *tx = tx_begin(db, arena, org);
    tx_queue(tx, statement, params, rows);
    return tx_commit(tx);
}

Result db_texts(Db *db, Arena *arena, const char *org, const Statement *statement, Params params,
                Texts *texts) {
    Rows rows;
    TRY(db_query(db, arena, org, statement, params, &rows));
    *texts = (Texts){0};
    FOR_EACH_ROW(row, &rows) {
        PUSH(arena, texts, row_text(row, 0));
    }
    return ok();
}

Result db_now(Db *db, int64_t *now_ms) {
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    TRY(db_query(db, arena, NULL, &read_clock, NO_PARAMS, &rows));
    *now_ms = row_int(rows_at(&rows, 0), 0);
    return ok();
}
