#include "gateway/ops/permit.h"

#include "gateway/frame/claims.h"
#include "gateway/frame/metrics.h"
#include "gateway/ops/batch.h"
#include "gateway/ops/live_feed.h"
#include "gateway/ops/outcome.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/steps.h"
#include "gateway/ops/transition.h"
#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "lib/base/log.h"
#include "lib/store/hints.h"

enum { LOOK_EVERY_MS = 500, DRAINING_LOOK_EVERY_MS = 50 };

struct Permit {
    Gateway *gateway;
    Arena *arena;
    size_t holders;
    bool has_place; /* among the gateway's running ops */
    const char *token;
    Subject subject;
    PermitTerms terms; /* key.attempt is 0 in a draft */

    Result standing;
    void (*on_stop)(void *context);
    void *stop_context;
    Watch *lapse;
    int64_t lease_ends_at; /* by the monotonic clock */
    LiveFeed feed;

    Handover handover;
    bool handover_guessed; /* its row says that a worker has it, and the executor has yet to find one */
    int64_t offered_at;    /* by the monotonic clock */

    bool done;
    Signal ended; /* also woken when the guess is settled */
    Bytes line;   /* the op's final line, if this attempt gave it one */
};

/* Drafts */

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
    live_feed_free(&permit->feed);
    arena_free(permit->arena);
}

void permit_hold(Permit *permit, Arena *holder) {
    permit->holders++;
    arena_defer(holder, release, permit);
}

Permit *permit_draft(Gateway *gateway, Arena *holder, const char *org, const char *run_id, MemoryClaim *claim,
                     const struct ReplySink *sink) {
    Arena *arena = arena_new();
    Permit *permit = NEW(arena, Permit);
    permit->gateway = gateway;
    permit->arena = arena;
    permit->token = new_id(arena, "att");
    permit->standing = ok();
    permit->terms.key = (AttemptKey){text_copy(arena, org), text_copy(arena, run_id)};
    permit->terms.sink = sink;
    if (claim)
        claim_share(claim, arena);
    permit->terms.claim = claim ? claim : claim_new(gateway->budget, arena, org);
    permit->terms.lease_ms = pipeline_of(gateway)->lease_ms;
    permit->feed = live_feed_new(gateway->db, &permit->terms);
    permit_hold(permit, holder);
    return permit;
}

Arena *permit_arena(const Permit *permit) {
    return permit->arena;
}

const PermitTerms *permit_terms(const Permit *permit) {
    return &permit->terms;
}

Result permit_prepare(Permit *permit, const Op *op, Bytes request, const Subject **subject) {
    PermitTerms *terms = &permit->terms;
    const char *org = terms->key.org, *run_id = terms->key.run_id;
    terms->request = request;
    *subject = &permit->subject;
    TRY(run_publication(permit->gateway, permit->arena, org, run_id, &terms->publication));
    TRY(subject_prepare(permit->gateway, permit->arena, org, run_id, terms->publication, op,
                        &permit->subject));
    terms->op = permit->subject.op;
    terms->driver = permit->subject.driver;
    return subject_parse_body(&permit->subject, permit->arena, terms->claim);
}

typedef struct {
    Bytes request;
    Hash hash;
} Hashing;

static void hash_request(void *context) {
    Hashing *hashing = context;
    hashing->hash = hash_of(hashing->request);
}

Result permit_load(Permit *permit, const char *op_id, OpRecord *stored, const Subject **subject) {
    AttemptKey key = {permit->terms.key.org, permit->terms.key.run_id, op_id};
    Arena *arena = permit->arena;
    MemoryClaim *claim = permit->terms.claim;
    TRY(op_get(permit->gateway->db, arena, key.org, key.run_id, op_id, WITH_REQUEST, stored));
    if (!stored->request.data)
        return fail_plainly(REASON_ERASED);
    Op *op = NEW(arena, Op);
    Result parsed = op_parse_claimed(claim, arena, stored->request, op);
    if (failure_is_crowding(parsed))
        return parsed;
    claim_set(claim, arena_size(arena));
    Hashing hashing = {stored->request};
    claim_work(claim, stored->request.size, hash_request, &hashing);
    if (!hash_equal(hashing.hash, stored->request_hash))
        return fail(REASON_HASH_MISMATCH, "The stored request is not the one that was decided.");
    TRY(parsed);
    TRY(permit_prepare(permit, op, stored->request, subject));
    bool may_hold = op_spec(op->kind)->holds_requests && op_state(stored) == STATE_REQUEUED;
    return may_hold ? subject_load_held(&permit->subject, arena, &key) : ok();
}

/* Gaining an attempt */

OpAttempt permit_attempt(const Permit *permit) {
    const Executor *executor = permit->terms.driver->executor;
    return (OpAttempt){.request = permit->terms.op,
                       .token = permit->token,
                       .lease_ms = permit->terms.lease_ms,
                       .no_worker =
                           executor->must_wait && executor->must_wait(permit->gateway, &permit->terms),
                       .releases = permit->subject.held.method != NULL};
}

static void set_terms(Permit *permit, const Run *run, const OpRecord *op) {
    PermitTerms *terms = &permit->terms;
    terms->key.op_id = text_copy(permit->arena, op->id);
    terms->key.attempt = op->attempt;
    terms->correlation_id = text_copy(permit->arena, op->correlation_id);
    terms->request_hash = op->request_hash;
    terms->mode = run->mode;
    terms->person = text_copy(permit->arena, run->person);
    terms->secrets_version = run->secrets_version;
    terms->workspace_version = op->workspace_version;
    terms->workspace_hash = op->workspace_hash;
    terms->from_run = text_copy(permit->arena, run->from_run);
    terms->workspace_linked = run->workspace.linked;
    terms->reference = permit->subject.reference.blob;
    terms->release = permit->subject.held.hash;
    terms->call = permit->subject.call;
    terms->flaw = permit->subject.flaw;
    terms->external = op->external;
    terms->live = op->live;
    if (op->session_id)
        terms->step = step_terms(permit->arena, run, op, terms->op);
    permit->handover = !op_awaits_worker(op) ? HANDOVER_TAKEN
                       : op->offered         ? HANDOVER_OFFERED
                                             : HANDOVER_WAITING;
    permit->lease_ends_at = monotonic_ms() + op->lease_expires_at - run->read_at;
    if (op->cancel_reason > REASON_OK)
        permit->standing = fail_plainly(op->cancel_reason);
}

bool permit_take_up(Permit *permit, const RunEdit *edit, const OpRecord *op) {
    permit->terms.key.attempt = 0;
    if (!op || op->status != STATUS_RUNNING || !text_equal(op->attempt_token, permit->token))
        return false;
    set_terms(permit, &edit->run, op);
    return true;
}

Result permit_adopt(Gateway *gateway, Arena *arena, const AttemptKey *key, Permit **permit) {
    Permit *adopted = permit_draft(gateway, arena, key->org, key->run_id, NULL, NULL);
    const Subject *subject;
    OpRecord op = {0};
    Result loaded = permit_load(adopted, key->op_id, &op, &subject);
    if (failure_is_crowding(loaded))
        return fail(REASON_UNAVAILABLE, "%s", loaded.message);
    if (failure_is_transient(loaded))
        return loaded;
    if (failed(loaded) || !op_in_attempt(&op, key->attempt))
        return fail_plainly(REASON_LEASE_LAPSED);
    Run run;
    TRY(run_get(gateway->db, adopted->arena, key->org, key->run_id, &run));
    set_terms(adopted, &run, &op);
    *permit = adopted;
    return ok();
}

/* Stopping it, and its lease. A hint makes a stop prompt; the regular look makes it certain. */

Result permit_check(const Permit *permit) {
    return permit->standing;
}

void permit_on_stop(Permit *permit, void (*function)(void *context), void *context) {
    permit->on_stop = function;
    permit->stop_context = context;
    if (function && failed(permit->standing))
        function(context);
}

static void permit_stop(Permit *permit, Result why) {
    if (failed(permit->standing))
        return;
    permit->standing = why;
    if (permit->on_stop)
        permit->on_stop(permit->stop_context);
}

static void lapse(void *context, int events) {
    (void)events;
    permit_stop(context, fail(REASON_LEASE_LAPSED, "The gateway could not renew the attempt's lease."));
}

static void set_lapse(Permit *permit) {
    int64_t left_ms = permit->lease_ends_at - monotonic_ms();
    watch_timer_set(permit->lapse, left_ms > 0 ? left_ms : 0);
}

typedef struct {
    const char *org;
    LIST(Lease) leases;
    LIST(size_t) places; /* of each among the caller's keys */
} OrgLeases;

static Map *by_org(Arena *arena, const AttemptKey *keys, size_t count) {
    Map *orgs = map_new_in(arena);
    for (size_t i = 0; i < count; i++) {
        OrgLeases *group = map_get(orgs, bytes_of(keys[i].org));
        if (!group) {
            group = NEW(arena, OrgLeases);
            group->org = keys[i].org;
            map_put(orgs, bytes_of(group->org), group);
        }
        PUSH(arena, &group->leases, (Lease){keys[i].run_id, keys[i].op_id, keys[i].attempt});
        PUSH(arena, &group->places, i);
    }
    return orgs;
}

static Result renew_group(Gateway *gateway, OrgLeases *group) {
    return leases_renew(gateway->db, group->org, group->leases.items, group->leases.count,
                        pipeline_of(gateway)->lease_ms);
}

Result attempts_renew(Gateway *gateway, const AttemptKey *keys, size_t count, Reason *verdicts) {
    AUTO_ARENA Arena *arena = arena_new();
    Map *orgs = by_org(arena, keys, count);
    for (MapCursor at = {0}; map_next(orgs, &at);) {
        OrgLeases *group = at.value;
        TRY(renew_group(gateway, group));
        for (size_t i = 0; i < group->leases.count; i++)
            verdicts[group->places.items[i]] = group->leases.items[i].verdict;
    }
    return ok();
}

static void take_lease(Permit *permit, const Lease *lease, int64_t asked_at) {
    if (!permit->lapse)
        return;
    if (lease->verdict != REASON_OK)
        permit_stop(permit, fail_plainly(lease->verdict));
    permit->lease_ends_at = asked_at + lease->left_ms;
    set_lapse(permit);
}

static void look(Gateway *gateway, const Map *attempts) {
    AUTO_ARENA Arena *arena = arena_new();
    size_t count = 0;
    Permit **permits = NEW_ARRAY(arena, Permit *, map_count(attempts));
    AttemptKey *keys = NEW_ARRAY(arena, AttemptKey, map_count(attempts));
    for (MapCursor at = {0}; map_next(attempts, &at); count++) {
        permits[count] = at.value;
        keys[count] = permits[count]->terms.key;
        permit_hold(permits[count], arena);
    }
    Map *orgs = by_org(arena, keys, count);
    for (MapCursor at = {0}; map_next(orgs, &at);) {
        OrgLeases *group = at.value;
        int64_t asked_at = monotonic_ms();
        if (log_failure(renew_group(gateway, group), "renewing leases"))
            continue;
        for (size_t i = 0; i < group->leases.count; i++)
            take_lease(permits[group->places.items[i]], &group->leases.items[i], asked_at);
    }
}

void leases_keep(void *context) {
    Gateway *gateway = context;
    const Map *attempts = pipeline_of(gateway)->attempts;
    AUTO_HINT HintWatch *stops = hint_watch(gateway->db, STOPS_TOPIC);
    Signal never = {0};
    while (!loop_stopping(gateway->loop) || map_count(attempts) > 0) {
        if (loop_stopping(gateway->loop))
            signal_wait(gateway->loop, &never, DRAINING_LOOK_EVERY_MS);
        else
            hint_wait(stops, LOOK_EVERY_MS);
        if (map_count(attempts) > 0)
            look(gateway, attempts);
    }
}

/* Whether a worker has it. The decision stores its best guess, so an op that finds one at once costs nothing
 * here. */

Handover permit_handover(const Permit *permit) {
    return permit->handover;
}

void permit_note_offer(Permit *permit) {
    permit->offered_at = monotonic_ms();
}

static Result record_handover(RunEdit *edit, const Permit *permit, Handover handover) {
    const OpRecord *op;
    TRY(edit_require_op(edit, permit->terms.key.op_id, &op));
    if (!op_in_attempt(op, permit->terms.key.attempt))
        return fail_plainly(REASON_LEASE_LAPSED);
    OpChange change = {handover == HANDOVER_WAITING   ? INPUT_RETURNED
                       : handover == HANDOVER_OFFERED ? INPUT_OFFERED
                                                      : INPUT_TAKEN,
                       .offered_ms = {monotonic_ms() - permit->offered_at, permit->offered_at != 0}};
    return op_accepts(op, &edit->run, &change) ? op_apply(edit, op, &change) : fail_plainly(REASON_CANCELLED);
}

Result permit_set_handover(Permit *permit, Handover handover) {
    const AttemptKey *key = &permit->terms.key;
    Result recorded = ok();
    if (permit->handover != handover) {
        AUTO_ARENA Arena *arena = arena_new();
        EditLoop loop = {permit->gateway, arena, {key->org, key->run_id, key->op_id}};
        while (edit_begin(&loop))
            edit_commit(&loop, record_handover(loop.edit, permit, handover));
        recorded = loop.result;
        permit->handover = succeeded(recorded) ? handover : HANDOVER_UNKNOWN;
    }
    if (permit->handover_guessed) {
        permit->handover_guessed = false;
        signal_wake_all(&permit->ended);
    }
    return recorded;
}

/* Carrying it out */

void permit_output(Permit *permit, int64_t number, Bytes output, Bytes errors) {
    if (permit->standing.reason != REASON_REVOKED)
        live_feed_add(&permit->feed, number, output, errors);
}

Result permit_complete(Permit *permit, const Outcome *outcome) {
    EndedAttempt attempt = {&permit->terms, &permit->subject, permit->offered_at};
    return outcome_commit(permit->arena, &attempt, outcome, &permit->line);
}

static void report_attempt(const Permit *permit, Reason reason, Result committed, int64_t elapsed_ns) {
    static const Metric attempts = {
        "capgate_op_attempts_total", "Attempts that ended here.", METRIC_COUNTER, {"op", "reason"}};
    static const Metric duration = {"capgate_op_duration_seconds",
                                    "From an op's decision to its committed result.",
                                    METRIC_HISTOGRAM,
                                    {"op"}};
    const char *op = op_names[permit->terms.op->kind], *correlation_id = permit->terms.correlation_id;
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
    if (permit->standing.reason != REASON_REVOKED)
        live_feed_flush(&permit->feed);
    if (outcome->verdict.reason == REASON_CANCELLED && permit->standing.reason == REASON_LEASE_LAPSED)
        outcome->verdict = permit->standing;
    Result committed = permit_complete(permit, outcome);
    report_attempt(permit, outcome->verdict.reason, committed, monotonic_ns() - began);
    map_remove(pipeline_of(permit->gateway)->attempts, bytes_of(permit->token));
    watch_free(permit->lapse);
    permit->lapse = NULL;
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
    permit->handover_guessed =
        permit->terms.driver->executor->must_wait && permit->handover == HANDOVER_TAKEN;
    map_put(pipeline_of(permit->gateway)->attempts, bytes_of(permit->token), permit);
    permit->lapse = watch_timer(permit->gateway->loop, lapse, permit);
    set_lapse(permit);
    task_spawn(permit->gateway->loop, carry_out, permit);
    return true;
}

bool permit_await(Permit *permit, int64_t deadline, Bytes *line) {
    while (!permit->done && permit->handover_guessed)
        signal_wait(permit->gateway->loop, &permit->ended, FOREVER);
    for (int64_t left_ms; !permit->done && (left_ms = deadline - monotonic_ms()) > 0;)
        signal_wait(permit->gateway->loop, &permit->ended, left_ms);
    *line = permit->done ? permit->line : (Bytes){0};
    return permit->done;
}
