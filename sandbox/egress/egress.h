/* The egress process: the only thing at the far end of one op's link, and the only one that parses what a
 * sandbox sends there. It is unprivileged, holds no key, asks before each connection, and dies with the op.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/net/address.h"
#include "lib/wire/frame.h"
#include "lib/wire/link.h"
#include "sandbox/egress/incoming.h"

typedef struct {
    Arena *arena;
    Loop *loop;
    EgressSetup setup;
    LIST(AddressRange) ranges;
    Semaphore connections;
    Semaphore calls;
    Semaphore large_calls;
    Semaphore asks;
    Semaphore worker; /* one frame at a time on EGRESS_WORKER_FD */
    Map *passages;    /* each Connection that leads out, or has asked to */
    size_t refusals;
} Egress;

/* One connection from the sandbox. */
typedef struct {
    Egress *egress;
    Arena *arena;
    int client;
    Incoming *incoming;
    Destination destination; /* these three once it asks for a host */
    int upstream;
    Result barred;
} Connection;

int egress_main(int argument_count);

/* confine.c: no privileges, no programs, no other process. */
MUST_USE Result egress_confine(void);
/* After that, leaves it only the resolver's files as they are now: one that is replaced later is out of
 * reach. */
MUST_USE Result egress_restrict_files(void);

/* asks.c */

/* Sends an ask to the worker, and gives the socket for its answers. */
MUST_USE Result ask_send(Egress *egress, const Frame *ask, int *socket);
/* The next answer that says something; LINK_FAILED is a failure. If `client` is not -1, its hanging up is
 * too. */
MUST_USE Result ask_answer(Egress *egress, Arena *arena, int socket, int client, Frame *answer);
/* Has the gateway decide and record the connection's destination. */
MUST_USE Result ask_passage(Connection *connection);
/* Refuses a destination on this process's own authority, and has that recorded. Returns `refusal`. */
MUST_USE Result refuse_passage(Connection *connection, Result refusal);
/* Has every passage decided again, but for those to `except` (may be NULL), and shuts those that are now
 * barred. Without an answer, `strict` shuts all. */
void review_passages(Egress *egress, const Destination *except, bool strict);
/* Adds an entry to the op's violations. */
void note_refusal(Egress *egress, const char *name, Result refusal);

/* calls.c: a request to the base URL. A failure is returned only while it can still be the reply. */
MUST_USE Result serve_call(Connection *connection, const RequestHead *head, const char *target);

/* passage.c */

/* Connects to the destination, if every check lets it. */
MUST_USE Result passage_open(Connection *connection);
void passage_close(Connection *connection);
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
/* Ends the reply, and reads until the sandbox closes, since closing on unread bytes would cut the reply. */
void client_finish(Connection *connection);

/* proxy.c: a task for each connection, which owns its arena. */
void serve_connection(void *connection);
