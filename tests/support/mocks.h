/* The mock vendors of tests/mocks/, and definitions of tools that point at them. */
#pragma once

#include "proxy/tool.h"
#include "tests/support/command.h"

/* It holds what URLs, JSON and base64 each write in their own way. */
#define CANARY "canary/7Qx+Vb2~kZ9?mW4&tR1=yH8"

/* Starts tests/mocks/NAME.py, which accepts this secret, and gives its URL. It ends with the test. */
const char *mock_start(const char *name, const char *secret, Texts flags);
/* Awkward things for it to do, one for each of its next requests. */
void mock_script(const char *url, Texts quirks);
/* An array of {method, target, headers, body, port}. */
Json *mock_requests(const char *url);
Json *mock_get(const char *url, const char *path);

/* Sets each member of `over`, merging where both have an object. */
void lay_over(Json *under, const Json *over);
/* A tool that may reach loopback: a read that GETs this URL, with `more` (' for ") laid over it. */
Json *tool_at(const char *name, const char *url, const char *more);
const Tool *tool_decoded(const Json *definition);
Json *profile_at(const char *name, const char *url, const char *more);
/* One of examples/tools/, with `from` replaced by `to` throughout, and allowed to reach loopback. */
Json *shipped_tool(const char *name, const char *from, const char *to);
