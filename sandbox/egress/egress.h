/* The egress process: the only thing at the far end of one op's link, and the only one that parses what a
 * sandbox sends there. It is unprivileged, holds no key, and dies with the op or session.
 *
 * - A name is resolved only after the manifest and the gateway have allowed it, and each address is
 *   checked.
 * - Open connections are decided again every second, and before any byte of a call's reply is released.
 * - No byte goes out on a connection whose verdict has become a refusal.
 *
 * Each connection has a task. Whatever asks the gateway or moves bytes yields. */
#pragma once

#include "lib/base/map.h"
#include "lib/net/address.h"
#include "lib/wire/frame.h"
#include "lib/wire/link.h"
#include "lib/wire/url.h"
#include "sandbox/egress/request_reader.h"

typedef struct {
    Semaphore all, large;
} CallPlaces;

typedef struct {
    Arena *arena;
    Loop *loop;
    EgressSetup setup;
    LIST(AddressRange) ranges;
    LIST(int) listeners;
    Semaphore connections;
    CallPlaces calls;
    CallPlaces mcp_calls;   /* apart, since an event stream or a slow tool may keep one for hours */
    CallPlaces model_calls; /* apart, since an agent's other calls keep theirs throughout a pause */
    Semaphore asks;
    Semaphore worker; /* one frame at a time on EGRESS_WORKER_FD */
    Map *upstreams;   /* each Connection that leads out, or has asked to */
    size_t refusals;  /* since the op or step began */
    Hash step;        /* the grant of a session's running step; absent otherwise */
} Egress;

/* One connection from the sandbox. */
typedef struct {
    Egress *egress;
    Arena *arena;
    int client;
    int loopback_port; /* where it connected inside the sandbox; 0 if it came to the proxy */
    Hash step;         /* that ran when it was accepted; no later one lends it an approval */
    RequestReader *reader;
    Destination destination; /* these three once it asks for a host */
    int upstream;
    Result verdict; /* ok until a review refuses it */
} Connection;

int egress_main(int argument_count);

/* confine.c: no privileges, no programs, no other process. */
MUST_USE Result egress_confine(void);
/* After that, leaves it only the resolver's files as they are now: one that is replaced later is out of
 * reach. */
MUST_USE Result egress_restrict_files(void);

/* asks.c */

/* Sends an ask to the worker, and gives the socket for its answers. A session asks as `step` only if that
 * is still running. */
MUST_USE Result ask_send(Egress *egress, Hash step, const Frame *ask, int *socket);
/* The next answer that says something; LINK_FAILED is a failure. If `client` is not -1, its hanging up is
 * too. */
MUST_USE Result ask_answer(Egress *egress, Arena *arena, int socket, int client, Frame *answer);
/* Has the gateway decide and record each destination. `decided` has as many as were asked about. */
MUST_USE Result ask_destinations(Egress *egress, Hash step, Arena *arena, const Destinations *asked,
                                 Destinations *decided);
/* Adds an entry to the op's violations. */
void note_refusal(Egress *egress, const char *name, Result refusal);

/* calls.c: a request to the base URL. A failure is returned only while it can still be the reply. */
MUST_USE Result serve_call(Connection *connection, const RequestHead *head, const char *target);

/* upstream.c */

/* Connects to the URL's host, if every check lets it. */
MUST_USE Result upstream_open(Connection *connection, const Url *url);
void upstream_close(Connection *connection);
/* Refuses a destination on this process's own authority, and has that recorded. Returns `refusal`. */
MUST_USE Result upstream_refuse(Connection *connection, Result refusal);
/* Has every upstream decided again, but for those to `except` (may be NULL), and shuts those that are
 * refused. Without an answer, `strict` shuts all. */
void upstreams_review(Egress *egress, const Destination *except, bool strict);
bool host_is_literal(const char *host);
/* address_not_allowed unless a host may be reached at this address. `literal`: the host was written as one.
 */
MUST_USE Result address_admit(const Egress *egress, Address address, bool literal);

/* relay.c */

/* Copies both ways until both have ended, starting with what the sandbox has sent already. */
void relay_tunnel(Connection *connection);
/* Forwards one plain HTTP request, and its reply. */
void relay_request(Connection *connection, const RequestHead *head, const char *authority,
                   const char *target);
/* A piece of a body as it is sent, held in `out`. An empty one ends the body. */
Bytes body_piece(Buffer *out, Bytes piece, bool chunked);
/* Ends the reply, and reads until the sandbox closes, since closing on unread bytes would cut the reply. */
void client_finish(Connection *connection);

/* proxy.c: a task for each connection, which owns its arena. */
void serve_connection(void *connection);
