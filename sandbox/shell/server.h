/* The MCP server that a session keeps (lib/wire/server.h). The shell is its client, over its stdin and
 * stdout; its stderr is the session's. The first step that needs it starts it.
 *
 * - No call is sent unless the server's newest list has the tool as it was pinned.
 * - A call is sent once. The answer says whether it was, and whether the server ended it.
 * - A server that breaks the protocol is killed with all that it started. So is one that does not answer
 *   soon after a call has been given up. The step that starts another says so. */
#pragma once

#include "lib/wire/mcp_peer.h"
#include "sandbox/shell/processes.h"

/* Zeroed before the first step. */
typedef struct {
    ShellProcess *process; /* NULL while there is none */
    int output;
    Buffer unread;
    size_t searched; /* so much of that has no line's end */
    McpPeer peer;
    bool open;
    bool lost_one;

    Arena *list_arena; /* NULL while the tools must be listed again */
    McpToolList list;
    int64_t listed_at;
    bool list_changed;
    int64_t subscription; /* the request under which a stateless server tells of changes; 0 if it does not */
} Server;

/* Makes the call that is the stdin of the shell's op. *answer is set, also after a failure, to a file that
 * holds a ServerAnswer. */
MUST_USE Result server_call(Server *server, Processes *processes, int *answer);
