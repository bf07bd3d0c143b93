/* The deployment that the fault run breaks, in network, mount and IPC namespaces of the test's own.
 * Each ~ is a relay that can be cut:
 *
 *   runners, people --- HAProxy ~ two gateways ~ PostgreSQL and its synchronous standby
 *   two workers ~~~~~~~~~~'            `~ the vendor
 */
#pragma once

#include "cli/dev/postgres.h"
#include "tests/support/stack.h"
#include "tests/system/faults/relay.h"

enum { PAIR = 2, VENDOR_PORT = 2000, VENDOR_LINK_PORT = 2001, LEASE_SECONDS = 3, CERTIFICATE_SECONDS = 40 };
enum { WITH_SPARES = 0 }; /* the one worker host that starts sandboxes ahead of time */

typedef struct {
    Daemon daemon;
    Relay *front[PAIR];     /* from HAProxy to each of its listeners */
    Relay *databases[PAIR]; /* to each server */
} GatewayHost;

typedef struct {
    Daemon worker, supervisor;
    const char *disk; /* a small tmpfs with both daemons' state */
    Relay *link;
} WorkerHost;

typedef struct {
    Daemon daemon;
    PostgresPlan plan;
} DatabaseHost;

typedef struct {
    Stack *stack; /* its commands go through HAProxy, and its SQL to the primary */
    GatewayHost gateways[PAIR];
    WorkerHost workers[PAIR];
    DatabaseHost databases[PAIR];
    size_t primary;
    Daemon balancer;
    Relay *vendor_link;
} Cluster;

typedef LIST(Daemon *) Daemons;

/* Skips the test without root or HAProxy. */
Cluster *cluster_start(void);
/* Each daemon must exit cleanly. */
void cluster_stop(Cluster *cluster);
Daemons cluster_daemons(Cluster *cluster);
void cluster_kill(Daemon *daemon);
/* The processes that killed daemons have left running. */
Texts cluster_orphans(Cluster *cluster);

/* In databases.c. The first server takes over the data that `capgate dev` made. */
int database_port(size_t number);
void databases_start(Cluster *cluster);
/* A superuser's, for whichever server is the primary. */
const char *databases_url(const Cluster *cluster);
/* SIGKILL for every one of its processes. */
void database_crash(DatabaseHost *host);
void database_recover(DatabaseHost *host);
/* Once the primary has crashed: promotes the standby, and makes the other a new standby of it. */
void databases_fail_over(Cluster *cluster);
void databases_await_standby(const Cluster *cluster);

Texts children_of(pid_t pid);
