#include "gateway/ops/record.h"

#include "gateway/ops/lifetime.h"
#include "gateway/ops/views.h"
#include "lib/ledger/file_list.h"
#include "lib/ledger/receipt.h"
#include "lib/store/events.h"
#include "lib/store/hints.h"

/* An op that ends sooner than this is answered by the gateway that took it, so others need no hint. */
enum { BRIEF_OP_MS = 50 };
enum { FILES_WITH_OWN_EVENTS_MAX = 100, FILES_SENT_AT_ONCE = 2000 };

const char *op_topic(Arena *arena, const char *org, const char *run_id, const char *op_id) {
    return text_format(arena, "op:%s/%s/%s", org, run_id, op_id);
}

Event run_event(const Run *run, const char *type) {
    return (Event){
        .type = type,
        .time = run->read_at,
        .run_id = run->id,
        .correlation_id = run->correlation_id,
        .runner_hash = run->runner_hash,
        .policy_hash = run->policy_hash,
        .manifest_hash = run->manifest_hash,
        .actor = run->runner_id ? (Actor){run->runner_id, "runner"} : SYSTEM_ACTOR,
        .on_behalf_of = run->on_behalf_of,
    };
}

Json *op_details(const RunEdit *edit, const OpRecord *op) {
    Json *details = json_new_object(edit->arena);
    json_set_text(details, "parentOpId", op->parent_id);
    json_set_text(details, "approvalId", op->approval_id);
    return details;
}

Event op_event(const RunEdit *edit, const OpRecord *op, const char *type) {
    Event event = run_event(&edit->run, type);
    event.op_id = op->id;
    event.correlation_id = op->correlation_id;
    event.runner_hash = op->runner_hash;
    event.actor = (Actor){op->runner_id, "runner"};
    event.op = op->kind ? op_names[op->kind] : NULL;
    event.tool = op->tool;
    event.rule_id = op->rule_id;
    event.decision = op->decision;
    event.details = op_details(edit, op);
    return event;
}

static void count_approvals(RunEdit *edit, int change) {
    Run *run = &edit->run;
    run->pending_approvals += change;
    if (change > 0 && run->pending_approvals == 1)
        run_pause(edit);
    else if (change < 0 && run->pending_approvals == 0)
        run_continue(edit);
}

void op_move(RunEdit *edit, OpRecord *op, OpStatus status) {
    OpStatus before = op->status;
    op->status = status;
    edit_touch(edit, op);
    if (status != STATUS_RUNNING)
        op->lease_expires_at = 0;
    int awaiting = (status == STATUS_AWAITING_APPROVAL) - (before == STATUS_AWAITING_APPROVAL);
    count_approvals(edit, awaiting);
    bool final = op_status_final(status);
    if (final) {
        op->ended_at = edit->now;
        edit->run.open_ops--;
    }
    edit->changed |= final || awaiting != 0;
    edit->wake |= final && op->waited && edit->run.open_ops > 0 && edit->run.state == RUN_ACTIVE;
    if (before == STATUS_UNSET)
        return;
    const char *topic = op_topic(edit->arena, edit->run.org, edit->run.id, op->id);
    bool brief = !op->waited && !op->live && edit->now - op->created_at < BRIEF_OP_MS;
    tx_on_commit(edit->tx, brief ? hint_send_here : hint_send, topic);
}

static const char *executor_event(const RunEdit *edit, const OpRecord *op, const char *what) {
    return text_format(edit->arena, "%s.%s", op_event_family(op->kind), what);
}

void op_begin_attempt(RunEdit *edit, OpRecord *op, const char *token, int64_t lease_ms) {
    op_move(edit, op, STATUS_RUNNING);
    op->attempt++;
    op->attempt_token = token;
    op->lease_expires_at = edit->now + lease_ms;
    op->started_at = edit->now;
    Json *details = op_details(edit, op);
    json_set_int(details, "attempt", op->attempt);
    Event event = op_event(edit, op, executor_event(edit, op, "started"));
    event.details = details;
    events_append(edit->tx, &event);
    if (edit->run.mode == SANDBOX_DANGER_FULL_ACCESS) {
        event.type = "sandbox.danger_full_access";
        events_append(edit->tx, &event);
    }
}

static OpStatus status_for(Reason reason) {
    switch (reason) {
    case REASON_OK:
        return STATUS_OK;
    case REASON_TIMEOUT:
    case REASON_VENDOR_TIMEOUT:
        return STATUS_TIMEOUT;
    case REASON_CANCELLED:
        return STATUS_CANCELLED;
    case REASON_EXECUTABLE_NOT_FOUND:
    case REASON_GRANT_INVALID:
    case REASON_GRANT_EXPIRED:
    case REASON_GRANT_REPLAYED:
        return STATUS_FAILED;
    default:
        return text_ends_with(reason_event(reason), ".denied") && reason_status(reason) < 500 ? STATUS_DENIED
                                                                                              : STATUS_FAILED;
    }
}

static const char *general_event(OpStatus status) {
    return status == STATUS_DENIED      ? "capability.denied"
           : status == STATUS_CANCELLED ? "capability.cancelled"
                                        : "capability.failed";
}

/* The reason's own event, unless that is about runs or runners, or only says what the status does. */
static const char *particular_event(OpStatus status, Reason reason) {
    const char *own = reason_event(reason);
    bool general = text_starts_with(own, "run") || text_starts_with(own, "capability.");
    return general || status == STATUS_CANCELLED ? general_event(status) : own;
}

/* An op that ends badly may have done part of its work outside, and must not read as if it had done none. */
static const char *lasting_effects(const OpRecord *op, const Conclusion *conclusion) {
    if (op_spec(op->kind)->runs_program && op->external && conclusion->result)
        return " The program ran with a network, and what it did there stays done; check before you repeat "
               "it.";
    if (op_spec(op->kind)->holds_requests && op->attempt > 1 && !conclusion->carried_out)
        return " An earlier request of this step may have been sent; check before you repeat it.";
    return "";
}

static Bytes final_line(const RunEdit *edit, const OpRecord *op, const Conclusion *conclusion) {
    LineContents line = {
        .artifacts = conclusion->artifacts, .result = conclusion->result, .evidence = conclusion->evidence};
    if (op->status != STATUS_OK) {
        line.event_type = particular_event(op->status, op->reason);
        line.message =
            text_format(edit->arena, "%s%s", conclusion->verdict.message, lasting_effects(op, conclusion));
    }
    if (edit->run.mode == SANDBOX_DANGER_FULL_ACCESS)
        line.warning = "This run has danger-full-access: any program may run.";
    return op_line_write(edit->arena, op, line);
}

static void record_finish(RunEdit *edit, const OpRecord *op, const Conclusion *conclusion, Event event) {
    Json *details = op_details(edit, op);
    for (size_t i = 0; i < json_count(conclusion->details); i++)
        json_set(details, conclusion->details->items[i].key.data, conclusion->details->items[i].value);
    json_set_int(details, "attempt", op->attempt);
    json_set_text(details, "status", op_status_names[op->status]);
    event.type = executor_event(edit, op, "finished");
    event.duration_ms = SOME(edit->now - op->started_at);
    event.exit_code = conclusion->exit_code;
    event.artifacts = json_count(conclusion->artifacts) > 0 ? conclusion->artifacts : NULL;
    event.evidence = conclusion->evidence;
    event.details = details;
    events_append(edit->tx, &event);
}

static void record_failure(RunEdit *edit, const OpRecord *op, Event event) {
    const char *general = general_event(op->status), *particular = particular_event(op->status, op->reason);
    /* Approvals write their own events, and the finishing one has been written. */
    bool written = text_starts_with(particular, "approval.") || text_ends_with(particular, ".finished");
    bool has_own = !written && !text_equal(particular, general);
    if (has_own) {
        event.type = particular;
        events_append(edit->tx, &event);
    }
    if (!has_own || op->status == STATUS_DENIED) {
        event.type = general;
        events_append(edit->tx, &event);
    }
}

void op_conclude(RunEdit *edit, OpRecord *op, const Conclusion *conclusion) {
    op->reason = conclusion->verdict.reason;
    op->exit_code = conclusion->exit_code.value;
    op->http_status = json_int_or(json_get(conclusion->details, "httpStatus"), 0);
    op_move(edit, op, conclusion->status ? conclusion->status : status_for(op->reason));
    op->result = final_line(edit, op, conclusion);
    Event event = op_event(edit, op, NULL);
    event.reason = op->reason;
    event.result_hash = salted_hash(op->salt, op->result);
    if (conclusion->actor)
        event.actor = *conclusion->actor;
    if (conclusion->carried_out)
        record_finish(edit, op, conclusion, event);
    else if (conclusion->details)
        event.details = conclusion->details;
    if (op->status != STATUS_OK)
        record_failure(edit, op, event);
}

Bytes op_refuse_unstored(RunEdit *edit, const OpRecord *op, Result refusal) {
    OpRecord refused = *op;
    refused.run_id = edit->run.id;
    refused.status = STATUS_DENIED;
    refused.reason = refusal.reason;
    refused.decision = "deny";
    Event event = op_event(edit, &refused, "capability.denied");
    event.reason = refusal.reason;
    events_append(edit->tx, &event);
    return final_line(edit, &refused, &(Conclusion){refusal});
}

static void name_artifact(const RunEdit *edit, Arena *arena, const OpRecord *op, Artifact *artifact) {
    artifact->id = new_id(arena, "art");
    artifact->run_id = edit->run.id;
    artifact->op_id = op ? op->id : NULL;
    artifact->created_at = edit->now;
}

Json *artifact_record(RunEdit *edit, const OpRecord *op, Artifact *artifact) {
    name_artifact(edit, edit->arena, op, artifact);
    Json *reference = artifact_reference(edit->arena, artifact), *references = json_new_array(edit->arena);
    json_append(references, reference);
    Event event = op ? op_event(edit, op, "artifact.created") : run_event(&edit->run, "artifact.created");
    event.artifacts = references;
    events_append(edit->tx, &event);
    PUSH(edit->arena, &edit->new_artifacts, *artifact);
    return reference;
}

FileRecords file_records_begin(RunEdit *edit, const OpRecord *op, size_t count) {
    return (FileRecords){edit, op, count > FILES_WITH_OWN_EVENTS_MAX, .list = hasher_new()};
}

void file_records_cleanup(FileRecords *records) {
    arena_cleanup(&records->arena);
    records->unsent = (Artifacts){0};
}

/* Earlier artifacts go first, so that all are numbered in the order of their events. */
static void queue_unsent(FileRecords *records) {
    edit_save(records->edit);
    artifacts_insert(records->edit->tx, records->unsent);
    file_records_cleanup(records);
}

Result file_records_add(FileRecords *records, Artifact *artifact, bool kept) {
    RunEdit *edit = records->edit;
    if (!records->shared) {
        artifact_record(edit, records->op, artifact);
        return ok();
    }
    if (records->unsent.count == FILES_SENT_AT_ONCE) {
        queue_unsent(records);
        TRY(tx_flush(edit->tx));
    }
    Arena *arena = records->arena = records->arena ? records->arena : arena_new();
    name_artifact(edit, kept ? edit->arena : arena, records->op, artifact);
    if (records->count++ == 0)
        records->first_id = text_copy(edit->arena, artifact->id);
    records->bytes += artifact->blob.size;
    file_list_add(&records->list, file_list_line(arena, artifact_reference(arena, artifact)));
    PUSH(arena, &records->unsent, *artifact);
    return ok();
}

void file_records_finish(FileRecords *records) {
    RunEdit *edit = records->edit;
    if (records->count == 0)
        return;
    queue_unsent(records);
    Json *details = records->op ? op_details(edit, records->op) : json_new_object(edit->arena);
    Json *list = json_set_object(details, "fileList");
    json_set_text(list, "firstId", records->first_id);
    json_set_int(list, "count", records->count);
    json_set_int(list, "size", records->bytes);
    json_set_hash(list, "hash", hasher_finish(&records->list));
    Event event =
        records->op ? op_event(edit, records->op, FILE_LIST_EVENT) : run_event(&edit->run, FILE_LIST_EVENT);
    event.details = details;
    events_append(edit->tx, &event);
}
