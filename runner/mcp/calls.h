/* Tool calls. A call's op runs in a task of its own, and outlives the request that made it: a request that
 * cannot wait any longer is answered as pending, and a later one collects the result. */
#pragma once

#include "runner/mcp/server.h"

/* The arguments of MCP_WAIT_TOOL. */
extern const Shape wait_shape;

/* Fails only for a name that is no tool; whatever else goes wrong is a result with isError. */
MUST_USE Result tool_call(Exchange *exchange, const char *name, const Json *arguments, Json **result);
/* For when the client has left: no call waits for a gateway that is away any longer. Returns how many are
 * still under way and were not cancelled. */
size_t calls_abandon(McpServer *server);
/* Frees the results that nobody collected, once every task has ended. */
void calls_release(McpServer *server);
