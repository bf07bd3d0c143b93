#include "gateway/dispatch/dispatch.h"

#include "lib/store/workers.h"

#include <stdio.h>
#include <stdlib.h>

enum { TREES_MAX = 16384 };

Dispatch *dispatch_of(const Gateway *gateway) {
    return gateway_state(gateway, &dispatch_service);
}

static Worker *worker_entry(Dispatch *dispatch, const char *name) {
    Worker *worker = map_get(dispatch->workers, bytes_of(name));
    if (!worker) {
        Arena *arena = dispatch->gateway->arena;
        worker = NEW(arena, Worker);
        *worker = (Worker){.name = text_copy(arena, name), .trees = map_new_in(arena)};
        map_put(dispatch->workers, bytes_of(name), worker);
    }
    return worker;
}

static void forget_trees(Worker *worker) {
    for (MapCursor at = {0}; map_next(worker->trees, &at);)
        free(map_remove(worker->trees, at.key));
}

Result roster_refresh(Dispatch *dispatch) {
    Gateway *gateway = dispatch->gateway;
    AUTO_ARENA Arena *arena = arena_new();
    Texts gateways;
    StoredWorkers stored;
    TRY(gateways_check_in(gateway->db, arena, gateway->id, DISPATCH_SILENCE_MS, &gateways));
    TRY(workers_list(gateway->db, arena, &stored));

    for (MapCursor at = {0}; map_next(dispatch->workers, &at);)
        ((Worker *)at.value)->enrolled = false;
    for (size_t i = 0; i < stored.count; i++) {
        Worker *worker = worker_entry(dispatch, stored.items[i].name);
        worker->enrolled = true;
        worker->draining = stored.items[i].draining;
        worker->evidence_key = stored.items[i].evidence_key;
    }
    for (MapCursor at = {0}; map_next(dispatch->images, &at);)
        map_remove(dispatch->images, at.key);
    arena_free(dispatch->gateways_arena);
    dispatch->gateways_arena = arena;
    dispatch->gateways = gateways;
    arena = NULL;
    placement_offer(dispatch);
    return ok();
}

void roster_free(Dispatch *dispatch) {
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);) {
        Worker *worker = at.value;
        forget_trees(worker);
        arena_cleanup(&worker->status_arena);
    }
    arena_cleanup(&dispatch->gateways_arena);
}

Result roster_caller(Request *request, Worker **worker) {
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

void roster_hear(Dispatch *dispatch, Worker *worker, const WorkerStatus *status) {
    bool restarted = !text_equal(status->instance, worker->status.instance) ||
                     !text_equal(start_id_of(status), start_id_of(&worker->status));
    if (restarted)
        forget_trees(worker);
    if (restarted || status->stopping != worker->status.stopping)
        worker->announced_at = 0;

    Arena *arena = arena_new();
    Bytes copy = shape_write(arena, &worker_status_shape, status);
    WorkerStatus kept;
    if (failed(shape_parse(arena, &worker_status_shape, copy, &kept))) {
        arena_free(arena);
        return;
    }
    arena_free(worker->status_arena);
    worker->status_arena = arena;
    worker->status = kept;
    worker->heard_at = monotonic_ms();
    worker->elsewhere = kept.running > worker->assigned ? kept.running - worker->assigned : 0;
    if (restarted)
        roster_changed(dispatch, worker);
    else
        placement_offer(dispatch);
}

void roster_changed(Dispatch *dispatch, const Worker *worker) {
    for (MapCursor at = {0}; map_next(dispatch->attempts, &at);) {
        Attempt *attempt = at.value;
        if (attempt->worker == worker)
            signal_wake_all(&attempt->changed);
    }
    placement_offer(dispatch);
}

bool worker_present(const Worker *worker) {
    return worker->enrolled && worker->channel && worker->status.supervisor &&
           monotonic_ms() - worker->heard_at < DISPATCH_SILENCE_MS;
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

void worker_send(Worker *worker, const Parcel *parcel) {
    if (!worker->channel)
        return;
    parcel_write(&worker->channel->outbox, parcel);
    signal_wake_all(&worker->channel->changed);
}

typedef struct {
    char text[256];
} TreeKey;

static Bytes tree_key(TreeKey *key, const char *org, const char *run_id) {
    (void)snprintf(key->text, sizeof key->text, "%s/%s", org, run_id);
    return bytes_of(key->text);
}

Tree worker_tree(const Worker *worker, const char *org, const char *run_id) {
    const Tree *tree = map_get(worker->trees, tree_key(&(TreeKey){0}, org, run_id));
    return tree ? *tree : (Tree){0};
}

void worker_forget_tree(Worker *worker, const char *org, const char *run_id) {
    free(map_remove(worker->trees, tree_key(&(TreeKey){0}, org, run_id)));
}

void worker_remember_tree(Worker *worker, const char *org, const char *run_id, Tree tree) {
    worker_forget_tree(worker, org, run_id);
    MapCursor oldest = {0};
    if (map_count(worker->trees) >= TREES_MAX && map_next(worker->trees, &oldest))
        free(map_remove(worker->trees, oldest.key));
    Tree *kept = allocate(sizeof *kept);
    *kept = tree;
    map_put(worker->trees, tree_key(&(TreeKey){0}, org, run_id), kept);
}
