#include "gateway/dispatch/roster.h"

#include "lib/store/workers.h"

#include <stdlib.h>

enum { SNAPSHOTS_MAX = 16384 };

static RosterWorker *worker_entry(Dispatch *dispatch, const char *name) {
    RosterWorker *worker = map_get(dispatch->workers, bytes_of(name));
    if (!worker) {
        Arena *arena = dispatch->gateway->arena;
        worker = NEW(arena, RosterWorker);
        *worker = (RosterWorker){.name = text_copy(arena, name), .snapshots = map_new_in(arena)};
        map_put(dispatch->workers, bytes_of(name), worker);
    }
    return worker;
}

static void forget_snapshots(RosterWorker *worker) {
    for (MapCursor at = {0}; map_next(worker->snapshots, &at);)
        free(map_remove(worker->snapshots, at.key));
}

Result roster_refresh(Dispatch *dispatch) {
    Gateway *gateway = dispatch->gateway;
    AUTO_ARENA Arena *arena = arena_new();
    Texts gateways;
    StoredWorkers stored;
    TRY(gateways_check_in(gateway->db, arena, gateway->id, DISPATCH_SILENCE_MS, &gateways));
    TRY(workers_list(gateway->db, arena, &stored));

    for (MapCursor at = {0}; map_next(dispatch->workers, &at);)
        ((RosterWorker *)at.value)->enrolled = false;
    for (size_t i = 0; i < stored.count; i++) {
        RosterWorker *worker = worker_entry(dispatch, stored.items[i].name);
        worker->enrolled = true;
        worker->draining = stored.items[i].draining;
        worker->evidence_key = stored.items[i].evidence_key;
    }
    arena_free(dispatch->gateways_arena);
    dispatch->gateways_arena = arena;
    dispatch->gateways = gateways;
    arena = NULL;
    return ok();
}

void roster_free(Dispatch *dispatch) {
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        RosterWorker *worker = at.value;
        forget_snapshots(worker);
        arena_cleanup(&worker->status_arena);
    }
    arena_cleanup(&dispatch->gateways_arena);
}

Result roster_caller(Request *request, RosterWorker **worker) {
    const char *wanted = http_header(request->http->headers, GATEWAY_HEADER);
    if (wanted && !text_equal(wanted, request->gateway->id)) {
        http_set_header(request->http, "Connection", "close");
        return fail_plainly(REASON_MISDIRECTED);
    }
    Dispatch *dispatch = dispatch_of(request->gateway);
    Bytes name = bytes_of(request->caller.name);
    *worker = map_get(dispatch->workers, name);
    if (!*worker || !(*worker)->enrolled) {
        TRY(roster_refresh(dispatch));
        *worker = map_get(dispatch->workers, name);
    }
    if (!*worker || !(*worker)->enrolled)
        return fail(REASON_FORBIDDEN, "No worker named %s is enrolled; see capgate worker enrol.", name.data);
    return ok();
}

static const char *start_id_of(const WorkerStatus *status) {
    return status->supervisor ? status->supervisor->start_id : NULL;
}

bool worker_hear(RosterWorker *worker, const WorkerStatus *status) {
    bool restarted = !text_equal(status->instance, worker->status.instance) ||
                     !text_equal(start_id_of(status), start_id_of(&worker->status));
    if (restarted)
        forget_snapshots(worker);
    if (restarted || status->stopping != worker->status.stopping)
        worker->announced_at = 0;

    Arena *arena = arena_new();
    Bytes copy = shape_write(arena, &worker_status_shape, status);
    WorkerStatus kept;
    if (failed(shape_parse(arena, &worker_status_shape, copy, &kept))) {
        arena_free(arena);
        return false;
    }
    arena_free(worker->status_arena);
    worker->status_arena = arena;
    worker->status = kept;
    worker->heard_at = monotonic_ms();
    worker->elsewhere = kept.running > worker->assigned ? kept.running - worker->assigned : 0;
    return restarted;
}

bool worker_present(const RosterWorker *worker) {
    return worker->enrolled && worker->channel && worker->status.supervisor &&
           monotonic_ms() - worker->heard_at < DISPATCH_SILENCE_MS;
}

bool worker_takes_ops(const RosterWorker *worker) {
    return worker_present(worker) && !worker->draining && !worker->status.stopping;
}

bool worker_seems_full(const RosterWorker *worker, int64_t assigned) {
    return worker->full_pause_ms > 0 || assigned + worker->elsewhere >= worker->status.supervisor->capacity;
}

Shortfalls worker_shortfalls(Arena *arena, const SupervisorHello *supervisor, PublicKey pinned) {
    Shortfalls all = {0};
    if (!text_equal(supervisor->evidence_key, public_key_text(arena, pinned)))
        PUSH(arena, &all,
             (Shortfall){"evidence_key_mismatch",
                         "The supervisor signs with another key than the enrolled one.",
                         "Run capgate worker enrol with the supervisor's evidence.key.pub."});
    for (size_t i = 0; i < supervisor->shortfalls.count; i++)
        PUSH(arena, &all, supervisor->shortfalls.items[i]);
    if (all.count == 0 && supervisor->backend != BACKEND_PRODUCTION)
        PUSH(arena, &all,
             (Shortfall){"not_ready", "The supervisor has only the linux-bwrap-dev backend.",
                         "Run capgate doctor on that host."});
    return all;
}

void worker_send(RosterWorker *worker, const Parcel *parcel) {
    if (!worker->channel)
        return;
    parcel_write(&worker->channel->outbox, parcel);
    signal_wake_all(&worker->channel->changed);
}

static Bytes snapshot_key(Arena *arena, const char *org, const char *run_id, WorkspaceView view) {
    return bytes_of(text_format(arena, "%s/%s/%s", workspace_view_names[view], org, run_id));
}

SentSnapshot worker_snapshot(const RosterWorker *worker, const char *org, const char *run_id,
                             WorkspaceView view) {
    AUTO_ARENA Arena *arena = arena_new();
    const SentSnapshot *kept = map_get(worker->snapshots, snapshot_key(arena, org, run_id, view));
    return kept ? *kept : (SentSnapshot){0};
}

void worker_set_snapshot(RosterWorker *worker, const char *org, const char *run_id, WorkspaceView view,
                         SentSnapshot snapshot) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes key = snapshot_key(arena, org, run_id, view);
    free(map_remove(worker->snapshots, key));
    if (snapshot.version == 0)
        return;
    MapCursor oldest = {0};
    if (map_count(worker->snapshots) >= SNAPSHOTS_MAX && map_next(worker->snapshots, &oldest))
        free(map_remove(worker->snapshots, oldest.key));
    SentSnapshot *kept = allocate(sizeof *kept);
    *kept = snapshot;
    map_put(worker->snapshots, key, kept);
}
