#include "gateway/sessions/sessions.h"

#include "gateway/ops/batch.h"
#include "gateway/ops/record.h"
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

Result session_expect(Db *db, const Grant *grant, const char *worker_instance) {
    StoredSession session = session_of(grant);
    session.instance = worker_instance;
    session.op_id = grant->op_id;
    return session_add(db, &session);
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
    if (!grant->session || report->evidence.session_open)
        return ok();
    Json *details = closing_details(arena, grant->session->id, report->reason ? report->reason : "closed");
    PUSH(arena, &outcome->events,
         (Event){.type = kinds[grant->session->kind].closed_event, .details = details});
    return forget(db, grant, NULL);
}

static Event closing_event(const RunEdit *edit, SessionKind kind, Reason reason, const Json *details) {
    Event event = run_event(&edit->run, kinds[kind].closed_event);
    event.actor = SYSTEM_ACTOR;
    event.reason = reason;
    event.details = details;
    return event;
}

static Result record_closing(RunEdit *edit, const Grant *grant, const Outcome *outcome) {
    const SessionTerms *session = grant->session;
    const OpRecord *op;
    TRY(edit_require_op(edit, grant->op_id, &op));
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
    Json *details = closing_details(edit->arena, session->id, json_get_text(outcome->result, "cause"));
    Event event = closing_event(edit, session->kind, outcome->verdict.reason, details);
    event.evidence = outcome->evidence;
    event.artifacts = json_count(references) ? references : NULL;
    events_append(edit->tx, &event);
    return ok();
}

Result session_record_closing(Gateway *gateway, Arena *arena, const Grant *grant, const Outcome *outcome) {
    EditLoop loop = {gateway, arena, {grant->org, grant->run_id, grant->op_id}};
    while (edit_begin(&loop))
        edit_commit(&loop, record_closing(loop.edit, grant, outcome));
    return loop.result;
}

static Result record_loss(RunEdit *edit, const StoredSession *session) {
    Rows removed;
    session_remove(edit->tx, session, &removed);
    TRY(tx_flush(edit->tx));
    if (removed.affected == 0)
        return ok();
    Json *details = closing_details(edit->arena, session->id, reason_name(REASON_WORKER_LOST));
    json_set_text(details, "worker", session->worker);
    Event event = closing_event(edit, session->kind, REASON_WORKER_LOST, details);
    events_append(edit->tx, &event);
    return ok();
}

Result sessions_record_losses(Gateway *gateway, int64_t silence_ms) {
    AUTO_ARENA Arena *arena = arena_new();
    StoredSessions lost;
    TRY(sessions_lost(gateway->db, arena, silence_ms, &lost));
    for (size_t i = 0; i < lost.count; i++) {
        EditLoop loop = {gateway, arena, {lost.items[i].org, lost.items[i].run_id}};
        while (edit_begin(&loop))
            edit_commit(&loop, record_loss(loop.edit, &lost.items[i]));
        TRY(loop.result);
    }
    return ok();
}
