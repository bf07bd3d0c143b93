/* Open sessions, for people to see and to close. Closing only marks the row: the session's worker learns of
 * it with its next heartbeat, and the closing is recorded from the supervisor's report, as any other is. */
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "gateway/ops/record.h"
#include "gateway/ops/session_memory.h"
#include "lib/store/events.h"
#include "lib/store/open_sessions.h"

typedef struct {
    PageQuery page;
    const char *run_id;
} Listing;

static const Shape listing_shape =
    SHAPE(Listing, {TEXT_FIELD("runId", Listing, run_id), .help = "Only this run's sessions."}, PAGE_FIELDS);

static Result sessions_in(Request *request, ListPage *page) {
    const Listing *query = request->query;
    return open_sessions_list(request->db, query->run_id, page);
}

typedef struct {
    SessionKind kind;
} Closing;

static const Shape closing_shape = SHAPE(Closing, {ENUM_FIELD("kind", Closing, kind, session_kind_names),
                                                   .fallback = SESSION_PROCESS, .help = "Default process."});

static Result ask_to_close(RunEdit *edit, const Request *request) {
    const Closing *closing = request->query;
    const char *id = request_parameter(request, "session");
    const char *opened_by;
    TRY(open_session_mark(edit->tx, edit->run.id, closing->kind, id, request->caller.name, &opened_by));
    if (!opened_by)
        return ok();
    session_mark_closed(edit, opened_by, "closed_by_person");
    Json *details = json_new_object(edit->arena);
    json_set_text(details, "sessionId", id);
    json_set_text(details, "kind", session_kind_names[closing->kind]);
    Event event = run_event(&edit->run, "admin.session.closed");
    event.actor = caller_actor(&request->caller);
    event.details = details;
    events_append(edit->tx, &event);
    return ok();
}

static Result close_session(Request *request) {
    EditLoop loop = request_edit(request);
    while (edit_begin(&loop))
        edit_commit(&loop, ask_to_close(loop.edit, request));
    return loop.result;
}

const Route sessions_routes[] = {
    {ON_PEOPLE("GET", "/v1/sessions"), .allowed = ALLOW_READERS, .scope = MANY_ORGS, .query = &listing_shape,
     .list = sessions_in, .order = PAGE_DESCENDING, .reply = PAGE_OF("sessions", &open_session_row),
     .summary = "List the open sessions of processes and browsers, newest first."},
    {ON_PEOPLE("POST", "/v1/runs/{run}/sessions/{session}/close"), .allowed = ALLOW_OPS | ALLOW_EXPERT,
     .query = &closing_shape, .handler = close_session, .stops_work = true,
     .summary = "Have a session closed. It leaves the list once its worker has done so."},
    {0},
};
