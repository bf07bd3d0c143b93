#include "sandbox/worker/lines.h"

#include "lib/base/log.h"
#include "sandbox/worker/job.h"

enum { PAUSE_FIRST_MS = 20, PAUSE_MAX_MS = 500, SUPERVISOR_WAIT_MS = 2000 };

typedef struct {
    Worker *worker;
    const char *url;
    const char *gateway_id; /* NULL takes whichever answers */
    Result result;          /* unset until it is known */
    Signal settled;
} Dial;

static Result greet(Line *line, Arena *arena, const char *wanted, HttpStream **stream,
                    ParcelReader *parcels) {
    WorkerStatus status = worker_status(line->worker);
    GatewayCall call = {wanted, "/v1/worker/assignments", shape_write(arena, &worker_status_shape, &status),
                        true, .cancel = &line->closing};
    TRY(gateway_post(line->client, arena, line->url, &call, stream));
    *parcels = parcels_of(*stream);
    Parcel welcome;
    TRY(parcel_read(parcels, arena, KIB, &welcome));
    if (welcome.type != PARCEL_WELCOME)
        return fail(REASON_INVALID_REPLY, "%s is not a gateway's machine listener.", line->url);
    line->gateway_id = welcome.parts[0].data;
    return loop_stopping(line->worker->loop) ? fail_plainly(REASON_CANCELLED) : ok();
}

static Result take_assignments(Line *line, ParcelReader *parcels) {
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Parcel parcel;
        TRY(parcel_read(parcels, arena, DISPATCH_PARCEL_MAX, &parcel));
        if (parcel.type == PARCEL_ASSIGN) {
            job_accept(line->worker, line->gateway_id, arena, &parcel);
            arena = NULL;
        } else if (parcel.type == PARCEL_CANCEL) {
            Job *job = map_get(line->worker->jobs, parcel.parts[0]);
            if (job)
                job_stop(job, REASON_CANCELLED);
        }
    }
}

static void serve_line(Line *line, ParcelReader *parcels) {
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
    Line line = {worker, .url = dial->url, .client = http_client_new(worker->loop, worker->tls)};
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
        http_cancel(&((Line *)at.value)->closing);
}

void lines_take_identity(Worker *worker) {
    http_client_set_tls(worker->anywhere, worker->tls);
    for (MapCursor at = {0}; map_next(worker->lines, &at);)
        http_client_set_tls(((Line *)at.value)->client, worker->tls);
}
