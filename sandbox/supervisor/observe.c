#include "sandbox/supervisor/observe.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

static const char *const namespace_links[NAMESPACE_COUNT] = {
    [NAMESPACE_USER] = "ns/user",    [NAMESPACE_MOUNT] = "ns/mnt", [NAMESPACE_PID] = "ns/pid",
    [NAMESPACE_IPC] = "ns/ipc",      [NAMESPACE_UTS] = "ns/uts",   [NAMESPACE_NET] = "ns/net",
    [NAMESPACE_CGROUP] = "ns/cgroup"};
static const char *const capability_sets[] = {
    "\nCapInh:", "\nCapPrm:", "\nCapEff:", "\nCapBnd:", "\nCapAmb:"};

static Result status_number(Bytes status, const char *label, int base, uint64_t *number) {
    const char *line = strstr(status.data, label);
    if (!line)
        return fail(REASON_SANDBOX_UNAVAILABLE, "/proc does not show %s", label + 1);
    *number = strtoull(line + strlen(label), NULL, base);
    return ok();
}

static Result observe_namespaces(int process, int self, Observed *observed) {
    for (unsigned kind = 0; kind < NAMESPACE_COUNT; kind++) {
        struct stat theirs, ours;
        if (fstatat(process, namespace_links[kind], &theirs, 0) < 0 ||
            fstatat(self, namespace_links[kind], &ours, 0) < 0)
            return fail_errno("reading the %s namespace", namespace_names[kind]);
        if (theirs.st_ino != ours.st_ino)
            observed->namespaces |= 1u << kind;
    }
    return ok();
}

static Result observe_status(Arena *arena, int process, int self, Observed *observed) {
    AUTO_ARENA Arena *scratch = arena_new();
    Bytes status, own_status;
    TRY(file_read_at(scratch, process, "status", MIB, &status));
    TRY(file_read_at(scratch, self, "status", MIB, &own_status));
    uint64_t capabilities = 0, set = 0, locked = 0, mode = 0, filters = 0, own_filters = 0, uid = 0;
    for (size_t i = 0; i < COUNT(capability_sets); i++) {
        TRY(status_number(status, capability_sets[i], 16, &set));
        capabilities |= set;
    }
    TRY(status_number(status, "\nNoNewPrivs:", 10, &locked));
    TRY(status_number(status, "\nSeccomp:", 10, &mode));
    TRY(status_number(status, "\nSeccomp_filters:", 10, &filters));
    TRY(status_number(own_status, "\nSeccomp_filters:", 10, &own_filters));
    TRY(status_number(status, "\nUid:", 10, &uid));
    observed->capabilities = text_format(arena, "%016llx", (unsigned long long)capabilities);
    observed->no_new_privileges = locked == 1;
    observed->seccomp =
        mode == SECCOMP_MODE_FILTER && filters > own_filters ? SECCOMP_ENFORCES : SECCOMP_ABSENT;
    observed->host_uid = (int64_t)uid;
    return ok();
}

Result observe_process(Arena *arena, pid_t pid, const char *cgroup, Observed *observed) {
    *observed = (Observed){0};
    AUTO_CLOSE int process = open(text_format(arena, "/proc/%d", pid), O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int self = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    TRY(observe_namespaces(process, self, observed));
    TRY(observe_status(arena, process, self, observed));
    AUTO_CLOSE int root = openat(process, "root", O_PATH | O_CLOEXEC);
    struct statvfs mount;
    if (root < 0 || fstatvfs(root, &mount) < 0)
        return fail_errno("reading the root");
    observed->root_read_only = mount.f_flag & ST_RDONLY;
    Bytes groups;
    TRY(file_read_at(arena, process, "cgroup", MIB, &groups));
    if (cgroup && bytes_contains(groups, bytes_of(text_format(arena, "/%s\n", cgroup))))
        observed->cgroup = cgroup;
    return ok();
}
