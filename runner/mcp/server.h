/* The MCP server's state, and an exchange: one message from a client with the way back to it.
 * The transports make exchanges; protocol.c answers them. Answering and serving yield. */
#pragma once

#include "lib/base/map.h"
#include "runner/job.h"
#include "runner/mcp/parts.h"
#include "runner/mcp/reload.h"
#include "runner/mcp/tool_index.h"
#include "runner/workdir/workdir.h"

#define MCP_REVISION "2026-07-28"         /* no handshake: each request names it */
#define MCP_SESSION_REVISION "2025-11-25" /* opens with `initialize` */
#define MCP_SUBSCRIPTION_KEY "io.modelcontextprotocol/subscriptionId"
#define MCP_WAIT_TOOL "op_wait"
#define MCP_MESSAGE_MAX (JSON_BODY_MAX + (size_t)MIB) /* the largest op, and the words around it */

struct McpServer {
    RunnerJob *job;
    Loop *loop;
    const RunnerOptions *options;
    Workdir *workdir; /* NULL without --workdir */
    Map *exchanges;   /* those that can be cancelled, by scope and request id */
    Map *calls;       /* those whose result nobody has been given yet, by op id */
    TaskGroup tasks;
    bool client_left;
    Arena *catalog_arena;
    Json *catalog;
    const ToolIndex *unlisted; /* NULL if the catalog lists every tool */
    Hash catalog_manifest;
    KeptParts parts;
    uint64_t calls_started;
    Signal turns; /* a call has ended or been cancelled */
    Reload reload;
    const char *own_session; /* the one in which the client itself runs, if any: no call may name it */
    /* Optional, for a client that has a copy of the workspace of its own: exchanges the two's changes. */
    Result (*share_files)(void *context);
    void *share_context;
};

typedef enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
} RpcCode;

typedef struct McpExchange McpExchange;
struct McpExchange {
    McpServer *server;
    Arena *arena;
    /* Set by the transport. */
    const char *scope;          /* whose request ids these are; NULL if no notification can cancel it */
    const HttpHeaders *headers; /* NULL on stdio */
    void (*notify)(McpExchange *exchange, const Json *notification); /* NULL if the client takes none */
    bool (*abandoned)(McpExchange *exchange); /* optional: whether the client's leaving has cancelled it */
    void *transport;
    bool (*unreachable)(McpExchange *exchange); /* whether an answer would now reach nobody */
    bool can_defer;                             /* a call can be left for the next build to answer */
    /* Set by mcp_answer(). */
    const Json *id;
    const char *method;
    const Json *params;
    bool stateless; /* under MCP_REVISION */
    bool cancelled;
    bool deferred;   /* the next build is to answer it */
    bool subscribed; /* its client is to hear when the tools change */
    Signal woken;
    int http_status;
};

/* The response, or NULL where none is due: for a notification, a response, a subscription, or a request that
 * was cancelled or deferred. */
Json *mcp_answer(McpExchange *exchange, Bytes message);
Json *rpc_error(McpExchange *exchange, RpcCode code, const char *message);

/* The flags for --workdir and for answers, which every mode with an MCP server has. */
MUST_USE Result mcp_options_check(const RunnerOptions *options);

/* A transport goes on from `inherited`, which may be NULL, and leaves in `handover` what a next build needs.
 */
MUST_USE Result mcp_serve_stdio(McpServer *server, const Json *inherited, Json *handover);

typedef struct McpListener McpListener;
/* Checks the flags and reads the token, before any run is claimed. Lives as long as the arena. */
MUST_USE Result mcp_listener_prepare(Arena *arena, const RunnerOptions *options, const Json *inherited,
                                     McpListener **listener);
MUST_USE Result mcp_serve_http(McpServer *server, McpListener *listener, const Json *inherited,
                               Json *handover);
