#include "gateway/ops/attempt.h"

#include "gateway/frame/claims.h"
#include "gateway/frame/metrics.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/record.h"
#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "lib/base/log.h"

Result permit_take_place(Permit *permit) {
    Shares *running = &pipeline_of(permit->gateway)->running;
    TRY(shares_check(running, permit->terms.key.org, "running ops"));
    shares_take(running, permit->terms.key.org);
    permit->has_place = true;
    return ok();
}

static void leave_place(Permit *permit) {
    if (permit->has_place)
        shares_return(&pipeline_of(permit->gateway)->running, permit->terms.key.org);
    permit->has_place = false;
}

static void release(void *object) {
    Permit *permit = object;
    if (--permit->holders > 0)
        return;
    leave_place(permit);
    for (size_t i = 0; i < COUNT(permit->unsent); i++)
        buffer_free(&permit->unsent[i]);
    arena_free(permit->arena);
}

void permit_hold(Permit *permit, Arena *holder) {
    permit->holders++;
    arena_defer(holder, release, permit);
}

Permit *permit_draft(Gateway *gateway, Arena *holder, const char *org, const char *run_id,
                     MemoryClaim *claim) {
    Arena *arena = arena_new();
    Permit *permit = NEW(arena, Permit);
    permit->gateway = gateway;
    permit->arena = arena;
    permit->token = new_id(arena, "att");
    permit->standing = ok();
    permit->terms.key = (AttemptKey){text_copy(arena, org), text_copy(arena, run_id)};
    permit->terms.op = &permit->op;
    if (claim)
        claim_share(claim, arena);
    permit->terms.claim = claim ? claim : claim_new(gateway->budget, arena, org);
    permit->terms.lease_ms = pipeline_of(gateway)->lease_ms;
    for (size_t i = 0; i < COUNT(permit->unsent); i++)
        permit->unsent[i] = buffer_new(BUFFER_ROOMY);
    permit_hold(permit, holder);
    return permit;
}

typedef struct {
    Bytes request;
    Hash hash;
} Hashing;

static void hash_request(void *context) {
    Hashing *hashing = context;
    hashing->hash = hash_of(hashing->request);
}

Result permit_load(Permit *permit, const char *op_id, OpRecord *stored) {
    const AttemptKey *key = &permit->terms.key;
    Arena *arena = permit->arena;
    const Publication *publication;
    TRY(run_publication(permit->gateway, arena, key->org, key->run_id, &publication));
    TRY(op_get(permit->gateway->db, arena, key->org, key->run_id, op_id, WITH_REQUEST, stored));
    if (!stored->request.data)
        return fail_plainly(REASON_ERASED);
    permit->terms.request = stored->request;
    Result parsed = op_parse_claimed(permit->terms.claim, arena, stored->request, &permit->op);
    if (failure_is_crowding(parsed))
        return parsed;
    claim_set(permit->terms.claim, arena_size(arena));
    Hashing hashing = {stored->request};
    claim_work(permit->terms.claim, stored->request.size, hash_request, &hashing);
    if (!hash_equal(hashing.hash, stored->request_hash))
        return fail(REASON_HASH_MISMATCH, "The stored request is not the one that was decided.");
    TRY(parsed);
    TRY(subject_prepare(permit->gateway, arena, key->org, key->run_id, publication, &permit->op,
                        &permit->subject));
    TRY(subject_parse_body(&permit->subject, arena, permit->terms.claim));
    if (op_spec(stored->kind)->holds_requests && stored->status == STATUS_QUEUED && stored->attempt > 0)
        TRY(subject_load_held(&permit->subject, arena, &(AttemptKey){key->org, key->run_id, op_id}));
    return ok();
}

static void set_terms(Permit *permit, const Run *run, const OpRecord *op) {
    PermitTerms *terms = &permit->terms;
    terms->key.op_id = text_copy(permit->arena, op->id);
    terms->key.attempt = op->attempt;
    terms->correlation_id = text_copy(permit->arena, op->correlation_id);
    terms->request_hash = op->request_hash;
    terms->publication = permit->subject.publication;
    terms->mode = run->mode;
    terms->identity_version = run->identity_version;
    terms->workspace_version = op->workspace_version;
    terms->workspace_hash = op->workspace_hash;
    terms->from_run = text_copy(permit->arena, run->from_run);
    terms->workspace_linked = run->workspace.linked;
    terms->reference = permit->subject.reference.blob;
    terms->driver = permit->subject.driver;
    terms->release = permit->subject.held.hash;
    terms->call = permit->subject.call;
    terms->flaw = permit->subject.flaw;
    terms->external = op->external;
    terms->live = op->live;
    permit->handover = handover_of(op);
    permit->lease_ends_at = monotonic_ms() + op->lease_expires_at - run->read_at;
}

void permit_issue(Permit *permit, RunEdit *edit, OpRecord *op) {
    op_begin_attempt(edit, op, permit->token, permit->terms.lease_ms);
    permit->terms.driver = permit->subject.driver;
    const Executor *executor = permit->terms.driver->executor;
    bool waits = executor->must_wait && executor->must_wait(permit->gateway, &permit->terms);
    handover_record(permit, edit, op, waits ? HANDOVER_WAITING : HANDOVER_TAKEN);
    permit->handover_guessed = executor->must_wait && !waits;
    set_terms(permit, &edit->run, op);
}

bool permit_recover(Permit *permit, const RunEdit *edit, const OpRecord *op) {
    permit->terms.key.attempt = 0;
    if (!op || op->status != STATUS_RUNNING || !text_equal(op->attempt_token, permit->token))
        return false;
    set_terms(permit, &edit->run, op);
    if (op->cancel_reason > REASON_OK)
        permit->standing = fail_plainly(op->cancel_reason);
    return true;
}

static void report_attempt(const Permit *permit, Reason reason, Result committed, int64_t elapsed_ns) {
    static const Metric attempts = {
        "capgate_op_attempts_total", "Attempts that ended here.", METRIC_COUNTER, {"op", "reason"}};
    static const Metric duration = {"capgate_op_duration_seconds",
                                    "From an op's decision to its committed result.",
                                    METRIC_HISTOGRAM,
                                    {"op"}};
    const char *op = op_names[permit->op.kind], *correlation_id = permit->terms.correlation_id;
    const AttemptKey *key = &permit->terms.key;
    metric_add(permit->gateway->metrics, &attempts, LABELS(op, reason_name(reason)), 1);
    metric_observe(permit->gateway->metrics, &duration, LABELS(op), (double)elapsed_ns / 1e9);
    bool alarming = reason == REASON_OUTCOME_UNKNOWN || reason == REASON_INTERNAL;
    if (failed(committed))
        log_line(LOG_LEVEL_ERROR, correlation_id, "op %s of run %s of %s: committing its result: %s (%s)",
                 key->op_id, key->run_id, key->org, committed.message, reason_name(committed.reason));
    else if (alarming || permit->gateway->logs_requests)
        log_line(alarming ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, correlation_id,
                 "op %s of run %s of %s: %s: %s in %.1f ms", key->op_id, key->run_id, key->org, op,
                 reason_name(reason), (double)elapsed_ns / 1e6);
}

static OUT_OF_LINE void finish(Permit *permit, Outcome *outcome, int64_t began) {
    permit->on_stop = NULL;
    live_finish(permit);
    if (outcome->verdict.reason == REASON_CANCELLED && permit->standing.reason == REASON_LEASE_LAPSED)
        outcome->verdict = permit->standing;
    Result committed = outcome_commit(permit, outcome);
    report_attempt(permit, outcome->verdict.reason, committed, monotonic_ns() - began);
    lease_untrack(permit);
    leave_place(permit);
    permit->done = true;
    signal_wake_all(&permit->ended);
    release(permit);
}

static void carry_out(void *context) {
    Permit *permit = context;
    int64_t began = monotonic_ns();
    Outcome outcome = {0};
    if (succeeded(permit->standing))
        permit->terms.driver->executor->execute(permit->gateway, permit, permit->arena, &outcome);
    else
        outcome.verdict = fail_plainly(REASON_CANCELLED);
    finish(permit, &outcome, began);
}

bool permit_launch(Permit *permit) {
    if (permit->terms.key.attempt == 0) {
        leave_place(permit);
        return false;
    }
    permit->holders++;
    lease_track(permit);
    task_spawn(permit->gateway->loop, carry_out, permit);
    return true;
}

const PermitTerms *permit_terms(const Permit *permit) {
    return &permit->terms;
}

Result permit_check(const Permit *permit) {
    return permit->standing;
}

void permit_on_stop(Permit *permit, void (*function)(void *context), void *context) {
    permit->on_stop = function;
    permit->stop_context = context;
    if (function && failed(permit->standing))
        function(context);
}

void permit_stop(Permit *permit, Result why) {
    if (failed(permit->standing))
        return;
    permit->standing = why;
    if (permit->on_stop)
        permit->on_stop(permit->stop_context);
}

Result permit_adopt(Gateway *gateway, Arena *arena, const AttemptKey *key, Permit **permit) {
    Permit *adopted = permit_draft(gateway, arena, key->org, key->run_id, NULL);
    OpRecord op = {0};
    Result loaded = permit_load(adopted, key->op_id, &op);
    if (failure_is_crowding(loaded))
        return fail(REASON_UNAVAILABLE, "%s", loaded.message);
    if (failure_is_passing(loaded))
        return loaded;
    if (failed(loaded) || op.status != STATUS_RUNNING || op.attempt != key->attempt)
        return fail_plainly(REASON_LEASE_LAPSED);
    Run run;
    TRY(run_get(gateway->db, adopted->arena, key->org, key->run_id, &run));
    set_terms(adopted, &run, &op);
    if (op.cancel_reason > REASON_OK)
        adopted->standing = fail_plainly(op.cancel_reason);
    *permit = adopted;
    return ok();
}

Result permit_complete(Permit *permit, const Outcome *outcome) {
    return outcome_commit(permit, outcome);
}
