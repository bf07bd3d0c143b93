/* What a definition says of a local MCP server, checked before any call. Pure. */
#pragma once

#include "proxy/tool.h"

/* Sets mcp->local. invalid_request; *pointer then leads to the member at fault. */
MUST_USE Result tool_server_check(Arena *arena, const Tool *tool, const char **pointer);
