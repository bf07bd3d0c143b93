/* What a tool call does to get its op's result, in a task of its own. For as long as the server has its
 * client, an errand does not end while its op may still happen: it asks again, whatever --patience says. */
#pragma once

#include "runner/mcp/open_call.h"
#include "runner/mcp/server.h"

typedef struct {
    McpServer *server;
    Arena *arena;
    const char *id;
    Bytes line;   /* absent if it only waits for the op of an earlier server, by its id */
    const Op *op; /* NULL unless the line is an op */

    const Json *latest; /* the op's latest line, if there is one yet */
    OpenCall open;
    bool opened; /* the gateway may have a record of the call */
    bool cancelled;
    Run *run;    /* while its op is with the gateway */
    Run earlier; /* the run of an op that it has joined */
    TaskGroup canceller;
    Signal woken;
} Errand;

/* The tool's result, and in *line the op's. Yields. */
Json *errand_run(Errand *errand, const Json **line);
/* Stops the op, if it is not too late. errand_run() still says how it ended. */
void errand_cancel(Errand *errand);
/* The server's client has left. */
void errand_abandon(Errand *errand);
/* Whether its op could have an effect beyond the workspace, so that it must not be made twice. */
bool errand_reaches_outside(const Errand *errand);
