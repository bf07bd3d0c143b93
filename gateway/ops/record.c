#include "gateway/ops/record.h"

#include "gateway/ops/views.h"
#include "lib/ledger/file_list.h"
#include "lib/store/events.h"

enum { FILES_WITH_OWN_EVENTS_MAX = 100, FILES_SENT_AT_ONCE = 2000 };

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
        .on_behalf_of_verified = run->person != NULL,
    };
}

void run_record(Tx *tx, const Run *run, const char *type, const Json *details) {
    Event event = run_event(run, type);
    event.details = details;
    events_append(tx, &event);
}

Json *op_details(const RunEdit *edit, const OpRecord *op) {
    Json *details = json_new_object(edit->arena);
    json_set_text(details, "parentOpId", op->parent_id);
    json_set_text(details, "sessionId", op->session_id);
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

const char *attempt_event_type(const RunEdit *edit, const OpRecord *op, const char *what) {
    return text_format(edit->arena, "%s.%s", op_event_family(op->kind), what);
}

void run_add_labels(RunEdit *edit, const OpRecord *op, Texts labels) {
    Texts added = texts_extend(edit->arena, &edit->run.labels, labels);
    if (added.count == 0)
        return;
    Json *details = op ? op_details(edit, op) : json_new_object(edit->arena);
    json_set(details, "labels", json_new_texts(edit->arena, added));
    Event event = op ? op_event(edit, op, "run.labelled") : run_event(&edit->run, "run.labelled");
    event.details = details;
    events_append(edit->tx, &event);
}

Texts texts_extend(Arena *arena, Texts *texts, Texts more) {
    Texts all = {0}, added = {0};
    if (more.count == 0)
        return added;
    for (size_t i = 0; i < texts->count; i++)
        PUSH(arena, &all, texts->items[i]);
    for (size_t i = 0; i < more.count; i++) {
        if (texts_contain(all, more.items[i]))
            continue;
        PUSH(arena, &added, text_copy(arena, more.items[i]));
        PUSH(arena, &all, added.items[added.count - 1]);
    }
    *texts = all;
    return added;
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
