/* How a worker stays in touch: the reply that carries its assignments, and its heartbeats. */
#include "gateway/auth/admission.h"
#include "gateway/auth/revocation.h"
#include "gateway/dispatch/attempt.h"
#include "gateway/dispatch/placement.h"
#include "lib/base/log.h"
#include "lib/store/ended_sessions.h"
#include "lib/store/hints.h"
#include "lib/store/runs.h"
#include "lib/store/workers.h"

#define HEARTBEAT_BYTES_MAX ((size_t)(64 * MIB))
enum { ANNOUNCE_INTERVAL_MS = 3000, STOPPING_LOOK_MS = 20 };

/* Lets attempts and waiting ops look again at a worker that has come, gone or restarted. */
static void worker_changed(Dispatch *dispatch, const RosterWorker *worker) {
    for (MapCursor at = {0}; map_next(dispatch->attempts, &at);) {
        SandboxAttempt *attempt = at.value;
        if (attempt->worker == worker)
            signal_wake_all(&attempt->changed);
    }
    placement_offer(dispatch);
}

static void announce(Request *request, RosterWorker *worker) {
    if (worker->announced_at && monotonic_ms() - worker->announced_at < ANNOUNCE_INTERVAL_MS)
        return;
    worker->announced_at = monotonic_ms();
    Bytes status = shape_write(request->arena, &worker_status_shape, &worker->status);
    log_failure(workers_announce(request->db, worker->name, status), "recording a worker's health");
}

static bool channel_is_wanted(Request *request, const RosterWorker *worker, const WorkerChannel *channel) {
    if (loop_stopping(request->gateway->loop) && worker->assigned == 0)
        return false;
    return worker->channel == channel && worker->enrolled && !http_client_gone(request->http) &&
           monotonic_ms() - worker->heard_at < DISPATCH_SILENCE_MS;
}

static Result feed(Request *request, RosterWorker *worker, WorkerChannel *channel) {
    Loop *loop = request->gateway->loop;
    TRY(reply_stream(request, -1));
    /* Should a hint be lost, the line ends in silence, since a revoked worker's heartbeats are refused. */
    AUTO_HINT HintWatch *revocations = hint_watch(request->db, REVOCATIONS_TOPIC);
    while (channel_is_wanted(request, worker, channel)) {
        if (hint_take(revocations)) {
            TRY(request_recheck(request));
        } else if (channel->outbox.size) {
            AUTO_BUFFER Buffer sending = channel->outbox;
            channel->outbox = buffer_new(BUFFER_ROOMY);
            TRY(buffer_check(&sending, "a worker's assignments"));
            TRY(http_stream_write(request->http, buffer_bytes(&sending)));
        } else if (loop_stopping(loop)) {
            signal_wait(loop, &channel->changed, STOPPING_LOOK_MS);
        } else if (!signal_wait_idle(loop, &channel->changed, HEARTBEAT_INTERVAL_MS)) {
            parcel_write(&channel->outbox, &(Parcel){.type = PARCEL_PING});
        }
    }
    http_stream_end(request->http);
    return ok();
}

Result serve_assignments(Request *request) {
    Dispatch *dispatch = dispatch_of(request->gateway);
    const WorkerStatus *status = request->body;
    RosterWorker *worker = NULL;
    TRY(roster_caller(request, &worker));
    if (loop_stopping(request->gateway->loop))
        return fail(REASON_UNAVAILABLE, "This gateway is stopping.");
    if (worker->channel && !text_equal(status->instance, worker->status.instance) &&
        monotonic_ms() - worker->heard_at < 3 * HEARTBEAT_INTERVAL_MS)
        return fail(REASON_CONFLICT,
                    "Another worker named %s is connected; each needs a certificate of its own.",
                    worker->name);

    WorkerChannel channel = {.http = request->http, .outbox = buffer_new(BUFFER_ROOMY)};
    if (worker->channel)
        signal_wake_all(&worker->channel->changed);
    worker->channel = &channel;
    worker->channel_count++;
    worker_send(worker, &(Parcel){PARCEL_WELCOME, {bytes_of(request->gateway->id)}});
    worker_hear(worker, status);
    worker_changed(dispatch, worker);
    log_info("worker %s connected", worker->name);

    http_wake_when_gone(request->http, &channel.changed);
    Result fed = feed(request, worker, &channel);
    if (fed.reason == REASON_REVOKED)
        log_info("worker %s is cut off: %s", worker->name, fed.message);
    http_wake_when_gone(request->http, NULL);
    buffer_free(&channel.outbox);
    if (worker->channel == &channel) {
        worker->channel = NULL;
        worker->left_at = monotonic_ms();
        worker_changed(dispatch, worker);
        log_info("worker %s left", worker->name);
    }
    return ok();
}

static const char *verdict_text(Reason reason) {
    return reason == REASON_OK ? "" : reason_name(reason);
}

/* This gateway renews its own attempts' leases unasked; the rest, of a gateway that died, renew here. */
static Texts renew_leases(Request *request, const RosterWorker *worker, Texts grants) {
    Arena *arena = request->arena;
    Texts verdicts = {NEW_ARRAY(arena, const char *, grants.count), grants.count};
    AttemptKey *keys = NEW_ARRAY(arena, AttemptKey, grants.count);
    size_t *places = NEW_ARRAY(arena, size_t, grants.count), count = 0;
    for (size_t i = 0; i < grants.count; i++) {
        Bytes text = bytes_of(grants.items[i]);
        SandboxAttempt *attempt = attempt_find(request->gateway, hash_of(text));
        Grant grant;
        if (attempt && attempt->worker == worker) {
            attempt->confirmed_at = monotonic_ms();
            verdicts.items[i] = verdict_text(permit_check(attempt->permit).reason);
        } else if (failed(grant_of_worker(request->gateway, arena, worker, text, &grant))) {
            verdicts.items[i] = verdict_text(REASON_GRANT_INVALID);
        } else {
            keys[count] = grant_attempt(&grant);
            places[count++] = i;
        }
    }
    Reason *reasons = NEW_ARRAY(arena, Reason, count);
    bool renewed = count && succeeded(attempts_renew(request->gateway, keys, count, reasons));
    for (size_t i = 0; i < count; i++)
        verdicts.items[places[i]] = verdict_text(renewed ? reasons[i] : REASON_UNAVAILABLE);
    return verdicts;
}

static RunNames ended_among(Request *request, RosterWorker *worker, RunNames runs) {
    Arena *arena = request->arena;
    Map *asked = map_new_in(arena);
    RunNames ended = {0};
    for (size_t first = 0; first < runs.count; first++) {
        const char *org = runs.items[first].org;
        if (map_put(asked, bytes_of(org), worker))
            continue;
        Texts ids = {0}, active;
        for (size_t i = first; i < runs.count; i++)
            if (text_equal(runs.items[i].org, org))
                PUSH(arena, &ids, runs.items[i].run_id);
        if (failed(runs_still_active(request->db, arena, org, ids, &active)))
            break;
        for (size_t i = 0; i < ids.count; i++) {
            if (texts_contain(active, ids.items[i]))
                continue;
            for (WorkspaceView view = VIEW_SHARED; view < VIEW_COUNT; view++)
                worker_set_snapshot(worker, org, ids.items[i], view, (SentSnapshot){0});
            PUSH(arena, &ended, (RunName){org, ids.items[i]});
        }
    }
    return ended;
}

static SessionNames ended_sessions_among(Request *request, const RosterWorker *worker, SessionNames open) {
    Arena *arena = request->arena;
    Map *asked = map_new_in(arena);
    SessionNames ended = {0};
    for (size_t first = 0; first < open.count; first++) {
        const char *org = open.items[first].org;
        if (map_put(asked, bytes_of(org), asked))
            continue;
        SessionNames of_org = {0};
        for (size_t i = first; i < open.count; i++)
            if (text_equal(open.items[i].org, org))
                PUSH(arena, &of_org, open.items[i]);
        Result found = sessions_note_gone(request->db, org, worker->name, of_org);
        if (succeeded(found))
            found = sessions_find_ended(request->db, arena, org, of_org, &ended);
        if (log_failure(found, "looking for ended sessions"))
            break;
    }
    return ended;
}

Result serve_heartbeat(Request *request) {
    Dispatch *dispatch = dispatch_of(request->gateway);
    RosterWorker *worker = NULL;
    Bytes body;
    Heartbeat heartbeat;
    TRY(roster_caller(request, &worker));
    TRY(http_read_body(request->http, HEARTBEAT_BYTES_MAX, &body));
    TRY(shape_parse(request->arena, &heartbeat_shape, body, &heartbeat));
    if (!worker->channel || text_equal(heartbeat.status.instance, worker->status.instance)) {
        HttpPeer *peer = NULL;
        TRY(http_peer(request->http, &peer));
        if (worker->channel)
            http_peer_renewed(worker->channel->http, peer);
        if (worker_hear(worker, &heartbeat.status))
            worker_changed(dispatch, worker);
        else
            placement_offer(dispatch);
    }

    HeartbeatReply reply = {.verdicts = renew_leases(request, worker, heartbeat.grants)};
    reply.ended_runs = ended_among(request, worker, heartbeat.runs);
    reply.ended_sessions = ended_sessions_among(request, worker, heartbeat.sessions);
    reply.gateways = dispatch->gateways;
    TRY(reply_shape(request, 200, &heartbeat_reply_shape, &reply));
    announce(request, worker);
    return ok();
}
