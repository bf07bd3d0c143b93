/* MCP's Streamable HTTP, apart from what carries its requests: a listener (http.c) or an agent's attachment.
 * Whoever carries a request has decided that its client may call. Only mcp_endpoint_answer() yields. */
#pragma once

#include "runner/mcp/server.h"

#define MCP_PATH "/mcp"

/* Each does for its `carrier` what the function of like name in lib/net/server.h does for a request. */
typedef struct {
    Result (*read_body)(void *carrier, Bytes *body);
    void (*set_header)(void *carrier, const char *name, const char *value);
    void (*reply)(void *carrier, int status, const char *content_type, Bytes body);
    void (*stream_begin)(void *carrier, const char *content_type);
    void (*stream_write)(void *carrier, Bytes piece);
    void (*stream_end)(void *carrier);
    bool (*gone)(void *carrier);
    void (*wake_when_gone)(void *carrier, Signal *signal);
} McpChannel;

typedef struct {
    Arena *arena;
    const char *method;
    HttpHeaders headers;
    const McpChannel *channel;
    void *carrier;
    bool streaming;
} McpRequest;

typedef struct {
    McpServer *server; /* set by its owner, before the first request */
    Map *sessions;     /* to the version of the tools of which each has heard, an int64_t of its own */
    bool ending;
} McpEndpoint;

/* `inherited` is NULL, or what mcp_endpoint_save() left. Lives as long as the arena. */
McpEndpoint mcp_endpoint_new(Arena *arena, const Json *inherited);
void mcp_endpoint_save(const McpEndpoint *endpoint, Json *handover);
/* On failure nothing has been sent, and the carrier replies with the problem. */
MUST_USE Result mcp_endpoint_answer(McpEndpoint *endpoint, McpRequest *request);
/* Ends the streams of notifications. */
void mcp_endpoint_end(McpEndpoint *endpoint);
