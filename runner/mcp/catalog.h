/* What a model is told: the ops and tools of the run's manifest, with schemas narrowed to what it allows and
 * descriptions that name its programs, hosts and places. Tools that are too many or too large are not listed,
 * but found through MCP_SEARCH_TOOL. */
#pragma once

#include "runner/mcp/server.h"

/* The array for tools/list. */
MUST_USE Result catalog_tools(McpServer *server, Arena *arena, Json **tools);
/* The tools that the list leaves to a search; NULL if it has them all. It lasts until the task next yields.
 */
MUST_USE Result catalog_unlisted(McpServer *server, const ToolIndex **unlisted);
const char *catalog_instructions(const McpServer *server, Arena *arena);

/* The same two from their sources. `definitions` is the gateway's list of the run's tools. */
Json *catalog_describe(Arena *arena, const Manifest *manifest, SandboxMode mode, const Json *definitions,
                       bool has_workdir, const ToolIndex **unlisted);
