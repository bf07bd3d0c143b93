/* An org's retention periods, its legal holds, and erasing a run or an op now. */
#include "lib/store/retention.h"
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "lib/base/clock.h"
#include "lib/store/events.h"

#define PERIOD_MAX_MS (36500 * DAY_MS)

static const Shape retention_shape =
    SHAPE(Retention,
          {INT_FIELD("contentsMs", Retention, contents_ms), .min = 1, .max = PERIOD_MAX_MS,
           .help = "How long after a run's end its requests and results are kept; for ever if left out."},
          {INT_FIELD("filesMs", Retention, files_ms), .min = 1, .max = PERIOD_MAX_MS,
           .help = "The same for its artifacts and workspace."});
static const Shape periods_shape = REPLY_AFTER(&retention_shape, "Retention", Retention, {0});

static Result get_retention(Request *request) {
    Retention retention;
    TRY(retention_get(request->db, request->org, &retention));
    return reply_shape(request, 200, &periods_shape, &retention);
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

static const Shape hold_shape =
    SHAPE(HoldOrder, {TEXT_FIELD("runId", HoldOrder, run_id), .help = "Left out, the whole org is held."},
          {TEXT_FIELD("comment", HoldOrder, comment), .required = true, .min = 1, .max = 2 * KIB,
           .help = "For which matter."});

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
    ListPage found = page_of_one(request->arena, request->org);
    TRY(holds_list(request->db, id, &found));
    /* Someone may have released it already. */
    return found.rows->count ? reply_json(request, 201, json_at(found.rows, 0)) : ok();
}

static Result release_hold(Request *request) {
    const char *id = request_parameter(request, "hold"), *run_id = NULL;
    AUTO_TX Tx *tx = request_tx(request);
    TRY(holds_release(tx, id, &run_id));
    record_hold(request, tx, "admin.hold.released", id, run_id);
    return tx_commit(tx);
}

static Result holds_in(Request *request, ListPage *page) {
    return holds_list(request->db, NULL, page);
}

static const Shape erasure_shape =
    SHAPE(Erasure, {TEXT_FIELD("runId", Erasure, run_id), .required = true},
          {TEXT_FIELD("opId", Erasure, op_id), .help = "Only this op, and the files that it made."},
          {BOOL_FIELD("contents", Erasure, contents), .fallback = true, .help = "Requests and results."},
          {BOOL_FIELD("files", Erasure, files), .fallback = true, .help = "Artifacts and the workspace."});

typedef struct {
    Erasure asked;
    Erased done;
} Erasing;

static const Shape erased_shape = REPLY(
    NULL, Erasing, ALWAYS(TEXT, "runId", Erasing, asked.run_id), IF_SET(TEXT, "opId", Erasing, asked.op_id),
    ALWAYS(INT, "opsErased", Erasing, done.ops), ALWAYS(INT, "artifactsErased", Erasing, done.artifacts));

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
    return reply_shape(request, 200, &erased_shape, &(Erasing){*erasure, erased});
}

const Route retention_routes[] = {
    {ON_PEOPLE("GET", "/v1/retention"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .handler = get_retention,
     .reply = &periods_shape, .summary = "The org's retention periods."},
    {ON_PEOPLE("PUT", "/v1/retention"), .allowed = ALLOW_ADMIN, .body = &retention_shape,
     .handler = put_retention, .reply = &periods_shape, .summary = "Set both retention periods."},
    {ON_PEOPLE("GET", "/v1/holds"), .allowed = ALLOW_OPS | ALLOW_AUDITOR, .scope = MANY_ORGS,
     .query = &page_query_shape, .list = holds_in, .order = PAGE_BY_ORG, .reply = PAGE_OF("holds", &hold_row),
     .summary = "List the legal holds in force."},
    {ON_PEOPLE("POST", "/v1/holds"), .allowed = ALLOW_ADMIN, .body = &hold_shape, .handler = place_hold,
     .status = 201, .other_status = 204, .reply = &hold_row,
     .summary = "Keep a run, or the whole org, from erasure."},
    {ON_PEOPLE("DELETE", "/v1/holds/{hold}"), .allowed = ALLOW_ADMIN, .handler = release_hold,
     .summary = "Release a legal hold."},
    {ON_PEOPLE("POST", "/v1/erasures"), .allowed = ALLOW_ADMIN, .body = &erasure_shape, .handler = erase,
     .reply = &erased_shape, .summary = "Erase an ended run's contents and files."},
    {0},
};
