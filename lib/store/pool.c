#include "lib/store/pool.h"

#include "lib/base/clock.h"

#include <stdlib.h>
#include <sys/queue.h>

#define DEFAULT_CONNECTIONS 16
#define DEFAULT_TIMEOUT_MS (30 * SECOND_MS)

typedef struct Turn {
    TAILQ_ENTRY(Turn) link;
    Bytes org;
    Signal signal;
    bool given;
} Turn;

typedef TAILQ_HEAD(, Turn) Turns;

struct Db {
    Loop *loop;
    Arena *arena;
    DbOptions options;
    size_t first_server;
    Connection *idle; /* the last used comes first, since its statements and caches are warm */
    Map *turns;       /* Turns by org; the org that was served longest ago comes first */
    S3 *bucket;
    DbUsage usage;
    Hints *hints;
};

static Result await_turn(Db *db, Bytes org) {
    if (db->usage.busy < db->options.connections) {
        db->usage.busy++;
        return ok();
    }
    Turn turn = {.org = org};
    Turns *turns = map_get(db->turns, org);
    if (!turns) {
        turns = allocate(sizeof *turns);
        TAILQ_INIT(turns);
        map_put(db->turns, org, turns);
    }
    TAILQ_INSERT_TAIL(turns, &turn, link);
    db->usage.waiting++;
    signal_wait(db->loop, &turn.signal, db->options.timeout_ms);
    db->usage.waiting--;
    if (turn.given)
        return ok();
    TAILQ_REMOVE(turns, &turn, link);
    if (TAILQ_EMPTY(turns))
        free(map_remove(db->turns, org));
    return fail(REASON_OVERLOADED, "all %ld database connections stayed busy for %ld ms",
                db->options.connections, db->options.timeout_ms);
}

/* The turn is handed over, not released, so that a newcomer cannot pass those who wait. */
static void end_turn(Db *db) {
    MapCursor first = {0};
    if (!map_next(db->turns, &first)) {
        db->usage.busy--;
        return;
    }
    Turns *turns = first.value;
    Turn *next = TAILQ_FIRST(turns);
    TAILQ_REMOVE(turns, next, link);
    map_remove(db->turns, next->org);
    if (TAILQ_EMPTY(turns))
        free(turns);
    else
        map_put(db->turns, next->org, turns);
    next->given = true;
    signal_wake_one(&next->signal);
}

static Connection *pop_idle(Db *db) {
    Connection *connection = db->idle;
    if (connection)
        db->idle = connection->next_idle;
    return connection;
}

static void discard(Db *db, Connection *connection) {
    connection_close(connection);
    db->usage.open--;
}

Result pool_connect(Db *db, Connection **connection) {
    return connection_open(db->loop, &db->options, &db->first_server, connection);
}

Result pool_take(Db *db, const char *org, Connection **connection) {
    TRY(await_turn(db, bytes_of(org ? org : "")));
    for (Connection *idle; (idle = pop_idle(db)); discard(db, idle))
        if (connection_alive(idle)) {
            *connection = idle;
            return ok();
        }
    Result result = pool_connect(db, connection);
    if (succeeded(result))
        db->usage.open++;
    else
        end_turn(db);
    return result;
}

void pool_return(Db *db, Connection *connection) {
    /* If the server has fallen silent, each idle connection would cost another request its whole timeout. */
    for (Connection *idle; connection->broken && (idle = pop_idle(db));)
        discard(db, idle);
    if (connection->broken || connection->retired ||
        PQtransactionStatus(connection->handle) != PQTRANS_IDLE) {
        discard(db, connection);
    } else {
        connection->next_idle = db->idle;
        db->idle = connection;
    }
    end_turn(db);
}

Result db_open(Loop *loop, const DbOptions *options, Db **db) {
    Arena *arena = arena_new();
    Db *made = NEW(arena, Db);
    *made = (Db){.loop = loop, .arena = arena, .options = *options};
    made->options.url = text_copy(arena, options->url);
    if (options->connections <= 0)
        made->options.connections = DEFAULT_CONNECTIONS;
    if (options->timeout_ms <= 0)
        made->options.timeout_ms = DEFAULT_TIMEOUT_MS;
    made->turns = map_new_in(arena);
    made->hints = hints_new(made);

    Connection *first = NULL;
    Result result = pool_take(made, NULL, &first);
    if (failed(result)) {
        db_close(made);
        return result;
    }
    pool_return(made, first);
    *db = made;
    return ok();
}

void db_close(Db *db) {
    if (!db)
        return;
    hints_free(db->hints);
    for (Connection *idle; (idle = pop_idle(db));)
        discard(db, idle);
    arena_free(db->arena);
}

Loop *db_loop(const Db *db) {
    return db->loop;
}

DbUsage db_usage(const Db *db) {
    return db->usage;
}

void pool_count_round_trip(Db *db) {
    db->usage.round_trips++;
}

const DbOptions *pool_options(const Db *db) {
    return &db->options;
}

Hints *pool_hints(const Db *db) {
    return db->hints;
}

S3 *pool_bucket(const Db *db) {
    return db->bucket;
}

void pool_set_bucket(Db *db, S3 *bucket) {
    db->bucket = bucket;
}
