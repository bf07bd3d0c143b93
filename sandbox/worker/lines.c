#include "sandbox/worker/lines.h"

#include "lib/base/log.h"
#include "sandbox/worker/agents.h"
#include "sandbox/worker/job.h"
#include "sandbox/worker/sessions.h"
#include "sandbox/worker/supervisor.h"

enum { PAUSE_FIRST_MS = 20, PAUSE_MAX_MS = 500, SUPERVISOR_WAIT_MS = 2000 };

/* A younger op will most likely be over before its lease matters. */
enum { YOUNG_MS = 250 };

/* The ops of this line's gateway, and those whose gateway is gone. */
static Texts grants_to_renew(const GatewayLine *line, Arena *arena) {
    Texts grants = {0};
    for (MapCursor at = {0}; map_next(line->worker->jobs, &at);) {
        const WorkerJob *job = at.value;
        const GatewayLine *own = map_get(line->worker->lines, bytes_of(job->gateway_id));
        if ((!own || own == line) && monotonic_ms() - job->accepted_at >= YOUNG_MS)
            PUSH(arena, &grants, text_from(arena, job->grant_text));
    }
    return grants;
}

static void apply_verdicts(Worker *worker, Texts grants, Texts verdicts, int64_t asked_at) {
    for (size_t i = 0; i < grants.count && i < verdicts.count; i++) {
        Hash hash = hash_of(bytes_of(grants.items[i]));
        WorkerJob *job = map_get(worker->jobs, hash_bytes(&hash));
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
    for (size_t i = 0; i < gateways.count; i++)
        if (!texts_contain(worker->gateways, gateways.items[i]))
            signal_wake_all(&worker->lines_changed);
    arena_free(worker->gateways_arena);
    worker->gateways_arena = arena_new();
    worker->gateways = texts_copy(worker->gateways_arena, gateways);
}

static Result beat(GatewayLine *line) {
    Worker *worker = line->worker;
    AUTO_ARENA Arena *arena = arena_new();
    Heartbeat heartbeat = {.status = worker_status(worker),
                           .grants = grants_to_renew(line, arena),
                           .runs = runs_to_ask_about(worker, arena),
                           .sessions = sessions_to_ask_about(worker, arena)};
    GatewayCall call = {.gateway_id = line->gateway_id,
                        .path = "/v1/worker/heartbeat",
                        .body = shape_write(arena, &heartbeat_shape, &heartbeat),
                        .json = true,
                        .cancel = &line->closing};
    int64_t asked_at = monotonic_ms();
    Bytes body;
    HeartbeatReply reply;
    TRY(gateway_send(worker, arena, &call, &body));
    TRY(shape_parse(arena, &heartbeat_reply_shape, body, &reply));
    apply_verdicts(worker, heartbeat.grants, reply.verdicts, asked_at);
    runs_ended(worker, reply.ended_runs);
    sessions_ended(worker, reply.ended_sessions);
    worker->heard_at = asked_at > worker->heard_at ? asked_at : worker->heard_at;
    learn_gateways(worker, reply.gateways);
    return ok();
}

/* A task for each line, until it closes: announces health, renews leases, and learns what has ended. */
static void heartbeats_keep(void *context) {
    GatewayLine *line = context;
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

typedef struct {
    Worker *worker;
    const char *url;
    const char *gateway_id; /* NULL takes whichever answers */
    Result result;          /* unset until it is known */
    Signal settled;
} Dial;

static Result greet(GatewayLine *line, Arena *arena, const char *wanted, HttpStream **stream,
                    ParcelReader *parcels) {
    WorkerStatus status = worker_status(line->worker);
    GatewayCall call = {.gateway_id = wanted,
                        .path = "/v1/worker/assignments",
                        .body = shape_write(arena, &worker_status_shape, &status),
                        .json = true,
                        .cancel = &line->closing};
    TRY(gateway_post(line->client, arena, line->url, &call, stream));
    *parcels = parcels_of(*stream);
    Parcel welcome;
    TRY(parcel_read(parcels, arena, KIB, &welcome));
    if (welcome.type != PARCEL_WELCOME)
        return fail(REASON_INVALID_REPLY, "%s is not a gateway's machine listener.", line->url);
    line->gateway_id = welcome.parts[0].data;
    return loop_stopping(line->worker->loop) ? fail_plainly(REASON_CANCELLED) : ok();
}

static Result take_assignments(GatewayLine *line, ParcelReader *parcels) {
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Parcel parcel;
        TRY(parcel_read(parcels, arena, DISPATCH_PARCEL_MAX, &parcel));
        if (parcel.type == PARCEL_ASSIGN) {
            job_accept(line->worker, line->gateway_id, arena, &parcel);
            arena = NULL;
        } else if (parcel.type == PARCEL_CANCEL) {
            WorkerJob *job = map_get(line->worker->jobs, parcel.parts[0]);
            if (job)
                job_stop(job, REASON_CANCELLED);
        } else if (parcel.type == PARCEL_ATTACHED || parcel.type == PARCEL_SEGMENT) {
            agents_take_parcel(line->worker, line->gateway_id, &parcel);
        }
    }
}

static void serve_line(GatewayLine *line, ParcelReader *parcels) {
    Worker *worker = line->worker;
    TaskGroup heartbeats = {0};
    map_put(worker->lines, bytes_of(line->gateway_id), line);
    log_info("connected to gateway %s at %s", line->gateway_id, line->url);
    task_group_spawn(worker->loop, &heartbeats, heartbeats_keep, line);

    Result ended = take_assignments(line, parcels);
    if (!loop_stopping(worker->loop))
        log_warning("lost gateway %s: %s", line->gateway_id, ended.message);
    map_remove(worker->lines, bytes_of(line->gateway_id));
    http_cancel(&line->closing);
    signal_wake_all(&worker->changed);
    signal_wake_all(&worker->lines_changed);
    task_group_wait(worker->loop, &heartbeats);
}

static void run_line(void *context) {
    Dial *dial = context;
    Worker *worker = dial->worker;
    AUTO_ARENA Arena *arena = arena_new();
    GatewayLine line = {worker, .url = dial->url, .client = http_client_new(worker->loop, worker->tls)};
    HttpStream *stream = NULL;
    ParcelReader parcels;
    Result greeted = greet(&line, arena, text_copy(arena, dial->gateway_id), &stream, &parcels);
    dial->result = greeted;
    signal_wake_all(&dial->settled);
    if (succeeded(greeted))
        serve_line(&line, &parcels);
    http_close(&stream);
    while (line.users)
        signal_wait(worker->loop, &line.idle, FOREVER);
    http_client_free(line.client);
}

/* Behind a balancer each try may reach another gateway, so there are a few for each that is alive. */
static Result seek(Worker *worker, const char *gateway_id) {
    Texts urls = worker->options.gateway_urls;
    Dial dial = {0};
    size_t misses = 2 * worker->gateways.count;
    for (size_t tries = 0; tries < urls.count + misses && !loop_stopping(worker->loop); tries++) {
        dial = (Dial){worker, urls.items[worker->next_url++ % urls.count], .gateway_id = gateway_id};
        task_spawn(worker->loop, run_line, &dial);
        while (dial.result.reason == REASON_UNSET)
            signal_wait(worker->loop, &dial.settled, FOREVER);
        if (succeeded(dial.result) || (dial.result.reason != REASON_MISDIRECTED && tries + 1 >= urls.count))
            break;
    }
    return dial.result;
}

static Result seek_missing(Worker *worker) {
    if (map_count(worker->lines) == 0)
        return seek(worker, NULL);
    AUTO_ARENA Arena *arena = arena_new();
    Texts missing = {0};
    for (size_t i = 0; i < worker->gateways.count; i++)
        if (!map_get(worker->lines, bytes_of(worker->gateways.items[i])))
            PUSH(arena, &missing, text_copy(arena, worker->gateways.items[i]));
    Result sought = ok();
    for (size_t i = 0; i < missing.count; i++) {
        Result found = seek(worker, missing.items[i]);
        sought = failed(found) ? in_context(found, "gateway %s", missing.items[i]) : sought;
    }
    return sought;
}

void lines_keep(void *context) {
    Worker *worker = context;
    if (!worker->supervisor)
        signal_wait_idle(worker->loop, &worker->changed, SUPERVISOR_WAIT_MS);
    Reason complained_of = REASON_OK;
    for (int64_t pause = 0; !loop_stopping(worker->loop);) {
        bool had_none = map_count(worker->lines) == 0;
        Result sought = seek_missing(worker);
        if (sought.reason != complained_of && !loop_stopping(worker->loop))
            log_failure(sought, "reaching a gateway");
        complained_of = sought.reason;
        pause = failed(sought) ? pause_after(pause, PAUSE_FIRST_MS, PAUSE_MAX_MS) : 0;
        int64_t look_again = had_none ? PAUSE_FIRST_MS : PAUSE_MAX_MS;
        signal_wait_idle(worker->loop, &worker->lines_changed, pause ? pause : look_again);
    }
}

void lines_close(Worker *worker) {
    for (MapCursor at = {0}; map_next(worker->lines, &at);)
        http_cancel(&((GatewayLine *)at.value)->closing);
}

void lines_take_identity(Worker *worker) {
    http_client_set_tls(worker->anywhere, worker->tls);
    for (MapCursor at = {0}; map_next(worker->lines, &at);)
        http_client_set_tls(((GatewayLine *)at.value)->client, worker->tls);
}
