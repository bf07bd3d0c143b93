/* Relays the segments of an agent's attachment (lib/wire/agent_stream.h), and neither reads nor stores them.
 * A runner's go, through any gateway, down the line of the session's worker. The worker's come to the gateway
 * at which the runner listens, which says so on that line. The two ends make good whatever is lost here. */
#include "gateway/auth/admission.h"
#include "gateway/auth/revocation.h"
#include "gateway/dispatch/attempt.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/session_memory.h"
#include "lib/store/hints.h"
#include "lib/wire/agent_stream.h"

/* Every lane's window, and room for the heads. */
#define OUTBOX_MAX ((AGENT_LANES * AGENT_WINDOW) + (64 * KIB))
/* The outbox, what is being written from it, and what the HTTP server holds. */
#define LISTENER_MEMORY (3 * OUTBOX_MAX)
/* What may wait on a worker's line, before its assignments. Large segments are turned away sooner, so that a
 * flood of them leaves room for other agents' keystrokes. */
#define LINE_BACKLOG_MAX (8 * AGENT_WINDOW)

typedef struct {
    Bytes name;
    const Caller *runner;
    RosterWorker *worker;
    HintWatch *revocations;
    uint64_t revocation_count;
    int64_t checked_until; /* monotonic: how long the last check of the run and the runner holds */
    bool closed;           /* the session has; its last output may still come */
    int64_t heard_at;      /* from the worker; monotonic */
    Buffer outbox;
    Signal changed;
} Attachee;

static Result session_closed(void) {
    return fail(REASON_SESSION_CLOSED, "The agent's session has closed, and its worker has no more of it.");
}

/* Whether the caller may be attached now, and to which worker. */
static Result check_runner(Request *request, RosterWorker **worker, bool *closed) {
    AUTO_ARENA Arena *arena = arena_new();
    Run run;
    TRY(run_get(request->db, arena, request->org, request_parameter(request, "run"), &run));
    TRY(run_check_holder(&run, &request->caller));
    if (run.state != RUN_ACTIVE)
        return fail_plainly(run.reason == REASON_REVOKED ? REASON_REVOKED : REASON_RUN_ENDED);
    const SessionMemory *session = session_opened_by(arena, &run, request_parameter(request, "op"));
    if (!session || !session->worker || !session->agent)
        return fail(REASON_NOT_FOUND, "That op has started no agent in this run.");
    *closed = !session_is_open(session, &run);
    *worker = map_get(dispatch_of(request->gateway)->workers, bytes_of(session->worker));
    if (*worker && (*worker)->channel)
        return ok();
    if (texts_contain(TEXTS("worker_lost", "worker_stopped"), session->cause ? session->cause : ""))
        return session_closed();
    http_set_header(request->http, "Connection", "close");
    return fail(REASON_UNAVAILABLE, "The agent's worker is not connected to this gateway.");
}

/* Where the stream has got to is known only to the runner that it began with. */
static Result check_starter(Request *request) {
    OpRecord op;
    TRY(op_get(request->db, request->arena, request->org, request_parameter(request, "run"),
               request_parameter(request, "op"), 0, &op));
    return text_equal(op.runner_id, request->caller.name)
               ? ok()
               : fail(REASON_FORBIDDEN, "Only the runner that started an agent can attach to it.");
}

/* While this holds, segments pass without a look at the database, which would delay every keystroke. */
static bool is_checked(Attachee *attachee) {
    if (hint_take(attachee->revocations)) {
        attachee->revocation_count++;
        attachee->checked_until = 0;
        signal_wake_all(&attachee->changed);
    }
    return monotonic_ms() < attachee->checked_until && attachee->worker->channel;
}

static Bytes name_of(const Request *request) {
    return agent_stream_name(request->arena, request->org, request_parameter(request, "run"),
                             request_parameter(request, "op"));
}

Result receive_runner_segment(Request *request) {
    RosterWorker *worker = NULL;
    bool closed = false;
    Bytes segment;
    if (request->http->content_length < 0 || request->http->content_length > (int64_t)AGENT_SEGMENT_MAX)
        return fail(REASON_TOO_LARGE, "A segment needs a Content-Length of %zu at most.", AGENT_SEGMENT_MAX);
    TRY(request_read(request, &segment));
    Bytes name = name_of(request);
    Attachee *attachee = map_get(dispatch_of(request->gateway)->attachees, name);
    if (attachee && hash_equal(attachee->runner->certificate, request->caller.certificate) &&
        is_checked(attachee)) {
        worker = attachee->worker;
    } else {
        TRY(request_recheck(request));
        TRY(check_runner(request, &worker, &closed));
    }
    if (!worker || worker->channel->outbox.size + (4 * segment.size) > LINE_BACKLOG_MAX)
        return fail(REASON_OVERLOADED, "The line to the agent's worker is busy.");
    worker_send(worker, &(Parcel){PARCEL_SEGMENT, {name, segment}});
    return ok();
}

Result receive_worker_segment(Request *request) {
    Presented presented;
    TRY(presented_open(request, &presented));
    Parcel parcel = presented.parcel;
    if (parcel.parts[1].size > AGENT_SEGMENT_MAX || parcel.parts[2].size || parcel.parts[3].size)
        return fail(REASON_TOO_LARGE, "A segment may have %zu bytes at most.", AGENT_SEGMENT_MAX);
    TRY(parcel_read_rest(&presented.body, request->arena, &parcel));
    const Map *attachees = dispatch_of(request->gateway)->attachees;
    Attachee *attachee = map_get(attachees, parcel.parts[0]);
    if (!attachee || !is_checked(attachee)) {
        TRY(request_recheck(request));
        attachee = map_get(attachees, parcel.parts[0]);
    }
    if (!attachee || attachee->worker != presented.worker)
        return fail(REASON_NOT_FOUND, "No runner listens here for that agent of this worker's.");
    attachee->heard_at = monotonic_ms();
    Bytes body = parcel_bytes(request->arena, &(Parcel){PARCEL_SEGMENT, {parcel.parts[1]}});
    if (attachee->outbox.size + body.size > OUTBOX_MAX)
        return fail(REASON_OVERLOADED, "The agent's runner is behind.");
    buffer_append(&attachee->outbox, body);
    signal_wake_all(&attachee->changed);
    return ok();
}

static Result send_parcel(Request *request, const Parcel *parcel) {
    AUTO_ARENA Arena *arena = arena_new();
    return http_stream_write(request->http, parcel_bytes(arena, parcel));
}

static Result relay_to_runner(Request *request, Attachee *attachee) {
    Loop *loop = request->gateway->loop;
    const Map *attachees = dispatch_of(request->gateway)->attachees;
    Bytes attempt =
        bytes_of(text_format(request->arena, "%lld", (long long)((AttachQuery *)request->query)->attempt));
    while (!loop_stopping(loop) && !http_client_gone(request->http)) {
        int64_t now = monotonic_ms();
        if (map_get(attachees, attachee->name) != attachee)
            return fail(REASON_CONFLICT, "The runner has attached again.");
        if (!is_checked(attachee)) {
            uint64_t revocations = attachee->revocation_count;
            TRY(request_recheck(request));
            TRY(check_runner(request, &attachee->worker, &attachee->closed));
            if (!attachee->closed)
                attachee->heard_at = now;
            else if (now - attachee->heard_at > DISPATCH_SILENCE_MS)
                return session_closed();
            if (revocations == attachee->revocation_count)
                attachee->checked_until = monotonic_ms() + HEARTBEAT_INTERVAL_MS;
            worker_send(attachee->worker, &(Parcel){PARCEL_ATTACHED, {attachee->name, attempt}});
            TRY(send_parcel(request, &(Parcel){.type = PARCEL_PING}));
        } else if (attachee->outbox.size) {
            AUTO_BUFFER Buffer sending = attachee->outbox;
            attachee->outbox = buffer_new(OUTBOX_MAX);
            TRY(http_stream_write(request->http, buffer_bytes(&sending)));
        } else {
            signal_wait_idle(loop, &attachee->changed, attachee->checked_until - now);
        }
    }
    return fail(REASON_UNAVAILABLE, "This gateway is stopping.");
}

Result serve_attachment(Request *request) {
    Map *attachees = dispatch_of(request->gateway)->attachees;
    AUTO_HINT HintWatch *revocations = hint_watch(request->db, REVOCATIONS_TOPIC);
    Attachee attachee = {.name = name_of(request),
                         .runner = &request->caller,
                         .revocations = revocations,
                         .outbox = buffer_new(OUTBOX_MAX)};
    TRY(claim_more(request->claim, LISTENER_MEMORY));
    TRY(check_runner(request, &attachee.worker, &attachee.closed));
    TRY(check_starter(request));
    TRY(reply_stream(request, -1));
    attachee.heard_at = monotonic_ms();
    Attachee *former = map_put(attachees, attachee.name, &attachee);
    if (former)
        signal_wake_all(&former->changed);
    http_wake_when_gone(request->http, &attachee.changed);
    Result ended = relay_to_runner(request, &attachee);
    http_wake_when_gone(request->http, NULL);
    if (map_get(attachees, attachee.name) == &attachee)
        map_remove(attachees, attachee.name);
    buffer_free(&attachee.outbox);
    ignore(send_parcel(
        request, &(Parcel){PARCEL_REFUSED, {bytes_of(reason_name(ended.reason)), bytes_of(ended.message)}}));
    http_stream_end(request->http);
    return ok();
}
