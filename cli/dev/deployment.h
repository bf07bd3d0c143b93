/* A development deployment's directory, and the daemons that one `capgate dev` command runs in it. One
 * command holds a folder at a time, and no daemon outlives it. Whatever waits for a daemon or the database
 * yields. */
#pragma once

#include "cli/command.h"
#include "cli/dev/daemon.h"

#define DEV_ORG "demo"
#define FIRST_WORKER "worker"

typedef struct {
    const char *config;
    const char *name; /* of a further gateway or worker */
    const char *environment;
    Texts gateway_flags, worker_flags, supervisor_flags, postgres_settings;
    int64_t keep_ms; /* for prune */
} DevOptions;

typedef struct {
    int64_t people, machine, database;
} Ports;

/* In the order of starting; they stop in the opposite one. */
typedef enum { DATABASE, GATEWAY, SUPERVISOR, WORKER, DAEMON_COUNT } DaemonKind;

typedef struct {
    Cli *cli;
    const DevOptions *options;
    const char *name;   /* of this gateway or worker, when it is a further one */
    const char *folder; /* for its locks, logs, pids and ports: the deployment's directory, or one inside */
    int own_lock, daemons_lock;
    Ports ports;
    Daemon daemons[DAEMON_COUNT]; /* those without argv are not ours to run */
} Deployment;

/* Refuses a folder that another `capgate dev` is using, and waits for daemons that a killed one left. */
MUST_USE Result deployment_lock(Deployment *deployment);
/* Stops the daemons and lets go of the folder. */
void deployment_close(Deployment *deployment);

/* The ports that the folder's last start used; zeroes if there was none. */
MUST_USE Result deployment_read_ports(Arena *arena, const char *folder, Ports *ports);
/* Keeps each port that is still free. */
MUST_USE Result deployment_choose_ports(Deployment *deployment, bool with_database);
MUST_USE Result deployment_write_context(const Deployment *deployment);
const char *loopback_url(Arena *arena, int64_t port);

/* Fills in what every daemon has; `name` names its log and pid file. */
Daemon *deployment_daemon(Deployment *deployment, DaemonKind kind, const char *name);

/* programs.c: how `capgate dev` starts each of capgate's own daemons. Its settings go in CAPGATE_* variables,
 * so that any flag which the user passes on wins over them. */

MUST_USE Result program_plan_gateway(Deployment *deployment);
/* The worker and its supervisor. Issues the worker's certificate. */
MUST_USE Result program_plan_worker(Deployment *deployment);
MUST_USE Result program_renew_worker(const Deployment *deployment, bool *renewed);

/* records.c: what a development deployment needs in its database before a gateway can serve it. */

/* The schema, the gateway's login, org demo and an admin's token. */
MUST_USE Result records_create(const Deployment *deployment);
/* Replaces the admin's token unless the database knows it and it has a month to live. */
MUST_USE Result records_renew_token(const Deployment *deployment);
MUST_USE Result records_enrol_worker(const Deployment *deployment, const char *name);

/* upkeep.c: waiting for a development deployment's daemons to be ready, and keeping them so. */

/* Until the gateway answers, or one of our daemons ends. */
MUST_USE Result upkeep_await_gateway(Deployment *deployment);
/* Until the gateway has heard from our worker. */
MUST_USE Result upkeep_await_worker(Deployment *deployment);
/* Publishes again, with new dates, each manifest that is past half its life. */
MUST_USE Result upkeep_renew_manifests(const Deployment *deployment);
/* Until the loop stops: starts again any daemon that ends, and renews what is about to expire. */
void upkeep_run(Deployment *deployment);

/* start.c: the three ways to start: a whole deployment, or one more gateway or worker for one that is
 * running. Each returns once it is ready, having said so. The caller closes the deployment, also after a
 * failure. */

MUST_USE Result start_everything(Deployment *deployment);
MUST_USE Result start_further_gateway(Deployment *deployment);
MUST_USE Result start_further_worker(Deployment *deployment);

/* space.c: what fills the directory, and freeing it. */

/* Works on a stopped deployment too, but then cannot tell the database's files from its records. */
MUST_USE Result dev_show_space(Cli *cli);
/* Erases the files of runs that ended at least `keep_ms` ago, and gives their room back to the system. */
MUST_USE Result dev_prune(Cli *cli);
