/* The worker: a sandbox host's face to the gateways. It carries grants to the supervisor and signed reports
 * back. It holds no secret but its own certificate's key, decides nothing, and cannot start a program. */
#pragma once

#include "lib/net/client.h"
#include "lib/wire/dispatch.h"

typedef struct {
    Texts gateway_urls;
    const char *certificate_file;
    const char *key_source;
    const char *ca_file;
    const char *supervisor_socket;
    const char *state_directory;
    int64_t drain_ms;
    int64_t session_grace_ms;
} WorkerOptions;

typedef struct {
    WorkerOptions options;
    Arena *arena;
    Loop *loop;
    const char *instance;
    bool stopping;
    Signal changed; /* its status, its lines or its jobs */
    Signal stopped; /* its loop has */

    Arena *identity_arena;
    TlsFiles tls;
    int64_t renew_at;

    Map *lines;           /* gateway id -> GatewayLine */
    HttpClient *anywhere; /* for calls that any gateway may answer */
    size_t next_url;
    Arena *gateways_arena;
    Texts gateways; /* ids of those alive, as last heard */
    Signal lines_changed;

    Arena *supervisor_arena;
    SupervisorHello *supervisor; /* NULL while it cannot be reached */
    Map *runs;                   /* see supervisor.c */

    Map *jobs; /* grant hash -> WorkerJob */
    Signal job_ended;
    Map *sessions;    /* the opening grant's hash -> FollowedSession */
    Map *agents;      /* the name of an attachment -> WorkerAgent */
    int64_t heard_at; /* monotonic: when the last heartbeat that a gateway answered was sent */
} Worker;

/* The whole of capgate-worker; returns its exit code. */
int worker_main(int argc, char **argv);
WorkerStatus worker_status(const Worker *worker);
