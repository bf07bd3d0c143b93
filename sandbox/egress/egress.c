#include "sandbox/egress/egress.h"

#include "lib/base/file.h"
#include "lib/base/log.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Each refusal is an event, so a program that only makes more of them is no longer heard. */
enum { REFUSALS_MAX = 1000, REVIEW_INTERVAL_MS = 1000, ACCEPT_PAUSE_MS = 50, DESCRIPTORS_WANTED = 4096 };

static void accept_connections(void *context) {
    Egress *egress = context;
    while (egress->refusals < REFUSALS_MAX) {
        task_wait_fd(egress->loop, EGRESS_LISTENER_FD, READABLE, FOREVER);
        semaphore_enter(egress->loop, &egress->connections, LINK_CONNECTIONS_MAX);
        int client = accept4(EGRESS_LISTENER_FD, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client < 0) {
            semaphore_leave(&egress->connections);
            task_sleep(egress->loop, errno == EAGAIN ? 0 : ACCEPT_PAUSE_MS);
            continue;
        }
        setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        Arena *arena = arena_new();
        Connection *connection = NEW(arena, Connection);
        *connection = (Connection){.egress = egress,
                                   .arena = arena,
                                   .client = client,
                                   .reader = request_reader_new(arena, egress->loop, client),
                                   .upstream = -1,
                                   .verdict = ok()};
        task_spawn(egress->loop, serve_connection, connection);
    }
    close(EGRESS_LISTENER_FD);
}

/* Another op of the run may add a label at any time. */
static void keep_reviewing(void *context) {
    Egress *egress = context;
    while (task_sleep(egress->loop, REVIEW_INTERVAL_MS))
        upstreams_review(egress, NULL, false);
}

/* A browser's connections outlast the step that opened them, and the next step may bring sensitive data. */
static void review_on_demand(void *context) {
    Egress *egress = context;
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Frame order;
        if (failed(frame_receive(egress->loop, arena, EGRESS_WORKER_FD, 0, FOREVER, &order)) ||
            order.type != LINK_REVIEW)
            return;
        upstreams_review(egress, NULL, true);
        ignore(fd_write_all(order.fd, BYTES(".")));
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
    task_spawn(egress.loop, accept_connections, &egress);
    task_spawn(egress.loop, keep_reviewing, &egress);
    task_spawn(egress.loop, review_on_demand, &egress);
    loop_run(egress.loop, 0);
    loop_free(egress.loop);
    return 0;
}
