/* What the supervisor has to build sandboxes with, found once at its start by trying each thing. Whatever is
 * missing is a shortfall, and any shortfall bars production ops. Opening and closing yield. */
#pragma once

#include "lib/wire/supervision.h"
#include "sandbox/supervisor/cgroup.h"
#include "sandbox/supervisor/filter.h"
#include "sandbox/supervisor/mount_stage.h"
#include "sandbox/supervisor/options.h"
#include "sandbox/supervisor/users.h"

typedef struct {
    int fd; /* it is started through this, so the file that was hashed is the one that runs */
    const char *path;
    const char *version;
    Hash hash;
} Bwrap;

typedef struct {
    Loop *loop;
    const char *start_id;
    PublicKeys grant_keys;

    const char *state_path;
    int state;  /* locked */
    int work;   /* the keeper's; emptied at each start and stop */
    int images; /* the keeper's */
    uint64_t serial;

    Bwrap bwrap;
    int archive_program;
    int launch_namespace;
    Hash shell_hash;
    Bytes filter;
    Hash filter_hash;
    bool seccomp_logs;
    LandlockState landlock;
    Users users;
    Hierarchy hierarchy;
    bool quotas;
    bool overlays; /* otherwise a writable area's files are copied for each op */

    SandboxBackend backend;
    Shortfalls shortfalls; /* all that bars production ops */
} Host;

/* Enters the supervisor's namespaces and clears what an earlier start left. `loop`, `start_id`, `grant_keys`
 * and `state_path` must be set, and each descriptor -1. Close it even after a failure. */
MUST_USE Result host_open(Arena *arena, const SupervisorOptions *options, Host *host);
void host_close(Host *host);

/* "PREFIX-N", never the same twice. */
const char *host_new_name(Arena *arena, Host *host, const char *prefix);
/* A file on disk with no name. */
MUST_USE Result host_scratch_file(Host *host, int *fd);
