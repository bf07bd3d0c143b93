/* Ops that ended as outcome_unknown, and what a person found had really happened. */
#include "gateway/ops/access.h"
#include "gateway/ops/record.h"
#include "gateway/ops/views.h"
#include "gateway/paging.h"
#include "store/events.h"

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

static Result list(Request *request) {
    const PageQuery *query = request->query;
    Arena *arena = request->arena;
    OpRecord after = {.run_id = "", .id = ""};
    if (query->cursor)
        TRY(cursor_split(arena, query->cursor, &after.run_id, &after.ended_at, &after.id));
    OpRecords ops;
    TRY(ops_unresolved(request->db, arena, request->org, &after, query->limit + 1, &ops));
    Json *rows = json_new_array(arena);
    const char *cursor = NULL;
    for (size_t i = 0; i < ops.count && i < (size_t)query->limit; i++) {
        const OpRecord *op = &ops.items[i];
        json_append(rows, op_summary(arena, op));
        if (i + 1 == (size_t)query->limit && i + 1 < ops.count)
            cursor = text_format(arena, "%s/%s/%s", op->run_id, number_cursor(arena, op->ended_at), op->id);
    }
    return reply_page(request, "ops", rows, cursor);
}

const Route resolutions_routes[] = {
    {PEOPLE_LISTENER, "GET", "/v1/unresolved-ops", ALLOW_READERS, list,
     "List ops whose outcome nobody knows yet.", .query = &page_query_shape},
    {PEOPLE_LISTENER, "POST", "/v1/runs/{run}/ops/{op}/resolve", ALLOW_OPS | ALLOW_EXPERT, resolve,
     "Record how an outcome_unknown really ended.", .body = &resolution_shape},
    {0},
};
