/* Remote MCP servers on loopback: tests/node/mcp-fixture.mjs and the real server-everything. Each ends with
 * the test, which is skipped without Node and its packages. */
#pragma once

#include "tests/support/vendors.h"

/* These give the origin. */
const char *mcp_fixture_start(void);
const char *mcp_everything_start(void);

/* Sets members of the fixture's state, with ' for "; gives its `requests` and `cancelled` so far. */
Json *mcp_fixture_set(const char *origin, const char *changes);
/* Those of its requests that had this JSON-RPC method, or if none, this HTTP method. */
Json *mcp_fixture_requests(const char *origin, const char *method);

/* A read named `name` for one of the fixture's tools at this URL, pinned as it is at first, with `more` laid
 * over. */
Json *mcp_fixture_tool(const char *name, const char *url, const char *tool, const char *more);
