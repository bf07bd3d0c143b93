/* One round trip on a connection: sending a pipeline of calls, and reading its answers under a deadline. */
#include "lib/base/clock.h"
#include "lib/store/columns.h"
#include "lib/store/connection.h"

#include <stdio.h>
#include <stdlib.h>

#define NAME_SIZE 24
#define BINARY_RESULTS 1
/* libpq never shrinks its buffer, so a connection that has sent more than this at once is not kept. */
#define KEPT_BUFFER_MAX (8 * MIB)

/* Each step of the pipeline gets one answer. */
typedef struct {
    const Call *call;
    bool prepares;
} Step;

typedef struct {
    Connection *connection;
    Arena *arena;
    LIST(Step) steps;
    int64_t timeout_ms;
    int64_t deadline;
    int64_t bytes_sent;
} Exchange;

static Bytes key_of(const Call *call) {
    return (Bytes){(const char *)&call->statement, sizeof(const Statement *)};
}

static Result lost(Connection *connection) {
    connection->broken = true;
    Bytes rest = bytes_of(PQerrorMessage(connection->handle)), line = {0};
    bytes_split(&rest, '\n', &line);
    return fail(REASON_UNAVAILABLE, "lost the connection to PostgreSQL: %.*s", BYTES_FORMAT(line));
}

static bool send_call(Exchange *exchange, const Call *call) {
    Connection *connection = exchange->connection;
    const EncodedParams *params = &call->params;
    for (int i = 0; i < params->count; i++)
        exchange->bytes_sent += params->lengths[i];
    connection->retired |= exchange->bytes_sent > KEPT_BUFFER_MAX;
    if (connection->behind_pooler || call->statement->planned_each_time) {
        PUSH(exchange->arena, &exchange->steps, (Step){.call = call});
        const char *sql = statement_sql(exchange->arena, call->statement);
        return PQsendQueryParams(connection->handle, sql, params->count, NULL, params->values,
                                 params->lengths, params->formats, BINARY_RESULTS);
    }
    char *name = map_get(connection->prepared, key_of(call));
    if (!name) {
        name = allocate(NAME_SIZE);
        snprintf(name, NAME_SIZE, "s%lu", ++connection->names_used);
        map_put(connection->prepared, key_of(call), name);
        PUSH(exchange->arena, &exchange->steps, (Step){.call = call, .prepares = true});
        if (!PQsendPrepare(connection->handle, name, statement_sql(exchange->arena, call->statement), 0,
                           NULL))
            return false;
    }
    PUSH(exchange->arena, &exchange->steps, (Step){.call = call});
    return PQsendQueryPrepared(connection->handle, name, params->count, params->values, params->lengths,
                               params->formats, BINARY_RESULTS);
}

/* Writes and reads together, or a long pipeline and its answers would each wait for the other. */
static Result await_answer(Exchange *exchange) {
    Connection *connection = exchange->connection;
    while (PQisBusy(connection->handle)) {
        int unsent = PQflush(connection->handle);
        if (unsent < 0)
            return lost(connection);
        if (!PQisBusy(connection->handle))
            break;
        int64_t left = exchange->deadline - monotonic_ms();
        int wanted = unsent ? READABLE | WRITABLE : READABLE;
        if (!task_wait_fd(connection->loop, PQsocket(connection->handle), wanted, left > 0 ? left : 0)) {
            connection->broken = true;
            return fail(REASON_UNAVAILABLE, "PostgreSQL did not answer within %ld ms", exchange->timeout_ms);
        }
        if (!PQconsumeInput(connection->handle))
            return lost(connection);
    }
    return ok();
}

static Reason reason_of(const char *state) {
    static const struct {
        const char *prefix;
        Reason reason;
    } states[] = {
        {"23505", REASON_CONFLICT},        /* unique_violation */
        {"22021", REASON_INVALID_REQUEST}, /* character_not_in_repertoire */
        {"54", REASON_TOO_LARGE},          /* program_limit_exceeded, such as a key too wide to index */
        {"40", REASON_OVERLOADED},         /* deadlocks and serialization failures */
        {"55P03", REASON_OVERLOADED},      /* lock_not_available */
        {"57014", REASON_OVERLOADED},      /* statement_timeout */
        {"25006", REASON_UNAVAILABLE},     /* read_only_sql_transaction: a standby */
        {"53100", REASON_STORAGE_FULL},    /* disk_full */
        {"53", REASON_UNAVAILABLE},        /* out of memory or connections */
    };
    for (size_t i = 0; state && i < COUNT(states); i++)
        if (text_starts_with(state, states[i].prefix))
            return states[i].reason;
    return REASON_INTERNAL;
}

static Result failure_of(Connection *connection, const Step *step, const PGresult *answer) {
    const char *severity = PQresultErrorField(answer, PG_DIAG_SEVERITY_NONLOCALIZED);
    if (!text_equal(severity, "ERROR"))
        return lost(connection);
    const char *state = PQresultErrorField(answer, PG_DIAG_SQLSTATE);
    /* After a failover this server may stay a standby, while the URL also names its successor. */
    connection->retired |= text_equal(state, "25006");
    if (reason_of(state) == REASON_STORAGE_FULL)
        return fail(REASON_STORAGE_FULL, "the database's disk is full; an operator must make room");
    return fail(reason_of(state), "database: %s: %s", step->call->statement->name,
                PQresultErrorField(answer, PG_DIAG_MESSAGE_PRIMARY));
}

/* After a failure the server skips the remaining steps, so *outcome is set at most once. */
static void take_answer(Exchange *exchange, const Step *step, PGresult **answer, Result *outcome) {
    ExecStatusType status = PQresultStatus(*answer);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) {
        if (!step->prepares && step->call->rows)
            *step->call->rows = rows_take(exchange->arena, step->call->statement->table, answer);
        return;
    }
    if (step->prepares)
        free(map_remove(exchange->connection->prepared, key_of(step->call)));
    if (status != PGRES_PIPELINE_ABORTED)
        *outcome = failure_of(exchange->connection, step, *answer);
}

static Result read_answers(Exchange *exchange) {
    Connection *connection = exchange->connection;
    Result outcome = ok();
    for (size_t done = 0; !connection->broken;) {
        TRY(await_answer(exchange));
        PGresult *answer = PQgetResult(connection->handle);
        if (!answer) {
            if (++done > exchange->steps.count)
                return lost(connection);
            continue;
        }
        bool last = PQresultStatus(answer) == PGRES_PIPELINE_SYNC;
        if (!last && done < exchange->steps.count)
            take_answer(exchange, &exchange->steps.items[done], &answer, &outcome);
        else if (!last)
            outcome = lost(connection);
        PQclear(answer);
        if (last)
            break;
    }
    return outcome;
}

Result connection_exchange(Connection *connection, Arena *arena, Calls calls, int64_t timeout_ms) {
    Exchange exchange = {.connection = connection, .arena = arena, .timeout_ms = timeout_ms};
    for (size_t i = 0; i < calls.count; i++)
        if (!send_call(&exchange, &calls.items[i]))
            return lost(connection);
    if (!PQpipelineSync(connection->handle))
        return lost(connection);
    /* The server's own timeout should come first, because that answer leaves no doubt about a commit. */
    exchange.deadline = monotonic_ms() + timeout_ms + SECOND_MS;
    return read_answers(&exchange);
}
