#include "sandbox/supervisor/supervisor.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/systemd.h"
#include "sandbox/readiness/namespaces.h"
#include "sandbox/supervisor/listener.h"
#include "sandbox/supervisor/root.h"
#include "sandbox/supervisor/sessions.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define SWEEP_EVERY_MS (10 * SECOND_MS)
#define IDLE_POOL_LIFETIME_MS (10 * MINUTE_MS)
#define IDLE_RUN_LIFETIME_MS HOUR_MS
#define ENDED_RUN_LIFETIME_MS (10 * MINUTE_MS)

typedef struct {
    Arena *arena;
    SupervisorOptions options;
    Workshop workshop;
    Listener listener;
    int socket_folder;
    Result result;
} Supervisor;

static Result open_state_path(Supervisor *supervisor) {
    const SupervisorOptions *options = &supervisor->options;
    char real[PATH_MAX];
    TRY(directory_make(options->state_dir, 0700));
    if (!realpath(options->state_dir, real))
        return fail_errno("%s", options->state_dir);
    /* A check must not disturb a supervisor that is using the folder. */
    char *path = options->check ? path_join(supervisor->arena, real, "check-XXXXXX")
                                : text_copy(supervisor->arena, real);
    if (options->check && !mkdtemp(path))
        return fail_errno("%s", real);
    supervisor->workshop.host.state_path = path;
    return ok();
}

static Result load_keys(Supervisor *supervisor) {
    const SupervisorOptions *options = &supervisor->options;
    Workshop *workshop = &supervisor->workshop;
    for (size_t i = 0; i < options->grant_keys.count; i++) {
        PublicKey key;
        TRY(in_context(public_key_load(options->grant_keys.items[i], &key), "--grant-key"));
        PUSH(supervisor->arena, &workshop->host.grant_keys, key);
    }
    const char *source = options->evidence_key;
    if (!source)
        source = path_join(supervisor->arena, workshop->host.state_path, "evidence.key");
    if (file_exists(source) || text_equal(source, "-") || text_starts_with(source, "fd:"))
        return in_context(signing_key_load(supervisor->arena, source, &workshop->evidence_key),
                          "--evidence-key");
    workshop->evidence_key = signing_key_generate(supervisor->arena);
    return options->check ? ok() : signing_key_save(&workshop->evidence_key, source);
}

static Result find_worker(const char *name, uid_t *uid) {
    int64_t number = geteuid();
    if (name && !text_to_int(name, &number)) {
        const struct passwd *user = getpwnam(name);
        number = user ? (int64_t)user->pw_uid : -1;
    }
    if (number < 0 || number >= UINT32_MAX)
        return fail(REASON_USAGE, "--worker-user: there is no user %s.", name);
    if (geteuid() != 0 && number != geteuid())
        return fail(REASON_USAGE, "--worker-user: only root can serve another user.");
    *uid = (uid_t)number;
    return ok();
}

static Result try_sandbox(Arena *arena, Host *host) {
    Grant grant = {.mode = SANDBOX_WORKSPACE_WRITE, .limits = limits_default(arena)};
    Plan plan;
    TRY(plan_make(arena, &grant, &plan));
    const char *root = host_new_name(arena, host, STAGE "/root");
    Slot *slot = NULL;
    Result result = root_build(host, &plan, root);
    if (succeeded(result))
        result = slot_start(host, &plan, root, &slot);
    if (slot)
        slot_discard(slot);
    mount_remove(root);
    return result;
}

static Result open_workshop(Supervisor *supervisor) {
    Arena *arena = supervisor->arena;
    Workshop *workshop = &supervisor->workshop;
    Host *host = &workshop->host;
    Shortfall barred;
    if (!namespaces_available(arena, &barred))
        return fail(REASON_SANDBOX_UNAVAILABLE, "%s %s", barred.message, barred.cure);
    const char *egress = supervisor->options.egress;
    if (!egress)
        TRY(path_beside_self(arena, "capgate-egress", &egress));
    TRY(in_context(links_new(host->loop, supervisor->options.link_range, egress, &workshop->links),
                   "--link-range"));
    TRY(host_open(arena, &supervisor->options, host));
    prctl(PR_SET_DUMPABLE, 0);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return fail_errno("becoming a subreaper");
    workshop->admission = (Admission){host->start_id, host->grant_keys, host->shortfalls, map_new_in(arena)};
    workshop->op_table_hash = op_table_hash();
    workshop->images = (Images){.host = host, .arriving = map_new_in(arena)};
    workshop->pools = (Pools){host, &workshop->images, (size_t)supervisor->options.spare_slots,
                              map_new_in(arena), workshop->links};
    workshop->runs = (Runs){.host = host, .all = map_new_in(arena)};
    workshop->sessions =
        (Sessions){supervisor->options.browsers, supervisor->options.browser_idle_ms, map_new_in(arena)};
    workshop->executable_hashes = map_new_in(arena);
    return try_sandbox(arena, host);
}

static void close_workshop(Workshop *workshop) {
    sessions_drop(&workshop->sessions, NULL, NULL);
    task_group_wait(workshop->host.loop, &workshop->sessions.keepers);
    pools_retire_older(&workshop->pools, FOREVER);
    runs_drop_older(&workshop->runs, FOREVER);
    task_group_wait(workshop->host.loop, &workshop->pools.tasks);
    task_group_wait(workshop->host.loop, &workshop->runs.frees);
    admission_close(&workshop->admission);
    for (MapCursor at = {0}; map_next(workshop->executable_hashes, &at);)
        free(at.value);
}

/* The socket's folder is reached by descriptor, since the stage may have covered its name. */
static Result listen_for_worker(Supervisor *supervisor) {
    Listener *listener = &supervisor->listener;
    const char *name = path_base(supervisor->options.socket);
    const char *path = text_format(supervisor->arena, "/proc/self/fd/%d/%s", supervisor->socket_folder, name);
    struct stat status;
    AUTO_CLOSE int answered = -1;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode)) {
        if (succeeded(frame_connect(listener->workshop->host.loop, path, &answered)))
            return fail(REASON_CONFLICT, "Another supervisor is listening at %s.",
                        supervisor->options.socket);
        unlink(path);
    }
    TRY(in_context(frame_listen(path, &listener->socket), "--socket %s", supervisor->options.socket));
    if (lchown(path, listener->worker, (gid_t)-1) < 0)
        return fail_errno("giving %s to the worker", supervisor->options.socket);
    return ok();
}

static Result serve(Supervisor *supervisor) {
    Workshop *workshop = &supervisor->workshop;
    const Host *host = &workshop->host;
    TRY(listen_for_worker(supervisor));
    listener_start(&supervisor->listener);
    log_info("Listening at %s as %s; %s for production.", supervisor->options.socket,
             sandbox_backend_names[host->backend], host->shortfalls.count ? "NO_GO" : "GO");
    systemd_announce_ready();
    while (task_sleep(host->loop, SWEEP_EVERY_MS)) {
        pools_retire_older(&workshop->pools, monotonic_ms() - IDLE_POOL_LIFETIME_MS);
        runs_drop_older(&workshop->runs, monotonic_ms() - IDLE_RUN_LIFETIME_MS);
        runs_drop_ended(&workshop->runs, monotonic_ms() - ENDED_RUN_LIFETIME_MS);
        images_sweep(&workshop->images);
    }
    unlinkat(supervisor->socket_folder, path_base(supervisor->options.socket), 0);
    listener_stop(&supervisor->listener);
    fd_close(&supervisor->listener.socket);
    close_workshop(workshop);
    return ok();
}

static Result start(Supervisor *supervisor) {
    const SupervisorOptions *options = &supervisor->options;
    TRY(find_worker(options->worker_user, &supervisor->listener.worker));
    TRY(open_state_path(supervisor));
    TRY(load_keys(supervisor));
    if (!options->check) {
        const char *folder = path_directory(supervisor->arena, options->socket);
        supervisor->socket_folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (supervisor->socket_folder < 0)
            return fail_errno("--socket: %s", folder);
    }
    TRY(open_workshop(supervisor));
    if (!options->check)
        return serve(supervisor);
    printf("%s\n", listener_hello(supervisor->arena, &supervisor->listener).data);
    return ok();
}

static void run(void *context) {
    Supervisor *supervisor = context;
    Host *host = &supervisor->workshop.host;
    supervisor->result = start(supervisor);
    links_free(supervisor->workshop.links);
    host_close(host);
    if (supervisor->options.check && host->state_path)
        ignore(tree_remove_at(AT_FDCWD, host->state_path));
    loop_stop(host->loop);
}

int supervisor_main(int argc, char **argv) {
    AUTO_ARENA Arena *arena = arena_new();
    Supervisor *supervisor = NEW(arena, Supervisor);
    supervisor->arena = arena;
    supervisor_options_parse(arena, argc, argv, &supervisor->options);
    umask(022);
    fd_raise_limit(SIZE_MAX);

    Loop *loop = loop_new();
    supervisor->workshop.host = (Host){.loop = loop,
                                       .start_id = new_id(arena, "start"),
                                       .state = -1,
                                       .work = -1,
                                       .images = -1,
                                       .archive_program = -1,
                                       .pad = -1,
                                       .bwrap.fd = -1};
    supervisor->listener =
        (Listener){.workshop = &supervisor->workshop, .capacity = supervisor->options.capacity};
    loop_stop_on_signals(loop);
    task_spawn(loop, run, supervisor);
    loop_run(loop, FOREVER);
    loop_free(loop);
    return log_failure(supervisor->result, "The supervisor cannot run");
}
