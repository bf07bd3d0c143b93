#include "sandbox/egress/egress.h"

#include "lib/base/file.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Each refusal is an event, so a program that only makes more of them is no longer heard. */
enum { REFUSALS_MAX = 1000, REVIEW_INTERVAL_MS = 1000, ACCEPT_PAUSE_MS = 50, DESCRIPTORS_WANTED = 4096 };

typedef struct {
    Egress *egress;
    int socket;
    int loopback_port;
} Listener;

static void accept_connections(void *context) {
    const Listener *listener = context;
    Egress *egress = listener->egress;
    while (egress->refusals < REFUSALS_MAX || egress->setup.lasting) {
        task_wait_fd(egress->loop, listener->socket, READABLE, FOREVER);
        semaphore_enter(egress->loop, &egress->connections, LINK_CONNECTIONS_MAX);
        AUTO_CLOSE int client = accept4(listener->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client < 0 || egress->refusals >= REFUSALS_MAX) {
            semaphore_leave(&egress->connections);
            task_sleep(egress->loop, client >= 0 || errno == EAGAIN ? 0 : ACCEPT_PAUSE_MS);
            continue;
        }
        setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        Arena *arena = arena_new();
        Connection *connection = NEW(arena, Connection);
        *connection = (Connection){.egress = egress,
                                   .arena = arena,
                                   .loopback_port = listener->loopback_port,
                                   .step = egress->step,
                                   .reader = request_reader_new(arena, egress->loop, client),
                                   .upstream = -1,
                                   .verdict = ok()};
        connection->client = fd_take(&client);
        task_spawn(egress->loop, serve_connection, connection);
    }
    close(listener->socket);
}

static void listen_on(Egress *egress, int socket, int loopback_port) {
    Listener *listener = NEW(egress->arena, Listener);
    *listener = (Listener){.egress = egress, .socket = socket, .loopback_port = loopback_port};
    PUSH(egress->arena, &egress->listeners, socket);
    task_spawn(egress->loop, accept_connections, listener);
}

static Result listen_on_loopback(Egress *egress, int lent) {
    struct sockaddr_in address = {0};
    if (getsockname(lent, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return fail_errno("getsockname");
    int own = fcntl(lent, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return fail_errno("fcntl");
    listen_on(egress, own, ntohs(address.sin_port));
    return ok();
}

/* Another op of the run may add a label at any time. */
static void keep_reviewing(void *context) {
    Egress *egress = context;
    while (task_sleep(egress->loop, REVIEW_INTERVAL_MS))
        upstreams_review(egress, NULL, false);
}

/* A session's connections outlast the step that opened them. The next step may bring sensitive data, and what
 * a person approved for one step ends with it. */
static void review_for_step(Egress *egress, const Frame *order) {
    for (size_t i = 0; order->type == LINK_REVIEW_APPROVED && i < egress->listeners.count; i++)
        for (int waiting; (waiting = accept4(egress->listeners.items[i], NULL, NULL, SOCK_CLOEXEC)) >= 0 ||
                          errno == ECONNABORTED;)
            fd_close(&waiting);
    egress->step = (Hash){0};
    if (order->parts[0].size == HASH_SIZE) {
        memcpy(egress->step.bytes, order->parts[0].data, HASH_SIZE);
        egress->refusals = 0;
    }
    upstreams_review(egress, NULL, true);
    ignore(fd_write_all(order->fd, BYTES(".")));
}

static void take_orders(void *context) {
    Egress *egress = context;
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Frame order;
        if (failed(frame_receive(egress->loop, arena, EGRESS_WORKER_FD, HASH_SIZE, FOREVER, &order)) ||
            !order.has_fd)
            return;
        if (order.type == LINK_REVIEW || order.type == LINK_REVIEW_APPROVED)
            review_for_step(egress, &order);
        else if (order.type == LINK_LOOPBACK)
            log_failure(listen_on_loopback(egress, order.fd), "listening on the sandbox's loopback");
    }
}

/* The setup comes last, since this process may have been started before its op was known. */
static Result prepare(Egress *egress) {
    if (close_range(EGRESS_FIRST_FREE_FD, ~0U, 0) < 0)
        return fail_errno("close_range");
    prctl(PR_SET_NAME, "capgate-egress");
    fd_raise_limit(DESCRIPTORS_WANTED);
    TRY(egress_confine());
    AUTO_CLOSE int setup = EGRESS_SETUP_FD;
    Bytes text;
    TRY(fd_read_all(egress->arena, setup, GRANT_BYTES_MAX, &text));
    TRY(egress_restrict_files());
    TRY(shape_parse(egress->arena, &egress_setup_shape, text, &egress->setup));
    for (size_t i = 0; i < egress->setup.allowed_address_ranges.count; i++) {
        AddressRange range;
        if (address_range_parse(egress->setup.allowed_address_ranges.items[i], &range))
            PUSH(egress->arena, &egress->ranges, range);
    }
    return ok();
}

int egress_main(int argument_count) {
    int listening = 0;
    socklen_t size = sizeof listening;
    if (argument_count > 1 ||
        getsockopt(EGRESS_LISTENER_FD, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) < 0) {
        (void)fputs("capgate-egress is started by capgate-supervisor, once for each op that has a network.\n",
                    stderr);
        return 2;
    }
    AUTO_ARENA Arena *arena = arena_new();
    Egress egress = {.arena = arena, .upstreams = map_new_in(arena)};
    if (log_failure(prepare(&egress), "starting the egress process"))
        return 1;
    egress.loop = loop_new();
    listen_on(&egress, EGRESS_LISTENER_FD, 0);
    task_spawn(egress.loop, keep_reviewing, &egress);
    task_spawn(egress.loop, take_orders, &egress);
    loop_run(egress.loop, 0);
    loop_free(egress.loop);
    return 0;
}
