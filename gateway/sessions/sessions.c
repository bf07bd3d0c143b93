#include "gateway/sessions/sessions.h"

#include "gateway/ops/batch.h"
#include "gateway/ops/outputs.h"
#include "gateway/ops/record.h"
#include "gateway/ops/started_programs.h"
#include "lib/store/events.h"
#include "lib/store/sessions.h"

static const struct {
    const char *closed_event;
    Reason closed; /* a step finds no session */
    const char *worker_left;
} kinds[SESSION_KINDS] = {
    [SESSION_BROWSER] = {.closed_event = "browser.closed",
                         .closed = REASON_BROWSER_CLOSED,
                         .worker_left = "The worker that had this run's browser has gone; navigate again."},
    [SESSION_PROCESS] = {.closed_event = "session.closed",
                         .closed = REASON_SESSION_CLOSED,
                         .worker_left =
                             "The worker that had this session has gone, and with it the session's "
                             "processes and variables; the next step opens a new one."},
};

Result session_gone(SessionKind kind, bool left) {
    return left ? fail(kinds[kind].closed, "%s", kinds[kind].worker_left) : fail_plainly(kinds[kind].closed);
}

static StoredSession session_of(const Grant *grant) {
    return (StoredSession){.org = grant->org,
                           .run_id = grant->run_id,
                           .kind = grant->session->kind,
                           .id = grant->session->id,
                           .start_id = grant->start_id,
                           .worker = grant->worker};
}

Result session_expect(Db *db, const Grant *grant, const char *worker_instance, int64_t org_max) {
    StoredSession session = session_of(grant);
    session.instance = worker_instance;
    session.op_id = grant->op_id;
    if (session.kind != SESSION_PROCESS)
        return session_add(db, &session);
    bool added;
    TRY(session_add_within(db, &session, org_max, &added));
    if (!added)
        return fail(
            REASON_QUOTA_EXCEEDED,
            "This org has all of its %lld sessions open (the gateway's --org-sessions-max). Close one, "
            "or run the program without a session.",
            (long long)org_max);
    return ok();
}

/* With an op's id, only if that was the step that was to open it. */
static Result forget(Db *db, const Grant *grant, const char *op_id) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, grant->org);
    StoredSession session = session_of(grant);
    session.op_id = op_id;
    session_remove(tx, &session, NULL);
    return tx_commit(tx);
}

Result session_unexpect(Db *db, const Grant *grant) {
    return forget(db, grant, grant->op_id);
}

static Json *closing_details(Arena *arena, const char *id, const char *cause) {
    Json *details = json_new_object(arena);
    json_set_text(details, "sessionId", id);
    json_set_text(details, "cause", cause);
    return details;
}

Result session_take_report(Db *db, Arena *arena, const Grant *grant, const Report *report, Outcome *outcome) {
    if (!grant->session)
        return ok();
    outcome->session.worker = text_copy(arena, grant->worker);
    outcome->session.closed = !report->evidence.session_open;
    outcome->session.programs = texts_copy(arena, report->programs);
    if (!outcome->session.closed)
        return ok();
    Json *details = closing_details(arena, grant->session->id, report->reason ? report->reason : "closed");
    PUSH(arena, &outcome->events,
         (Event){.type = kinds[grant->session->kind].closed_event, .details = details});
    /* The row of a session of processes goes in the commit that remembers its closing. */
    return grant->session->kind == SESSION_PROCESS ? ok() : forget(db, grant, NULL);
}

static Event closing_event(const RunEdit *edit, SessionKind kind, Reason reason, const Json *details) {
    Event event = run_event(&edit->run, kinds[kind].closed_event);
    event.actor = SYSTEM_ACTOR;
    event.reason = reason;
    event.details = details;
    return event;
}

static Result record_closing(Gateway *gateway, RunEdit *edit, const Grant *grant, const Outcome *outcome) {
    const SessionTerms *session = grant->session;
    const OpRecord *op;
    TRY(edit_require_op(edit, grant->op_id, &op));
    const char *cause = json_get_text(outcome->result, "cause");
    Json *details = closing_details(edit->arena, session->id, cause);
    SessionMemory *memory = session_opened_by(edit->arena, &edit->run, op->id);
    if (memory && memory->reported)
        return ok();
    if (session->kind == SESSION_PROCESS) {
        StoredSession row = session_of(grant);
        row.op_id = op->id;
        session_remove(edit->tx, &row, NULL);
    }
    started_programs_record(edit, op, memory, outcome);
    if (memory) {
        memory->cause = memory->cause ? memory->cause : cause ? cause : reason_name(outcome->verdict.reason);
        memory->reported = true;
        session_store(edit->arena, &edit->run, memory);
        json_set_text(details, "cause", memory->cause);
    }
    Json *references = json_new_array(edit->arena);
    bool kept = !edit->run.revoked && hash_present(op->request_hash);
    for (size_t i = 0; kept && i < outcome->contents.count; i++)
        blob_put(edit->tx, outcome->contents.items[i]);
    for (size_t i = 0; kept && i < outcome->attachments.count; i++) {
        const Attachment *trace = &outcome->attachments.items[i];
        Artifact artifact = {
            .kind = trace->kind, .label = trace->label, .blob = trace->blob, .sensitive = op->sensitive};
        json_append(references, artifact_record(edit, op, &artifact));
    }
    if (kept && memory && outcome->changes.count > 0) {
        Result merged;
        TRY(outputs_keep_last_changes(gateway, edit, op, memory, outcome->changes, &merged));
        json_set_text(details, "notMerged", failed(merged) ? reason_name(merged.reason) : NULL);
        json_set_hash(details, "workspaceHash", edit->run.workspace.hash);
    }
    Event event = closing_event(edit, session->kind, outcome->verdict.reason, details);
    event.evidence = outcome->evidence;
    event.artifacts = json_count(references) ? references : NULL;
    events_append(edit->tx, &event);
    return ok();
}

Result session_record_closing(Gateway *gateway, Arena *arena, const Grant *grant, const Outcome *outcome) {
    EditLoop loop = {gateway, arena, {grant->org, grant->run_id, grant->op_id}};
    while (edit_begin(&loop))
        edit_commit(&loop, record_closing(gateway, loop.edit, grant, outcome));
    return loop.result;
}

static Result record_loss(RunEdit *edit, const StoredSession *session) {
    Rows removed;
    session_remove(edit->tx, session, &removed);
    TRY(tx_flush(edit->tx));
    if (removed.affected == 0)
        return ok();
    session_mark_closed(edit, session->op_id, reason_name(REASON_WORKER_LOST));
    Json *details = closing_details(edit->arena, session->id, reason_name(REASON_WORKER_LOST));
    json_set_text(details, "worker", session->worker);
    Event event = closing_event(edit, session->kind, REASON_WORKER_LOST, details);
    events_append(edit->tx, &event);
    return ok();
}

Result sessions_record_losses(Gateway *gateway, int64_t silent_since) {
    AUTO_ARENA Arena *arena = arena_new();
    StoredSessions lost;
    TRY(sessions_lost(gateway->db, arena, silent_since, &lost));
    for (size_t i = 0; i < lost.count; i++) {
        EditLoop loop = {gateway, arena, {lost.items[i].org, lost.items[i].run_id}};
        while (edit_begin(&loop))
            edit_commit(&loop, record_loss(loop.edit, &lost.items[i]));
        TRY(loop.result);
    }
    return ok();
}
