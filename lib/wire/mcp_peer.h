/* The client's side of MCP, whatever carries it: 2026-07-28, and the revisions that open with `initialize`.
 *
 * - The client declares no capability, so a server may ask it for nothing but a ping.
 * - A tool's result stays text, and never becomes a tree here.
 * - A call is sent again only when the server has answered it with a request to do so.
 *
 * It does no I/O of its own: what takes an McpPeer waits only inside the transport's `exchange` and
 * `work`. */
#pragma once

#include "lib/wire/shape.h"

#define MCP_REVISION "2026-07-28"         /* no handshake: each request names it */
#define MCP_SESSION_REVISION "2025-11-25" /* opens with `initialize` */

#define MCP_LIST_BYTES_MAX ((size_t)(16 * MIB)) /* of all pages together */
enum { MCP_LIST_VALUES_MAX = 500000 };
enum { MCP_LIST_PAGES_MAX = 1000, MCP_LIST_TOOLS_MAX = 10000, MCP_CALL_ROUNDS_MAX = 16 };

/* Messages from a server: mcp_incoming.c. */

/* Reads an object as servers write it (see JsonReader's `lenient`), and gives the text of each named member,
 * or of the last of that name; absent if it has none. False if the text is not an object. */
bool mcp_members(Bytes object, Texts names, Bytes *members);
/* What a string's JSON stands for, or the first `most` bytes of that; absent for any other value. */
Bytes mcp_string(Arena *arena, Bytes json, size_t most);

typedef enum {
    INCOMING_IGNORED,      /* any other notification */
    INCOMING_RESULT,       /* `id` and `result` */
    INCOMING_ERROR,        /* `id`, `code`, `text` and `data` */
    INCOMING_PROGRESS,     /* `id` of the call, and `text`: a line such as "3/10 Copying\n" */
    INCOMING_LIST_CHANGED, /* the tools must be listed again before the next call */
    INCOMING_REQUEST,      /* `answer` must be sent back */
} McpIncomingKind;

typedef struct {
    McpIncomingKind kind;
    int64_t id;                                       /* 0 if it has none that we could have chosen */
    Bytes result;                                     /* an object's JSON, within the text that was read */
    Bytes result_type, input_requests, request_state; /* the JSON of those members of it */
    int64_t code;
    const char *text; /* the server's own words, cut short, and not yet scrubbed */
    Bytes data;
    Bytes answer; /* one line of JSON, with no line break */
} McpIncoming;

/* invalid_reply if it is no JSON-RPC message, in words that quote nothing of it. */
MUST_USE Result mcp_incoming_read(Arena *arena, Bytes text, McpIncoming *incoming);
/* Whether it is the reply to that request. An error without an id is, since only one request is ever open. */
bool mcp_incoming_answers(const McpIncoming *incoming, int64_t id);

/* A conversation: mcp_peer.c. */

typedef enum { OUTGOING_PROBE, OUTGOING_SETUP, OUTGOING_CALL } McpPurpose;

typedef struct {
    McpPurpose purpose; /* only a call can have an effect */
    const char *method;
    const char *revision; /* NULL for `initialize` */
    int64_t id;           /* 0 for a notification */
    Bytes text;           /* one line of JSON, with no line break */
} McpOutgoing;

typedef struct {
    /* Sends the message. For a request, it then reads until mcp_incoming_answers(), and meanwhile deals with
     * the other kinds of message. What `reply` points to must last as long as the arena. An old server may
     * meet a probe with silence or an HTTP error: the transport then succeeds, and leaves `reply` zeroed. */
    Result (*exchange)(void *context, Arena *arena, const McpOutgoing *outgoing, McpIncoming *reply);
    void *context;
    const char *revision; /* a constant; NULL until mcp_peer_open() */
    int64_t last_id;
    bool announces_changes; /* an old server has promised INCOMING_LIST_CHANGED */
    /* May be NULL. Runs pure work on `size` bytes, which uses the arena, where it holds up nothing else. */
    void (*work)(void *context, size_t size, void (*function)(void *), void *job);
} McpPeer;

/* Finds the revision, and for an old one shakes hands. With `revision` set to an old one, it does not probe.
 * Failures here and below: the transport's; invalid_reply; too_large; and vendor_error for the server's own
 * error, whose words are in the message, so that it needs scrubbing. */
MUST_USE Result mcp_peer_open(Arena *arena, McpPeer *peer);
bool mcp_peer_is_stateless(const McpPeer *peer);

typedef struct {
    const char *name;
    Json *listed; /* as the server gave it */
    Hash pin;
    const char *flaw; /* why it cannot be called, as a constant phrase; NULL if it can */
} McpListedTool;

typedef struct {
    LIST(McpListedTool) tools; /* a name that is listed with two definitions has a flaw */
    int64_t ttl_ms;            /* the shortest of any page; -1 if the server does not say */
} McpToolList;

MUST_USE Result mcp_peer_list(Arena *arena, McpPeer *peer, McpToolList *list);
/* Of its title, description, input and output schemas, and annotations. */
Hash mcp_pin(const Json *listed);
/* tool_changed, naming the cause, unless the list has that tool with that pin and no flaw. */
MUST_USE Result mcp_check_pin(const McpToolList *list, const char *name, Hash pinned);

/* `arguments` is an object, and may be JSON_ENCODED. Progress is asked for under the request's id.
 * *answered says whether the server ended the call with a reply, even one that is a failure. If it did not,
 * and the transport sent a call, the outcome is not known. */
MUST_USE Result mcp_peer_call(Arena *arena, McpPeer *peer, const char *name, const Json *arguments,
                              Bytes *result, bool *answered);
/* The notification that gives up a request. */
McpOutgoing mcp_cancellation(Arena *arena, const McpPeer *peer, int64_t id);

/* The headers of 2026-07-28 over HTTP: mcp_headers.c. */

/* Why the schema's x-mcp-header annotations are not legal; NULL if they are. */
const char *mcp_headers_flaw(const Json *input_schema);
/* Mcp-Name, and an Mcp-Param-* for each annotated argument that has a value. The schema has no flaw. */
TextPairs mcp_call_headers(Arena *arena, const char *name, const Json *input_schema, const Json *arguments);
