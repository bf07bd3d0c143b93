/* An org's retention periods, its legal holds, and erasing a run or an op now. */
#include "lib/store/retention.h"
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "lib/base/clock.h"
#include "lib/store/events.h"

#define PERIOD_MAX_MS (36500 * DAY_MS)

static const Field retention_fields[] = {
    {INT_FIELD("contentsMs", Retention, contents_ms), .min = 1, .max = PERIOD_MAX_MS,
     .help = "How long after a run's end its requests and results are kept; for ever if left out."},
    {INT_FIELD("filesMs", Retention, files_ms), .min = 1, .max = PERIOD_MAX_MS,
     .help = "The same for its artifacts and workspace."},
    {0},
};
static const Shape retention_shape = {sizeof(Retention), retention_fields};

static Result get_retention(Request *request) {
    Retention retention;
    TRY(retention_get(request->db, request->org, &retention));
    return reply_shape(request, 200, &retention_shape, &retention);
}

static Result put_retention(Request *request) {
    const Retention *retention = request->body;
    Json *periods = shape_encode(request->arena, &retention_shape, retention);
    AUTO_TX Tx *tx = request_tx(request);
    retention_put(tx, *retention);
    events_append(
        tx, &(Event){"admin.retention.set", .actor = caller_actor(&request->caller), .details = periods});
    TRY(tx_commit(tx));
    return reply_json(request, 200, periods);
}

typedef struct {
    const char *run_id;
    const char *comment;
} HoldOrder;

static const Field hold_fields[] = {
    {TEXT_FIELD("runId", HoldOrder, run_id), .help = "Left out, the whole org is held."},
    {TEXT_FIELD("comment", HoldOrder, comment), .required = true, .min = 1, .max = 2 * KIB,
     .help = "For which matter."},
    {0},
};
static const Shape hold_shape = {sizeof(HoldOrder), hold_fields};

static void record_hold(const Request *request, Tx *tx, const char *type, const char *id,
                        const char *run_id) {
    Json *details = json_new_object(request->arena);
    json_set_text(details, "holdId", id);
    events_append(
        tx, &(Event){type, .run_id = run_id, .actor = caller_actor(&request->caller), .details = details});
}

static Result place_hold(Request *request) {
    const HoldOrder *order = request->body;
    Run run;
    if (order->run_id)
        TRY(request_run(request, order->run_id, &run));
    const char *id = new_id(request->arena, "hold");
    AUTO_TX Tx *tx = request_tx(request);
    holds_place(tx, id, order->run_id, order->comment, request->caller.name);
    record_hold(request, tx, "admin.hold.placed", id, order->run_id);
    TRY(tx_commit(tx));
    Json *found = json_new_array(request->arena);
    TRY(holds_list(request->db, request->org, id, ONE_ROW, found));
    return json_count(found) ? reply_json(request, 201, json_at(found, 0)) : ok();
}

static Result release_hold(Request *request) {
    const char *id = request_parameter(request, "hold"), *run_id = NULL;
    AUTO_TX Tx *tx = request_tx(request);
    TRY(holds_release(tx, id, &run_id));
    record_hold(request, tx, "admin.hold.released", id, run_id);
    return tx_commit(tx);
}

static Result holds_in(Request *request, const char *org, ListPage *page, Json *rows) {
    return holds_list(request->db, org, NULL, page, rows);
}

static Result list_holds(Request *request) {
    return reply_page_of_orgs(request, request->orgs, "holds", holds_in);
}

static const Field erasure_fields[] = {
    {TEXT_FIELD("runId", Erasure, run_id), .required = true},
    {TEXT_FIELD("opId", Erasure, op_id), .help = "Only this op, and the files that it made."},
    {BOOL_FIELD("contents", Erasure, contents), .fallback = true, .help = "Requests and results."},
    {BOOL_FIELD("files", Erasure, files), .fallback = true, .help = "Artifacts and the workspace."},
    {0},
};
static const Shape erasure_shape = {sizeof(Erasure), erasure_fields};

static Result erase(Request *request) {
    const Erasure *erasure = request->body;
    Run run;
    OpRecord op;
    TRY(request_run(request, erasure->run_id, &run));
    if (erasure->op_id)
        TRY(op_get(request->db, request->arena, request->org, run.id, erasure->op_id, 0, &op));
    Erased erased;
    TRY(erasure_commit(request->db, request->org, erasure, "admin.erased", caller_actor(&request->caller),
                       &erased));
    Json *reply = json_new_object(request->arena);
    json_set_text(reply, "runId", erasure->run_id);
    json_set_text(reply, "opId", erasure->op_id);
    json_set_int(reply, "opsErased", erased.ops);
    json_set_int(reply, "artifactsErased", erased.artifacts);
    return reply_json(request, 200, reply);
}

const Route retention_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/retention", ALLOW_OPS | ALLOW_AUDITOR, get_retention,
     "The org's retention periods."},
    {PEOPLE_LISTENER, "PUT", "/v1/retention", ALLOW_ADMIN, put_retention, "Set both retention periods.",
     .body = &retention_shape},
    {PEOPLE_LISTENER, "GET", "/v1/holds", ALLOW_OPS | ALLOW_AUDITOR, list_holds,
     "List the legal holds in force.", .query = &page_query_shape, .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "POST", "/v1/holds", ALLOW_ADMIN, place_hold,
     "Keep a run, or the whole org, from erasure.", .body = &hold_shape},
    {PEOPLE_LISTENER, "DELETE", "/v1/holds/{hold}", ALLOW_ADMIN, release_hold, "Release a legal hold."},
    {PEOPLE_LISTENER, "POST", "/v1/erasures", ALLOW_ADMIN, erase, "Erase an ended run's contents and files.",
     .body = &erasure_shape},
    {0},
};
