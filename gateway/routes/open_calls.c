/* A runner opens a call before it sends an op that can reach the outside, and closes it once its agent has
 * the result. If the runner goes away in between, the agent's repeat of the call through another runner
 * joins that op, and makes no second one. */
#include "lib/store/open_calls.h"

#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/record.h"
#include "gateway/ops/transition.h"

typedef struct {
    const char *id;
    Hash request_hash;
    int64_t asked_at;
} CallOrder;

static Result check_order(Arena *arena, void *value) {
    (void)arena;
    if (!op_id_valid(((const CallOrder *)value)->id))
        return fail(REASON_INVALID_REQUEST, "id: use 1 to %d letters, digits and _ - . :", OP_ID_MAX);
    return ok();
}

static const Field order_fields[] = {
    {TEXT_FIELD("id", CallOrder, id), .required = true,
     .help = "The id that its op is to have; a random one."},
    {HASH_FIELD("requestHash", CallOrder, request_hash),
     .help = "Of the op's canonical request. Without it, `id` names a call that is open already."},
    {TIME_FIELD("askedAt", CallOrder, asked_at), .help = "From the last reply, if that was `undecided`."},
    {0},
};
static const Shape order_shape = {sizeof(CallOrder), order_fields, .check = check_order};

typedef struct {
    const char *state;
    int64_t asked_at;
    OpenCall joined;
} Opening;

static const Shape opening_shape = REPLY(
    "OpenCall", Opening, ALWAYS(CHOICE, "state", Opening, state, NAMES("new", "joined", "undecided")),
    ALWAYS(TIME, "askedAt", Opening, asked_at), IF_SET(TEXT, "runId", Opening, joined.run_id),
    IF_SET(TEXT, "opId", Opening, joined.op_id), IF_SET(HASH, "requestHash", Opening, joined.request_hash));

/* The op's result is about to enter this run's conversation, so the run takes on the labels of the op's. */
static Result join(RunEdit *edit, const OpenCall *call, const char *call_id, Opening *opening) {
    bool taken;
    TRY(open_call_take(edit->tx, call, &edit->run, call_id, &taken));
    if (!taken)
        return ok();
    run_add_labels(edit, NULL, call->labels);
    opening->state = "joined";
    opening->joined = *call;
    return ok();
}

static Result open_in_run(RunEdit *edit, const Request *request, Opening *opening) {
    const CallOrder *order = request->body;
    const Run *run = &edit->run;
    TRY(run_check_held(edit, &request->caller));
    if (run->state != RUN_ACTIVE)
        return run_refusal(run);
    int64_t asked_at = order->asked_at ? order->asked_at : edit->now;
    *opening = (Opening){.state = "undecided", .asked_at = asked_at};

    OpenCall call = {0};
    bool by_id = !hash_present(order->request_hash), worth_searching = by_id;
    if (!by_id)
        TRY(open_calls_have_alike(edit->tx, order->id, order->request_hash, &worth_searching));
    if (worth_searching)
        TRY(open_call_find(edit->tx, run, order->id, &call));
    if (by_id && !call.op_id)
        return fail(REASON_NOT_FOUND,
                    "No call with the id %s is pending. Its result may have been given already.", order->id);
    if (by_id || (call.op_id && !text_equal(call.op_id, order->id)))
        return join(edit, &call, call.call_id, opening);

    /* A runner that was killed looks like one that is between heartbeats, until it misses them. */
    if (worth_searching)
        TRY(open_call_find_twin(edit->tx, run, order->request_hash, asked_at, &call));
    if (call.op_id)
        return edit->now - call.holder_seen_at < HOLD_MS ? ok() : join(edit, &call, order->id, opening);
    open_call_insert(edit->tx, run, order->id, order->request_hash);
    opening->state = "new";
    return ok();
}

static Result open_call(Request *request) {
    Opening opening = {0};
    EditLoop loop = request_edit(request);
    while (edit_begin(&loop))
        edit_commit(&loop, open_in_run(loop.edit, request, &opening));
    TRY(loop.result);
    return reply_shape(request, 200, &opening_shape, &opening);
}

static Result close_call(Request *request) {
    return open_call_delete(request->db, request->arena, request->org, request->caller.name,
                            request_parameter(request, "op"));
}

const Route open_calls_routes[] = {
    {ON_MACHINE("POST", "/v1/runs/{run}/open-calls"), .allowed = ALLOW_RUNNER, .body = &order_shape,
     .handler = open_call, .reply = &opening_shape,
     .summary = "Open a call, or join the same one of a runner that has gone."},
    {ON_MACHINE("DELETE", "/v1/open-calls/{op}"), .allowed = ALLOW_RUNNER, .handler = close_call,
     .summary = "Close a call whose result the agent has been given."},
    {0},
};
