/* Following `capgate apply`. A run's manifest is fixed, so the server moves to a new run that has the last
 * one's files: by rolling over if the new manifest is within its seal, and else by handing over to a new
 * build (runner/successor.h).
 *
 * - From when a change is seen, no call begins under the old manifest. Calls that have begun end first, also
 *   those that wait for a person.
 * - Whatever can be checked is checked before the old run is touched. If that fails, the old run goes on, and
 *   both the person and the agent are told why.
 * - A manifest that was only renewed moves nothing.
 *
 * reload_admit() and reload_settle() yield. A zeroed Reload admits every call. */
#pragma once

#include "runner/run.h"
#include "runner/successor.h"

typedef struct McpServer McpServer;

typedef struct {
    Successor *successor;
    bool holding; /* calls that have not begun wait */
    bool closed;  /* they never will in this process: it stops, or hands over */
    size_t begun; /* calls under way */
    Signal changed;
    int64_t tools_version; /* goes up whenever the list of tools changes */
    Hash tools;            /* of that list, */
    Hash tools_manifest;   /* which was made under this */
    Hash build_mark;
    bool look_now;
    bool stopping;
    struct {
        Hash what; /* the manifest and the build */
        Result why;
        int64_t retry_at;
    } refused;
    Result news; /* a sentence for the agent's next result, if it has a reason */
} Reload;

/* `handover` is the last build's, or NULL. It watches as one of the server's tasks, until stopped. */
void reload_start(McpServer *server, const Json *handover);
void reload_stop(McpServer *server);
void reload_save(const McpServer *server, Json *handover);

/* Whether a call made now might be served under another manifest than the present run's. */
bool reload_is_due(McpServer *server);
/* Waits until a call may begin, or is cancelled. False if it must not; otherwise reload_release() follows. */
bool reload_admit(McpServer *server, const bool *cancelled);
void reload_release(McpServer *server);
/* Waits for a move that no call holds up, so that a listing just after an apply is the new one. */
void reload_settle(McpServer *server);
void reload_take_notes(McpServer *server, HeldRun *run, Arena *arena, Texts *notes);
/* The notification for a subscription with this id, or without one under the revisions with a handshake. */
Json *reload_notification(Arena *arena, const Json *subscription);
