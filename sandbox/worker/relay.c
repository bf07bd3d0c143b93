/* Carries the asks of an op's egress process to a gateway, with the op's grant, and their answers back.
 * That process parses what a sandbox sends, so nothing that it says is trusted, or even read, here. */
#include "sandbox/worker/job.h"

#include "lib/base/file.h"
#include "lib/wire/link.h"

#include <sys/socket.h>

/* Its calls and its questions about destinations, with room for those that are just ending. */
enum { ASKS_MAX = 4 * LINK_CALLS_MAX, RETRY_PAUSE_MS = 200 };

typedef struct {
    WorkerJob *job;
    Arena *arena; /* holds the socket */
    int socket;
    Watch *watch;
    HttpCancel cancel;
    bool waiting;
} RelayedAsk;

static void on_hang_up(void *context, int events) {
    (void)events;
    RelayedAsk *ask = context;
    watch_fd_change(ask->watch, 0);
    http_cancel(&ask->cancel);
}

static void set_waiting(RelayedAsk *ask, bool waiting) {
    ask->job->calls_waiting += (int64_t)waiting - (int64_t)ask->waiting;
    ask->waiting = waiting;
    signal_wake_all(&ask->job->changed);
}

static Result pass_answers(RelayedAsk *ask, HttpStream *stream) {
    ParcelReader answers = parcels_of(stream);
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Parcel answer;
        TRY(parcel_read(&answers, arena, LINK_MESSAGE_MAX, &answer));
        if (answer.type == LINK_WAITING || answer.type == LINK_WORKING)
            set_waiting(ask, answer.type == LINK_WAITING);
        else if (answer.type != LINK_PING)
            TRY(frame_send(ask->job->worker->loop, ask->socket,
                           &(Frame){answer.type, {answer.parts[0], answer.parts[1]}}, FOREVER));
        if (answer.type == LINK_END || answer.type == LINK_VERDICTS || answer.type == LINK_FAILED) {
            /* Reading to the end keeps the connection for the next request. */
            watch_fd_change(ask->watch, 0);
            ignore(http_read_rest(stream, KIB, &(Bytes){0}));
            return ok();
        }
    }
}

static Result carry(RelayedAsk *ask) {
    WorkerJob *job = ask->job;
    Frame asked;
    TRY(frame_receive(job->worker->loop, ask->arena, ask->socket, LINK_MESSAGE_MAX, MINUTE_MS, &asked));
    ask->watch = watch_fd(job->worker->loop, ask->socket, READABLE, on_hang_up, ask);
    Parcel parcel = {asked.type, {job->grant_text, asked.parts[0], asked.parts[1]}};
    GatewayCall call = {job->gateway_id, "/v1/worker/link", parcel_bytes(ask->arena, &parcel),
                        .silence_ms = MINUTE_MS, .cancel = &ask->cancel};
    for (;;) {
        AUTO_GATEWAY_REPLY GatewayReply reply = {0};
        Result opened = gateway_open(job->worker, ask->arena, &call, &reply);
        if (succeeded(opened))
            return pass_answers(ask, reply.stream);
        /* A call is sent again only if it cannot have arrived. */
        bool again =
            asked.type == LINK_CALL ? opened.reason == REASON_CONNECTION_FAILED : call_may_be_retried(opened);
        if (!again || monotonic_ms() >= job->lease_until || !task_sleep(job->worker->loop, RETRY_PAUSE_MS))
            return opened;
    }
}

static void run_ask(void *context) {
    RelayedAsk *ask = context;
    Result carried = carry(ask);
    watch_free(ask->watch);
    set_waiting(ask, false);
    if (failed(carried))
        ignore(frame_send(
            ask->job->worker->loop, ask->socket,
            &(Frame){LINK_FAILED, {bytes_of(reason_name(carried.reason)), bytes_of(carried.message)}},
            SECOND_MS));
    arena_free(ask->arena);
}

/* False once further asks are for the session's next step to answer. */
static bool await_ask(WorkerJob *job) {
    for (bool asked = false; !(job->grant.session && job->conversed);) {
        if (asked)
            return true;
        asked = signal_wait_fd(job->worker->loop, &job->changed, job->link, FOREVER);
    }
    return false;
}

void job_relay(void *context) {
    WorkerJob *job = context;
    Loop *loop = job->worker->loop;
    TaskGroup asks = {0};
    while (await_ask(job)) {
        AUTO_ARENA Arena *arena = arena_new();
        Frame opened;
        if (failed(frame_receive(loop, arena, job->link, KIB, FOREVER, &opened)))
            break;
        if (!opened.has_fd || asks.running >= ASKS_MAX || failed(fd_set_nonblocking(opened.fd)))
            continue;
        RelayedAsk *ask = NEW(arena, RelayedAsk);
        *ask = (RelayedAsk){.job = job, .arena = arena, .socket = opened.fd};
        arena = NULL;
        task_group_spawn(loop, &asks, run_ask, ask);
    }
    task_group_wait(loop, &asks);
}
