/* Local MCP servers for a stack's config folder: Node's, and tests/mocks/stdio_server.py. */
#pragma once

#include "tests/support/vendors.h"

/* The members of `mcp` for a server that Node runs; `program` is beneath tests/node. `more` (' for ") is laid
 * over them. The test is skipped without Node and its packages. */
Json *node_server(const char *name, const char *program, Texts arguments, const char *more);
#define REAL_SERVER(name) "node_modules/@modelcontextprotocol/server-" name "/dist/index.js"

/* The tool that lists a server's tools. */
Json *server_lister(const Json *server);
/* The server's tool of this name, as a write, pinned as it is in the result line of its lister. */
Json *server_tool(const Json *server, const Json *listed, const char *name);

/* A read of this name for the mock server's one tool, with `more` laid over. */
Json *mock_server_tool(const char *name, const char *manner, const char *more);
/* The op, with ' for ", that has that server execute the code, which is taken as written. */
const char *mock_server_op(const char *name, const char *code);
