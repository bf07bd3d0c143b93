#include "lib/base/file.h"
#include "lib/net/address.h"
#include "lib/net/server_private.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"
/* Holds a request's head and one TLS record of its body. */
#define CONNECTION_MEMORY ((size_t)(32 * KIB))

static Result bind_to(const struct addrinfo *found, const char *address, int *bound) {
    AUTO_CLOSE int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int yes = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail(errno == EADDRINUSE ? REASON_CONFLICT : REASON_UNAVAILABLE, "Cannot listen on %s: %s.",
                    address, strerror(errno));
    *bound = fd_take(&fd);
    return ok();
}

static Result listen_on(const char *address, int *fd) {
    const char *colon = strrchr(address, ':');
    int64_t port;
    if (!colon || colon == address || !text_to_int(colon + 1, &port) || port < 0 || port > 65535)
        return fail(REASON_USAGE, "\"%s\" is not HOST:PORT, such as 127.0.0.1:8443 or [::]:8443.", address);
    Bytes host = {address, (size_t)(colon - address)};
    if (host.size > 2 && address[0] == '[' && colon[-1] == ']')
        host = bytes_slice(host, 1, host.size - 2);
    AUTO_ARENA Arena *arena = arena_new();
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int error = getaddrinfo(text_from(arena, host), colon + 1, &hints, &found);
    if (error)
        return fail(REASON_USAGE, "Cannot listen on %s: %s.", address, gai_strerror(error));
    Result result = bind_to(found, address, fd);
    freeaddrinfo(found);
    return result;
}

static Result adopt(const char *address, int *fd) {
    int64_t number;
    int listening = 0;
    socklen_t size = sizeof listening;
    if (!text_to_int(address + strlen("fd:"), &number) || number < 0 || number > INT32_MAX ||
        getsockopt((int)number, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) < 0 || !listening ||
        fcntl((int)number, F_SETFD, FD_CLOEXEC) < 0)
        return fail(REASON_USAGE, "%s is not a listening socket.", address);
    *fd = (int)number;
    return ok();
}

static Result listener_open(const char *address, int *fd, int *port) {
    AUTO_CLOSE int opened = -1;
    TRY(text_starts_with(address, "fd:") ? adopt(address, &opened) : listen_on(address, &opened));
    TRY(fd_set_nonblocking(opened));
    struct sockaddr_in6 bound = {0}; /* IPv4 keeps its port in the same place */
    socklen_t size = sizeof bound;
    if (getsockname(opened, (struct sockaddr *)&bound, &size) < 0)
        return fail_errno("reading the address of %s", address);
    bool internet = bound.sin6_family == AF_INET || bound.sin6_family == AF_INET6;
    int yes = 1;
    if (internet && setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) < 0)
        return fail_errno("setting up %s", address);
    *port = internet ? ntohs(bound.sin6_port) : 0;
    *fd = fd_take(&opened);
    return ok();
}

static HttpConnection *connection_of(struct MHD_Connection *handle) {
    return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static HttpConnection *connection_new(HttpServer *server, struct MHD_Connection *handle) {
    Arena *arena = arena_new();
    HttpConnection *connection = NEW(arena, HttpConnection);
    const struct sockaddr *from =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    Address address;
    bool internet = from && address_from_socket(from, &address);
    *connection = (HttpConnection){
        .arena = arena,
        .references = 1,
        .server = server,
        .handle = handle,
        .fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
        .address = internet ? text_copy(arena, address_text(address).text) : "local",
        .deadline = monotonic_ms() + server->options.idle_timeout_ms,
    };
    if (server->tls)
        connection_begin_tls(connection, server->tls);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    server->connection_count++;
    return connection;
}

void connection_release(HttpConnection *connection) {
    if (--connection->references > 0)
        return;
    server_tls_release(connection->tls);
    arena_free(connection->arena);
}

static void on_connection(void *context, struct MHD_Connection *handle, void **slot,
                          enum MHD_ConnectionNotificationCode code) {
    HttpServer *server = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = connection_new(server, handle);
        return;
    }
    HttpConnection *connection = *slot;
    exchange_conclude(connection->exchange);
    TAILQ_REMOVE(&server->connections, connection, link);
    server->connection_count--;
    connection_release(connection);
}

/* The only place where the library shows the target before decoding it. */
static void *on_request_line(void *context, const char *target, struct MHD_Connection *handle) {
    (void)context;
    HttpConnection *connection = connection_of(handle);
    exchange_conclude(connection->exchange);
    exchange_begin(connection, target ? target : "");
    return connection;
}

static enum MHD_Result on_progress(void *context, struct MHD_Connection *handle, const char *path,
                                   const char *method, const char *version, const char *data, size_t *size,
                                   void **slot) {
    (void)context, (void)handle, (void)path, (void)version;
    HttpConnection *connection = *slot;
    return exchange_advance(connection->exchange, method, data, size);
}

static void on_completed(void *context, struct MHD_Connection *handle, void **slot,
                         enum MHD_RequestTerminationCode code) {
    (void)context, (void)slot, (void)code;
    exchange_conclude(connection_of(handle)->exchange);
}

static bool has_work_left(HttpServer *server) {
    MHD_UNSIGNED_LONG_LONG wait_ms;
    return MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES && wait_ms == 0;
}

static void on_activity(void *context, int events) {
    (void)events;
    HttpServer *server = context;
    MHD_run(server->daemon);
    watch_timer_set(server->next_turn, has_work_left(server) ? 0 : FOREVER);
}

static void on_hangup(void *context, int events) {
    (void)events;
    HttpServer *server = context;
    struct epoll_event hangups[64];
    int count = epoll_wait(server->hangups, hangups, COUNT(hangups), 0);
    for (int i = 0; i < count; i++)
        exchange_mark_gone(hangups[i].data.ptr);
}

/* The library bounds only silence, which a client that drips bytes never falls into. */
static void on_sweep(void *context, int events) {
    HttpServer *server = context;
    int64_t now = monotonic_ms(), wall_now = wall_ms();
    HttpConnection *connection;
    TAILQ_FOREACH(connection, &server->connections, link) {
        if (now >= connection->deadline)
            shutdown(connection->fd, SHUT_RDWR);
        connection_check_expiry(connection, wall_now);
    }
    watch_timer_set(server->sweep, SECOND_MS);
    on_activity(server, events);
}

/* Leaves half of the descriptors for the connections that handlers make. */
static size_t affordable_connections(size_t wanted) {
    size_t half = fd_raise_limit(4 * wanted) / 2;
    return wanted < half ? wanted : half;
}

static struct MHD_Daemon *start_daemon(HttpServer *server, int listener) {
    const HttpServerOptions *options = &server->options;
    AUTO_ARENA Arena *arena = arena_new();
    struct MHD_OptionItem tls[4] = {{MHD_OPTION_END, 0, NULL}};
    if (server->tls) {
        tls[0] =
            (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, text_from(arena, options->tls.certificate)};
        tls[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0,
                                         (void *)secret_reveal(options->tls.key).data};
        tls[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)TLS_PRIORITIES};
    }
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (server->tls ? MHD_USE_TLS : 0);
    unsigned idle_seconds = (unsigned)((options->idle_timeout_ms + SECOND_MS - 1) / SECOND_MS);
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, on_progress, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)affordable_connections(options->connections_max),
        MHD_OPTION_CONNECTION_TIMEOUT, idle_seconds,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, options->short_heads ? CONNECTION_MEMORY / 2 : CONNECTION_MEMORY,
        MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_URI_LOG_CALLBACK, on_request_line, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    // clang-format on
}

static Result start(HttpServer *server) {
    if (!server->options.plain)
        TRY(server_tls_new(server->options.tls, &server->tls));
    server->hangups = epoll_create1(EPOLL_CLOEXEC);
    if (server->hangups < 0)
        return fail_errno("making an epoll set");
    int listener = -1;
    TRY(listener_open(server->options.address, &listener, &server->port));
    server->daemon = start_daemon(server, listener);
    if (!server->daemon)
        return fail(REASON_INTERNAL, "libmicrohttpd did not start on %s.", server->options.address);
    int epoll = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->activity = watch_fd(server->loop, epoll, READABLE, on_activity, server);
    server->hangup_activity = watch_fd(server->loop, server->hangups, READABLE, on_hangup, server);
    server->next_turn = watch_timer(server->loop, on_activity, server);
    server->sweep = watch_timer(server->loop, on_sweep, server);
    watch_timer_set(server->sweep, 0);
    return ok();
}

Result http_server_start(Loop *loop, const HttpServerOptions *options, HttpServer **server) {
    HttpServer *made = allocate(sizeof *made);
    *made = (HttpServer){.loop = loop, .options = *options, .hangups = -1};
    TAILQ_INIT(&made->connections);
    if (!options->connections_max)
        made->options.connections_max = 16384;
    if (!options->idle_timeout_ms)
        made->options.idle_timeout_ms = MINUTE_MS;
    Result result = start(made);
    if (failed(result))
        http_server_stop(made);
    else
        *server = made;
    return result;
}

int http_server_port(const HttpServer *server) {
    return server->port;
}

int http_server_socket(const HttpServer *server) {
    return MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_LISTEN_FD)->listen_fd;
}

size_t http_server_connections(const HttpServer *server) {
    return server->connection_count;
}

Result http_server_reload_tls(HttpServer *server, TlsFiles tls) {
    if (!server->tls)
        return fail(REASON_USAGE, "This listener speaks plain HTTP.");
    ServerTls *old = server->tls;
    TRY(server_tls_new(tls, &server->tls));
    server_tls_release(old);
    HttpConnection *connection;
    TAILQ_FOREACH(connection, &server->connections, link) {
        connection_check_authority(connection);
    }
    return ok();
}

void http_server_drain(HttpServer *server) {
    if (server->draining)
        return;
    server->draining = true;
    int listener = MHD_quiesce_daemon(server->daemon);
    fd_close(&listener);
}

void http_server_close_idle(HttpServer *server) {
    HttpConnection *connection;
    TAILQ_FOREACH(connection, &server->connections, link) {
        char byte;
        if (!connection->exchange && recv(connection->fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) <= 0)
            shutdown(connection->fd, SHUT_RDWR);
    }
}

/* The library aborts if it is stopped while a connection is suspended. */
static void stop_daemon(HttpServer *server) {
    http_server_drain(server);
    server->stopping = true;
    HttpConnection *connection;
    TAILQ_FOREACH(connection, &server->connections, link) {
        if (connection->exchange)
            exchange_resume(connection->exchange);
    }
    int turns = 0;
    do
        MHD_run(server->daemon);
    while (has_work_left(server) && ++turns < 1000);
    watch_free(server->activity);
    watch_free(server->hangup_activity);
    MHD_stop_daemon(server->daemon);
    watch_free(server->next_turn);
    watch_free(server->sweep);
}

void http_server_stop(HttpServer *server) {
    if (!server)
        return;
    if (server->daemon)
        stop_daemon(server);
    fd_close(&server->hangups);
    server_tls_release(server->tls);
    free(server);
}
