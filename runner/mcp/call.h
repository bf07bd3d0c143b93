/* One tool call's way to the gateway and back: joined to an earlier server's or sent, followed through
 * outages, cancelled, and made into a tool's result. calls.c keeps the table of calls, and answers requests
 * from it. Only call_run() yields. */
#pragma once

#include "runner/mcp/preview.h"
#include "runner/mcp/server.h"

/* The gateway's record of a call whose result the agent has not been given. It outlives this server, so that
 * a later one can join the call's op. */
typedef struct {
    bool undecided; /* another server has the same call, and may or may not be alive: ask again */
    const char *asked_at;
    const char *run_id, *op_id; /* of the op that the call has joined; NULL if it is to make its own */
    Hash request;
} CallRecord;

typedef struct {
    McpServer *server;
    Arena *arena;
    const char *id;
    Bytes line;           /* absent if it only waits for the op of an earlier server, by its id */
    const Op *op;         /* NULL unless the line is an op */
    const Op *asked;      /* the same, before it was given a size */
    Hash taken;           /* of a tool's call, once its input has been taken by the tool's schema */
    bool is_relayed;      /* it calls an imported MCP tool; known from then on too */
    bool tool_uses_files; /* and so is this */
    uint64_t number;      /* the server's calls_started when it was last asked about */
    Hash request; /* set once a request has gone without its result, so that a repeat of it finds it */
    int64_t started_at;
    Map *waiters; /* exchanges */
    size_t holders;

    CallRecord open;
    bool opened; /* the gateway may have such a record */
    bool cancelled;
    bool begun;      /* until then, a change of configuration holds it back */
    HeldRun *run;    /* while its op is with the gateway */
    HeldRun earlier; /* the run of an op that it has joined */
    TaskGroup canceller;
    Signal woken;

    const Json *latest; /* the op's latest line, if there is one yet */
    Preview *preview;
    Json *result;    /* the tool's, once it is done */
    OpStatus status; /* the op's, then */
} McpCall;

/* Sets `line`, `op` and `asked`. */
void call_take_request(McpCall *call, const Json *op);
/* The tool's result, and in *line the op's. */
Json *call_run(McpCall *call, const Json **line);
/* Stops the op, if it is not too late. The call's result still says how it ended. */
void call_cancel(McpCall *call);
/* Whether its op could have an effect beyond the workspace, so that it must not be made twice. */
bool call_reaches_outside(const McpCall *call);
