#include "sandbox/worker/relay.h"

#include "lib/base/file.h"
#include "lib/wire/link.h"
#include "sandbox/worker/agents.h"

#include <string.h>

/* Its calls, of each sort, and its questions about destinations, with room for those that are just ending. */
enum { ASKS_MAX = (6 * LINK_CALLS_MAX) + (2 * LINK_MCP_CALLS_MAX), RETRY_PAUSE_MS = 200 };
/* How long a session's ask waits for a gateway. An op's waits for as long as its lease. */
#define SESSION_PATIENCE_MS (30 * SECOND_MS)

typedef struct {
    const Relay *relay;
    Hash job;     /* the grant of the op or step that asks; it may end first */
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

/* NULL between a session's steps. Good only until the task next yields. */
static WorkerJob *job_of(const RelayedAsk *ask) {
    WorkerJob *job = map_get(ask->relay->worker->jobs, hash_bytes(&ask->job));
    return job && (!ask->relay->session || job_is_step_of(job, ask->relay->session)) ? job : NULL;
}

static void set_waiting(RelayedAsk *ask, bool waiting) {
    WorkerJob *job = job_of(ask);
    if (job) {
        job->calls_waiting += (int64_t)waiting - (int64_t)ask->waiting;
        signal_wake_all(&job->changed);
    }
    ask->waiting = waiting;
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
            TRY(frame_send(ask->relay->worker->loop, ask->socket,
                           &(Frame){answer.type, {answer.parts[0], answer.parts[1]}}, FOREVER));
        if (answer.type == LINK_END || answer.type == LINK_VERDICTS || answer.type == LINK_FAILED) {
            /* Reading to the end keeps the connection for the next request. */
            watch_fd_change(ask->watch, 0);
            ignore(http_read_rest(stream, KIB, &(Bytes){0}));
            return ok();
        }
    }
}

static bool has_patience(const RelayedAsk *ask, int64_t began_at) {
    const WorkerJob *job = job_of(ask);
    return ask->relay->session ? monotonic_ms() - began_at < SESSION_PATIENCE_MS
                               : job && monotonic_ms() < job->lease_until;
}

static Result carry(RelayedAsk *ask) {
    const Relay *relay = ask->relay;
    Worker *worker = relay->worker;
    Frame asked;
    TRY(frame_receive(worker->loop, ask->arena, ask->socket, LINK_MESSAGE_MAX, MINUTE_MS, &asked));
    if (asked.type == LINK_MCP) {
        WorkerAgent *agent = relay->session ? agent_find(worker, relay->session) : NULL;
        if (agent)
            return agent_serve_call(agent, &asked, ask->socket);
        asked.type = LINK_CALL; /* for the gateway to say what this link does have */
    }
    ask->watch = watch_fd(worker->loop, ask->socket, READABLE, on_hang_up, ask);
    const WorkerJob *step = relay->session ? job_of(ask) : NULL;
    Parcel parcel = {
        asked.type,
        {relay->grant_text, asked.parts[0], asked.parts[1], bytes_of(step ? step->grant.op_id : "")}};
    GatewayCall call = {relay->gateway_id, "/v1/worker/link", parcel_bytes(ask->arena, &parcel),
                        .silence_ms = MINUTE_MS, .cancel = &ask->cancel};
    for (int64_t began_at = monotonic_ms();;) {
        AUTO_GATEWAY_REPLY GatewayReply reply = {0};
        Result opened = gateway_open(worker, ask->arena, &call, &reply);
        if (succeeded(opened))
            return pass_answers(ask, reply.stream);
        /* A call is sent again only if it cannot have arrived. */
        bool again =
            asked.type == LINK_CALL ? opened.reason == REASON_CONNECTION_FAILED : call_may_be_retried(opened);
        if (!again || !has_patience(ask, began_at) || !task_sleep(worker->loop, RETRY_PAUSE_MS))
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
            ask->relay->worker->loop, ask->socket,
            &(Frame){LINK_FAILED, {bytes_of(reason_name(carried.reason)), bytes_of(carried.message)}},
            SECOND_MS));
    arena_free(ask->arena);
}

/* False once the egress process has gone. `job` is NULL on a session's link, whose asks name their step. */
static bool take_ask(const Relay *relay, const WorkerJob *job, TaskGroup *asks) {
    AUTO_ARENA Arena *arena = arena_new();
    Frame opened;
    if (failed(frame_receive(relay->worker->loop, arena, relay->link, KIB, FOREVER, &opened)))
        return false;
    if (!opened.has_fd || asks->running >= ASKS_MAX || failed(fd_set_nonblocking(opened.fd)))
        return true;
    RelayedAsk *ask = NEW(arena, RelayedAsk);
    *ask = (RelayedAsk){.relay = relay, .arena = arena, .socket = opened.fd};
    if (job)
        ask->job = job->grant_hash;
    else if (opened.parts[0].size == HASH_SIZE)
        memcpy(ask->job.bytes, opened.parts[0].data, HASH_SIZE);
    arena = NULL;
    task_group_spawn(relay->worker->loop, asks, run_ask, ask);
    return true;
}

/* False once further asks are for the browser's next step to answer. */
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
    Relay relay = {.worker = job->worker,
                   .gateway_id = job->gateway_id,
                   .grant_text = job->grant_text,
                   .link = job->link};
    TaskGroup asks = {0};
    while (await_ask(job) && take_ask(&relay, job, &asks))
        continue;
    task_group_wait(job->worker->loop, &asks);
}

void session_relay(void *context) {
    const Relay *relay = context;
    TaskGroup asks = {0};
    while (take_ask(relay, NULL, &asks))
        continue;
    task_group_wait(relay->worker->loop, &asks);
}
