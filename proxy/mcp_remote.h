/* Calling a remote MCP server's tool, in a session that serves one run under one credential.
 *
 * - A call leaves only if the server's list has the tool as it was pinned. That list is asked for before each
 * call, unless the server has said how long it lasts, or is holding open a stream on which it has promised to
 * announce changes. No list is believed for more than MCP_LIST_TRUST_MAX_MS.
 * - A write is sent again only if the server has said that it does not know the session, before it took the
 *   call up. If its fate is not known, that is outcome_unknown.
 * - Between calls a session keeps the credential, in memory that is wiped, for pings, cancellations and its
 * end.
 *
 * All but mcp_session_new() and mcp_session_disown() yield. */
#pragma once

#include "lib/wire/mcp_peer.h"
#include "proxy/vendor.h"

enum { MCP_LIST_TRUST_MAX_MS = 60000 };

typedef struct McpSession McpSession;

McpSession *mcp_session_new(Loop *loop, HttpClient *client);
/* Tells the server, and frees it. No call may be using it. */
void mcp_session_end(McpSession *session);
/* Its credential is no longer to be used: it hangs up, and only calls under way send anything more. */
void mcp_session_disown(McpSession *session);

/* As vendor_call(). Several may use a session at once, for tools with the same URL, headers and auth. The
 * outcome's reply has a `form` only if there is a result, which is then as mcp_result_clean() leaves it. */
MUST_USE Result mcp_remote_call(Arena *arena, McpSession *session, const Call *call,
                                const VendorContext *vendor, VendorOutcome *outcome);
/* The server's tools. After a 401 or 403, *challenge is its WWW-Authenticate, or "" if it sent none. */
MUST_USE Result mcp_remote_list(Arena *arena, McpSession *session, const Call *call,
                                const VendorContext *vendor, McpToolList *list, const char **challenge);
