#include "sandbox/supervisor/listener.h"

#include "lib/base/log.h"
#include "lib/base/version.h"
#include "sandbox/supervisor/sessions.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define IDLE_CONNECTIONS_MAX 256

typedef struct {
    SupervisorListener *listener;
    Peer peer;
} Connection;

Bytes listener_hello(Arena *arena, const SupervisorListener *listener) {
    const Host *host = &listener->supervisor->host;
    SupervisorHello hello = {
        .version = CAPGATE_VERSION,
        .build = capgate_commit,
        .start_id = host->start_id,
        .evidence_key = public_key_text(arena, listener->supervisor->evidence_key.public_key),
        .backend = host->backend,
        .processors = sysconf(_SC_NPROCESSORS_ONLN),
        .capacity = listener->capacity,
        .running = listener->running,
        .shortfalls = host->shortfalls,
    };
    return shape_write(arena, &supervisor_hello_shape, &hello);
}

/* Answers, and returns when the worker hangs up. */
static void greet(const SupervisorListener *listener, Peer peer) {
    AUTO_ARENA Arena *arena = arena_new();
    if (succeeded(peer_send(peer, &(Frame){FRAME_HELLO, {listener_hello(arena, listener)}})))
        ignore(frame_receive(peer.loop, arena, peer.socket, KIB, FOREVER, &(Frame){0}));
}

static void forget_runs(SupervisorListener *listener) {
    workspace_cache_drop_older(&listener->supervisor->workspaces, FOREVER);
    sessions_drop(&listener->supervisor->sessions, NULL, NULL);
}

/* A worker that starts again does not know which runs are here, so they go with it. Its successor's first
 * hello may be seen before its own end is. */
static void serve_hello(SupervisorListener *listener, Peer peer, const Frame *frame) {
    if (bytes_is(frame->parts[0], HELLO_FIRST) && listener->greeters > 0)
        forget_runs(listener);
    listener->greeters++;
    greet(listener, peer);
    if (--listener->greeters == 0)
        forget_runs(listener);
}

static void serve_drop_run(SupervisorListener *listener, Peer peer, const Frame *frame) {
    workspace_cache_drop(&listener->supervisor->workspaces, frame->parts[0].data, frame->parts[1].data);
    sessions_drop(&listener->supervisor->sessions, frame->parts[0].data, frame->parts[1].data);
    ignore(peer_send(peer, &(Frame){.type = FRAME_DROP_RUN}));
}

static void serve_run(SupervisorListener *listener, Peer peer, const Frame *frame) {
    if (listener->running >= listener->capacity) {
        peer_refuse(peer, fail(REASON_OVERLOADED, "This worker is running its %lld ops; try again.",
                               (long long)listener->capacity));
        return;
    }
    listener->running++;
    job_serve(listener->supervisor, peer, frame);
    listener->running--;
}

static void (*const exchanges[])(SupervisorListener *, Peer, const Frame *) = {
    [FRAME_HELLO] = serve_hello,
    [FRAME_DROP_RUN] = serve_drop_run,
    [FRAME_RUN] = serve_run,
};

static Bytes key_of(const Connection *connection) {
    return (Bytes){(const char *)&connection->peer.socket, sizeof connection->peer.socket};
}

static void serve(void *context) {
    Connection *connection = context;
    Peer peer = connection->peer;
    AUTO_ARENA Arena *arena = arena_new();
    Frame frame;
    Result received = frame_receive(peer.loop, arena, peer.socket, SUPERVISION_FRAME_MAX, MINUTE_MS, &frame);
    if (failed(received))
        peer_refuse(peer, received);
    else if (frame.type >= COUNT(exchanges) || !exchanges[frame.type])
        peer_refuse(peer, fail(REASON_INVALID_REQUEST, "Frame %u does not open an exchange.", frame.type));
    else
        exchanges[frame.type](connection->listener, peer, &frame);
    map_remove(connection->listener->connections, key_of(connection));
    close(peer.socket);
    free(connection);
}

static bool is_worker(const SupervisorListener *listener, int socket) {
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (peer.uid != listener->worker)
        log_warning("Uid %u connected, but only uid %u may; see --worker-user.", peer.uid, listener->worker);
    return peer.uid == listener->worker;
}

static void accept_one(void *context, int events) {
    (void)events;
    SupervisorListener *listener = context;
    int socket = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0)
        return;
    if (!is_worker(listener, socket) ||
        map_count(listener->connections) >= (size_t)listener->capacity + IDLE_CONNECTIONS_MAX) {
        close(socket);
        return;
    }
    Connection *connection = allocate(sizeof *connection);
    *connection = (Connection){listener, {listener->supervisor->host.loop, socket}};
    map_put(listener->connections, key_of(connection), connection);
    task_group_spawn(connection->peer.loop, &listener->tasks, serve, connection);
}

void listener_start(SupervisorListener *listener) {
    listener->connections = map_new();
    listener->accepting =
        watch_fd(listener->supervisor->host.loop, listener->socket, READABLE, accept_one, listener);
}

void listener_stop(SupervisorListener *listener) {
    watch_free(listener->accepting);
    for (MapCursor at = {0}; map_next(listener->connections, &at);)
        shutdown(((Connection *)at.value)->peer.socket, SHUT_RDWR);
    task_group_wait(listener->supervisor->host.loop, &listener->tasks);
    map_free(listener->connections);
}
