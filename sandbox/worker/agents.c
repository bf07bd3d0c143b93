#include "sandbox/worker/agents.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/wire/agent_stream.h"
#include "lib/wire/link.h"
#include "sandbox/worker/lines.h"

#include <fcntl.h>
#include <sys/queue.h>
#include <sys/socket.h>

/* Of replies that their clients have not read. Below it, one such client holds up no other. */
#define UNREAD_MAX ((size_t)(16 * MIB))
/* How long the last output of a closed session waits for a runner that is not heard. */
#define LINGER_MS MINUTE_MS
/* More than the egress process has under way. They are reached only by requests whose clients hung up while
 * they waited to be sent, which must use up neither memory nor the link's other places. */
#define ASKED_MAX ((size_t)(64 * MIB))
enum { CALLS_MAX = 2 * LINK_MCP_CALLS_MAX, RETRY_PAUSE_MS = 100 };

struct WorkerAgent {
    Worker *worker;
    Arena *arena;
    Bytes name;
    AgentStream *stream;
    int terminal;
    bool output_ended, session_closed;

    Buffer gateway_id; /* where the runner listens; empty while that is unknown */
    int64_t attempt;   /* the runner's, at listening there */
    int64_t heard_at;  /* monotonic */
    HttpCancel cancel;

    Map *calls; /* id -> McpCall, or NULL while the runner is told that it has gone */
    int64_t call_count;
    size_t asked, unread; /* bytes of requests, and of replies */
    TaskGroup tasks;
    Signal changed;
};

typedef struct McpAnswer {
    Arena *arena;
    Frame frame; /* as the egress process takes it */
    STAILQ_ENTRY(McpAnswer) next;
} McpAnswer;

typedef struct {
    STAILQ_HEAD(, McpAnswer) answers;
    bool has_head;
    Signal changed;
} McpCall;

static bool is_over(const WorkerAgent *agent) {
    return failed(agent_stream_check(agent->stream));
}

/* The terminal. */

static void pass_output(void *context) {
    WorkerAgent *agent = context;
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Frame frame;
        if (failed(frame_receive(agent->worker->loop, arena, agent->terminal, AGENT_DATA_MAX, FOREVER,
                                 &frame)) ||
            failed(agent_stream_send(agent->stream, &frame)))
            break;
    }
    agent->output_ended = true;
    signal_wake_all(&agent->changed);
}

static void pass_input(void *context) {
    WorkerAgent *agent = context;
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Frame frame;
        if (failed(agent_stream_receive(agent->stream, AGENT_LANE_TERMINAL, arena, &frame)) || is_over(agent))
            break;
        /* It fails only once there is no agent to read it. */
        ignore(frame_send(agent->worker->loop, agent->terminal, &frame, FOREVER));
    }
    signal_wake_all(&agent->changed);
}

/* Calls. */

static void sort_answers(void *context) {
    WorkerAgent *agent = context;
    for (;;) {
        while (agent->unread >= UNREAD_MAX && !is_over(agent))
            signal_wait(agent->worker->loop, &agent->changed, FOREVER);
        AUTO_ARENA Arena *arena = arena_new();
        Frame frame;
        if (failed(agent_stream_receive(agent->stream, AGENT_LANE_CALLS, arena, &frame)))
            break;
        McpCall *call = map_get(agent->calls, frame.parts[0]);
        bool is_head = frame.type == AGENT_REPLY_HEAD;
        if (!call)
            continue;
        Frame passed = {frame.type == AGENT_REPLY_END ? LINK_END : LINK_DATA, {frame.parts[1]}};
        if (is_head == call->has_head)
            passed = (Frame){LINK_FAILED,
                             {bytes_of(reason_name(REASON_INVALID_REPLY)),
                              BYTES("The runner's reply did not begin with one head.")}};
        else if (is_head)
            passed.type = LINK_HEAD;
        call->has_head = true;
        McpAnswer *answer = NEW(arena, McpAnswer);
        *answer = (McpAnswer){arena, passed};
        agent->unread += arena_size(arena);
        arena = NULL;
        STAILQ_INSERT_TAIL(&call->answers, answer, next);
        signal_wake_all(&call->changed);
    }
    signal_wake_all(&agent->changed);
}

static void drop_first_answer(WorkerAgent *agent, McpCall *call) {
    McpAnswer *answer = STAILQ_FIRST(&call->answers);
    STAILQ_REMOVE_HEAD(&call->answers, next);
    agent->unread -= arena_size(answer->arena);
    arena_free(answer->arena);
    signal_wake_all(&agent->changed);
}

static Result pass_answers(WorkerAgent *agent, McpCall *call, int socket) {
    Loop *loop = agent->worker->loop;
    for (uint32_t type = LINK_HEAD; type == LINK_HEAD || type == LINK_DATA;) {
        while (STAILQ_EMPTY(&call->answers)) {
            TRY(agent_stream_check(agent->stream));
            if (signal_wait_fd(loop, &call->changed, socket, FOREVER))
                return fail_plainly(REASON_CANCELLED);
        }
        const Frame *answer = &STAILQ_FIRST(&call->answers)->frame;
        type = answer->type;
        TRY(frame_send(loop, socket, answer, FOREVER));
        drop_first_answer(agent, call);
    }
    return ok();
}

Result agent_serve_call(WorkerAgent *agent, const Frame *ask, int socket) {
    size_t size = ask->parts[0].size + ask->parts[1].size;
    if (map_count(agent->calls) >= CALLS_MAX || agent->asked + size > ASKED_MAX)
        return fail(REASON_OVERLOADED, "Too many MCP requests are waiting for the agent's runner.");
    agent->asked += size;
    AUTO_ARENA Arena *arena = arena_new();
    Bytes id = bytes_of(text_format(arena, "%lld", (long long)++agent->call_count));
    McpCall call = {STAILQ_HEAD_INITIALIZER(call.answers)};
    map_put(agent->calls, id, &call);
    Result served =
        agent_stream_send(agent->stream, &(Frame){AGENT_CALL, {id, ask->parts[0], ask->parts[1]}});
    if (succeeded(served))
        served = pass_answers(agent, &call, socket);
    map_put(agent->calls, id, NULL);
    while (!STAILQ_EMPTY(&call.answers))
        drop_first_answer(agent, &call);
    if (failed(served))
        ignore(agent_stream_send(agent->stream, &(Frame){AGENT_CALL_GONE, {id}}));
    map_remove(agent->calls, id);
    agent->asked -= size;
    signal_wake_all(&agent->changed);
    return served;
}

/* To and from gateways. */

static Result send_segment(WorkerAgent *agent) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes segment;
    TRY(agent_stream_await_segment(agent->stream, arena, &segment));
    int64_t attempt = agent->attempt;
    GatewayCall call = {text_from(arena, buffer_bytes(&agent->gateway_id)), "/v1/worker/attachment",
                        parcel_bytes(arena, &(Parcel){PARCEL_SEGMENT, {agent->name, segment}}),
                        .cancel = &agent->cancel};
    Result sent = gateway_send(agent->worker, arena, &call, NULL);
    if (failed(sent) && !call_may_be_retried(sent) && attempt == agent->attempt)
        buffer_clear(&agent->gateway_id);
    return sent;
}

static void send_segments(void *context) {
    WorkerAgent *agent = context;
    while (!is_over(agent)) {
        if (agent->gateway_id.size == 0) {
            signal_wait(agent->worker->loop, &agent->changed, FOREVER);
        } else if (failed(send_segment(agent)) && !is_over(agent)) {
            agent_stream_probe(agent->stream);
            signal_wait(agent->worker->loop, &agent->cancel.signal, RETRY_PAUSE_MS);
        }
    }
    signal_wake_all(&agent->changed);
}

void agents_take_parcel(Worker *worker, const char *gateway_id, const Parcel *parcel) {
    WorkerAgent *agent = map_get(worker->agents, parcel->parts[0]);
    int64_t attempt = 0;
    if (!agent)
        return;
    agent->heard_at = monotonic_ms();
    if (parcel->type == PARCEL_SEGMENT) {
        agent_stream_take_segment(agent->stream, parcel->parts[1], agent->heard_at);
    } else if (text_to_int(parcel->parts[1].data, &attempt) &&
               (attempt > agent->attempt || (attempt == agent->attempt && agent->gateway_id.size == 0))) {
        agent->attempt = attempt;
        buffer_clear(&agent->gateway_id);
        buffer_append_text(&agent->gateway_id, gateway_id);
        agent_stream_probe(agent->stream);
    }
    signal_wake_all(&agent->changed);
}

/* Its life. */

static Result await_end(WorkerAgent *agent) {
    Loop *loop = agent->worker->loop;
    while (!agent_stream_delivered(agent->stream) && !loop_stopping(loop)) {
        TRY(agent_stream_check(agent->stream));
        if (agent->session_closed && agent->output_ended)
            agent_stream_finish(agent->stream);
        int64_t left = agent->session_closed ? agent->heard_at + LINGER_MS - monotonic_ms() : FOREVER;
        if (left <= 0)
            break;
        signal_wait_idle(loop, &agent->changed, left);
    }
    return ok();
}

static void keep(void *context) {
    WorkerAgent *agent = context;
    Loop *loop = agent->worker->loop;
    task_group_spawn(loop, &agent->tasks, pass_output, agent);
    task_group_spawn(loop, &agent->tasks, pass_input, agent);
    task_group_spawn(loop, &agent->tasks, sort_answers, agent);
    task_group_spawn(loop, &agent->tasks, send_segments, agent);
    log_failure(await_end(agent), "relaying for an agent");

    map_remove(agent->worker->agents, agent->name);
    agent_stream_fail(agent->stream,
                      fail(REASON_SESSION_CLOSED, "The agent's runner is no longer attached."));
    http_cancel(&agent->cancel);
    shutdown(agent->terminal, SHUT_RDWR);
    signal_wake_all(&agent->changed);
    for (MapCursor at = {0}; map_next(agent->calls, &at);)
        if (at.value)
            signal_wake_all(&((McpCall *)at.value)->changed);
    task_group_wait(loop, &agent->tasks);
    while (map_count(agent->calls))
        signal_wait(loop, &agent->changed, FOREVER);
    fd_close(&agent->terminal);
    buffer_free(&agent->gateway_id);
    arena_free(agent->arena);
}

WorkerAgent *agent_find(const Worker *worker, const Grant *opening) {
    AUTO_ARENA Arena *arena = arena_new();
    return map_get(worker->agents, agent_stream_name(arena, opening->org, opening->run_id, opening->op_id));
}

Result agent_begin(Worker *worker, const Grant *opening, int terminal) {
    if (agent_find(worker, opening))
        return fail(REASON_WORKER_LOST, "This op has started an agent here before.");
    TRY(fd_set_nonblocking(terminal));
    int own = fcntl(terminal, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return fail(REASON_WORKER_LOST, "The worker has run out of descriptors.");
    Arena *arena = arena_new();
    WorkerAgent *agent = NEW(arena, WorkerAgent);
    *agent = (WorkerAgent){.worker = worker,
                           .arena = arena,
                           .name = agent_stream_name(arena, opening->org, opening->run_id, opening->op_id),
                           .stream = agent_stream_new(worker->loop, arena, AGENT_AT_WORKER),
                           .terminal = own,
                           .gateway_id = buffer_new(BUFFER_ROOMY),
                           .calls = map_new_in(arena)};
    map_put(worker->agents, agent->name, agent);
    task_spawn(worker->loop, keep, agent);
    return ok();
}

void agent_session_closed(WorkerAgent *agent) {
    if (!agent)
        return;
    agent->session_closed = true;
    agent->heard_at = monotonic_ms();
    signal_wake_all(&agent->changed);
}
