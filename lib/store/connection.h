/* Inside lib/store/: one libpq connection in pipeline mode, driven without blocking the loop.
 * An exchange sends a list of calls at once and reads every answer. */
#pragma once

#include "lib/base/map.h"
#include "lib/store/db.h"

#include <libpq-fe.h>

/* Parameters as libpq takes them. */
typedef struct {
    int count;
    const char **values;
    int *lengths;
    int *formats;
} EncodedParams;

typedef struct {
    const Statement *statement;
    EncodedParams params;
    Rows *rows;
} Call;

typedef struct {
    Call *items;
    size_t count;
} Calls;

typedef struct Connection {
    struct Connection *next_idle;
    Loop *loop;
    PGconn *handle;
    Map *prepared; /* by the address of the Statement */
    uint64_t names_used;
    bool behind_pooler; /* so nothing may be left in the session */
    bool broken;
    bool retired; /* still in order, but not to be used for another transaction */
} Connection;

/* Tries the URL's servers from *first_server on, and moves that past any which is silent. */
MUST_USE Result connection_open(Loop *loop, const DbOptions *options, size_t *first_server,
                                Connection **connection);
void connection_close(Connection *connection);
/* False if the server has hung up on this idle connection. */
bool connection_alive(const Connection *connection);

/* If it leaves the connection `broken`, any of the calls may have run. */
MUST_USE Result connection_exchange(Connection *connection, Arena *arena, Calls calls, int64_t timeout_ms);
/* Applies what every transaction of the product runs with, to the session or else to the transaction. */
Call connection_settings(Arena *arena, int64_t timeout_ms, bool local);

EncodedParams params_encode(Arena *arena, Params params);
/* If the rows still need the result, the arena has it and *taken becomes NULL. */
Rows rows_take(Arena *arena, const Column *table, PGresult **taken);
