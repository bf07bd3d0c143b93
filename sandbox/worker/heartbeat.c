/* Each line's heartbeats. */
#include "lib/base/log.h"
#include "sandbox/worker/job.h"
#include "sandbox/worker/lines.h"
#include "sandbox/worker/supervisor.h"

/* A younger op will most likely be over before its lease matters. */
enum { YOUNG_MS = 250 };

/* The ops of this line's gateway, and those whose gateway is gone. */
static Texts grants_to_renew(const Line *line, Arena *arena) {
    Texts grants = {0};
    for (MapCursor at = {0}; map_next(line->worker->jobs, &at);) {
        const Job *job = at.value;
        const Line *own = map_get(line->worker->lines, bytes_of(job->gateway_id));
        if ((!own || own == line) && monotonic_ms() - job->accepted_at >= YOUNG_MS)
            PUSH(arena, &grants, text_from(arena, job->grant_text));
    }
    return grants;
}

static void apply_verdicts(Worker *worker, Texts grants, Texts verdicts, int64_t asked_at) {
    for (size_t i = 0; i < grants.count && i < verdicts.count; i++) {
        Hash hash = hash_of(bytes_of(grants.items[i]));
        Job *job = map_get(worker->jobs, hash_bytes(&hash));
        Reason reason = reason_from_name(verdicts.items[i]);
        if (!job || reason == REASON_UNAVAILABLE)
            continue;
        if (verdicts.items[i][0])
            job_stop(job, reason);
        else if (job->lease_until)
            job->lease_until = asked_at + job->lease_ms;
    }
}

static void learn_gateways(Worker *worker, Texts gateways) {
    Arena *arena = arena_new();
    Texts kept = {0};
    for (size_t i = 0; i < gateways.count; i++) {
        if (!texts_contain(worker->gateways, gateways.items[i]))
            signal_wake_all(&worker->lines_changed);
        PUSH(arena, &kept, text_copy(arena, gateways.items[i]));
    }
    arena_free(worker->gateways_arena);
    worker->gateways_arena = arena;
    worker->gateways = kept;
}

static Result beat(Line *line) {
    Worker *worker = line->worker;
    AUTO_ARENA Arena *arena = arena_new();
    Heartbeat heartbeat = {worker_status(worker), grants_to_renew(line, arena),
                           runs_to_ask_about(worker, arena)};
    GatewayCall call = {line->gateway_id, "/v1/worker/heartbeat",
                        shape_write(arena, &heartbeat_shape, &heartbeat), true, .cancel = &line->closing};
    int64_t asked_at = monotonic_ms();
    Bytes body;
    HeartbeatReply reply;
    TRY(gateway_send(worker, arena, &call, &body));
    TRY(shape_parse(arena, &heartbeat_reply_shape, body, &reply));
    apply_verdicts(worker, heartbeat.grants, reply.verdicts, asked_at);
    runs_ended(worker, reply.ended_runs);
    learn_gateways(worker, reply.gateways);
    return ok();
}

void heartbeats_keep(void *context) {
    Line *line = context;
    Worker *worker = line->worker;
    for (Reason complained_of = REASON_OK; !line->closing.cancelled;) {
        const SupervisorHello *announced = worker->supervisor;
        Result sent = beat(line);
        if (line->closing.cancelled)
            break;
        if (sent.reason != complained_of)
            log_failure(sent, "sending a heartbeat");
        complained_of = sent.reason;
        if (!announced == !worker->supervisor)
            signal_wait(worker->loop, &worker->changed, HEARTBEAT_INTERVAL_MS);
    }
}
