/* Ops that ended as outcome_unknown, and what a person found had really happened. */
#include "gateway/frame/paging.h"
#include "gateway/ledger/history.h"
#include "gateway/ops/access.h"
#include "gateway/ops/record.h"
#include "gateway/ops/views.h"
#include "lib/ledger/story.h"
#include "lib/store/events.h"

static const char *const outcome_names[] = {"", "happened", "did_not_happen", NULL};

typedef struct {
    unsigned outcome;
    const char *comment;
} Resolution;

static const Field resolution_fields[] = {
    {ENUM_FIELD("outcome", Resolution, outcome, outcome_names), .required = true},
    {TEXT_FIELD("comment", Resolution, comment), .max = 4096},
    {0},
};
static const Shape resolution_shape = {sizeof(Resolution), resolution_fields};

typedef struct {
    const Request *request;
    Json *shown;
} Resolving;

static void record_resolution(RunEdit *edit, OpRecord *op, const Request *request) {
    const Resolution *resolution = request->body;
    op->resolution = outcome_names[resolution->outcome];
    op->resolution_comment = resolution->comment;
    op->resolved_by = request->caller.name;
    op->resolved_at = edit->now;
    edit_touch(edit, op);
    Json *details = op_details(edit, op);
    json_set_text(details, "outcome", op->resolution);
    Event event = op_event(edit, op, "admin.op.resolved");
    event.actor = caller_actor(&request->caller);
    event.details = details;
    events_append(edit->tx, &event);
}

static Result resolve_op(RunEdit *edit, void *context) {
    Resolving *resolving = context;
    const Request *request = resolving->request;
    OpRecord *op;
    TRY(edit_require_op(edit, request_parameter(request, "op"), &op));
    if (op->reason != REASON_OUTCOME_UNKNOWN)
        return fail(REASON_CONFLICT, "Op %s is %s; only an outcome_unknown needs resolving.", op->id,
                    op_status_names[op->status]);
    if (!op->resolution)
        record_resolution(edit, op, request);
    if (!text_equal(op->resolution, outcome_names[((const Resolution *)request->body)->outcome]))
        return fail(REASON_ALREADY_DECIDED, "%s has resolved op %s as %s.", op->resolved_by, op->id,
                    op->resolution);
    resolving->shown = op_summary(edit->arena, op);
    return ok();
}

static Result resolve(Request *request) {
    Resolving resolving = {request};
    TRY(run_edit(request->gateway, request->arena, request_target(request), resolve_op, &resolving));
    return reply_json(request, 200, resolving.shown);
}

/* The audit keys are what a person looks up at the vendor. */
static Result add_unresolved(Request *request, const char *org, const OpRecord *op, ListPage *page,
                             Json *rows) {
    Arena *arena = rows->arena;
    AUTO_ARENA Arena *scratch = arena_new();
    OpHistory history;
    TRY(op_history(request->db, scratch, org, op->run_id, op->id, 0, &history));
    const Json *keys = json_get(op_story(scratch, history.events, op->id), "auditKeys");
    Json *row = op_summary(arena, op);
    json_set_text(row, "org", org);
    json_set(row, "auditKeys", keys ? json_clone(arena, keys) : NULL);
    const char *cursor =
        text_format(arena, "%s/%s/%s/%s", org, number_cursor(arena, op->ended_at), op->run_id, op->id);
    page_add(page, rows, row, (RowPlace){.cursor = cursor});
    return ok();
}

/* A page's key is "RUN/OP". */
static Result unresolved_in(Request *request, const char *org, ListPage *page, Json *rows) {
    Arena *arena = rows->arena;
    Bytes op_id = bytes_of(page->key ? page->key : ""), run_id = BYTES("");
    bytes_split(&op_id, '/', &run_id);
    OpRecord after = {.run_id = text_from(arena, run_id),
                      .id = op_id.data ? op_id.data : "",
                      .ended_at = page->key ? page->time : 0};
    OpRecords ops;
    TRY(ops_unresolved(request->db, arena, org, &after, page->wanted, &ops));
    for (size_t i = 0; i < ops.count; i++)
        TRY(add_unresolved(request, org, &ops.items[i], page, rows));
    return ok();
}

static Result list(Request *request) {
    return reply_page_of_orgs(request, request->orgs, "ops", unresolved_in);
}

const Route resolutions_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/unresolved-ops", ALLOW_READERS, list,
     "List ops whose outcome nobody knows yet.", .query = &page_query_shape, .scope = MANY_ORGS},
    {PEOPLE_LISTENER, "POST", "/v1/runs/{run}/ops/{op}/resolve", ALLOW_OPS | ALLOW_EXPERT, resolve,
     "Record how an outcome_unknown really ended.", .body = &resolution_shape},
    {0},
};
