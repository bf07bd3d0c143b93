#include "sandbox/supervisor/cgroup.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CPU_PERIOD_US 100000
#define CPU_QUOTA_MIN_US 1000

static Result set(int folder, const char *file, const char *before, int64_t number) {
    char text[96];
    snprintf(text, sizeof text, "%s%lld", before, (long long)number);
    return file_write_at(folder, file, bytes_of(text));
}

static bool offers(int folder, const char *file) {
    return faccessat(folder, file, F_OK, 0) == 0;
}

static int folder_for(const Cgroup *cgroup, Controller controller) {
    return cgroup->folders[cgroup->hierarchy->unified ? 0 : controller];
}

static Result limit_memory(int folder, bool unified, int64_t bytes) {
    if (unified) {
        TRY(set(folder, "memory.max", "", bytes));
        TRY(set(folder, "memory.oom.group", "", 1));
        return offers(folder, "memory.swap.max") ? set(folder, "memory.swap.max", "", 0) : ok();
    }
    TRY(set(folder, "memory.limit_in_bytes", "", bytes));
    const char *with_swap = "memory.memsw.limit_in_bytes";
    return offers(folder, with_swap) ? set(folder, with_swap, "", bytes)
                                     : set(folder, "memory.swappiness", "", 0);
}

static Result limit_cpu(Arena *arena, int folder, bool unified, int64_t millis) {
    int64_t quota = millis * (CPU_PERIOD_US / 1000);
    quota = quota < CPU_QUOTA_MIN_US ? CPU_QUOTA_MIN_US : quota;
    if (unified)
        return set(folder, "cpu.max", text_format(arena, "%lld ", (long long)quota), CPU_PERIOD_US);
    Result limited = set(folder, "cpu.cfs_quota_us", "", quota);
    return failed(limited) && errno == EINVAL ? ok() : limited; /* a group above is tighter still */
}

static Result limit_io(Arena *arena, int folder, const Hierarchy *hierarchy, int64_t rate) {
    if (hierarchy->unified)
        return set(folder, "io.max",
                   text_format(arena, "%s rbps=%lld wbps=", hierarchy->disk, (long long)rate), rate);
    const char *disk = text_format(arena, "%s ", hierarchy->disk);
    TRY(set(folder, "blkio.throttle.read_bps_device", disk, rate));
    return set(folder, "blkio.throttle.write_bps_device", disk, rate);
}

Result cgroup_make(const Hierarchy *hierarchy, const char *name, const Limits *limits, Cgroup *cgroup) {
    *cgroup = (Cgroup){hierarchy, name, {-1, -1, -1, -1}};
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        if (hierarchy->groups[i] < 0)
            continue;
        if (mkdirat(hierarchy->groups[i], name, 0755) == 0)
            cgroup->folders[i] = openat(hierarchy->groups[i], name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (cgroup->folders[i] < 0)
            return fail_errno("making a cgroup");
    }
    AUTO_ARENA Arena *arena = arena_new();
    if (hierarchy->usable[CONTROLLER_PIDS])
        TRY(set(folder_for(cgroup, CONTROLLER_PIDS), "pids.max", "", limits->pids_max + SANDBOX_OWN_TASKS));
    if (hierarchy->usable[CONTROLLER_MEMORY])
        TRY(limit_memory(folder_for(cgroup, CONTROLLER_MEMORY), hierarchy->unified,
                         limits->memory_max_bytes));
    if (hierarchy->usable[CONTROLLER_CPU])
        TRY(limit_cpu(arena, folder_for(cgroup, CONTROLLER_CPU), hierarchy->unified, limits->cpu_millis));
    if (hierarchy->usable[CONTROLLER_IO])
        TRY(limit_io(arena, folder_for(cgroup, CONTROLLER_IO), hierarchy, limits->io_max));
    return ok();
}

bool cgroup_exists(const Cgroup *cgroup) {
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroup->folders[i] >= 0)
            return true;
    return false;
}

const int *cgroup_birthplace(const Cgroup *cgroup) {
    return cgroup->hierarchy->unified && cgroup->folders[0] >= 0 ? cgroup->folders : NULL;
}

/* A lone thread that moves itself through `tasks` does not wait for the kernel's global lock. */
bool cgroup_join(const Cgroup *cgroup) {
    for (size_t i = 0; !cgroup->hierarchy->unified && i < CONTROLLER_COUNT; i++)
        if (cgroup->folders[i] >= 0 && failed(file_write_at(cgroup->folders[i], "tasks", BYTES("0"))))
            return false;
    return true;
}

bool cgroup_ran_out_of_memory(const Cgroup *cgroup) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *file = cgroup->hierarchy->unified ? "memory.events" : "memory.oom_control";
    Bytes events;
    if (!cgroup->hierarchy->usable[CONTROLLER_MEMORY] ||
        failed(file_read_at(arena, folder_for(cgroup, CONTROLLER_MEMORY), file, 4 * KIB, &events)))
        return false;
    return bytes_contains(events, BYTES("\noom_kill ")) && !bytes_contains(events, BYTES("\noom_kill 0\n"));
}

void cgroup_remove(Loop *loop, Cgroup *cgroup, Cleanup *cleanup) {
    cleanup->cgroup_removed = true;
    for (size_t i = 0; cgroup->hierarchy && i < CONTROLLER_COUNT; i++) {
        fd_close(&cgroup->folders[i]);
        int parent = cgroup->hierarchy->groups[i];
        if (parent >= 0 && !group_remove(loop, parent, cgroup->name, &cleanup->cgroup_killed))
            cleanup->cgroup_removed = false;
    }
}

void cgroup_enforcements(const Hierarchy *hierarchy, Enforcements *enforcements) {
    Enforcement by = hierarchy->unified ? ENFORCED_CGROUP_V2 : ENFORCED_CGROUP_V1;
    enforcements->pids = hierarchy->usable[CONTROLLER_PIDS] ? by : ENFORCED_RLIMIT;
    enforcements->memory = hierarchy->usable[CONTROLLER_MEMORY] ? by : ENFORCED_RLIMIT;
    enforcements->cpu = hierarchy->usable[CONTROLLER_CPU] ? by : ENFORCED_NONE;
    enforcements->io = hierarchy->usable[CONTROLLER_IO] ? by : ENFORCED_NONE;
}
