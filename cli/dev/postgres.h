/* A private PostgreSQL, made from the system's programs, that listens on loopback and asks for passwords. */
#pragma once

#include "cli/dev/daemon.h"
#include "lib/base/secret.h"

typedef struct {
    const char *folder; /* holds data/ */
    int64_t port;
    const Secret *password; /* the superuser's, in characters that a URL may hold */
    Texts settings;         /* "name=value" */
} PostgresPlan;

/* Makes the cluster if there is none, and completes `daemon`, whose log_path must be set. No earlier server
 * may still be running in the folder. */
MUST_USE Result postgres_prepare(Loop *loop, Arena *arena, const PostgresPlan *plan, Daemon *daemon);
/* Until it takes connections, which after a crash follows recovery. */
MUST_USE Result postgres_await(Loop *loop, const PostgresPlan *plan, Daemon *daemon);
/* `password` may be NULL. */
const char *postgres_url(Arena *arena, int64_t port, const char *user, const Secret *password,
                         const char *database);
