#include "sandbox/supervisor/host.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/process/child.h"
#include "sandbox/archive/archive.h"
#include "sandbox/link/hub.h"
#include "sandbox/supervisor/volume.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PROGRAM_BYTES_MAX (256 * MIB)
#define LANDLOCK_ABI_MIN 2 /* before it, a confined program could not rename between folders */

const char *host_new_name(Arena *arena, Host *host, const char *prefix) {
    return text_format(arena, "%s-%llu", prefix, (unsigned long long)++host->serial);
}

Result host_scratch_file(Host *host, int *fd) {
    *fd = openat(host->work, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (*fd < 0 && errno == EOPNOTSUPP) {
        *fd = openat(host->work, "scratch", O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
        unlinkat(host->work, "scratch", 0);
    }
    return *fd < 0 ? fail_errno("making a file in %s", host->state_path) : ok();
}

static Result open_bwrap(Arena *arena, const SupervisorOptions *options, Host *host) {
    Bwrap *bwrap = &host->bwrap;
    bwrap->path = options->bwrap ? options->bwrap : path_search(arena, "bwrap");
    bwrap->fd = bwrap->path ? open(bwrap->path, O_RDONLY | O_CLOEXEC) : -1;
    if (bwrap->fd < 0)
        return fail(REASON_SANDBOX_UNAVAILABLE, "There is no %s; install the bubblewrap package.",
                    bwrap->path ? bwrap->path : "bwrap on PATH");
    AUTO_ARENA Arena *scratch = arena_new();
    Bytes program;
    TRY(fd_read_all(scratch, bwrap->fd, PROGRAM_BYTES_MAX, &program));
    bwrap->hash = hash_of(program);
    if (options->bwrap_hash && !text_equal(options->bwrap_hash, hash_text(bwrap->hash).text))
        return fail(REASON_SANDBOX_UNAVAILABLE, "%s has the hash %s, not the one in --bwrap-hash.",
                    bwrap->path, hash_text(bwrap->hash).text);
    ChildOutput output;
    TRY(child_run(host->loop, scratch, &(ChildPlan){.argv = TEXTS(bwrap->path, "--version")}, BYTES(""),
                  60 * 1000, &output));
    if (!bytes_starts_with(output.out, "bubblewrap "))
        return fail(REASON_SANDBOX_UNAVAILABLE, "%s is not bubblewrap.", bwrap->path);
    bwrap->version = text_from(arena, bytes_trim(bytes_slice(output.out, sizeof "bubblewrap", 32)));
    return ok();
}

static Result lock_state(Host *host) {
    host->state = open(host->state_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (host->state < 0)
        return fail_errno("%s", host->state_path);
    for (int attempt = 0; flock(host->state, LOCK_EX | LOCK_NB) < 0; attempt++)
        if (attempt == 100 || !task_sleep(host->loop, 20))
            return fail(REASON_CONFLICT, "Another supervisor is using %s.", host->state_path);
    return ok();
}

static Result open_keeper_folder(const Host *host, const char *name, int *folder) {
    uid_t keeper = host->users.keeper;
    if (mkdirat(host->state, name, 0700) == 0 || errno == EEXIST)
        *folder = openat(host->state, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (*folder < 0 || fchown(*folder, keeper, group_of(keeper)) < 0)
        return fail_errno("%s/%s", host->state_path, name);
    return ok();
}

/* Overlays on id-mapped mounts need Linux 5.19, and a filesystem that can be mapped. */
static Result try_distinct_uids(Host *host) {
    User *user = NULL;
    TRY(users_take(&host->users, &user));
    user->taken = false;
    TRY(directory_make(STAGE "/trial", 0755));
    TRY(mount_tmpfs(STAGE "/trial", geteuid(), MIB, 64));
    TRY(directory_make(STAGE "/trial/lower", 0755));
    TRY(directory_make(STAGE "/trial/place", 0755));
    TRY(mount_bind(host->work, "", STAGE "/trial/lower", user->view));
    return mount_overlay(STAGE "/trial/lower", STAGE "/trial/place", user->uid);
}

static void fall_short(Arena *arena, Host *host, bool holds, Shortfall shortfall) {
    if (!holds)
        PUSH(arena, &host->shortfalls, shortfall);
}

static void assess(Arena *arena, const SupervisorOptions *options, Host *host) {
    fall_short(
        arena, host, hierarchy_complete(&host->hierarchy),
        (Shortfall){"cgroup_v2_unavailable",
                    "The supervisor has no cgroup v2 group with the pids, memory, cpu and io controllers.",
                    "Boot with the unified hierarchy, run the supervisor alone in a systemd unit with "
                    "Delegate=yes, and keep its state folder on a block device."});
    fall_short(arena, host, host->quotas,
               (Shortfall){"project_quota_unavailable", "Project quotas cannot be set in the state folder.",
                           "Run the supervisor as root, with --state-dir on XFS, or on ext4 made with "
                           "-O quota,project, mounted with prjquota."});
    fall_short(arena, host, host->landlock.enforced,
               (Shortfall){"landlock_unavailable", "The kernel has no Landlock of ABI 2 or later.",
                           "Use Linux 5.19 or later, with landlock in its lsm= list."});
    fall_short(
        arena, host, host->users.distinct,
        (Shortfall){"distinct_uids_unavailable", "Sandboxes cannot each have a uid of their own.",
                    "Run the supervisor as root on Linux 5.19 or later, with --state-dir on ext4 or XFS, "
                    "and with the uids from --first-uid on unused."});
    fall_short(arena, host, !options->seccomp_log,
               (Shortfall){"seccomp_log_only", "seccomp only logs.", "Start without --seccomp-log."});
    fall_short(arena, host, options->bwrap_hash != NULL,
               (Shortfall){"bwrap_unpinned", "bubblewrap is not pinned to a hash.",
                           text_format(arena, "Check %s, then start with --bwrap-hash %s.", host->bwrap.path,
                                       hash_text(host->bwrap.hash).text)});
    Result links = hub_trial(host->loop);
    fall_short(arena, host, succeeded(links),
               (Shortfall){"links_unavailable", text_copy(arena, links.message),
                           "Load the kernel's modules: sudo modprobe -a veth nf_tables."});
    host->backend = host->shortfalls.count == 0 ? BACKEND_PRODUCTION : BACKEND_DEV;
    gate_assess(arena, &options->gate, this_build(), &host->shortfalls);
}

static Result open_stage(const SupervisorOptions *options, Host *host) {
    AUTO_ARENA Arena *scratch = arena_new();
    const char *path = options->shell;
    Bytes shell;
    if (!path)
        TRY(path_beside_self(scratch, "capgate-shell", &path));
    TRY(file_read(scratch, path, PROGRAM_BYTES_MAX, &shell));
    host->shell_hash = hash_of(shell);
    return stage_build(shell);
}

Result host_open(Arena *arena, const SupervisorOptions *options, Host *host) {
    host->seccomp_logs = options->seccomp_log;
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    host->landlock = (LandlockState){.enforced = abi >= LANDLOCK_ABI_MIN, .abi = abi < 0 ? 0 : abi};
    TRY(open_bwrap(arena, options, host));
    TRY(archive_program_open(&host->archive_program));
    TRY(filter_compile(arena, options->seccomp_log, &host->filter));
    host->filter_hash = hash_of(host->filter);
    users_open(arena, (uid_t)options->first_uid, &host->users);

    TRY(mounts_isolate());
    TRY(lock_state(host));
    hierarchy_open(host->loop, arena, host->state, &host->hierarchy);
    TRY(tree_remove_at(host->state, "work"));
    TRY(open_keeper_folder(host, "work", &host->work));
    TRY(open_keeper_folder(host, "images", &host->images));
    TRY(open_stage(options, host));
    TRY(launch_namespace_build(host->loop, host->bwrap.path, &host->launch_namespace));
    if (host->users.distinct) {
        host->users.distinct = succeeded(try_distinct_uids(host));
        mount_remove(STAGE "/trial");
    }
    /* Without root an overlay keeps its notes in user attributes, which tmpfs has only since Linux 6.6. */
    host->overlays = geteuid() == 0 || setxattr(STAGE_EMPTY, "user.capgate", "", 0, 0) == 0;
    host->quotas = host->users.distinct && quotas_available(host->work);
    assess(arena, options, host);
    return ok();
}

void host_close(Host *host) {
    hierarchy_close(host->loop, &host->hierarchy);
    if (host->work >= 0)
        log_failure(tree_remove_at(host->state, "work"), "emptying the state folder");
    fd_close(&host->work);
    fd_close(&host->images);
    fd_close(&host->state);
    fd_close(&host->bwrap.fd);
    fd_close(&host->archive_program);
    fd_close(&host->launch_namespace);
}
