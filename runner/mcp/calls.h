/* Tool calls. A call's op runs in a task of its own, and outlives the request that made it: a request that
 * cannot wait any longer is answered as pending, and a later one collects the result.
 *
 * - A repeat of a call whose result the agent lacks joins it, in this server or, if it reaches outside, a
 *   later one. A session's step that has ended is joined only by the agent's very next call.
 * - While the server has its client, a call does not end while its op may still happen, whatever
 *   --patience says.
 *
 * Only tool_call() yields. */
#pragma once

#include "runner/mcp/server.h"

/* The arguments of MCP_WAIT_TOOL. */
extern const Shape wait_shape;

/* Fails only for a name that is no tool; whatever else goes wrong is a result with isError. */
MUST_USE Result tool_call(McpExchange *exchange, const char *name, const Json *arguments, Json **result);
/* For when the client has left: no call waits for a gateway that is away any longer. Returns how many are
 * still under way and were not cancelled. */
size_t calls_abandon(McpServer *server);
/* What a next build needs of the calls, once every task has ended: results that nobody has collected, and
 * calls that were held back, which it begins. `handover` may be NULL for restoring. */
void calls_save(const McpServer *server, Json *handover);
void calls_restore(McpServer *server, const Json *handover);
/* Frees the results that nobody collected and the kept parts, once every task has ended. */
void calls_release(McpServer *server);
