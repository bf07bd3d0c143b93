/* A local MCP server: a program that a tool's definition names, kept in a session of its own for one run.
 *
 * The op is a tool_call. Its sandbox is sent an exec_argv of the server's command, whose stdin is a
 * ServerCall, under a grant whose session has the server's reach. The shell speaks the protocol, and answers
 * with a ServerAnswer. Pure. */
#pragma once

#include "lib/wire/op.h"

/* An op's sessionId cannot have the tilde, so no step that an agent sends can name a server's session. */
#define SERVER_SESSION_PREFIX "mcp~"
#define SERVER_MESSAGE_MAX ((size_t)(32 * MIB))
/* A grant's inline limit: above the progress of one call, and such that the supervisor takes any answer. */
#define SERVER_OUTPUT_MAX (5 * MIB)
#define SERVER_PROGRESS_MAX MIB

/* The folders are in the one spelling and sorted, and within one list none lies in another. */
typedef struct ServerReach {
    const char *name;
    Texts shown;    /* all that it has of the workspace */
    Texts writable; /* each lies in one of those */
    Texts profiles;
} ServerReach;
extern const Shape server_reach_shape;

typedef struct LocalServer {
    ServerReach reach;
    const char *session_id; /* two definitions share it only if they agree on all of this */
    NetworkMode network;
    Texts command;
    Texts helpers;
    Texts runtime_paths;
    TextPairs env;
    Texts domains;
} LocalServer;

/* Whether the path is one of the folders, or lies beneath one. */
bool folders_hold(Texts folders, const char *path);
/* Those of its writable folders that programs may write in a run of this mode. */
Texts server_writable(Arena *arena, const ServerReach *reach, SandboxMode mode);
/* The op as a step of the server's session. */
const Op *op_on_server(Arena *arena, const Op *op, const LocalServer *server);

typedef struct {
    const char *tool; /* NULL to have the server's list of tools */
    Hash pinned;
    Json *arguments;
} ServerCall;
extern const Shape server_call_shape;

typedef struct {
    bool sent;      /* the call may have reached the server */
    bool answered;  /* and the server ended it, with a result or an error */
    int64_t code;   /* of that error */
    bool restarted; /* an earlier process of the server has ended */
    bool ended;     /* and so has this one */
    Bytes result;   /* JSON, which nothing has checked; absent if there is none */
} ServerAnswer;

Bytes server_answer_write(Arena *arena, const ServerAnswer *answer);
/* The result points into `text`. */
MUST_USE Result server_answer_read(Arena *arena, Bytes text, ServerAnswer *answer);
