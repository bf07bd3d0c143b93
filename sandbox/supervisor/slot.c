#include "sandbox/supervisor/slot.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "sandbox/shell/content.h"
#include "sandbox/shell/protocol.h"
#include "sandbox/supervisor/launch.h"
#include "sandbox/supervisor/observe.h"
#include "sandbox/supervisor/root.h"
#include "sandbox/supervisor/teardown.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_PATIENCE_MS MINUTE_MS
#define EXIT_PATIENCE_MS (30 * SECOND_MS)
#define EGRESS_MEMORY_BYTES (512 * MIB)

static const char *const slot_folders[] = {
    "workspace", "workspace/input", "workspace/output", "workspace/logs", "workspace/state", "workspace/tmp",
    "private",   "private/home",    "private/state",    "private/shm",    "private/pts",     "tmp"};
#define SLOT_OWN_FILES ((int64_t)COUNT(slot_folders) + 8)

static const char *area_path(const Slot *slot, WorkspaceArea area) {
    return text_format(slot->arena, "%s/workspace/%s", slot->path, area_names[area]);
}

static Result add_volume(Slot *slot, WorkspaceArea area, int64_t max_bytes) {
    Volume *volume = &slot->volumes[area];
    *volume = (Volume){area_path(slot, area), max_bytes, slot->plan->limits.workspace_files_max};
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
            TRY(root_show(slot->arena, slot->folder, slot->path, text_format(slot->arena, "%s%s", root, path),
                          path));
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
static Result make_output(const Slot *slot, int *ours, int *theirs) {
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

static Result start_bwrap(Slot *slot, const char *root) {
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int out = -1, err = -1, control = -1, setup = -1, filter = -1;
    TRY(make_output(slot, &slot->outputs[0], &out));
    TRY(make_output(slot, &slot->outputs[1], &err));
    TRY(make_control(&slot->control, &control));
    TRY(write_setup(slot, &setup));
    TRY(content_in_memory(&slot->host->filter, 1, &filter));
    BwrapLaunch launch = {
        .program = slot->host->bwrap.fd,
        .launch_namespace = slot->host->launch_namespace,
        .root = root,
        .slot = slot->folder,
        .uid = slot->user->uid,
        .cgroup = &slot->cgroup,
        .fds = {nothing, out,
                err, [SHELL_CONTROL_FD] = control, [SHELL_SETUP_FD] = setup, [SHELL_FILTER_FD] = filter},
    };
    TRY(launch_bwrap(&launch, &slot->bwrap));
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

/* From here on bwrap would only wait for the shell, and add its own exit to the op's time. The supervisor is
 * a subreaper, so the shell becomes its child. */
static void dismiss_bwrap(Slot *slot) {
    child_stop(slot->host->loop, &slot->bwrap, SIGKILL, FOREVER);
}

/* The launch namespace's copy is a mount namespace with a read-only root too, so those two facts alone would
 * prove little.
 */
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
    dismiss_bwrap(slot);
    return observe(slot, root);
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
    return fail(REASON_SANDBOX_UNAVAILABLE, "A sandbox could not be built: %s", built.message);
}

bool slot_alive(const Slot *slot) {
    struct pollfd ends[] = {{.fd = slot->shell, .events = POLLIN},
                            {.fd = slot->control, .events = POLLIN},
                            {.fd = slot->link.links ? slot->link.egress.pidfd : -1, .events = POLLIN}};
    return poll(ends, COUNT(ends), 0) == 0;
}

bool slot_running(const Slot *slot) {
    return poll(&(struct pollfd){.fd = slot->shell, .events = POLLIN}, 1, 0) == 0;
}

/* The op's own group would let a program that is near its limits starve or kill its link. */
static Result make_egress_cgroup(Slot *slot) {
    if (slot->egress_cgroup.hierarchy)
        return ok();
    Limits limits = slot->plan->limits;
    limits.pids_max = LINK_CONNECTIONS_MAX; /* a thread for each name that is being resolved */
    limits.memory_max_bytes = EGRESS_MEMORY_BYTES;
    const char *name = text_format(slot->arena, "%s-egress", slot->cgroup.name);
    Result made = cgroup_make(&slot->host->hierarchy, name, &limits, &slot->egress_cgroup);
    if (failed(made)) {
        cgroup_remove(slot->host->loop, &slot->egress_cgroup, &(Cleanup){0});
        slot->egress_cgroup = (Cgroup){0};
    }
    return made;
}

static int join_cgroup(void *cgroup) {
    return cgroup_join(cgroup) ? 0 : -1;
}

Result slot_link(Slot *slot, Links *links) {
    if (slot->link.links)
        return ok();
    AUTO_CLOSE int namespace =
        open(text_format(slot->arena, "/proc/%d/ns/net", slot->shell_pid), O_RDONLY | O_CLOEXEC);
    /* Only a shell that is still alive proves that the number was its own. */
    if (namespace < 0 || !slot_alive(slot))
        return fail(REASON_SANDBOX_UNAVAILABLE, "The sandbox ended before it had its link.");
    TRY(make_egress_cgroup(slot));
    ChildPlan egress = {.change_user = geteuid() == 0,
                        .uid = slot->user->uid,
                        .gid = slot->user->uid,
                        .cgroup = cgroup_birthplace(&slot->egress_cgroup),
                        .prepare = join_cgroup,
                        .context = &slot->egress_cgroup};
    return link_open(links, &(LinkOrder){namespace, egress}, &slot->link);
}

static Result mount_area(Slot *slot, const WorkspaceTree *tree, WorkspaceArea area, bool writable) {
    Volume *volume = &slot->volumes[area];
    if (!tree || !tree->occupied[area])
        return volume->path && !writable ? mount_bind(AT_FDCWD, STAGE_EMPTY, volume->path, (BindOptions){0})
                                         : ok();
    if (!volume->path || !writable)
        return mount_bind(tree->folder, area_names[area], area_path(slot, area), slot->user->view);
    if (!slot->host->overlays)
        return volume_fill(slot->host, volume, tree, area);
    const char *lower = path_join(slot->arena, slot->path, area_names[area]);
    TRY(folder_make_owned(AT_FDCWD, lower, geteuid()));
    TRY(mount_bind(tree->folder, area_names[area], lower, slot->user->view));
    return volume_overlay(slot->host, volume, lower, slot->user->uid);
}

Result slot_mount_workspace(Slot *slot, const WorkspaceTree *tree, OpKind op) {
    bool writes = op != OP_ARTIFACT_READ && op != OP_ARTIFACT_LIST;
    bool writes_output =
        op == OP_ARTIFACT_WRITE || (writes && mode_lets_programs_write_output(slot->plan->mode));
    TRY(mount_area(slot, tree, AREA_INPUT, false));
    TRY(mount_area(slot, tree, AREA_OUTPUT, writes_output));
    TRY(mount_area(slot, tree, AREA_STATE, writes_output));
    return mount_area(slot, tree, AREA_LOGS, writes);
}

void slot_unstage(Slot *slot) {
    if (succeeded(mount_make_private(slot->path))) /* or the sandbox would lose them too */
        mount_remove(slot->path);
}

const char *slot_full_place(const Slot *slot) {
    for (WorkspaceArea area = AREA_OUTPUT; area <= AREA_TMP; area++)
        if (slot->volumes[area].path && place_is_full(slot->volumes[area].base))
            return text_format(slot->arena, "%s/", area_names[area]);
    return place_is_full(slot->folder) ? "/tmp, /dev/shm and the home folder" : NULL;
}

/* Reaps the children in its process group that have ended, and tells whether another is left. While one is,
 * the group's number cannot have passed to a stranger. */
static bool group_lives(const Slot *slot) {
    for (siginfo_t ended = {0};
         slot->group && waitid(P_PGID, (id_t)slot->group, &ended, WEXITED | WNOHANG) == 0;)
        if (!ended.si_pid)
            return true;
    return false;
}

void slot_kill(Slot *slot) {
    slot->cleanup.cgroup_killed = true;
    if (slot->bwrap.pid > 0)
        dismiss_bwrap(slot);
    if (slot->shell >= 0)
        syscall(SYS_pidfd_send_signal, slot->shell, SIGKILL, NULL, 0);
    else if (group_lives(slot))
        kill(-slot->group, SIGKILL);
}

/* A namespace's process 1 ends only after the kernel has reaped all the others. One that never became a ready
 * shell has no pidfd to wait on. */
static bool await_exit(const Slot *slot) {
    Loop *loop = slot->host->loop;
    if (slot->shell >= 0)
        return task_wait_fd(loop, slot->shell, READABLE, EXIT_PATIENCE_MS) && !group_lives(slot);
    for (int64_t give_up = monotonic_ms() + EXIT_PATIENCE_MS; group_lives(slot);
         signal_wait(loop, &(Signal){0}, 1))
        if (monotonic_ms() > give_up)
            return false;
    return true;
}

void slot_reap(Slot *slot) {
    bool reaped = await_exit(slot);
    if (!reaped) {
        slot_kill(slot);
        reaped = await_exit(slot);
    }
    slot->cleanup.process_tree_reaped = reaped;
    slot->group = 0;
}

void slot_discard(Slot *slot) {
    slot_kill(slot);
    slot_reap(slot);
    link_close(&slot->link, slot->arena, &(Violations){0});
    ignore(slot_tear_down(slot, NULL));
    slot_free(slot);
}

void slot_free(Slot *slot) {
    if (!cleanup_complete(slot->cleanup))
        log_error("%s was not wholly cleaned up; its uid is not used again until a restart.",
                  path_base(slot->path));
    else if (slot->user)
        users_give_back(slot->user);
    fd_close(&slot->shell);
    fd_close(&slot->control);
    fd_close(&slot->outputs[0]);
    fd_close(&slot->outputs[1]);
    arena_free(slot->arena);
}
