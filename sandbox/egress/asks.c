/* Asking the gateway, by way of the worker. */
#include "sandbox/egress/egress.h"

#include "lib/base/file.h"
#include "lib/wire/supervision.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define ANSWER_TIMEOUT_MS MINUTE_MS
enum { LOOK_AT_CLIENT_MS = 250 };

Result ask_send(Egress *egress, Hash step, const Frame *ask, int *socket) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno("socketpair");
    *socket = ends[0];
    semaphore_enter(egress->loop, &egress->worker, 1);
    if (!hash_equal(step, egress->step))
        step = (Hash){0};
    Frame opening = {LINK_OPEN, {hash_bytes(&step)}, .has_fd = true, .fd = ends[1]};
    Result opened = frame_send(egress->loop, EGRESS_WORKER_FD, &opening, ANSWER_TIMEOUT_MS);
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

void note_refusal(Egress *egress, const char *name, Result refusal) {
    if (egress->refusals++ >= VIOLATIONS_MAX)
        return;
    EgressRefusal record = {.reason = refusal.reason};
    (void)snprintf(record.name, sizeof record.name, "%s", name);
    (void)snprintf(record.message, sizeof record.message, "%s", refusal.message);
    /* Nobody reads between a session's steps, so this must not wait. The ledger has every refusal. */
    if (poll(&(struct pollfd){.fd = EGRESS_REFUSALS_FD, .events = POLLOUT}, 1, 0) > 0)
        ignore(fd_write_all(EGRESS_REFUSALS_FD, (Bytes){(const char *)&record, sizeof record}));
}

Result ask_destinations(Egress *egress, Hash step, Arena *arena, const Destinations *asked,
                        Destinations *decided) {
    AUTO_CLOSE int socket = -1;
    Frame ask = {LINK_DESTINATIONS, {shape_write(arena, &destinations_shape, asked)}}, answer;
    semaphore_enter(egress->loop, &egress->asks, LINK_CALLS_MAX);
    Result answered = ask_send(egress, step, &ask, &socket);
    if (succeeded(answered))
        answered = ask_answer(egress, arena, socket, -1, &answer);
    semaphore_leave(&egress->asks);
    TRY(answered);
    TRY(shape_parse(arena, &destinations_shape, answer.parts[0], decided));
    return answer.type == LINK_VERDICTS && decided->list.count == asked->list.count
               ? ok()
               : fail_plainly(REASON_INVALID_REPLY);
}
