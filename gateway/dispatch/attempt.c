#include "gateway/dispatch/attempt.h"

#include "gateway/dispatch/placement.h"
#include "gateway/sessions/sessions.h"
#include "lib/base/log.h"
#include "lib/store/images.h"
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
    SandboxAttempt attempt;
    const char *instance; /* the worker's, when its grant was made */
    int workspace_misses;
    int faults;
    bool granted;        /* a worker has been sent a grant, and has not declined it */
    bool turned_away;    /* the last worker was full */
    bool doubtful;       /* the worker may well turn it away, so it is still shown as waiting */
    Hash workspace_held; /* what the supervisor said that it has, after a miss */
} Execution;

/* Making a grant. */

Result image_owner(Db *db, Arena *arena, const char *org, Hash digest, const char **owner) {
    const char *const orgs[] = {org, SYSTEM_ORG};
    for (size_t i = 0; i < COUNT(orgs); i++) {
        Images found;
        TRY(images_list(db, arena, orgs[i], digest, &found));
        *owner = orgs[i];
        if (found.count)
            return ok();
    }
    return fail(REASON_IMAGE_INVALID,
                "The manifest's image %s has not been imported; see capgate image import.",
                hash_text(digest).text);
}

/* A supervisor may hold the image for another org. Remembering it saves each op a round trip or two. */
static Result image_check(Dispatch *dispatch, const char *org, Hash digest) {
    if (!hash_present(digest))
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    Bytes key = bytes_of(text_format(arena, "%s/%s", org, hash_hex(digest).text));
    if (map_get(dispatch->images, key))
        return ok();
    const char *owner = NULL;
    TRY(image_owner(dispatch->gateway->db, arena, org, digest, &owner));
    map_put(dispatch->images, key, dispatch);
    return ok();
}

static Grant grant_for(const Execution *execution) {
    const RosterWorker *worker = execution->attempt.worker;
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
        .network = terms->step.session.id ? terms->step.network : op->network,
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
        .redacted = manifest->redact_patterns != 0,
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

/* The changes that lead to the op's snapshot from what the supervisor is thought to have; after one miss,
 * from what it said; after two, from nothing. A run that starts from another is first thought to find that
 * one's files there. */
static Result load_changes(Execution *execution, Arena *arena, Grant *grant, WorkspaceDelta *changes) {
    const PermitTerms *terms = execution->terms;
    Db *db = execution->dispatch->gateway->db;
    WorkspaceView view = view_of_grant(grant);
    SentSnapshot base = {0}, wanted = {.version = terms->workspace_version, .hash = terms->workspace_hash};
    if (execution->workspace_misses == 0) {
        base = worker_snapshot(execution->attempt.worker, grant->org, grant->run_id, view);
        if (base.version == 0 && terms->from_run) {
            base = wanted;
            grant->from_run = terms->from_run;
        }
    } else if (execution->workspace_misses == 1) {
        base.hash = execution->workspace_held;
        TRY(workspace_version_of(db, grant->org, grant->run_id, view, base.hash, &base.version));
    }
    grant->base_hash = base.version ? base.hash : workspace_empty_hash();
    if (!hash_equal(grant->base_hash, wanted.hash))
        TRY(workspace_delta(db, arena, grant->org, grant->run_id, base.version, wanted.version, view,
                            changes));
    if (wanted.version)
        worker_set_snapshot(execution->attempt.worker, grant->org, grant->run_id, view, wanted);
    return ok();
}

static Texts model_profiles_of(Arena *arena, Tools tools) {
    Texts names = {0};
    for (size_t i = 0; i < tools.count; i++)
        if (tools.items[i].effect == TOOL_MODEL)
            PUSH(arena, &names, tools.items[i].name);
    return names;
}

static Result prepare_assignment(Execution *execution, Arena *arena, Grant *grant, Parcel *assignment) {
    const PermitTerms *terms = execution->terms;
    const RosterWorker *worker = execution->attempt.worker;
    Gateway *gateway = execution->dispatch->gateway;
    execution->instance = text_copy(execution->arena, worker->status.instance);
    *grant = grant_for(execution);
    TRY(resolve_path(execution, grant));
    WorkspaceDelta changes = {0};
    if (terms->op->session_id) {
        grant->session = NEW(arena, SessionTerms);
        *grant->session = terms->driver->session(terms);
        if (terms->op->agent)
            grant->session->model_profiles = model_profiles_of(arena, terms->publication->tools);
    }
    bool opens = grant->session && grant->session->opens;
    Bytes request = terms->request;
    if (terms->driver->recast)
        TRY(terms->driver->recast(gateway, arena, terms, opens || execution->workspace_misses > 0, grant,
                                  &request, &changes));
    else if (op_spec(grant->op)->workspace == FILES_NONE)
        grant->base_hash = terms->workspace_hash;
    else
        TRY(load_changes(execution, arena, grant, &changes));
    if (terms->driver->grant)
        TRY(terms->driver->grant(gateway, arena, terms, worker->evidence_key, grant));
    if (opens)
        TRY(session_expect(gateway->db, grant, execution->instance, execution->dispatch->org_sessions_max));

    Bytes delta = workspace_delta_write(arena, changes);
    grant->delta_hash = hash_of(delta);
    grant->expires_at = wall_ms() + GRANT_LIFETIME_MS;
    Bytes sealed = grant_seal(arena, &execution->dispatch->grant_key, grant);
    Bytes lease = bytes_of(text_format(arena, "%lld", (long long)terms->lease_ms));
    *assignment = (Parcel){PARCEL_ASSIGN, {sealed, request, delta, lease}};
    return ok();
}

/* Waiting for the worker. */

static bool runs_once(const PermitTerms *terms) {
    return terms->external || terms->step.session.id;
}

static Result check_worker(const Execution *execution) {
    const RosterWorker *worker = execution->attempt.worker;
    int64_t now = monotonic_ms();
    if (!text_equal(worker->status.instance, execution->instance))
        return fail(REASON_WORKER_LOST, "Worker %s restarted during the op.", worker->name);
    /* An op that cannot be repeated is worth waiting out the whole lease for. */
    bool left =
        !worker->channel && !runs_once(execution->terms) && now - worker->left_at > RECONNECT_GRACE_MS;
    if (left || now - execution->attempt.confirmed_at > execution->terms->lease_ms)
        return fail(REASON_WORKER_LOST, "Worker %s went away during the op.", worker->name);
    return ok();
}

/* Sends the assignment, again on each new channel, until there is a delivery or no hope of one. */
static Result await_delivery(Execution *execution, const Parcel *assignment, Hash grant_hash) {
    SandboxAttempt *attempt = &execution->attempt;
    RosterWorker *worker = attempt->worker;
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
            worker_send(worker, &(Parcel){PARCEL_CANCEL, {hash_bytes(&grant_hash)}});
            cancelled_on = worker->channel_count;
            stopped_at = stopped_at ? stopped_at : monotonic_ms();
        }
        if (stop.reason == REASON_LEASE_LAPSED)
            return stop;
        if (failed(stop) && (failed(alive) || monotonic_ms() - stopped_at > CANCEL_GRACE_MS))
            return execution->terms->external
                       ? fail(REASON_OUTCOME_UNKNOWN,
                              "The op was to stop, but its worker never said that it had.")
                       : fail_plainly(REASON_CANCELLED);
        TRY(alive);
        signal_wait(execution->dispatch->gateway->loop, &attempt->changed,
                    execution->doubtful ? ACCEPTED_AFTER_MS : LOOK_AGAIN_MS);
    }
    return ok();
}

/* Before the worker hears of the op. Whether an op that can be repeated was offered matters to nobody. */
static Result record_offer(Execution *execution) {
    Permit *permit = execution->attempt.permit;
    const RosterWorker *worker = execution->attempt.worker;
    execution->doubtful = execution->turned_away || (permit_handover(permit) != HANDOVER_TAKEN &&
                                                     worker_seems_full(worker, worker->assigned - 1));
    Handover unsure = runs_once(execution->terms) ? HANDOVER_OFFERED : HANDOVER_WAITING;
    permit_note_offer(permit);
    return permit_set_handover(permit, execution->doubtful ? unsure : HANDOVER_TAKEN);
}

/* On success there is a delivery, unless the worker was told nothing. */
static Result assign(Execution *execution) {
    Dispatch *dispatch = execution->dispatch;
    SandboxAttempt *attempt = &execution->attempt;
    if (!worker_present(attempt->worker))
        return ok();
    Result recorded = record_offer(execution);
    if (failure_is_transient(recorded))
        signal_wait_idle(dispatch->gateway->loop, &attempt->changed, LOOK_AGAIN_MS);
    if (failed(recorded) || !worker_present(attempt->worker))
        return failure_is_transient(recorded) ? ok() : recorded;
    AUTO_ARENA Arena *arena = arena_new();
    Parcel assignment;
    Grant grant;
    TRY(prepare_assignment(execution, arena, &grant, &assignment));
    if (failed(permit_check(attempt->permit)) || !worker_present(attempt->worker) ||
        !text_equal(attempt->worker->status.instance, execution->instance)) {
        if (grant.session && grant.session->opens)
            log_failure(session_unexpect(dispatch->gateway->db, &grant), "forgetting an unopened session");
        return ok();
    }

    execution->granted = true;
    Hash grant_hash = hash_of(assignment.parts[0]);
    map_put(dispatch->attempts, hash_bytes(&grant_hash), attempt);
    Result delivered = await_delivery(execution, &assignment, grant_hash);
    map_remove(dispatch->attempts, hash_bytes(&grant_hash));
    while (attempt->writers)
        signal_wait(dispatch->gateway->loop, &attempt->changed, FOREVER);
    return delivered;
}

void delivery_drop(void *context) {
    WorkerDelivery *delivery = context;
    if (--delivery->holders)
        signal_wake_all(&delivery->settled);
    else
        arena_free(delivery->arena);
}

static void delivery_acknowledge(void *context) {
    WorkerDelivery *delivery = context;
    delivery->acknowledged = true;
    signal_wake_all(&delivery->settled);
}

bool delivery_invites_retry(const WorkerDelivery *delivery) {
    Reason reason = delivery->outcome.verdict.reason;
    bool transient = reason == REASON_OVERLOADED || reason == REASON_WORKER_UNAVAILABLE ||
                     reason == REASON_GRANT_INVALID || reason == REASON_GRANT_EXPIRED;
    return delivery->type == PARCEL_NEED_WORKSPACE || (delivery->type == PARCEL_REFUSED && transient);
}

/* Also rests a worker that is full or at fault, so that the next grant goes elsewhere. */
static bool worth_another_grant(Execution *execution, const WorkerDelivery *delivery) {
    RosterWorker *worker = execution->attempt.worker;
    if (delivery->type == PARCEL_NEED_WORKSPACE) {
        execution->workspace_held = delivery->workspace_held;
        return ++execution->workspace_misses <= FAULTS_MAX;
    }
    Reason reason = delivery->outcome.verdict.reason;
    int64_t now = monotonic_ms();
    execution->turned_away = delivery->type == PARCEL_REFUSED && reason == REASON_OVERLOADED;
    if (execution->turned_away) {
        if (now >= worker->full_until)
            worker->full_pause_ms = pause_after(worker->full_pause_ms, FULL_REST_FIRST_MS, FULL_REST_MAX_MS);
        worker->full_until = now + worker->full_pause_ms;
        return true;
    }
    worker->full_until = worker->full_pause_ms = 0;
    if (delivery_invites_retry(delivery) || reason == REASON_WORKER_LOST)
        worker->resting_until = now + FAULT_REST_MS;
    return delivery_invites_retry(delivery) && ++execution->faults <= FAULTS_MAX;
}

static Result execute(Execution *execution, Outcome *outcome) {
    Dispatch *dispatch = execution->dispatch;
    SandboxAttempt *attempt = &execution->attempt;
    Place place = {.permit = attempt->permit, .changed = &attempt->changed, .since = monotonic_ms()};
    TRY(image_check(dispatch, execution->terms->key.org, execution->terms->publication->manifest.image));
    for (;;) {
        Result step = permit_check(attempt->permit);
        if (succeeded(step))
            step = placement_take(dispatch, execution->arena, &place);
        if (failed(step)) {
            bool stopped = failed(permit_check(attempt->permit)) && step.reason != REASON_LEASE_LAPSED;
            return stopped ? fail_plainly(REASON_CANCELLED) : step;
        }
        *attempt = (SandboxAttempt){.permit = place.permit, .worker = place.worker};
        step = assign(execution);
        WorkerDelivery *delivery = attempt->delivery;
        bool again = delivery ? worth_another_grant(execution, delivery) : succeeded(step);
        placement_release(dispatch, &place);
        if (delivery)
            arena_defer(execution->arena, delivery_drop, delivery);
        if (!again && !delivery)
            return step;
        if (!again) {
            *outcome = delivery->outcome;
            outcome->acknowledge = delivery_acknowledge;
            outcome->acknowledge_context = delivery;
            return outcome->verdict;
        }
        if (delivery)
            delivery_acknowledge(delivery);
        execution->granted = false;
        bool counted = delivery && !execution->turned_away; /* as a fault or a miss */
        if (!counted && monotonic_ms() - place.since >= dispatch->queue_wait_ms)
            return fail(REASON_OVERLOADED, "No worker took the op within %lld ms; try again later.",
                        (long long)dispatch->queue_wait_ms);
    }
}

static void wake(void *signal) {
    signal_wake_all(signal);
}

void sandbox_execute(Gateway *gateway, Permit *permit, Arena *arena, Outcome *outcome) {
    Execution execution = {.dispatch = dispatch_of(gateway),
                           .terms = permit_terms(permit),
                           .arena = arena,
                           .attempt.permit = permit};
    permit_on_stop(permit, wake, &execution.attempt.changed);
    outcome->verdict = execute(&execution, outcome);
    outcome->untaken = !execution.granted;
    permit_on_stop(permit, NULL, NULL);
    if (outcome->verdict.reason == REASON_WORKER_LOST || outcome->verdict.reason == REASON_EVIDENCE_INVALID)
        log_line(LOG_LEVEL_WARNING, execution.terms->correlation_id, "op %s of run %s: %s",
                 execution.terms->key.op_id, execution.terms->key.run_id, outcome->verdict.message);
}

/* A grant that comes back. */

AttemptKey grant_attempt(const Grant *grant) {
    return (AttemptKey){
        .org = grant->org, .run_id = grant->run_id, .op_id = grant->op_id, .attempt = grant->attempt};
}

SandboxAttempt *attempt_find(Gateway *gateway, Hash grant_hash) {
    return map_get(dispatch_of(gateway)->attempts, hash_bytes(&grant_hash));
}

Result grant_of_worker(Gateway *gateway, Arena *arena, const RosterWorker *worker, Bytes text, Grant *grant) {
    PublicKey key = dispatch_of(gateway)->grant_key.public_key;
    /* An attempt is found only by the very bytes that this gateway signed. */
    TRY(attempt_find(gateway, hash_of(text)) ? grant_peek(arena, text, grant)
                                             : grant_open(arena, text, (PublicKeys){&key, 1}, grant));
    if (!text_equal(grant->worker, worker->name))
        return fail(REASON_FORBIDDEN, "The grant is another worker's.");
    return ok();
}

static Result next_piece(void *http, Bytes *piece) {
    return http_read_piece(http, piece);
}

Result presented_open(Request *request, Presented *presented) {
    *presented = (Presented){.body = {.next = next_piece, .source = request->http}};
    TRY(roster_caller(request, &presented->worker));
    TRY(parcel_read_first(&presented->body, request->arena, DISPATCH_PARCEL_MAX, &presented->parcel));
    presented->grant_hash = hash_of(presented->parcel.parts[0]);
    return ok();
}

Result presented_verify(Request *request, Presented *presented) {
    TRY(grant_of_worker(request->gateway, request->arena, presented->worker, presented->parcel.parts[0],
                        &presented->grant));
    SandboxAttempt *attempt = attempt_find(request->gateway, presented->grant_hash);
    if (!attempt) {
        AttemptKey key = grant_attempt(&presented->grant);
        return permit_adopt(request->gateway, request->arena, &key, &presented->permit);
    }
    attempt->confirmed_at = monotonic_ms();
    presented->permit = attempt->permit;
    return ok();
}
