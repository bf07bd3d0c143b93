#include "lib/wire/evidence.h"

const char *const sandbox_backend_names[] = {"", "linux-bwrap-dev", "linux-bwrap-supervisor", NULL};
const char *const enforcement_names[] = {"none",  "rlimit",        "cgroup-v1",  "cgroup-v2",
                                         "tmpfs", "project-quota", "supervisor", NULL};
const char *const namespace_names[] = {"user", "mount", "pid", "ipc", "uts", "net", "cgroup", NULL};
static const char *const seccomp_names[] = {"absent", "log", "enforce", NULL};

static const Shape enforcements_shape =
    SHAPE(Enforcements, {ENUM_FIELD("pids", Enforcements, pids, enforcement_names), .required = true},
          {ENUM_FIELD("memory", Enforcements, memory, enforcement_names), .required = true},
          {ENUM_FIELD("cpu", Enforcements, cpu, enforcement_names), .required = true},
          {ENUM_FIELD("io", Enforcements, io, enforcement_names), .required = true},
          {ENUM_FIELD("workspace", Enforcements, workspace, enforcement_names), .required = true},
          {ENUM_FIELD("stdio", Enforcements, stdio, enforcement_names), .required = true});

/* Unlike a manifest's limits, these have no defaults: evidence states each one. */
#define LIMIT_FIELD(name, member) INT_FIELD(name, EvidenceLimits, manifest.member), .required = true
static const Field limits_fields[] = {
    {LIMIT_FIELD("pidsMax", pids_max)},
    {LIMIT_FIELD("memoryMaxBytes", memory_max_bytes)},
    {JSON_FIELD("cpuMax", EvidenceLimits, manifest.cpu_max), .required = true},
    {LIMIT_FIELD("ioMax", io_max)},
    {LIMIT_FIELD("workspaceOutputMaxBytes", workspace_output_max_bytes)},
    {LIMIT_FIELD("workspaceLogsMaxBytes", workspace_logs_max_bytes)},
    {LIMIT_FIELD("workspaceTmpMaxBytes", workspace_tmp_max_bytes)},
    {LIMIT_FIELD("workspaceFilesMax", workspace_files_max)},
    {INT_FIELD("stdioMaxBytes", EvidenceLimits, stdio_max_bytes), .required = true},
    {OBJECT_FIELD("enforcedBy", EvidenceLimits, enforced_by, &enforcements_shape), .required = true},
    {0},
};
static const Shape evidence_limits_shape = {.size = sizeof(EvidenceLimits), .fields = limits_fields};

static const Shape observed_shape =
    SHAPE(Observed, {ENUM_SET_FIELD("namespaces", Observed, namespaces, namespace_names), .required = true},
          {TEXT_FIELD("capabilities", Observed, capabilities), .required = true},
          {BOOL_FIELD("noNewPrivs", Observed, no_new_privileges), .required = true},
          {ENUM_FIELD("seccomp", Observed, seccomp, seccomp_names), .required = true},
          {INT_FIELD("hostUid", Observed, host_uid), .required = true},
          {BOOL_FIELD("uidDistinct", Observed, uid_distinct), .required = true},
          {BOOL_FIELD("rootReadOnly", Observed, root_read_only), .required = true},
          {TEXT_FIELD("cgroup", Observed, cgroup)});

static const Shape landlock_shape =
    SHAPE(LandlockState, {BOOL_FIELD("enforced", LandlockState, enforced), .required = true},
          {INT_FIELD("abi", LandlockState, abi), .required = true});

static const Shape cleanup_shape =
    SHAPE(Cleanup, {BOOL_FIELD("processTreeReaped", Cleanup, process_tree_reaped), .required = true},
          {BOOL_FIELD("cgroupKilled", Cleanup, cgroup_killed), .required = true},
          {BOOL_FIELD("cgroupRemoved", Cleanup, cgroup_removed), .required = true},
          {BOOL_FIELD("workspaceTornDown", Cleanup, workspace_torn_down), .required = true},
          {BOOL_FIELD("quotaReleased", Cleanup, quota_released), .required = true});

static const Field evidence_fields[] = {
    {ENUM_FIELD("sandboxBackend", Evidence, backend, sandbox_backend_names), .required = true},
    {TEXT_FIELD("supervisorVersion", Evidence, supervisor_version), .required = true, .min = 1},
    {TEXT_FIELD("supervisorBuild", Evidence, supervisor_build), .required = true, .min = 1},
    {TEXT_FIELD("bwrapVersion", Evidence, bwrap_version), .required = true, .min = 1},
    {TEXT_FIELD("bwrapPath", Evidence, bwrap_path), .required = true, .min = 1},
    {HASH_FIELD("capabilityShellHash", Evidence, shell_hash), .required = true},
    {HASH_FIELD("operationManifestHash", Evidence, operation_manifest_hash), .required = true},
    {HASH_FIELD("profileHash", Evidence, profile_hash), .required = true},
    {HASH_FIELD("seccompHash", Evidence, seccomp_hash), .required = true},
    {HASH_FIELD("image", Evidence, image)},
    {HASH_FIELD("executableHash", Evidence, executable_hash)},
    {OBJECT_FIELD("limits", Evidence, limits, &evidence_limits_shape), .required = true},
    {OBJECT_FIELD("observed", Evidence, observed, &observed_shape), .required = true},
    {OBJECT_FIELD("landlock", Evidence, landlock, &landlock_shape), .required = true},
    {INT_FIELD("exitCode", Evidence, exit_code), .required = true, .max = 255},
    {INT_FIELD("durationMs", Evidence, duration_ms), .required = true},
    {INT_FIELD("stdoutBytes", Evidence, stdout_bytes), .required = true},
    {INT_FIELD("stderrBytes", Evidence, stderr_bytes), .required = true},
    {TEXT_FIELD("denialReason", Evidence, denial_reason)},
    {OBJECT_FIELD("cleanup", Evidence, cleanup, &cleanup_shape), .required = true},
    {BOOL_FIELD("sessionOpen", Evidence, session_open)},
    {0},
};
const Shape evidence_shape = {.size = sizeof(Evidence), .fields = evidence_fields};

Json *evidence_json(Arena *arena, const Evidence *evidence) {
    Json *shown = shape_encode(arena, &evidence_shape, evidence);
    for (const Field *field = evidence_fields; field->name; field++)
        if (!json_get(shown, field->name) && field->type != FIELD_BOOL)
            json_set(shown, field->name, json_new_null(arena));
    return shown;
}

bool cleanup_complete(Cleanup cleanup) {
    return cleanup.process_tree_reaped && cleanup.cgroup_removed && cleanup.workspace_torn_down &&
           cleanup.quota_released;
}

Result observed_check(const Observed *observed) {
    for (unsigned kind = 0; kind < NAMESPACE_COUNT; kind++)
        if (!(observed->namespaces & (1u << kind)))
            return fail(REASON_EVIDENCE_INVALID, "the sandbox had no %s namespace of its own",
                        namespace_names[kind]);
    if (!text_equal(observed->capabilities, NO_CAPABILITIES))
        return fail(REASON_EVIDENCE_INVALID, "the sandbox held capabilities");
    if (!observed->no_new_privileges)
        return fail(REASON_EVIDENCE_INVALID, "the sandbox could gain privileges");
    if (observed->seccomp == SECCOMP_ABSENT)
        return fail(REASON_EVIDENCE_INVALID, "the sandbox had no seccomp filter");
    if (observed->host_uid == 0)
        return fail(REASON_EVIDENCE_INVALID, "the sandbox ran as the host's root");
    if (!observed->root_read_only)
        return fail(REASON_EVIDENCE_INVALID, "the sandbox's root was writable");
    return ok();
}
