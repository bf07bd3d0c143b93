/* Finding a local MCP server's program as people type it, and the least of this host that it needs: its
 * interpreter, its own code and the packages that were installed for it. Nothing is started. A file that the
 * server's code names is shown only if it is code too, and lies in the server's own folder. */
#pragma once

#include "cli/agent/program.h"

/* A launcher that would download the server, such as npx, is a usage error that says how to install it.
 * `name` is the server's. The caller checks what is shown. */
MUST_USE Result mcp_program_find(Arena *arena, const char *name, Texts words, AgentProgram *program);
