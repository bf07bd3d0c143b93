#include "gateway/dispatch/browser.h"

#include "gateway/dispatch/outcome.h"
#include "gateway/ops/record.h"
#include "lib/store/browsers.h"
#include "lib/store/events.h"

static Result count_browsers(Dispatch *dispatch, Arena *arena) {
    BrowserCounts counts;
    TRY(browser_sessions_count(dispatch->gateway->db, arena, &counts));
    for (MapCursor at = {0}; map_next(dispatch->workers, &at);)
        ((Worker *)at.value)->browsers = 0;
    for (size_t i = 0; i < counts.count; i++) {
        Worker *worker = map_get(dispatch->workers, bytes_of(counts.items[i].worker));
        if (worker)
            worker->browsers = counts.items[i].sessions;
    }
    return ok();
}

Result browser_place(Dispatch *dispatch, Arena *arena, Permit *permit, int64_t since, Signal *changed,
                     Worker **worker) {
    const PermitTerms *terms = permit_terms(permit);
    const AttemptKey *key = &terms->key;
    Db *db = dispatch->gateway->db;
    const char *home = NULL;
    TRY(browser_home_get(db, arena, key->org, key->run_id, &home));
    Result placed = home ? placement_take(dispatch, permit, home, since, changed, worker)
                         : fail_plainly(REASON_BROWSER_CLOSED);
    if (placed.reason != REASON_BROWSER_CLOSED || !terms->driver->session(terms).opens)
        return placed;
    TRY(count_browsers(dispatch, arena));
    TRY(placement_take(dispatch, permit, NULL, since, changed, worker));
    Result claimed = browser_home_claim(db, arena, key->org, key->run_id, home, (*worker)->name, &home);
    if (succeeded(claimed) && text_equal(home, (*worker)->name))
        return ok();
    placement_release(dispatch, permit, *worker);
    TRY(claimed);
    return placement_take(dispatch, permit, home, since, changed, worker);
}

static BrowserSession session_of(const Grant *grant) {
    return (BrowserSession){grant->org, grant->run_id, grant->session->id, grant->start_id,
                            .worker = grant->worker};
}

/* Before the worker hears of the step, so that no closing can come first. */
static Result expect_session(Dispatch *dispatch, const Worker *worker, Arena *arena, const Grant *grant) {
    BrowserSession session = session_of(grant);
    session.instance = text_copy(arena, worker->status.instance);
    session.op_id = grant->op_id;
    return browser_session_add(dispatch->gateway->db, &session);
}

Result browser_forget_session(Db *db, const Grant *grant, bool refused) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_TX Tx *tx = tx_begin(db, arena, grant->org);
    BrowserSession session = session_of(grant);
    session.op_id = refused ? grant->op_id : NULL;
    browser_session_remove(tx, &session, NULL);
    return tx_commit(tx);
}

Result browser_complete_grant(Dispatch *dispatch, Arena *arena, const PermitTerms *terms,
                              const Worker *worker, Grant *grant) {
    grant->session = NEW(arena, SessionTerms);
    *grant->session = terms->driver->session(terms);
    return grant->session->opens ? expect_session(dispatch, worker, arena, grant) : ok();
}

static Json *session_details(Arena *arena, const char *id, const char *cause) {
    Json *details = json_new_object(arena);
    json_set_text(details, "sessionId", id);
    json_set_text(details, "cause", cause);
    return details;
}

void browser_describe(Arena *arena, const Grant *grant, const Report *report, Outcome *outcome) {
    if (!report->evidence.session_open)
        PUSH(arena, &outcome->events,
             (Event){"browser.closed",
                     .details = session_details(arena, grant->session->id,
                                                report->reason ? report->reason : "closed")});
}

typedef struct {
    const Grant *grant;
    const Outcome *outcome;
    const char *cause;
} Closing;

static Result record_closing(RunEdit *edit, void *context) {
    const Closing *closing = context;
    const Outcome *outcome = closing->outcome;
    OpRecord *op;
    TRY(edit_require_op(edit, closing->grant->op_id, &op));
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
    Event event = run_event(&edit->run, "browser.closed");
    event.actor = SYSTEM_ACTOR;
    event.reason = outcome->verdict.reason;
    event.evidence = outcome->evidence;
    event.artifacts = json_count(references) ? references : NULL;
    event.details = session_details(edit->arena, closing->grant->session->id, closing->cause);
    events_append(edit->tx, &event);
    return ok();
}

Result receive_closing(Request *request) {
    Arena *arena = request->arena;
    ParcelReader body;
    Presented presented;
    Parcel parcel;
    TRY(presented_open(request, &body, &parcel, &presented));
    Grant *grant = &presented.grant;
    TRY(grant_of_worker(dispatch_of(request->gateway), arena, presented.worker, parcel.parts[0], grant));
    if (parcel.type != PARCEL_CLOSING || !grant->session)
        return fail(REASON_INVALID_REQUEST, "The body is not a browser session's closing.");
    grant->session->closes = true; /* so the evidence must show that nothing remains */
    Outcome outcome;
    TRY(outcome_from_report(request, arena, &presented, &parcel, &body, &outcome));
    Closing closing = {grant, &outcome, json_get_text(outcome.result, "cause")};
    return run_edit(request->gateway, arena, (EditTarget){grant->org, grant->run_id, grant->op_id},
                    record_closing, &closing);
}

static Result record_loss(RunEdit *edit, void *context) {
    const BrowserSession *session = context;
    Rows removed;
    browser_session_remove(edit->tx, session, &removed);
    TRY(tx_flush(edit->tx));
    if (removed.affected == 0)
        return ok();
    Json *details = session_details(edit->arena, session->id, reason_name(REASON_WORKER_LOST));
    json_set_text(details, "worker", session->worker);
    Event event = run_event(&edit->run, "browser.closed");
    event.actor = SYSTEM_ACTOR;
    event.reason = REASON_WORKER_LOST;
    event.details = details;
    events_append(edit->tx, &event);
    return ok();
}

Result browser_record_losses(Dispatch *dispatch, int64_t listening_ms) {
    AUTO_ARENA Arena *arena = arena_new();
    int64_t silence_ms = DISPATCH_SILENCE_MS + dispatch->worker_wait_ms;
    BrowserSessions lost;
    TRY(browser_sessions_lost(dispatch->gateway->db, arena, listening_ms > silence_ms ? silence_ms : 0,
                              &lost));
    for (size_t i = 0; i < lost.count; i++)
        TRY(run_edit(dispatch->gateway, arena, (EditTarget){lost.items[i].org, lost.items[i].run_id},
                     record_loss, &lost.items[i]));
    return ok();
}
