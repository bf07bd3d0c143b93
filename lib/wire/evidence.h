/* Evidence: how one op was confined, as the supervisor observed it from outside the sandbox. */
#pragma once

#include "lib/wire/manifest.h"

typedef enum { BACKEND_UNSET, BACKEND_DEV, BACKEND_PRODUCTION } SandboxBackend;
extern const char *const sandbox_backend_names[]; /* linux-bwrap-dev, linux-bwrap-supervisor */

typedef enum {
    ENFORCED_NONE,
    ENFORCED_RLIMIT,
    ENFORCED_CGROUP_V1,
    ENFORCED_CGROUP_V2,
    ENFORCED_TMPFS,
    ENFORCED_PROJECT_QUOTA,
    ENFORCED_SUPERVISOR,
} Enforcement;
extern const char *const enforcement_names[];

typedef struct {
    Enforcement pids, memory, cpu, io, workspace, stdio;
} Enforcements;

typedef struct {
    Limits manifest; /* written in place, beside the two below */
    int64_t stdio_max_bytes;
    Enforcements enforced_by;
} EvidenceLimits;

typedef enum {
    NAMESPACE_USER,
    NAMESPACE_MOUNT,
    NAMESPACE_PID,
    NAMESPACE_IPC,
    NAMESPACE_UTS,
    NAMESPACE_NET,
    NAMESPACE_CGROUP,
    NAMESPACE_COUNT,
} Namespace;
extern const char *const namespace_names[];

typedef enum { SECCOMP_ABSENT, SECCOMP_LOGS, SECCOMP_ENFORCES } SeccompState;

/* Read from the live process before the op was released. */
typedef struct {
    uint32_t namespaces;      /* bits: those that it does not share with the supervisor */
    const char *capabilities; /* every capability set, or-ed together, in hex */
    bool no_new_privileges;
    SeccompState seccomp;
    int64_t host_uid;
    bool uid_distinct; /* no other sandbox had that uid meanwhile */
    bool root_read_only;
    const char *cgroup; /* its group's name; NULL where the host gives none */
} Observed;
#define NO_CAPABILITIES "0000000000000000"

typedef struct {
    bool enforced;
    int64_t abi;
} LandlockState;

typedef struct {
    bool process_tree_reaped;
    bool cgroup_killed; /* only says whether the group had to be killed */
    bool cgroup_removed;
    bool workspace_torn_down;
    bool quota_released;
} Cleanup;

typedef struct {
    SandboxBackend backend;
    const char *supervisor_version;
    const char *supervisor_build;
    const char *bwrap_version;
    const char *bwrap_path;
    Hash shell_hash;
    Hash operation_manifest_hash;
    Hash profile_hash;
    Hash seccomp_hash;
    Hash image;           /* absent when the root is the host's libraries */
    Hash executable_hash; /* absent when no program was started */
    EvidenceLimits limits;
    Observed observed;
    LandlockState landlock;
    int64_t exit_code; /* 128 + the signal for a program that was killed */
    int64_t duration_ms;
    int64_t stdout_bytes;
    int64_t stderr_bytes;
    const char *denial_reason; /* NULL when the op was carried out */
    Cleanup cleanup;
    bool session_open; /* a session's sandbox lives on, so its cleanup is still to come */
} Evidence;

extern const Shape evidence_shape;
/* As evidence is shown: image, executableHash and denialReason are null rather than left out. */
Json *evidence_json(Arena *arena, const Evidence *evidence);

/* Whether nothing of the sandbox remains. */
bool cleanup_complete(Cleanup cleanup);
/* evidence_invalid, naming the first way in which these fall short of any sandbox. */
MUST_USE Result observed_check(const Observed *observed);
