#include "lib/store/connection.h"

#include "lib/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define CONNECT_TIMEOUT_MS (10 * SECOND_MS)

STATEMENT(backend_pid, "SELECT pg_backend_pid()");
/* Plans are cached, so one made while a table was nearly empty must not scan it once it has grown. */
STATEMENT(apply_settings, "SELECT set_config('statement_timeout', $1, $3),"
                          " set_config('idle_in_transaction_session_timeout', $2, $3),"
                          " set_config('enable_seqscan', 'off', $3), set_config('jit', 'off', $3),"
                          " set_config('max_parallel_workers_per_gather', '0', $3)");

Call connection_settings(Arena *arena, int64_t timeout_ms, bool local) {
    Params params = PARAMS(timeout_ms, timeout_ms + 30 * SECOND_MS, local);
    return (Call){.statement = &apply_settings, .params = params_encode(arena, params)};
}

static void drop_notice(void *context, const char *message) {
    (void)context;
    (void)message;
}

static Result cannot_connect(const PGconn *handle) {
    Bytes rest = bytes_of(PQerrorMessage(handle)), line = {0};
    bytes_split(&rest, '\n', &line);
    return fail(REASON_UNAVAILABLE, "cannot connect to PostgreSQL: %.*s", BYTES_FORMAT(line));
}

/* The URL's lists of servers. Each is empty, has one entry for all, or has one for each. */
typedef struct {
    Texts hosts, addresses, ports;
    size_t count;
} Servers;

static Texts listed(Arena *arena, const PQconninfoOption *options, const char *keyword) {
    Texts entries = {0};
    for (; options->keyword; options++)
        if (options->val && text_equal(options->keyword, keyword))
            for (char *rest = text_copy(arena, options->val); rest;)
                PUSH(arena, &entries, strsep(&rest, ","));
    return entries;
}

/* libpq's complaint about a malformed URL quotes it, password and all. */
static Result read_servers(Arena *arena, const char *url, Servers *servers) {
    PQconninfoOption *parsed = url ? PQconninfoParse(url, NULL) : NULL;
    if (!parsed)
        return fail(REASON_USAGE,
                    "the database URL is malformed; write postgresql://USER@HOST:PORT/DATABASE");
    *servers = (Servers){listed(arena, parsed, "host"), listed(arena, parsed, "hostaddr"),
                         listed(arena, parsed, "port")};
    servers->count = servers->hosts.count ? servers->hosts.count : servers->addresses.count;
    PQconninfoFree(parsed);
    return ok();
}

static const char *rotated(Arena *arena, Texts entries, size_t first) {
    Texts turned = {0};
    for (size_t i = 0; i < entries.count; i++)
        PUSH(arena, &turned, entries.items[(first + i) % entries.count]);
    return entries.count > 1 ? texts_join(arena, turned, ",") : NULL;
}

static bool entry_fits(Texts entries, size_t place, const char *value) {
    return place >= entries.count || !*entries.items[place] || text_equal(entries.items[place], value);
}

/* The place after that of the server which libpq is waiting for. */
static size_t server_after(const Servers *servers, size_t first, const PGconn *handle) {
    for (size_t i = 0; i < servers->count; i++) {
        size_t place = (first + i) % servers->count;
        if (entry_fits(servers->hosts, place, PQhost(handle)) &&
            entry_fits(servers->addresses, place, PQhostaddr(handle)) &&
            entry_fits(servers->ports, place, PQport(handle)))
            return place + 1;
    }
    return first + 1;
}

/* One attempt to connect, at the URL's servers from `first` on. */
typedef struct {
    const DbOptions *options;
    const Servers *servers;
    size_t first;
    PGconn *handle;
    PostgresPollingStatusType step;
} Attempt;

static PGconn *start_connecting(const DbOptions *options, const Servers *servers, size_t first) {
    AUTO_ARENA Arena *arena = arena_new();
    /* Later entries win, so the URL may change the defaults before it. */
    const char *const settings[][2] = {
        {"fallback_application_name", "capgate/2"}, /* see earlier_gateway_connected() */
        {"keepalives_idle", "15"},
        {"keepalives_interval", "5"},
        {"keepalives_count", "3"},
        {"dbname", options->url},
        {"host", rotated(arena, servers->hosts, first)},
        {"hostaddr", rotated(arena, servers->addresses, first)},
        {"port", rotated(arena, servers->ports, first)},
        {"client_encoding", "UTF8"},
        {"password", options->password ? secret_reveal(options->password).data : NULL},
    };
    const char *keywords[COUNT(settings) + 1] = {0}, *values[COUNT(settings) + 1] = {0};
    for (size_t i = 0; i < COUNT(settings); i++) {
        keywords[i] = settings[i][0];
        values[i] = settings[i][1];
    }
    return PQconnectStartParams(keywords, values, true);
}

static void take_step(void *context) {
    Attempt *attempt = context;
    if (attempt->handle)
        attempt->step = PQconnectPoll(attempt->handle);
    else
        attempt->handle = start_connecting(attempt->options, attempt->servers, attempt->first);
}

/* Any of libpq's steps may look up a host's name, which blocks, so each is taken on a thread. The resolver
 * has its own time limit; only the waits for a server count against ours, or a slow name would cost a sound
 * server its turn. */
static Result make_attempt(Loop *loop, Attempt *attempt, int64_t timeout_ms) {
    attempt->step = PGRES_POLLING_WRITING;
    for (int64_t left = timeout_ms;;) {
        if (!task_on_thread(loop, take_step, attempt))
            return fail(REASON_UNAVAILABLE, "cannot connect to PostgreSQL: no thread can be started: %s",
                        strerror(errno));
        if (attempt->step == PGRES_POLLING_OK)
            break;
        if (attempt->step == PGRES_POLLING_FAILED || PQstatus(attempt->handle) == CONNECTION_BAD)
            return cannot_connect(attempt->handle);
        int64_t began = monotonic_ms();
        int wanted = attempt->step == PGRES_POLLING_READING ? READABLE : WRITABLE;
        if (left <= 0 || !task_wait_fd(loop, PQsocket(attempt->handle), wanted, left))
            return fail(REASON_UNAVAILABLE, "cannot connect to PostgreSQL: no answer within %ld ms",
                        timeout_ms);
        left -= monotonic_ms() - began;
    }
    PGconn *handle = attempt->handle;
    PQsetNoticeProcessor(handle, drop_notice, NULL);
    if (PQsetnonblocking(handle, true) != 0 || !PQenterPipelineMode(handle))
        return cannot_connect(handle);
    return ok();
}

/* A pooler such as PgBouncer makes up the process id that it reports when a client connects. */
static Result prepare_session(Connection *connection, int64_t timeout_ms) {
    AUTO_ARENA Arena *arena = arena_new();
    Rows rows;
    Call call = {.statement = &backend_pid, .rows = &rows};
    connection->behind_pooler = true;
    TRY(connection_exchange(connection, arena, (Calls){&call, 1}, timeout_ms));
    if (row_int(rows_at(&rows, 0), 0) != PQbackendPID(connection->handle))
        return ok();
    connection->behind_pooler = false;
    call = connection_settings(arena, timeout_ms, false);
    return connection_exchange(connection, arena, (Calls){&call, 1}, timeout_ms);
}

/* Unless it may block, libpq passes over a server that refuses but waits for ever on one that is silent. */
static Result connect_in_turn(Connection *connection, const DbOptions *options, size_t *first_server) {
    AUTO_ARENA Arena *arena = arena_new();
    Servers servers = {0};
    TRY(read_servers(arena, options->url, &servers));
    int64_t timeout_ms = options->timeout_ms < CONNECT_TIMEOUT_MS ? options->timeout_ms : CONNECT_TIMEOUT_MS;
    for (size_t tries = 1;; tries++) {
        Attempt attempt = {.options = options, .servers = &servers, .first = *first_server};
        Result result = make_attempt(connection->loop, &attempt, timeout_ms);
        connection->handle = attempt.handle;
        if (succeeded(result) || PQstatus(connection->handle) == CONNECTION_BAD || tries >= servers.count)
            return result;
        *first_server = server_after(&servers, attempt.first, connection->handle);
        PQfinish(connection->handle);
    }
}

Result connection_open(Loop *loop, const DbOptions *options, size_t *first_server, Connection **connection) {
    Connection *made = allocate(sizeof *made);
    *made = (Connection){.loop = loop, .prepared = map_new()};
    Result result = connect_in_turn(made, options, first_server);
    if (succeeded(result))
        result = prepare_session(made, options->timeout_ms);
    if (failed(result)) {
        connection_close(made);
        return result;
    }
    *connection = made;
    return ok();
}

void connection_close(Connection *connection) {
    PQfinish(connection->handle);
    for (MapCursor at = {0}; map_next(connection->prepared, &at);)
        free(at.value);
    map_free(connection->prepared);
    free(connection);
}

bool connection_alive(const Connection *connection) {
    /* The server says nothing to an idle connection but goodbye. */
    struct pollfd socket = {.fd = PQsocket(connection->handle), .events = POLLIN};
    return poll(&socket, 1, 0) == 0;
}
