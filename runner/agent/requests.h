/* An agent's requests to $CAPGATE_URL/mcp, which come over its attachment and go to the runner's MCP server.
 * Only that agent's sandbox can send them, so they carry no token. */
#pragma once

#include "runner/agent/attachment.h"
#include "runner/mcp/server.h"

/* Answers each in a task of the server's. Returns once the attachment has ended or been stopped. The arena
 * must last until the server's tasks have ended. Yields. */
void requests_serve(Arena *arena, McpServer *server, Attachment *attachment);
