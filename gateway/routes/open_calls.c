/* A runner opens a call before it sends an op that can reach the outside, and closes it once its agent has
 * the result. If the runner goes away in between, the agent's repeat of the call through another runner
 * joins that op, and makes no second one. */
#include "lib/store/open_calls.h"

#include "gateway/ops/access.h"
#include "gateway/ops/decide.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/lifetime.h"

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
    const Request *request;
    Json *reply;
} Opening;

/* The op's result is about to enter this run's conversation, so the run takes on the labels of the op's. */
static Result join(RunEdit *edit, const OpenCall *call, const char *call_id, Json *reply) {
    bool taken;
    TRY(open_call_take(edit->tx, call, &edit->run, call_id, &taken));
    if (!taken)
        return ok();
    run_add_labels(edit, NULL, call->labels);
    json_set_text(reply, "state", "joined");
    json_set_text(reply, "runId", call->run_id);
    json_set_text(reply, "opId", call->op_id);
    json_set_hash(reply, "requestHash", call->request_hash);
    return ok();
}

static Result open_in_run(RunEdit *edit, void *context) {
    Opening *opening = context;
    const CallOrder *order = opening->request->body;
    const Run *run = &edit->run;
    TRY(run_check_held(edit, &opening->request->caller));
    if (run->state != RUN_ACTIVE)
        return run_refusal(run);
    int64_t asked_at = order->asked_at ? order->asked_at : edit->now;
    Json *reply = opening->reply = json_new_object(edit->arena);
    json_set_text(reply, "state", "undecided");
    json_set_time(reply, "askedAt", asked_at);

    OpenCall call;
    TRY(open_call_find(edit->tx, run, order->id, &call));
    bool by_id = !hash_present(order->request_hash);
    if (by_id && !call.op_id)
        return fail(REASON_NOT_FOUND,
                    "No call with the id %s is pending. Its result may have been given already.", order->id);
    if (by_id || (call.op_id && !text_equal(call.op_id, order->id)))
        return join(edit, &call, call.call_id, reply);

    /* A runner that was killed looks like one that is between heartbeats, until it misses them. */
    TRY(open_call_find_twin(edit->tx, run, order->request_hash, asked_at, &call));
    if (call.op_id)
        return edit->now - call.holder_seen_at < HOLD_MS ? ok() : join(edit, &call, order->id, reply);
    open_call_insert(edit->tx, run, order->id, order->request_hash);
    json_set_text(reply, "state", "new");
    return ok();
}

static Result open_call(Request *request) {
    Opening opening = {request};
    TRY(run_edit(request->gateway, request->arena, request_target(request), open_in_run, &opening));
    return reply_json(request, 200, opening.reply);
}

static Result close_call(Request *request) {
    TRY(open_call_delete(request->db, request->arena, request->org, request->caller.name,
                         request_parameter(request, "op")));
    http_reply(request->http, 204, NULL, BYTES(""));
    return ok();
}

const Route open_calls_routes[] = {
    {MACHINE_LISTENER, "POST", "/v1/runs/{run}/open-calls", ALLOW_RUNNER, open_call,
     "Open a call, or join the same one of a runner that has gone.", .body = &order_shape},
    {MACHINE_LISTENER, "DELETE", "/v1/open-calls/{op}", ALLOW_RUNNER, close_call,
     "Close a call whose result the agent has been given."},
    {0},
};
