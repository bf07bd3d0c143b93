/* Launching a slot: its uid, cgroup and volumes, then bwrap, then the check of what came of it. */
#include "sandbox/supervisor/slot.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "sandbox/shell/content.h"
#include "sandbox/shell/protocol.h"
#include "sandbox/supervisor/observe.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define START_PATIENCE_MS MINUTE_MS
#define OPEN_FILES_MAX 16384
#define STACK_BYTES (8 * MIB)

static const char *const slot_folders[] = {
    "workspace", "workspace/input", "workspace/output", "workspace/logs", "workspace/state", "workspace/tmp",
    "private",   "private/home",    "private/state",    "private/shm",    "private/pts",     "tmp"};
#define SLOT_OWN_FILES ((int64_t)COUNT(slot_folders) + 8)

static Result add_volume(Slot *slot, WorkspaceArea area, int64_t max_bytes) {
    Volume *volume = &slot->volumes[area];
    *volume = (Volume){.path = slot_area_path(slot, area),
                       .max_bytes = max_bytes,
                       .max_files = slot->plan->limits.workspace_files_max};
    return volume_mount(slot->arena, slot->host, volume, slot->user->uid, area);
}

static Result make_places(Slot *slot) {
    const Limits *limits = &slot->plan->limits;
    TRY(folder_make_owned(AT_FDCWD, slot->path, geteuid()));
    TRY(mount_tmpfs(slot->path, geteuid(), limits->workspace_tmp_max_bytes,
                    limits->workspace_files_max + SLOT_OWN_FILES));
    slot->folder = open(slot->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < COUNT(slot_folders); i++)
        TRY(folder_make_owned(slot->folder, slot_folders[i], slot->user->uid));
    if (symlinkat("input", slot->folder, "workspace/inputs") < 0 ||
        symlinkat("output", slot->folder, "workspace/outputs") < 0)
        return fail_errno("making the workspace");
    TRY(mount_terminals(path_join(slot->arena, slot->path, "private/pts")));
    if (mode_lets_ops_write_output(slot->plan->mode)) {
        TRY(add_volume(slot, AREA_OUTPUT, limits->workspace_output_max_bytes));
        TRY(add_volume(slot, AREA_STATE, limits->workspace_output_max_bytes));
    }
    if (mode_lets_programs_write_tmp(slot->plan->mode))
        TRY(add_volume(slot, AREA_TMP, limits->workspace_tmp_max_bytes));
    return add_volume(slot, AREA_LOGS, limits->workspace_logs_max_bytes);
}

/* The private /tmp covers the runtime paths that the root has there. */
static Result show_covered_paths(Slot *slot, const char *root) {
    for (size_t i = 0; i < slot->plan->runtime_paths.count; i++) {
        const char *path = slot->plan->runtime_paths.items[i];
        if (path_within(path, "/tmp"))
            TRY(furnish_mount(slot->arena, slot->folder, slot->path,
                              text_format(slot->arena, "%s%s", root, path), path));
    }
    return ok();
}

static Result write_setup(const Slot *slot, int *fd) {
    const Host *host = slot->host;
    const Limits *limits = &slot->plan->limits;
    ShellSetup setup = {
        .start_id = host->start_id,
        .grant_keys = {host->grant_keys.count ? (const char *)host->grant_keys.items : "",
                       host->grant_keys.count * sizeof(PublicKey)},
        .executables = slot->plan->executables,
        .any_executable = slot->plan->mode == SANDBOX_DANGER_FULL_ACCESS,
        .landlock = host->landlock.enforced,
        .tasks_max = host->hierarchy.usable[CONTROLLER_PIDS] ? 0 : limits->pids_max + 1,
        .data_max_bytes = host->hierarchy.usable[CONTROLLER_MEMORY] ? 0 : limits->memory_max_bytes,
    };
    AUTO_ARENA Arena *arena = arena_new();
    Bytes text = shape_write(arena, &shell_setup_shape, &setup);
    return content_in_memory(&text, 1, fd);
}

/* The pipe is the sandbox's own, so that a program can open /dev/stdout. */
Result slot_make_output(const Slot *slot, int *ours, int *theirs) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("pipe");
    *ours = ends[0];
    *theirs = ends[1];
    if (fchown(*theirs, slot->user->uid, group_of(slot->user->uid)) < 0)
        return fail_errno("giving a pipe away");
    return fd_set_nonblocking(*ours);
}

/* The kernel stamps each message with its sender, which is how the shell's process is found. */
static Result make_control(int *ours, int *theirs) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("socketpair");
    *ours = ends[0];
    *theirs = ends[1];
    if (setsockopt(*ours, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0)
        return fail_errno("SO_PASSCRED");
    return fd_set_nonblocking(*ours);
}

static bool set_limit(int resource, rlim_t wanted, bool for_good) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    if (for_good)
        limit.rlim_max = limit.rlim_cur;
    return setrlimit(resource, &limit) == 0;
}

/* A core limit of one byte also keeps the host's crash handler from being started. */
static bool set_limits(void) {
    ignore(file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", BYTES("500")));
    return set_limit(RLIMIT_CORE, 1, true) && set_limit(RLIMIT_NOFILE, OPEN_FILES_MAX, true) &&
           set_limit(RLIMIT_STACK, STACK_BYTES, false) && set_limit(RLIMIT_RTPRIO, 0, true) &&
           set_limit(RLIMIT_NICE, 0, true);
}

/* Detached copies of the mounts that make a sandbox's tree: its root, then each graft. */
typedef struct {
    int copy;
    const char *place;
} TreePart;

typedef struct {
    Slot *slot;
    LIST(TreePart) parts;
} Assembly;

static Result copy_part(Arena *arena, Assembly *assembly, int folder, Graft graft) {
    AUTO_CLOSE int copy = -1;
    TRY(mount_copy(folder, graft.part, graft.read_only, &copy));
    PUSH(arena, &assembly->parts, (TreePart){copy, text_format(arena, LAUNCH_TREE "%s", graft.place)});
    fd_tie(arena, fd_take(&copy));
    return ok();
}

/* In the child that is to become bwrap. */
static int assemble(void *context) {
    const Assembly *assembly = context;
    if (setns(assembly->slot->host->launch_namespace, CLONE_NEWNS) < 0 || unshare(CLONE_NEWNS) < 0)
        return -1;
    for (size_t i = 0; i < assembly->parts.count; i++) {
        const TreePart *part = &assembly->parts.items[i];
        if (move_mount(part->copy, "", AT_FDCWD, part->place, MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return -1;
    }
    return cgroup_join(&assembly->slot->cgroup);
}

/* bwrap is in its cgroup from its first instruction, unprivileged, and inherits nothing. Its start is not
 * awaited, since that cgroup may throttle it. */
static Result start_bwrap(Slot *slot, const char *root) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_CLOSE int out = -1, err = -1, control = -1, setup = -1, filter = -1;
    TRY(slot_make_output(slot, &slot->outputs[0], &out));
    TRY(slot_make_output(slot, &slot->outputs[1], &err));
    TRY(make_control(&slot->control, &control));
    TRY(write_setup(slot, &setup));
    TRY(content_in_memory(&slot->host->filter, 1, &filter));
    Assembly assembly = {.slot = slot};
    TRY(copy_part(arena, &assembly, AT_FDCWD, (Graft){.part = root, .place = ""}));
    for (size_t i = 0; i < GRAFT_COUNT; i++)
        TRY(copy_part(arena, &assembly, slot->folder, slot_grafts[i]));
    const ChildFd fds[] = {{out, STDOUT_FILENO},
                           {err, STDERR_FILENO},
                           {control, SHELL_CONTROL_FD},
                           {setup, SHELL_SETUP_FD},
                           {filter, SHELL_FILTER_FD}};
    ChildPlan plan = {.argv = texts_of(bwrap_arguments),
                      .program = &slot->host->bwrap.fd,
                      .directory = "/",
                      .fds = fds,
                      .fd_count = COUNT(fds),
                      .change_user = geteuid() == 0,
                      .uid = slot->user->uid,
                      .gid = slot->user->uid,
                      .own_session = true,
                      .cgroup = cgroup_birthplace(&slot->cgroup),
                      .prepare = assemble,
                      .context = &assembly,
                      .set_limits = set_limits,
                      .failure_fd = &err};
    TRY(child_start(&plan, &slot->bwrap));
    slot->group = slot->bwrap.pid;
    return ok();
}

static Result explain_silence(Slot *slot) {
    child_wait(slot->host->loop, &slot->bwrap, SECOND_MS);
    if (cgroup_ran_out_of_memory(&slot->cgroup))
        return fail(REASON_MEMORY_LIMIT, "memoryMaxBytes is too little to start a sandbox in.");
    char said[400];
    ssize_t size = read(slot->outputs[1], said, sizeof said);
    if (size <= 0)
        return fail(REASON_SANDBOX_UNAVAILABLE, "the shell did not start");
    return fail(REASON_SANDBOX_UNAVAILABLE, "%.*s", BYTES_FORMAT(bytes_trim((Bytes){said, (size_t)size})));
}

static Result await_shell(Slot *slot) {
    ShellMessage message;
    AUTO_CLOSE int unasked = -1;
    task_wait_fd(slot->host->loop, slot->control, READABLE, START_PATIENCE_MS);
    if (failed(shell_receive(slot->control, &message, &unasked, &slot->shell_pid)) || !message.type)
        return explain_silence(slot);
    if (message.type != SHELL_READY)
        return fail(REASON_SANDBOX_UNAVAILABLE, "the shell could not confine itself: %s", message.text);
    slot->shell = (int)syscall(SYS_pidfd_open, slot->shell_pid, 0);
    return slot->shell < 0 ? fail_errno("finding the shell") : ok();
}

/* bwrap starts in a mount namespace with a read-only root too, so those two facts would prove little. */
static bool has_root(Slot *slot, const char *root) {
    struct stat theirs, planned;
    return stat(text_format(slot->arena, "/proc/%d/root", slot->shell_pid), &theirs) == 0 &&
           stat(root, &planned) == 0 && theirs.st_dev == planned.st_dev && theirs.st_ino == planned.st_ino;
}

static Result observe(Slot *slot, const char *root) {
    const Host *host = slot->host;
    const char *group =
        cgroup_exists(&slot->cgroup) ? path_join(slot->arena, host->hierarchy.name, slot->cgroup.name) : NULL;
    Observed *observed = &slot->observed;
    TRY(observe_process(slot->arena, slot->shell_pid, group, observed));
    TRY(observed_check(observed));
    if (observed->host_uid != slot->user->uid || observed->cgroup != group || !has_root(slot, root))
        return fail(REASON_SANDBOX_UNAVAILABLE, "the shell is not under the planned uid, cgroup and root");
    observed->uid_distinct = host->users.distinct;
    if (host->seccomp_logs)
        observed->seccomp = SECCOMP_LOGS;
    return ok();
}

static Result build(Slot *slot, const char *root) {
    Host *host = slot->host;
    TRY(users_take(&host->users, &slot->user));
    TRY(cgroup_make(&host->hierarchy, path_base(slot->path), &slot->plan->limits, &slot->cgroup));
    TRY(make_places(slot));
    TRY(show_covered_paths(slot, root));
    TRY(start_bwrap(slot, root));
    TRY(await_shell(slot));
    /* bwrap would only wait for the shell, and its exit would add 0.4 ms to the op. The supervisor is a
     * subreaper, so the shell becomes its child. */
    child_stop(host->loop, &slot->bwrap, SIGKILL, FOREVER);
    return observe(slot, root);
}

Result sandbox_unbuilt(Result cause) {
    cause.reason = REASON_SANDBOX_UNAVAILABLE;
    return in_context(cause, "A sandbox could not be built");
}

Result slot_start(Host *host, const Plan *plan, const char *root, Slot **started) {
    Arena *arena = arena_new();
    Slot *slot = NEW(arena, Slot);
    *slot = (Slot){.arena = arena,
                   .host = host,
                   .plan = plan,
                   .folder = -1,
                   .shell = -1,
                   .control = -1,
                   .outputs = {-1, -1},
                   .path = host_new_name(arena, host, STAGE "/slot")};
    Result built = build(slot, root);
    if (succeeded(built)) {
        *started = slot;
        return ok();
    }
    slot_discard(slot);
    if (built.reason == REASON_OVERLOADED || built.reason == REASON_MEMORY_LIMIT)
        return built;
    return sandbox_unbuilt(built);
}
