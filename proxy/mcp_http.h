/* MCP's Streamable HTTP, one request at a time. Every request has the tool's credential and passes the
 * address guard; none is repeated here, and no redirect is followed. What a failure calls for is left in the
 * link, for mcp_remote.c to decide. Everything yields. */
#pragma once

#include "lib/wire/mcp_peer.h"
#include "proxy/vendor.h"

/* What the last exchange came to. */
typedef struct {
    int status;
    HttpHeaders headers; /* only with a status of 300 or more */
    int64_t code;        /* of the server's JSON-RPC error */
    bool lost;           /* the server does not know the session, and so did nothing */
    int64_t given_up;    /* the id of a request that the server may still be working on */
} McpAttempt;

typedef struct {
    Arena *arena;
    Call call;
    const VendorContext *vendor; /* its `claim` may be NULL */
    VendorSecret secret;
    const char *session_id; /* NULL if there is none; `initialize` sets it */
    int64_t *changes;       /* counts the server's notices that its tools have changed */
    McpAttempt last;
    bool call_sent;  /* some of a tools/call may have arrived */
    bool call_begun; /* the server has taken up a tools/call, whatever it says to a later round of it */
    int64_t requests;
    int64_t reply_bytes;
    int64_t progress_lines;
    int64_t progress_at;
} McpLink;

/* An McpPeer's `exchange`, for a link. Its replies stay counted in the claim. */
MUST_USE Result mcp_http_exchange(void *link, Arena *arena, const McpOutgoing *outgoing, McpIncoming *reply);
/* An McpPeer's `work`. */
void mcp_http_work(void *link, size_t size, TaskFunction *function, void *job);
/* Reads the stream of an old server's unprompted messages until it ends, and calls `opened` once it is there.
 */
MUST_USE Result mcp_http_listen(McpLink *link, const char *revision, void (*opened)(void *), void *context);
MUST_USE Result mcp_http_end_session(McpLink *link, const char *revision);
