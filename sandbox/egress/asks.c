/* Asking the gateway, by way of the worker. */
#include "sandbox/egress/egress.h"

#include "lib/base/file.h"
#include "lib/wire/supervision.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define ANSWER_TIMEOUT_MS MINUTE_MS
enum { LOOK_AT_CLIENT_MS = 250 };

Result ask_send(Egress *egress, const Frame *ask, int *socket) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno("socketpair");
    *socket = ends[0];
    semaphore_enter(egress->loop, &egress->worker, 1);
    Result opened = frame_send(egress->loop, EGRESS_WORKER_FD,
                               &(Frame){LINK_OPEN, .has_fd = true, .fd = ends[1]}, ANSWER_TIMEOUT_MS);
    semaphore_leave(&egress->worker);
    close(ends[1]);
    TRY(opened);
    return frame_send(egress->loop, *socket, ask, ANSWER_TIMEOUT_MS);
}

static bool has_hung_up(int client) {
    struct pollfd watched = {client, POLLRDHUP, 0};
    return client >= 0 && poll(&watched, 1, 0) > 0;
}

Result ask_answer(Egress *egress, Arena *arena, int socket, int client, Frame *answer) {
    /* The worker ends the ask if the gateway falls silent. */
    while (!task_wait_fd(egress->loop, socket, READABLE, LOOK_AT_CLIENT_MS))
        if (has_hung_up(client))
            return fail_plainly(REASON_CANCELLED);
    if (failed(frame_receive(egress->loop, arena, socket, LINK_MESSAGE_MAX, ANSWER_TIMEOUT_MS, answer)))
        return fail(REASON_UNAVAILABLE, "The worker did not answer.");
    return answer->type == LINK_FAILED ? refusal_of(answer) : ok();
}

static Result exchange_destinations(Egress *egress, Arena *arena, const Destinations *asked,
                                    Destinations *decided) {
    AUTO_CLOSE int socket = -1;
    Frame answer;
    TRY(ask_send(egress, &(Frame){LINK_DESTINATIONS, {shape_write(arena, &destinations_shape, asked)}},
                 &socket));
    TRY(ask_answer(egress, arena, socket, -1, &answer));
    TRY(shape_parse(arena, &destinations_shape, answer.parts[0], decided));
    return answer.type == LINK_VERDICTS && decided->list.count == asked->list.count
               ? ok()
               : fail_plainly(REASON_INVALID_REPLY);
}

static Result ask_destinations(Egress *egress, Arena *arena, const Destinations *asked,
                               Destinations *decided) {
    semaphore_enter(egress->loop, &egress->asks, LINK_CALLS_MAX);
    Result answered = exchange_destinations(egress, arena, asked, decided);
    semaphore_leave(&egress->asks);
    return answered;
}

void note_refusal(Egress *egress, const char *name, Result refusal) {
    if (egress->refusals++ >= VIOLATIONS_MAX)
        return;
    EgressRefusal record = {.reason = refusal.reason};
    (void)snprintf(record.name, sizeof record.name, "%s", name);
    (void)snprintf(record.message, sizeof record.message, "%s", refusal.message);
    ignore(fd_write_all(EGRESS_REFUSALS_FD, (Bytes){(const char *)&record, sizeof record}));
}

static Result note_passage(Connection *connection, Result refusal) {
    Destination to = connection->destination;
    note_refusal(connection->egress, text_format(connection->arena, "%s:%d", to.host, (int)to.port), refusal);
    return refusal;
}

static Result verdict_of(const Destination *decided) {
    return decided->reason ? refusal_named(decided->reason, decided->message) : ok();
}

Result ask_passage(Connection *connection) {
    Destinations asked = {{&connection->destination, 1}}, decided;
    TRY(ask_destinations(connection->egress, connection->arena, &asked, &decided));
    Result verdict = verdict_of(&decided.list.items[0]);
    return failed(verdict) ? note_passage(connection, verdict) : verdict;
}

Result refuse_passage(Connection *connection, Result refusal) {
    Destination refused = {connection->destination.host, connection->destination.port,
                           reason_name(refusal.reason), refusal.message};
    Destinations decided;
    ignore(note_passage(connection, refusal));
    ignore(ask_destinations(connection->egress, connection->arena, &(Destinations){{&refused, 1}}, &decided));
    return refusal;
}

static void bar(Connection *connection, Result verdict) {
    connection->barred = note_passage(connection, verdict);
    if (connection->upstream >= 0) {
        shutdown(connection->upstream, SHUT_RDWR);
        shutdown(connection->client, SHUT_RDWR);
    }
}

static bool same_destination(const Destination *left, const Destination *right) {
    return left->port == right->port && text_equal(left->host, right->host);
}

static size_t index_of(const Destinations *all, const Destination *wanted) {
    size_t index = 0;
    while (index < all->list.count && !same_destination(&all->list.items[index], wanted))
        index++;
    return index;
}

/* A passage is listed from before it first asks, and one listed after this began asks later than this did. So
 * none rests on a decision that is older than the review. */
void review_passages(Egress *egress, const Destination *except, bool strict) {
    AUTO_ARENA Arena *arena = arena_new();
    Destinations asked = {.open = true}, decided;
    for (MapCursor at = {0}; map_next(egress->passages, &at);) {
        const Connection *connection = at.value;
        const Destination *to = &connection->destination;
        if (except && same_destination(to, except))
            continue;
        if (succeeded(connection->barred) && index_of(&asked, to) == asked.list.count)
            PUSH(arena, &asked.list, (Destination){text_copy(arena, to->host), to->port});
    }
    if (asked.list.count == 0)
        return;
    Result answered = ask_destinations(egress, arena, &asked, &decided);
    if (failed(answered) && !strict)
        return;
    for (MapCursor at = {0}; map_next(egress->passages, &at);) {
        Connection *connection = at.value;
        size_t index = index_of(&asked, &connection->destination);
        if (index == asked.list.count || failed(connection->barred))
            continue;
        Result verdict = failed(answered) ? answered : verdict_of(&decided.list.items[index]);
        if (failed(verdict))
            bar(connection, verdict);
    }
}
