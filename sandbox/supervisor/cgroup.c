#include "sandbox/supervisor/cgroup.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define GROUP_PREFIX "capgate-sandboxes"
#define OWN_LEAF "capgate-supervisor"
#define HELD "held" /* in a sandbox's group */
#define REMOVAL_PATIENCE_MS (10 * SECOND_MS)
/* The shell does not count against pidsMax. bwrap has gone before a program starts. */
#define SANDBOX_OWN_TASKS 1
#define CPU_PERIOD_US 100000
#define CPU_QUOTA_MIN_US 1000

static const struct {
    const char *v1, *v2;
} controller_names[CONTROLLER_COUNT] = {
    [CONTROLLER_PIDS] = {"pids", "pids"},     [CONTROLLER_MEMORY] = {"memory", "memory"},
    [CONTROLLER_CPU] = {"cpu", "cpu"},        [CONTROLLER_IO] = {"blkio", "io"},
    [CONTROLLER_FREEZER] = {"freezer", NULL},
};

static int open_folder(int parent, const char *name) {
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static Texts words_of(Arena *arena, Bytes text, char separator) {
    Texts words = {0};
    for (Bytes word; bytes_split(&text, separator, &word);)
        if (word.size > 0)
            PUSH(arena, &words, text_from(arena, word));
    return words;
}

static Texts lines_of(Arena *arena, int folder, const char *name) {
    Bytes text;
    return succeeded(file_read_at(arena, folder, name, 16 * MIB, &text)) ? words_of(arena, text, '\n')
                                                                         : (Texts){0};
}

static void group_kill(int parent, const char *name) {
    AUTO_ARENA Arena *arena = arena_new();
    if (succeeded(file_write_at(parent, path_join(arena, name, "cgroup.kill"), BYTES("1"))))
        return;
    Texts members = lines_of(arena, parent, path_join(arena, name, "cgroup.procs"));
    int64_t pid = 0;
    for (size_t i = 0; i < members.count; i++)
        if (text_to_int(members.items[i], &pid) && pid > 1)
            kill((pid_t)pid, SIGKILL);
}

static Result set_frozen(int parent, const char *name, bool frozen) {
    AUTO_CLOSE int group = open_folder(parent, name);
    return faccessat(group, "freezer.state", F_OK, 0) == 0
               ? file_write_at(group, "freezer.state", bytes_of(frozen ? "FROZEN" : "THAWED"))
               : file_write_at(group, "cgroup.freeze", bytes_of(frozen ? "1" : "0"));
}

/* Removes a sandbox's group, killing what is in it only if it must. Fine if it is absent. */
static bool group_remove(Loop *loop, int parent, const char *name, bool *killed) {
    int64_t give_up = monotonic_ms() + REMOVAL_PATIENCE_MS;
    while (unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
        if (errno != EBUSY || monotonic_ms() > give_up)
            return false;
        AUTO_ARENA Arena *arena = arena_new();
        if (lines_of(arena, parent, path_join(arena, name, "cgroup.procs")).count > 0) {
            group_kill(parent, name);
            *killed = true;
        }
        ignore(set_frozen(parent, name, false));
        group_remove(loop, parent, path_join(arena, name, HELD), killed);
        signal_wait(loop, &(Signal){0}, 1);
    }
    return true;
}

static void remove_with_children(Loop *loop, int parent, const char *name) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int group = open_folder(parent, name);
    Texts entries = {0};
    bool killed = false;
    ignore(directory_list_at(arena, group, ".", &entries));
    for (size_t i = 0; i < entries.count; i++)
        group_remove(loop, group, entries.items[i], &killed);
    if (!group_remove(loop, parent, name, &killed))
        log_warning("The cgroup %s could not be removed.", name);
}

static void clear_leftovers(Loop *loop, Arena *arena, int parent) {
    Texts entries = {0};
    ignore(directory_list_at(arena, parent, ".", &entries));
    for (size_t i = 0; i < entries.count; i++) {
        AUTO_CLOSE int group =
            text_starts_with(entries.items[i], GROUP_PREFIX) ? open_folder(parent, entries.items[i]) : -1;
        if (group >= 0 && flock(group, LOCK_EX | LOCK_NB) == 0)
            remove_with_children(loop, parent, entries.items[i]);
    }
}

/* In a container the mount's root may be our group, whatever /proc calls it. */
static int open_own_group(Arena *arena, const char *mount, const char *controller) {
    Texts lines = lines_of(arena, AT_FDCWD, "/proc/self/cgroup");
    for (size_t i = 0; i < lines.count; i++) {
        Bytes path = bytes_of(lines.items[i]), number, controllers;
        if (!bytes_split(&path, ':', &number) || !bytes_split(&path, ':', &controllers) ||
            !(controller ? texts_contain(words_of(arena, controllers, ','), controller) : !controllers.size))
            continue;
        const char *places[] = {text_format(arena, "%s%.*s", mount, BYTES_FORMAT(path)), mount};
        for (size_t place = 0; place < COUNT(places); place++) {
            AUTO_CLOSE int group = open_folder(AT_FDCWD, places[place]);
            if (texts_contain(lines_of(arena, group, "cgroup.procs"), text_format(arena, "%d", getpid())))
                return fd_take(&group);
        }
    }
    return -1;
}

/* The parent's lock keeps another supervisor from taking the new group for a leftover. */
static int make_group(Loop *loop, Arena *arena, int parent, const char *name) {
    if (faccessat(parent, ".", W_OK, AT_EACCESS) < 0)
        return -1;
    for (int attempt = 0; attempt < 1000 && flock(parent, LOCK_EX | LOCK_NB) < 0; attempt++)
        signal_wait(loop, &(Signal){0}, 5);
    clear_leftovers(loop, arena, parent);
    int group = mkdirat(parent, name, 0755) == 0 ? open_folder(parent, name) : -1;
    if (group >= 0)
        flock(group, LOCK_EX);
    flock(parent, LOCK_UN);
    return group;
}

/* Below the root, v2 lets only a group without processes hand controllers down. */
static bool vacate(Arena *arena, int group) {
    if (faccessat(group, "cgroup.type", F_OK, 0) < 0)
        return true;
    return lines_of(arena, group, "cgroup.procs").count == 1 &&
           (mkdirat(group, OWN_LEAF, 0755) == 0 || errno == EEXIST) &&
           succeeded(file_write_at(group, OWN_LEAF "/cgroup.procs", BYTES("0")));
}

static void open_unified(Loop *loop, Arena *arena, Hierarchy *hierarchy) {
    int parent = hierarchy->started_in[0] = open_own_group(arena, CGROUP_MOUNT, NULL);
    if (parent < 0 || !vacate(arena, parent))
        return;
    int group = hierarchy->groups[0] = make_group(loop, arena, parent, hierarchy->name);
    hierarchy->usable[CONTROLLER_FREEZER] = group >= 0 && faccessat(group, "cgroup.freeze", F_OK, 0) == 0;
    for (size_t i = 0; group >= 0 && i < CONTROLLER_COUNT; i++) {
        if (!controller_names[i].v2)
            continue;
        Bytes enable = bytes_of(text_format(arena, "+%s", controller_names[i].v2));
        hierarchy->usable[i] = succeeded(file_write_at(parent, "cgroup.subtree_control", enable)) &&
                               succeeded(file_write_at(group, "cgroup.subtree_control", enable));
    }
}

static void open_separate(Loop *loop, Arena *arena, Hierarchy *hierarchy) {
    for (size_t i = 0; i < CONTROLLER_COUNT; i++) {
        int parent = open_own_group(arena, path_join(arena, CGROUP_MOUNT, controller_names[i].v1),
                                    controller_names[i].v1);
        hierarchy->started_in[i] = parent;
        hierarchy->groups[i] = parent < 0 ? -1 : make_group(loop, arena, parent, hierarchy->name);
        hierarchy->usable[i] = hierarchy->groups[i] >= 0;
    }
}

/* Limits are set on whole disks, not partitions. */
static const char *disk_of(Arena *arena, int folder) {
    struct stat status;
    if (fstat(folder, &status) < 0)
        return NULL;
    const char *device =
        text_format(arena, "/sys/dev/block/%u:%u", major(status.st_dev), minor(status.st_dev));
    bool partition = file_exists(path_join(arena, device, "partition"));
    Texts lines = lines_of(arena, AT_FDCWD, path_join(arena, device, partition ? "../dev" : "dev"));
    return lines.count > 0 ? lines.items[0] : NULL;
}

static bool can_throttle(const Hierarchy *hierarchy) {
    int group = hierarchy->groups[hierarchy->unified ? 0 : CONTROLLER_IO];
    return hierarchy->disk &&
           faccessat(group, hierarchy->unified ? "io.max" : "blkio.throttle.read_bps_device", F_OK, 0) == 0;
}

void hierarchy_open(Loop *loop, Arena *arena, int state_folder, Hierarchy *hierarchy) {
    struct statfs mount;
    *hierarchy = (Hierarchy){
        .unified = statfs(CGROUP_MOUNT, &mount) == 0 && mount.f_type == CGROUP2_SUPER_MAGIC,
        .started_in = {-1, -1, -1, -1, -1},
        .groups = {-1, -1, -1, -1, -1},
        .name = new_id(arena, GROUP_PREFIX),
        .disk = disk_of(arena, state_folder),
    };
    AUTO_ARENA Arena *scratch = arena_new();
    if (hierarchy->unified)
        open_unified(loop, scratch, hierarchy);
    else
        open_separate(loop, scratch, hierarchy);
    hierarchy->usable[CONTROLLER_IO] &= can_throttle(hierarchy);
}

void hierarchy_close(Loop *loop, Hierarchy *hierarchy) {
    for (size_t i = 0; hierarchy->name && i < CONTROLLER_COUNT; i++) {
        if (hierarchy->groups[i] >= 0)
            remove_with_children(loop, hierarchy->started_in[i], hierarchy->name);
        fd_close(&hierarchy->groups[i]);
        fd_close(&hierarchy->started_in[i]);
    }
}

bool hierarchy_complete(const Hierarchy *hierarchy) {
    for (size_t i = 0; i < CONTROLLER_COUNT; i++)
        if (!hierarchy->usable[i])
            return false;
    return hierarchy->unified;
}

/* One sandbox's group. */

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
    *cgroup = (Cgroup){.hierarchy = hierarchy, .name = name, .folders = {-1, -1, -1, -1, -1}};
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
int cgroup_join(void *context) {
    const Cgroup *cgroup = context;
    for (size_t i = 0; !cgroup->hierarchy->unified && i < CONTROLLER_COUNT; i++)
        if (cgroup->folders[i] >= 0 && failed(file_write_at(cgroup->folders[i], "tasks", BYTES("0"))))
            return -1;
    return 0;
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
        if (cgroup->folders[i] >= 0 && cgroup->folders[i] == folder_for(cgroup, CONTROLLER_FREEZER))
            unlinkat(cgroup->folders[i], HELD, AT_REMOVEDIR);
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

/* Freezing. */

bool cgroup_can_freeze(const Cgroup *cgroup) {
    return cgroup->hierarchy && cgroup->hierarchy->usable[CONTROLLER_FREEZER];
}

Result cgroup_freeze(const Cgroup *cgroup) {
    return set_frozen(folder_for(cgroup, CONTROLLER_FREEZER), ".", true);
}

bool cgroup_is_frozen(const Cgroup *cgroup) {
    AUTO_ARENA Arena *arena = arena_new();
    bool unified = cgroup->hierarchy->unified;
    Texts lines =
        lines_of(arena, folder_for(cgroup, CONTROLLER_FREEZER), unified ? "cgroup.events" : "freezer.state");
    return texts_contain(lines, unified ? "frozen 1" : "FROZEN");
}

void cgroup_thaw(const Cgroup *cgroup) {
    log_failure(set_frozen(folder_for(cgroup, CONTROLLER_FREEZER), ".", false), "thawing a session");
}

void cgroup_kill_held(const Cgroup *cgroup) {
    if (!cgroup_can_freeze(cgroup))
        return;
    group_kill(folder_for(cgroup, CONTROLLER_FREEZER), HELD);
    ignore(set_frozen(folder_for(cgroup, CONTROLLER_FREEZER), HELD, false));
    ignore(set_frozen(folder_for(cgroup, CONTROLLER_FREEZER), ".", false));
}

static Pids pids_in(Arena *arena, int group, const char *file) {
    Texts lines = lines_of(arena, group, file);
    Pids pids = {0};
    int64_t pid = 0;
    for (size_t i = 0; i < lines.count; i++)
        if (text_to_int(lines.items[i], &pid) && pid > 1)
            PUSH(arena, &pids, (pid_t)pid);
    return pids;
}

static Result move_to(int group, const char *file, Pids pids) {
    for (size_t i = 0; i < pids.count; i++) {
        Result moved = set(group, file, "", pids.items[i]);
        if (failed(moved) && moved.error != ESRCH)
            return moved;
    }
    return ok();
}

Pids cgroup_members(Arena *arena, const Cgroup *cgroup) {
    return pids_in(arena, folder_for(cgroup, CONTROLLER_FREEZER), "cgroup.procs");
}

Result cgroup_hold(const Cgroup *cgroup, Pids pids) {
    int group = folder_for(cgroup, CONTROLLER_FREEZER);
    if (mkdirat(group, HELD, 0755) < 0 && errno != EEXIST)
        return fail_errno("making a cgroup");
    TRY(set_frozen(group, HELD, true));
    return move_to(group, HELD "/cgroup.procs", pids);
}

Result cgroup_release_held(const Cgroup *cgroup) {
    AUTO_ARENA Arena *arena = arena_new();
    int group = folder_for(cgroup, CONTROLLER_FREEZER);
    return move_to(group, "cgroup.procs", pids_in(arena, group, HELD "/cgroup.procs"));
}
