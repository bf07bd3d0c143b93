#include "sandbox/supervisor/supervisor.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/systemd.h"
#include "lib/base/version.h"
#include "sandbox/readiness/namespaces.h"
#include "sandbox/supervisor/root.h"
#include "sandbox/supervisor/sessions.h"

#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define IDLE_CONNECTIONS_MAX 256
#define SWEEP_EVERY_MS (10 * SECOND_MS)
#define IDLE_POOL_LIFETIME_MS (10 * MINUTE_MS)

typedef struct {
    Arena *arena;
    SupervisorOptions options;
    Supervisor supervisor;
    Result result;

    uid_t worker; /* the one user who may connect */
    int socket_folder;
    int socket;
    Map *connections; /* by descriptor */
    TaskGroup tasks;
    int64_t running; /* ops */
    size_t greeters; /* connections that said hello and are still open */
} Daemon;

/* Serving the worker. */

typedef struct {
    Daemon *daemon;
    Peer peer;
} Connection;

static Bytes hello_text(Arena *arena, const Daemon *daemon) {
    const Host *host = &daemon->supervisor.host;
    SupervisorHello hello = {
        .version = CAPGATE_VERSION,
        .build = capgate_commit,
        .start_id = host->start_id,
        .evidence_key = public_key_text(arena, daemon->supervisor.evidence_key.public_key),
        .backend = host->backend,
        .processors = sysconf(_SC_NPROCESSORS_ONLN),
        .capacity = daemon->options.capacity,
        .running = daemon->running,
        .shortfalls = host->shortfalls,
    };
    return shape_write(arena, &supervisor_hello_shape, &hello);
}

static void forget_runs(Daemon *daemon) {
    workspace_cache_expire(&daemon->supervisor.workspaces, FOREVER);
    sessions_drop(&daemon->supervisor.sessions, NULL, NULL);
}

/* A worker that starts again does not know which runs are here, so they go with it. Its successor's first
 * hello may be seen before its own end is. */
static void serve_hello(Daemon *daemon, Peer peer, const Frame *frame) {
    if (bytes_is(frame->parts[0], HELLO_FIRST) && daemon->greeters > 0)
        forget_runs(daemon);
    daemon->greeters++;
    AUTO_ARENA Arena *arena = arena_new();
    if (succeeded(peer_send(peer, &(Frame){FRAME_HELLO, {hello_text(arena, daemon)}})))
        ignore(peer_receive(arena, peer, PEER_GREETED, &(Frame){0})); /* until the worker hangs up */
    if (--daemon->greeters == 0)
        forget_runs(daemon);
}

static void serve_drop_run(Daemon *daemon, Peer peer, const Frame *frame) {
    workspace_cache_drop(&daemon->supervisor.workspaces, frame->parts[0].data, frame->parts[1].data);
    sessions_drop(&daemon->supervisor.sessions, frame->parts[0].data, frame->parts[1].data);
    ignore(peer_send(peer, &(Frame){.type = FRAME_DROP_RUN}));
}

static void serve_run(Daemon *daemon, Peer peer, const Frame *frame) {
    if (daemon->running >= daemon->options.capacity) {
        peer_refuse(peer, fail(REASON_OVERLOADED, "This worker is running its %lld ops; try again.",
                               (long long)daemon->options.capacity));
        return;
    }
    daemon->running++;
    job_serve(&daemon->supervisor, peer, frame);
    daemon->running--;
}

static Bytes key_of(const Connection *connection) {
    return (Bytes){(const char *)&connection->peer.socket, sizeof connection->peer.socket};
}

static void serve_connection(void *context) {
    Connection *connection = context;
    Peer peer = connection->peer;
    AUTO_ARENA Arena *arena = arena_new();
    Frame frame;
    Result received = peer_receive(arena, peer, PEER_OPENING, &frame);
    if (failed(received))
        peer_refuse(peer, received);
    else if (frame.type == FRAME_HELLO)
        serve_hello(connection->daemon, peer, &frame);
    else if (frame.type == FRAME_DROP_RUN)
        serve_drop_run(connection->daemon, peer, &frame);
    else
        serve_run(connection->daemon, peer, &frame);
    map_remove(connection->daemon->connections, key_of(connection));
    close(peer.socket);
    free(connection);
}

static bool is_worker(const Daemon *daemon, int socket) {
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (peer.uid != daemon->worker)
        log_warning("Uid %u connected, but only uid %u may; see --worker-user.", peer.uid, daemon->worker);
    return peer.uid == daemon->worker;
}

static void accept_one(void *context, int events) {
    (void)events;
    Daemon *daemon = context;
    int socket = accept4(daemon->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0)
        return;
    if (!is_worker(daemon, socket) ||
        map_count(daemon->connections) >= (size_t)daemon->options.capacity + IDLE_CONNECTIONS_MAX) {
        close(socket);
        return;
    }
    Connection *connection = allocate(sizeof *connection);
    *connection =
        (Connection){.daemon = daemon, .peer = {.loop = daemon->supervisor.host.loop, .socket = socket}};
    map_put(daemon->connections, key_of(connection), connection);
    task_group_spawn(connection->peer.loop, &daemon->tasks, serve_connection, connection);
}

/* Starting and stopping. */

static Result open_state_path(Daemon *daemon) {
    const SupervisorOptions *options = &daemon->options;
    char real[PATH_MAX];
    TRY(directory_make(options->state_dir, 0700));
    if (!realpath(options->state_dir, real))
        return fail_errno("%s", options->state_dir);
    /* A check must not disturb a supervisor that is using the folder. */
    char *path =
        options->check ? path_join(daemon->arena, real, "check-XXXXXX") : text_copy(daemon->arena, real);
    if (options->check && !mkdtemp(path))
        return fail_errno("%s", real);
    daemon->supervisor.host.state_path = path;
    return ok();
}

static Result load_keys(Daemon *daemon) {
    const SupervisorOptions *options = &daemon->options;
    Supervisor *supervisor = &daemon->supervisor;
    for (size_t i = 0; i < options->grant_keys.count; i++) {
        PublicKey key;
        TRY(in_context(public_key_load(options->grant_keys.items[i], &key), "--grant-key"));
        PUSH(daemon->arena, &supervisor->host.grant_keys, key);
    }
    const char *source = options->evidence_key;
    if (!source)
        source = path_join(daemon->arena, supervisor->host.state_path, "evidence.key");
    if (file_exists(source) || text_equal(source, "-") || text_starts_with(source, "fd:"))
        return in_context(signing_key_load(daemon->arena, source, &supervisor->evidence_key),
                          "--evidence-key");
    supervisor->evidence_key = signing_key_generate(daemon->arena);
    return options->check ? ok() : signing_key_save(&supervisor->evidence_key, source);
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

static Result open_supervisor(Daemon *daemon) {
    Arena *arena = daemon->arena;
    Supervisor *supervisor = &daemon->supervisor;
    Host *host = &supervisor->host;
    Shortfall barred;
    if (!namespaces_available(arena, &barred))
        return fail(REASON_SANDBOX_UNAVAILABLE, "%s %s", barred.message, barred.cure);
    const char *egress = daemon->options.egress;
    if (!egress)
        TRY(path_beside_self(arena, "capgate-egress", &egress));
    TRY(in_context(links_new(host->loop, daemon->options.link_range, egress, &supervisor->links),
                   "--link-range"));
    TRY(host_open(arena, &daemon->options, host));
    prctl(PR_SET_DUMPABLE, 0);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return fail_errno("becoming a subreaper");
    supervisor->admission = (Admission){.start_id = host->start_id,
                                        .trusted = host->grant_keys,
                                        .shortfalls = host->shortfalls,
                                        .nonces = map_new_in(arena)};
    supervisor->op_table_hash = op_table_hash();
    supervisor->images = (Images){.host = host, .arriving = map_new_in(arena)};
    supervisor->pools = (Pools){.host = host,
                                .images = &supervisor->images,
                                .spare_slots = (size_t)daemon->options.spare_slots,
                                .all = map_new_in(arena),
                                .links = supervisor->links};
    supervisor->workspaces = (WorkspaceCache){.host = host, .all = map_new_in(arena)};
    supervisor->sessions = (Sessions){.limits = daemon->options.sessions, .all = map_new_in(arena)};
    supervisor->executable_hashes = map_new_in(arena);
    return try_sandbox(arena, host);
}

static void close_supervisor(Supervisor *supervisor) {
    sessions_drop(&supervisor->sessions, NULL, NULL);
    task_group_wait(supervisor->host.loop, &supervisor->sessions.keepers);
    pools_retire_older(&supervisor->pools, FOREVER);
    workspace_cache_expire(&supervisor->workspaces, FOREVER);
    task_group_wait(supervisor->host.loop, &supervisor->pools.tasks);
    task_group_wait(supervisor->host.loop, &supervisor->workspaces.frees);
    admission_close(&supervisor->admission);
    for (MapCursor at = {0}; map_next(supervisor->executable_hashes, &at);)
        free(at.value);
}

/* The socket's folder is reached by descriptor, since the stage may have covered its name. */
static Result listen_for_worker(Daemon *daemon) {
    const char *name = path_base(daemon->options.socket);
    const char *path = text_format(daemon->arena, "/proc/self/fd/%d/%s", daemon->socket_folder, name);
    struct stat status;
    AUTO_CLOSE int answered = -1;
    if (lstat(path, &status) == 0 && S_ISSOCK(status.st_mode)) {
        if (succeeded(frame_connect(daemon->supervisor.host.loop, path, &answered)))
            return fail(REASON_CONFLICT, "Another supervisor is listening at %s.", daemon->options.socket);
        unlink(path);
    }
    TRY(in_context(frame_listen(path, &daemon->socket), "--socket %s", daemon->options.socket));
    if (lchown(path, daemon->worker, (gid_t)-1) < 0)
        return fail_errno("giving %s to the worker", daemon->options.socket);
    return ok();
}

static Result serve(Daemon *daemon) {
    Supervisor *supervisor = &daemon->supervisor;
    const Host *host = &supervisor->host;
    TRY(listen_for_worker(daemon));
    daemon->connections = map_new_in(daemon->arena);
    Watch *accepting = watch_fd(host->loop, daemon->socket, READABLE, accept_one, daemon);
    log_info("Listening at %s as %s; %s for production.", daemon->options.socket,
             sandbox_backend_names[host->backend], host->shortfalls.count ? "NO_GO" : "GO");
    systemd_announce_ready();
    while (task_sleep(host->loop, SWEEP_EVERY_MS)) {
        pools_retire_older(&supervisor->pools, monotonic_ms() - IDLE_POOL_LIFETIME_MS);
        workspace_cache_expire(&supervisor->workspaces, monotonic_ms());
        images_sweep(&supervisor->images);
    }
    unlinkat(daemon->socket_folder, path_base(daemon->options.socket), 0);
    watch_free(accepting);
    /* Hanging up on a connection kills its sandbox. */
    for (MapCursor at = {0}; map_next(daemon->connections, &at);)
        shutdown(((Connection *)at.value)->peer.socket, SHUT_RDWR);
    task_group_wait(host->loop, &daemon->tasks);
    fd_close(&daemon->socket);
    close_supervisor(supervisor);
    return ok();
}

static Result start(Daemon *daemon) {
    const SupervisorOptions *options = &daemon->options;
    TRY(find_worker(options->worker_user, &daemon->worker));
    TRY(open_state_path(daemon));
    TRY(load_keys(daemon));
    if (!options->check) {
        const char *folder = path_directory(daemon->arena, options->socket);
        daemon->socket_folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (daemon->socket_folder < 0)
            return fail_errno("--socket: %s", folder);
    }
    TRY(open_supervisor(daemon));
    if (!options->check)
        return serve(daemon);
    printf("%s\n", hello_text(daemon->arena, daemon).data);
    return ok();
}

static void run(void *context) {
    Daemon *daemon = context;
    Host *host = &daemon->supervisor.host;
    daemon->result = start(daemon);
    links_free(daemon->supervisor.links);
    host_close(host);
    if (daemon->options.check && host->state_path)
        ignore(tree_remove_at(AT_FDCWD, host->state_path));
    loop_stop(host->loop);
}

int supervisor_main(int argc, char **argv) {
    AUTO_ARENA Arena *arena = arena_new();
    Daemon *daemon = NEW(arena, Daemon);
    daemon->arena = arena;
    supervisor_options_parse(arena, argc, argv, &daemon->options);
    umask(022);
    fd_raise_limit(SIZE_MAX);

    Loop *loop = loop_new();
    daemon->supervisor.host = (Host){.loop = loop,
                                     .start_id = new_id(arena, "start"),
                                     .state = -1,
                                     .work = -1,
                                     .images = -1,
                                     .archive_program = -1,
                                     .launch_namespace = -1,
                                     .bwrap.fd = -1};
    loop_stop_on_signals(loop);
    task_spawn(loop, run, daemon);
    loop_run(loop, FOREVER);
    loop_free(loop);
    return log_failure(daemon->result, "The supervisor cannot run");
}
