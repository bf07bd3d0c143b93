#include "gateway/ops/submit.h"

#include "gateway/auth/revocation.h"
#include "gateway/frame/claims.h"
#include "gateway/frame/metrics.h"
#include "gateway/ops/attempt.h"
#include "gateway/ops/decide.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/lifetime.h"
#include "gateway/ops/pipeline.h"
#include "gateway/ops/record.h"
#include "gateway/ops/views.h"
#include "lib/base/clock.h"
#include "lib/ledger/receipt.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"

/* Of a request that is no op, so much is kept for whoever looks into the refusal. */
#define UNDECODED_KEPT_MAX ((size_t)(64 * KIB))
enum { POLL_EVERY_MS = 1000 };

typedef struct {
    const Submission *submission;
    Permit *permit;
    OpRecord draft;
    Hash salted_request;
    Result refusal; /* what denies it before any rule is asked */
    Submitted *submitted;
} Arrival;

/* The refusal is too_large already if the op must not be parsed. */
static void decode(void *context) {
    Arrival *arrival = context;
    const Submission *submission = arrival->submission;
    Arena *arena = arrival->permit->arena;
    Op *op = &arrival->permit->op;
    Result decoded = failed(arrival->refusal)
                         ? arrival->refusal
                         : op_parse_within(arena, submission->body, &arrival->permit->gateway->limits, op);
    bool whole = succeeded(decoded);
    if (whole && op->run_id && !text_equal(op->run_id, submission->run_id))
        decoded =
            fail(REASON_INVALID_REQUEST, "runId: this is run %s; leave the field out", submission->run_id);
    arrival->refusal = submission->refusal ? *submission->refusal : decoded;

    Bytes request = whole ? op_request(arena, op) : submission->body;
    char *salt = NEW_ARRAY(arena, char, SALT_SIZE);
    random_fill(salt, SALT_SIZE);
    arrival->draft = (OpRecord){
        .id = op->id && op_id_valid(op->id) && !submission->parent ? op->id
              : submission->id                                     ? submission->id
                                                                   : new_id(arena, "op"),
        .kind = op->kind,
        .tool = whole ? op->tool : NULL,
        .correlation_id = op->correlation_id,
        .parent_id = submission->parent ? submission->parent->op_id : NULL,
        .live = submission->live && op_spec(op->kind)->runs_program,
        .request = whole ? request : bytes_slice(request, 0, UNDECODED_KEPT_MAX),
        .request_hash = hash_of(request),
        .salt = {salt, SALT_SIZE},
        .rule_id = whole && submission->refused_by_runner ? RULE_MANIFEST : NULL,
    };
    arrival->salted_request = salted_hash(arrival->draft.salt, arrival->draft.request);
    arrival->permit->terms.request = arrival->draft.request;
    arrival->permit->terms.sink = submission->sink;
}

static Result check_runner(RunEdit *edit, const Caller *runner) {
    Result held = run_check_held(edit, runner);
    if (succeeded(held))
        return held;
    RunnerStanding standing;
    TRY(runner_standing(edit->tx, runner->name, (Hash){0}, &standing));
    return standing.revoked ? revocation_verdict(standing.revoked) : held;
}

/* Checks who sent the op, and fills in what it takes from them and from the run. */
static Result admit_sender(RunEdit *edit, const Submission *submission, OpRecord *draft) {
    const Run *run = &edit->run;
    draft->runner_id = run->runner_id;
    draft->runner_hash = run->runner_hash;
    draft->created_at = edit->now;
    draft->workspace_version = run->workspace.version;
    draft->workspace_hash = run->workspace.hash;
    const char *inherited = run->correlation_id;
    if (submission->parent) {
        OpRecord *parent;
        TRY(edit_require_op(edit, submission->parent->op_id, &parent));
        if (parent->status != STATUS_RUNNING || parent->attempt != submission->parent->attempt ||
            parent->cancel_reason > REASON_OK)
            return fail_plainly(REASON_LEASE_LAPSED);
        inherited = parent->correlation_id;
        draft->reads_sensitive = draft->sensitive = parent->sensitive;
    } else {
        TRY(check_runner(edit, submission->runner));
    }
    if (!draft->correlation_id)
        draft->correlation_id = inherited;
    return ok();
}

static void refuse(RunEdit *edit, OpRecord *op, const Arrival *arrival) {
    Json *details = op_details(edit, op);
    json_set_text(details, "refusedBy", arrival->submission->refused_by_runner ? "runner" : NULL);
    op->decision = effect_names[EFFECT_DENY];
    Result refusal = edit->run.state == RUN_ACTIVE ? arrival->refusal : run_refusal(&edit->run);
    op_conclude(edit, op, &(Conclusion){refusal, STATUS_DENIED, .details = details});
}

/* What a call brings into a sandbox can end up in that sandbox's outputs. */
static Result mark_parent(RunEdit *edit, const OpRecord *op) {
    if (!op->parent_id || !op->sensitive)
        return ok();
    OpRecord *parent;
    TRY(edit_require_op(edit, op->parent_id, &parent));
    parent->sensitive = true;
    edit_touch(edit, parent);
    return ok();
}

static Result take_new(RunEdit *edit, Arrival *arrival, OpRecord *op) {
    Json *details = op_details(edit, op);
    const Call *call = arrival->permit->subject.call;
    json_set(details, "auditKeys", call ? call->audit_keys : NULL);
    Event event = op_event(edit, op, "capability.requested");
    event.details = details;
    event.request_hash = arrival->salted_request;
    events_append(edit->tx, &event);
    if (failed(arrival->refusal) || edit->run.state != RUN_ACTIVE) {
        refuse(edit, op, arrival);
        return ok();
    }
    bool allowed;
    TRY(op_decide(edit, op, &arrival->permit->subject, &allowed));
    TRY(mark_parent(edit, op));
    if (!allowed)
        return ok();
    op->waited = edit->run.pending_approvals > 0 && !op->parent_id;
    if (op->waited)
        op_move(edit, op, STATUS_QUEUED);
    else
        permit_issue(arrival->permit, edit, op);
    return ok();
}

static Result arrive(RunEdit *edit, void *context) {
    Arrival *arrival = context;
    Submitted *submitted = arrival->submitted;
    *submitted = (Submitted){.op_id = arrival->draft.id};
    OpRecord draft = arrival->draft, *op;
    TRY(edit_find_op(edit, draft.id, &op));
    if (permit_recover(arrival->permit, edit, op)) {
        submitted->status = STATUS_RUNNING;
        return ok();
    }
    TRY(admit_sender(edit, arrival->submission, &draft));
    if (edit->run.revoked) {
        Result revoked = revocation_verdict(edit->run.revoked);
        op_refuse_unstored(edit, &draft, revoked);
        return revoked;
    }
    if (op && hash_present(op->request_hash) && !hash_equal(op->request_hash, draft.request_hash)) {
        Result conflict = fail(REASON_OP_ID_CONFLICT,
                               "The id %s was used for another op in this run; choose a new id.", draft.id);
        submitted->status = STATUS_DENIED;
        submitted->line = op_refuse_unstored(edit, &draft, conflict);
        return ok();
    }
    if (!op) {
        op = edit_add_op(edit, &draft);
        TRY(take_new(edit, arrival, op));
    }
    submitted->status = op->status;
    if (op->result.data || op->status == STATUS_AWAITING_APPROVAL)
        submitted->line = op_line(edit->arena, op);
    return ok();
}

static void count_arrival(Gateway *gateway, const Arrival *arrival) {
    static const Metric decided = {"capgate_ops_submitted_total",
                                   "Ops sent here, by their status once decided.",
                                   METRIC_COUNTER,
                                   {"op", "status"}};
    OpKind kind = arrival->draft.kind;
    metric_add(gateway->metrics, &decided,
               LABELS(op_names[kind], op_status_names[arrival->submitted->status]), 1);
}

Result op_submit(Gateway *gateway, Arena *arena, const Submission *submission, Submitted *submitted) {
    const char *org = submission->org, *run_id = submission->run_id;
    MemoryClaim *claim = submission->claim;
    Permit *permit = permit_draft(gateway, arena, org, run_id, claim);
    TRY(permit_take_place(permit));
    size_t held = claim_size(claim);
    Arrival arrival = {submission, permit, .refusal = claim_for_json(claim, submission->body),
                       .submitted = submitted};
    if (failure_is_crowding(arrival.refusal))
        return arrival.refusal;
    claim_work(claim, submission->body.size, decode, &arrival);
    held += arena_size(permit->arena);
    if (succeeded(arrival.refusal)) {
        const Executor *executor = gateway->driver_for(permit->op.kind)->executor;
        if (executor->check_room)
            TRY(executor->check_room(gateway, org));
        const Publication *publication;
        TRY(run_publication(gateway, permit->arena, org, run_id, &publication));
        TRY(subject_prepare(gateway, permit->arena, org, run_id, publication, &permit->op, &permit->subject));
        size_t before = claim_size(claim);
        TRY(subject_parse_body(&permit->subject, permit->arena, claim));
        held += claim_size(claim) - before;
    }
    /* Whatever the batch made stays until its last op lets go, so a slow op must not hold on to it. */
    AUTO_ARENA Arena *batch = arena_new();
    TRY(run_edit(gateway, batch, (EditTarget){org, run_id, arrival.draft.id, EXPECT_NEW_OP}, arrive,
                 &arrival));
    claim_set(claim, held);
    if (submitted->line.data)
        submitted->line = bytes_copy(arena, submitted->line);
    count_arrival(gateway, &arrival);
    submitted->permit = permit_launch(permit) ? permit : NULL;
    return ok();
}

static bool keeps_waiting(const Gateway *gateway, const Awaited *awaited, int64_t deadline) {
    return monotonic_ms() < deadline && !(awaited->http && http_client_gone(awaited->http)) &&
           (!loop_stopping(gateway->loop) || (awaited->permit && !awaited->permit->done));
}

static int64_t pause_until(int64_t deadline) {
    int64_t left_ms = deadline - monotonic_ms();
    return left_ms < 0 ? 0 : left_ms < POLL_EVERY_MS ? left_ms : POLL_EVERY_MS;
}

Result op_await(Gateway *gateway, Arena *arena, const Awaited *awaited, Bytes *line) {
    int64_t deadline = monotonic_ms() + awaited->wait_ms;
    Permit *permit = awaited->permit;
    while (permit && !permit->done && permit->handover_guessed)
        signal_wait(gateway->loop, &permit->ended, FOREVER);
    while (permit && !permit->done && keeps_waiting(gateway, awaited, deadline))
        signal_wait(gateway->loop, &permit->ended, pause_until(deadline));
    if (permit && permit->done && permit->line.data) {
        *line = permit->line;
        return ok();
    }
    AUTO_HINT HintWatch *watch =
        hint_watch(gateway->db, op_topic(arena, awaited->org, awaited->run_id, awaited->op_id));
    for (OpStatus known = awaited->known;;) {
        AUTO_ARENA Arena *scratch = arena_new();
        OpRecord op;
        TRY(op_get(gateway->db, scratch, awaited->org, awaited->run_id, awaited->op_id, WITH_RESULT, &op));
        bool newly_asking =
            op.status == STATUS_AWAITING_APPROVAL && known != STATUS_UNSET && known != op.status;
        known = op.status;
        if (op_status_final(op.status) || newly_asking || !keeps_waiting(gateway, awaited, deadline)) {
            *line = bytes_copy(arena, op_line(scratch, &op));
            return ok();
        }
        hint_wait(watch, pause_until(deadline));
    }
}
