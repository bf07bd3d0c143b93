#include "gateway/ops/submit.h"

#include "gateway/auth/revocation.h"
#include "gateway/frame/claims.h"
#include "gateway/frame/metrics.h"
#include "gateway/ops/agent_ops.h"
#include "gateway/ops/batch.h"
#include "gateway/ops/decide.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/model_request.h"
#include "gateway/ops/record.h"
#include "gateway/ops/repeats.h"
#include "gateway/ops/session_memory.h"
#include "gateway/ops/steps.h"
#include "gateway/ops/transition.h"
#include "gateway/ops/views.h"
#include "lib/ledger/receipt.h"
#include "lib/store/events.h"
#include "lib/store/waiting_calls.h"
#include "policy/ceiling.h"

/* Of a request that is no op, so much is kept for whoever looks into the refusal. */
#define UNDECODED_KEPT_MAX ((size_t)(64 * KIB))

/* All that is made of a submission before its run is locked. */
typedef struct {
    const Submission *submission;
    const SizeLimits *limits;
    Arena *arena;
    Op *op;
    OpRecord draft;
    Hash salted_request;
    Result refusal;         /* what denies it before any rule is asked */
    const Subject *subject; /* if nothing does */
} Arrival;

/* The refusal is too_large already if the op must not be parsed. */
static void decode(void *context) {
    Arrival *arrival = context;
    const Submission *submission = arrival->submission;
    Arena *arena = arrival->arena;
    Op *op = arrival->op = NEW(arena, Op);
    Result decoded = failed(arrival->refusal) ? arrival->refusal
                                              : op_parse_within(arena, submission->body, arrival->limits, op);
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
        .part = whole ? agent_part_of(op) : PART_NONE,
        .session_id = whole && op_in_process_session(op) ? op->session_id : NULL,
        .correlation_id = op->correlation_id,
        .parent_id = submission->parent ? submission->parent->op_id : NULL,
        .live = submission->live && (op_spec(op->kind)->runs_program || op_spec(op->kind)->calls_servers),
        .request = whole ? request : bytes_slice(request, 0, UNDECODED_KEPT_MAX),
        .request_hash = hash_of(request),
        .salt = {salt, SALT_SIZE},
        .rule_id = whole && submission->refused_by_runner ? RULE_MANIFEST : NULL,
    };
    arrival->salted_request = salted_hash(arrival->draft.salt, arrival->draft.request);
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
        const OpRecord *parent;
        TRY(edit_require_op(edit, submission->parent->op_id, &parent));
        SessionMemory *session = NULL;
        if (parent->session_id)
            TRY(session_check_link(edit, parent, &session));
        else if (!op_in_attempt(parent, submission->parent->attempt) || parent->cancel_reason > REASON_OK)
            return fail_plainly(REASON_LEASE_LAPSED);
        inherited = parent->correlation_id;
        draft->reads_sensitive = draft->sensitive = parent->sensitive || (session && session->sensitive);
        draft->queues = session && session->agent && draft->part != PART_MODEL_CALL;
    } else {
        TRY(check_runner(edit, submission->runner));
        agent_step_set_view(edit, draft);
    }
    if (!draft->correlation_id)
        draft->correlation_id = inherited;
    return ok();
}

static Result take_new(RunEdit *edit, const OpRecord *op, const Arrival *arrival, const Permit *permit,
                       EditedOps ahead) {
    Json *details = op_details(edit, op);
    const Call *call = arrival->subject ? arrival->subject->call : NULL;
    json_set(details, "auditKeys", call ? call->audit_keys : NULL);
    Event event = op_event(edit, op, "capability.requested");
    event.details = details;
    event.request_hash = arrival->salted_request;
    events_append(edit->tx, &event);

    Result refusal = edit->run.state == RUN_ACTIVE ? arrival->refusal : run_refusal(&edit->run);
    if (failed(refusal)) {
        details = op_details(edit, op);
        json_set_text(details, "refusedBy", arrival->submission->refused_by_runner ? "runner" : NULL);
        return op_apply(
            edit, op,
            &(OpChange){INPUT_REFUSED, .verdict = refusal, .status = STATUS_DENIED, .details = details});
    }
    if (ahead.count &&
        succeeded(ceiling_check(&permit_terms(permit)->publication->manifest, edit->run.mode, arrival->op)))
        return step_defer(edit, op, arrival->op, ahead);
    OpAttempt attempt = permit_attempt(permit);
    TRY(op_decide(edit, op, arrival->subject, &attempt));
    if (op->parent_id && op->attempt == 0 && !op->ended_at) {
        edit_save(edit);
        waiting_call_begin(edit->tx, edit->run.id, op->id, edit->now + attempt.lease_ms);
        edit_check_by(edit, edit->now + attempt.lease_ms);
    }
    return ok();
}

static Result arrive(RunEdit *edit, const Arrival *arrival, Permit *permit, Submitted *submitted) {
    *submitted = (Submitted){.op_id = arrival->draft.id};
    OpRecord draft = arrival->draft;
    const OpRecord *op;
    TRY(edit_find_op(edit, draft.id, &op));
    if (permit_take_up(permit, edit, op)) {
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
    submitted->repeatable = draft.parent_id && draft.part == PART_MODEL_CALL;
    if (!op && submitted->repeatable) {
        const OpRecord *earlier;
        TRY(repeat_find(edit, &draft, arrival->subject, &earlier));
        if (earlier) {
            submitted->op_id = text_copy(arrival->arena, earlier->id);
            submitted->status = earlier->status;
            submitted->behind = !hash_equal(earlier->request_hash, draft.request_hash);
            return ok();
        }
    }
    if (!op) {
        EditedOps ahead;
        TRY(steps_ahead(edit, &draft, &ahead));
        op = edit_add_op(edit, &draft);
        TRY(take_new(edit, op, arrival, permit, ahead));
        permit_take_up(permit, edit, op);
    }
    submitted->status = op->status;
    if (op->result.data || op->status == STATUS_AWAITING_APPROVAL)
        submitted->line = op_line(edit->arena, op);
    return ok();
}

Result op_submit(Gateway *gateway, Arena *arena, const Submission *submission, Submitted *submitted) {
    static const Metric decided = {"capgate_ops_submitted_total",
                                   "Ops sent here, by their status once decided.",
                                   METRIC_COUNTER,
                                   {"op", "status"}};
    const char *org = submission->org, *run_id = submission->run_id;
    MemoryClaim *claim = submission->claim;
    Permit *permit = permit_draft(gateway, arena, org, run_id, claim, submission->sink);
    TRY(permit_take_place(permit));
    size_t held = claim_size(claim);
    Arrival arrival = {submission, &gateway->limits, permit_arena(permit),
                       .refusal = claim_for_json(claim, submission->body)};
    if (failure_is_crowding(arrival.refusal))
        return arrival.refusal;
    claim_work(claim, submission->body.size, decode, &arrival);
    held += arena_size(arrival.arena);
    if (succeeded(arrival.refusal)) {
        size_t before = claim_size(claim);
        TRY(permit_prepare(permit, arrival.op, arrival.draft.request, &arrival.subject));
        const Executor *executor = arrival.subject->driver->executor;
        if (executor->check_room)
            TRY(executor->check_room(gateway, org));
        if (arrival.subject->op->server)
            arrival.draft.session_id = arrival.subject->op->session_id;
        held += claim_size(claim) - before;
        model_request_prepare(claim, arrival.arena, arrival.subject, &arrival.draft);
    }
    /* Whatever the batch made stays until its last op lets go, so a slow op must not hold on to it. */
    AUTO_ARENA Arena *batch = arena_new();
    EditLoop loop = {gateway, batch, {org, run_id, arrival.draft.id, EXPECTS_NEW_OP}};
    while (edit_begin(&loop))
        edit_commit(&loop, arrive(loop.edit, &arrival, permit, submitted));
    TRY(loop.result);
    claim_set(claim, held);
    if (submitted->line.data)
        submitted->line = bytes_copy(arena, submitted->line);
    metric_add(gateway->metrics, &decided,
               LABELS(op_names[arrival.draft.kind], op_status_names[submitted->status]), 1);
    submitted->permit = permit_launch(permit) ? permit : NULL;
    return ok();
}
