/* The executor of sandboxed ops: takes a place on a worker, signs a grant, and waits for what comes back. */
#include "gateway/dispatch/dispatch.h"

#include "gateway/dispatch/browser.h"
#include "gateway/ops/edit.h"
#include "lib/base/log.h"
#include "lib/store/workspaces.h"

enum {
    LOOK_AGAIN_MS = 500,
    RECONNECT_GRACE_MS = 3000,
    CANCEL_GRACE_MS = 15000,
    FULL_REST_FIRST_MS = 20,
    FULL_REST_MAX_MS = 320,
    ACCEPTED_AFTER_MS = 250, /* a supervisor that is full says so well within this */
    FAULT_REST_MS = 400,
    FAULTS_MAX = 5,
};

typedef struct {
    Dispatch *dispatch;
    const PermitTerms *terms;
    Arena *arena;
    Attempt attempt;
    int64_t began_at;
    int workspace_misses;
    int faults;
    bool granted;        /* a worker has been sent a grant, and has not declined it */
    bool turned_away;    /* the last worker was full */
    bool doubtful;       /* the worker may well turn it away, so it is still shown as waiting */
    Hash workspace_held; /* what the supervisor said that it has, after a miss */
} Execution;

static Grant grant_for(const Execution *execution, const Worker *worker) {
    const PermitTerms *terms = execution->terms;
    const Manifest *manifest = &terms->publication->manifest;
    const Op *op = terms->op;
    Grant grant = {
        .org = terms->key.org,
        .run_id = terms->key.run_id,
        .op_id = terms->key.op_id,
        .attempt = terms->key.attempt,
        .op = op->kind,
        .environment = manifest->environment,
        .request_hash = terms->request_hash,
        .manifest_hash = manifest->manifest_hash,
        .workspace_hash = terms->workspace_hash,
        .content_hash = terms->reference.hash,
        .content_size = terms->reference.size,
        .mode = terms->mode,
        .network = op->network,
        .allowed_executables = manifest->allowed_executables,
        .helper_executables = manifest->helper_executables,
        .runtime_paths = manifest->runtime_paths,
        .env = manifest->env,
        .image = manifest->image,
        .limits = manifest->limits,
        .timeout_ms = op->timeout_ms ? op->timeout_ms : manifest->max_runtime_ms,
        .max_output_bytes = manifest_output_limit(manifest, op),
        .stdio_max_bytes = GRANT_STDIO_MAX_BYTES,
        .live = terms->live,
        .worker = worker->name,
        .start_id = text_copy(execution->arena, worker->status.supervisor->start_id),
        .nonce = new_id(execution->arena, "nonce"),
    };
    if (grant.timeout_ms > manifest->max_runtime_ms)
        grant.timeout_ms = manifest->max_runtime_ms;
    if (grant.network == NETWORK_ALLOWLIST) {
        grant.allowed_domains = manifest->allowed_domains;
        grant.allowed_address_ranges = manifest->allowed_address_ranges;
    }
    return grant;
}

/* What the supervisor is thought to have; after one miss, what it said; after two, nothing. A run that
 * starts from another is first thought to find that one's files there. */
static Result choose_base(Execution *execution, Tree *base) {
    const PermitTerms *terms = execution->terms;
    const AttemptKey *key = &terms->key;
    *base = (Tree){0};
    if (execution->workspace_misses == 0) {
        *base = worker_tree(execution->attempt.worker, key->org, key->run_id);
        if (base->version == 0 && terms->from_run) {
            *base = (Tree){.version = terms->workspace_version, .hash = terms->workspace_hash};
            execution->attempt.grant.from_run = terms->from_run;
        }
    } else if (execution->workspace_misses == 1) {
        base->hash = execution->workspace_held;
        TRY(workspace_version_of(execution->dispatch->gateway->db, key->org, key->run_id, base->hash,
                                 &base->version));
    }
    if (base->version == 0)
        base->hash = workspace_empty_hash();
    return ok();
}

/* A snapshot never changes, so this is where the path led when the op was decided. */
static Result resolve_path(Execution *execution, Grant *grant) {
    const PermitTerms *terms = execution->terms;
    const char *path = terms->op->path;
    if (!path || !terms->workspace_linked)
        return ok();
    AUTO_TX Tx *tx = tx_begin(execution->dispatch->gateway->db, execution->arena, terms->key.org);
    WorkspaceResolution resolution;
    TRY(workspace_resolve(tx, terms->key.run_id, terms->workspace_version, path, &resolution));
    grant->resolved_path = resolution.elsewhere;
    return ok();
}

static Result prepare_assignment(Execution *execution, Arena *arena, Parcel *assignment) {
    const PermitTerms *terms = execution->terms;
    Attempt *attempt = &execution->attempt;
    attempt->grant = grant_for(execution, attempt->worker);
    attempt->instance = text_copy(execution->arena, attempt->worker->status.instance);
    TRY(resolve_path(execution, &attempt->grant));

    /* A browser sees none of the run's files. */
    bool browses = terms->driver->session != NULL;
    Tree base = {.hash = terms->workspace_hash};
    WorkspaceDelta changes = {0};
    TRY(browses ? browser_complete_grant(execution->dispatch, execution->arena, terms, attempt->worker,
                                         &attempt->grant)
                : choose_base(execution, &base));
    if (terms->driver->grant)
        TRY(terms->driver->grant(execution->dispatch->gateway, execution->arena, terms,
                                 attempt->worker->evidence_key, &attempt->grant));
    if (!hash_equal(base.hash, terms->workspace_hash))
        TRY(workspace_delta(execution->dispatch->gateway->db, arena, terms->key.org, terms->key.run_id,
                            base.version, terms->workspace_version, &changes));
    Bytes delta = workspace_delta_write(arena, changes);
    attempt->grant.base_hash = base.hash;
    attempt->grant.delta_hash = hash_of(delta);
    attempt->grant.expires_at = wall_ms() + GRANT_LIFETIME_MS;

    Bytes grant = grant_seal(arena, &execution->dispatch->grant_key, &attempt->grant);
    attempt->grant_hash = hash_of(grant);
    Bytes lease = bytes_of(text_format(arena, "%lld", (long long)terms->lease_ms));
    *assignment = (Parcel){PARCEL_ASSIGN, {grant, terms->request, delta, lease}};
    if (terms->workspace_version && !browses)
        worker_remember_tree(attempt->worker, terms->key.org, terms->key.run_id,
                             (Tree){terms->workspace_version, terms->workspace_hash});
    return ok();
}

static Result check_worker(const Execution *execution) {
    const Attempt *attempt = &execution->attempt;
    const Worker *worker = attempt->worker;
    int64_t now = monotonic_ms();
    if (!text_equal(worker->status.instance, attempt->instance))
        return fail(REASON_WORKER_LOST, "Worker %s restarted during the op.", worker->name);
    /* An op that cannot be repeated is worth waiting out the whole lease for. */
    bool left = !worker->channel && !execution->terms->external && now - worker->left_at > RECONNECT_GRACE_MS;
    if (left || now - attempt->confirmed_at > execution->terms->lease_ms)
        return fail(REASON_WORKER_LOST, "Worker %s went away during the op.", worker->name);
    return ok();
}

static Result verdict_after_stop(const Execution *execution, Result stop) {
    if (stop.reason == REASON_LEASE_LAPSED)
        return stop;
    if (execution->terms->external)
        return fail(REASON_OUTCOME_UNKNOWN, "The op was to stop, but its worker never said that it had.");
    return fail_plainly(REASON_CANCELLED);
}

/* Sends the assignment, again on each new channel, until there is a delivery or no hope of one. */
static Result await_delivery(Execution *execution, const Parcel *assignment) {
    Attempt *attempt = &execution->attempt;
    Worker *worker = attempt->worker;
    const Parcel cancel = {PARCEL_CANCEL, {hash_bytes(&attempt->grant_hash)}};
    int64_t assigned_on = 0, cancelled_on = 0, stopped_at = 0;
    int64_t sent_at = attempt->confirmed_at = monotonic_ms();
    while (!attempt->delivery) {
        if (execution->doubtful && monotonic_ms() - sent_at >= ACCEPTED_AFTER_MS) {
            worker->full_pause_ms = 0;
            execution->doubtful = failure_is_transient(permit_set_handover(attempt->permit, HANDOVER_TAKEN));
            if (attempt->delivery)
                break;
        }
        Result stop = permit_check(attempt->permit), alive = check_worker(execution);
        if (succeeded(alive) && assigned_on != worker->channel_count) {
            worker_send(worker, assignment);
            assigned_on = worker->channel_count;
        }
        if (failed(stop) && cancelled_on != worker->channel_count) {
            worker_send(worker, &cancel);
            cancelled_on = worker->channel_count;
            stopped_at = stopped_at ? stopped_at : monotonic_ms();
        }
        if (failed(stop) && (failed(alive) || stop.reason == REASON_LEASE_LAPSED ||
                             monotonic_ms() - stopped_at > CANCEL_GRACE_MS))
            return verdict_after_stop(execution, stop);
        TRY(alive);
        signal_wait(execution->dispatch->gateway->loop, &attempt->changed,
                    execution->doubtful ? ACCEPTED_AFTER_MS : LOOK_AGAIN_MS);
    }
    return ok();
}

/* Before the worker hears of the op. Whether an op that is not external was offered matters to nobody. */
static Result record_offer(Execution *execution) {
    Permit *permit = execution->attempt.permit;
    const Worker *worker = execution->attempt.worker;
    execution->doubtful = execution->turned_away || (permit_handover(permit) != HANDOVER_TAKEN &&
                                                     worker_seems_full(worker, worker->assigned - 1));
    Handover unsure = execution->terms->external ? HANDOVER_OFFERED : HANDOVER_WAITING;
    permit_note_offer(permit);
    return permit_set_handover(permit, execution->doubtful ? unsure : HANDOVER_TAKEN);
}

/* On success there is a delivery, unless the worker was told nothing. */
static Result assign(Execution *execution) {
    Dispatch *dispatch = execution->dispatch;
    Attempt *attempt = &execution->attempt;
    if (!worker_present(attempt->worker))
        return ok();
    Result recorded = record_offer(execution);
    if (failure_is_transient(recorded))
        signal_wait_idle(dispatch->gateway->loop, &attempt->changed, LOOK_AGAIN_MS);
    if (failed(recorded) || !worker_present(attempt->worker))
        return failure_is_transient(recorded) ? ok() : recorded;
    AUTO_ARENA Arena *arena = arena_new();
    Parcel assignment;
    TRY(prepare_assignment(execution, arena, &assignment));
    if (failed(permit_check(attempt->permit)) || !worker_present(attempt->worker) ||
        !text_equal(attempt->worker->status.instance, attempt->instance))
        return ok();

    execution->granted = true;
    map_put(dispatch->attempts, hash_bytes(&attempt->grant_hash), attempt);
    Result delivered = await_delivery(execution, &assignment);
    map_remove(dispatch->attempts, hash_bytes(&attempt->grant_hash));
    while (attempt->users)
        signal_wait(dispatch->gateway->loop, &attempt->changed, FOREVER);
    return delivered;
}

/* Also rests a worker that is full or at fault. */
static bool worth_another_grant(Execution *execution, const Delivery *delivery) {
    Worker *worker = execution->attempt.worker;
    if (delivery->type == PARCEL_NEED_WORKSPACE) {
        execution->workspace_held = delivery->workspace_held;
        return ++execution->workspace_misses <= FAULTS_MAX;
    }
    Reason reason = delivery->outcome.verdict.reason;
    if (reason == REASON_WORKER_LOST) /* so that the next attempt goes elsewhere */
        worker->resting_until = monotonic_ms() + FAULT_REST_MS;
    execution->turned_away = delivery->type == PARCEL_REFUSED && reason == REASON_OVERLOADED;
    if (execution->turned_away) {
        if (monotonic_ms() >= worker->full_until)
            worker->full_pause_ms = pause_after(worker->full_pause_ms, FULL_REST_FIRST_MS, FULL_REST_MAX_MS);
        worker->full_until = monotonic_ms() + worker->full_pause_ms;
        return true;
    }
    worker->full_until = worker->full_pause_ms = 0;
    if (!delivery_invites_retry(delivery))
        return false;
    worker->resting_until = monotonic_ms() + FAULT_REST_MS;
    return ++execution->faults <= FAULTS_MAX;
}

static Result take_place(Execution *execution) {
    Attempt *attempt = &execution->attempt;
    if (execution->terms->driver->session)
        return browser_place(execution->dispatch, execution->arena, attempt->permit, execution->began_at,
                             &attempt->changed, &attempt->worker);
    return placement_take(execution->dispatch, attempt->permit, NULL, execution->began_at, &attempt->changed,
                          &attempt->worker);
}

static Result execute(Execution *execution, Outcome *outcome) {
    Attempt *attempt = &execution->attempt;
    TRY(image_check(execution->dispatch, execution->terms->key.org,
                    execution->terms->publication->manifest.image));
    for (;;) {
        Result step = permit_check(attempt->permit);
        if (succeeded(step))
            step = take_place(execution);
        if (failed(step)) {
            bool stopped = failed(permit_check(attempt->permit)) && step.reason != REASON_LEASE_LAPSED;
            return stopped ? fail_plainly(REASON_CANCELLED) : step;
        }
        attempt->delivery = NULL;
        attempt->unpacking = false;
        step = assign(execution);
        Delivery *delivery = attempt->delivery;
        bool again = delivery ? worth_another_grant(execution, delivery) : succeeded(step);
        placement_release(execution->dispatch, attempt->permit, attempt->worker);
        if (!delivery && !again)
            return step;
        if (delivery)
            delivery_hold(delivery, execution->arena);
        if (again) {
            if (delivery)
                delivery_acknowledge(delivery);
            execution->granted = false;
            bool counted = delivery && !execution->turned_away; /* as a fault or a miss */
            if (!counted && monotonic_ms() - execution->began_at >= execution->dispatch->queue_wait_ms)
                return fail(REASON_OVERLOADED, "No worker took the op within %lld ms; try again later.",
                            (long long)execution->dispatch->queue_wait_ms);
            continue;
        }
        *outcome = delivery->outcome;
        outcome->acknowledge = delivery_acknowledge;
        outcome->acknowledge_context = delivery;
        return outcome->verdict;
    }
}

static void wake(void *signal) {
    signal_wake_all(signal);
}

void sandbox_execute(Gateway *gateway, Permit *permit, Arena *arena, Outcome *outcome) {
    Execution execution = {dispatch_of(gateway), permit_terms(permit), arena, .attempt.permit = permit,
                           .began_at = monotonic_ms()};
    permit_on_stop(permit, wake, &execution.attempt.changed);
    outcome->verdict = execute(&execution, outcome);
    outcome->untaken = !execution.granted;
    permit_on_stop(permit, NULL, NULL);
    if (outcome->verdict.reason == REASON_WORKER_LOST || outcome->verdict.reason == REASON_EVIDENCE_INVALID)
        log_line(LOG_LEVEL_WARNING, execution.terms->correlation_id, "op %s of run %s: %s",
                 execution.terms->key.op_id, execution.terms->key.run_id, outcome->verdict.message);
}
