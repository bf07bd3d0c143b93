#include "runner/mcp/calls.h"

#include "lib/base/clock.h"
#include "lib/wire/canonical.h"
#include "runner/mcp/content.h"

enum { CALLS_MAX = 1024, PROGRESS_EVERY_MS = 1000, ASK_AGAIN_MS = 500, CANCEL_RETRY_MS = 50 };

/* The gateway's record of a call whose result the agent has not been given. It outlives this server, so that
 * a later one can join the call's op. */
typedef struct {
    bool undecided; /* another server has the same call, and may or may not be alive: ask again */
    const char *asked_at;
    const char *run_id, *op_id; /* of the op that the call has joined; NULL if it is to make its own */
    Hash request;
} CallRecord;

typedef struct {
    McpServer *server;
    Arena *arena;
    const char *id;
    Bytes line;   /* absent if it only waits for the op of an earlier server, by its id */
    const Op *op; /* NULL unless the line is an op */
    Hash request; /* set once a request has gone without its result, so that a repeat of it finds it */
    int64_t started_at;
    Map *waiters; /* exchanges */
    size_t holders;

    CallRecord open;
    bool opened; /* the gateway may have such a record */
    bool cancelled;
    HeldRun *run;    /* while its op is with the gateway */
    HeldRun earlier; /* the run of an op that it has joined */
    TaskGroup canceller;
    Signal woken;

    const Json *latest; /* the op's latest line, if there is one yet */
    Json *result;       /* the tool's, once it is done */
    OpStatus status;    /* the op's, then */
} McpCall;

typedef struct {
    const char *id;
    bool cancel;
} WaitArguments;

static const Field wait_fields[] = {
    {TEXT_FIELD("id", WaitArguments, id), .required = true, .help = "The id in the pending result."},
    {BOOL_FIELD("cancel", WaitArguments, cancel), .help = "Stop the call instead of waiting for it."},
    {0},
};
const Shape wait_shape = {sizeof(WaitArguments), wait_fields};

/* Whether its op could have an effect beyond the workspace, so that it must not be made twice. */
static bool call_reaches_outside(const McpCall *call) {
    return !call->line.data || (call->op && op_reaches_outside(call->op));
}

/* False, without a pause, once nobody is left to take the answer. */
static bool pause_to_ask_again(McpCall *call, int64_t ms) {
    const McpServer *server = call->server;
    if (server->client_left || server->job->stop.cancelled)
        return false;
    signal_wait(server->loop, &call->woken, ms);
    return true;
}

/* Only a run's holder may cancel its ops, so a joined op's run is held for that long. */
static Result cancel_once(McpCall *call) {
    HeldRun *run = call->run;
    if (run != &call->earlier)
        return op_cancel(run, call->id);
    AUTO_ARENA Arena *arena = arena_new();
    TRY(run_call(run, arena, (RemoteCall){"POST", "/resume"}, NULL));
    TRY(op_cancel(run, call->open.op_id));
    return run_call(run, arena, (RemoteCall){"POST", "/detach"}, NULL);
}

static void cancel_op(void *context) {
    McpCall *call = context;
    while (call->run && !call->run->abort.cancelled) {
        Result cancelled = cancel_once(call);
        if (cancelled.reason == REASON_NOT_FOUND) /* the op is still on its way to the gateway */
            signal_wait(call->server->loop, &call->woken, CANCEL_RETRY_MS);
        else if (!remote_failure_is_transient(cancelled) || !pause_to_ask_again(call, ASK_AGAIN_MS))
            return;
    }
}

/* Stops the op, if it is not too late. The call's result still says how it ended. */
static void call_cancel(McpCall *call) {
    if (!call->cancelled && call->run)
        task_group_spawn(call->server->loop, &call->canceller, cancel_op, call);
    call->cancelled = true;
}

static void stop_cancelling(McpCall *call) {
    call->run = NULL;
    signal_wake_all(&call->woken);
    task_group_wait(call->server->loop, &call->canceller);
}

/* An outage may last for hours, so only the first pending line is kept. */
static Json *ask_until_known(McpCall *call, HeldRun *run, Json *pending,
                             Json *(*ask)(McpCall *call, HeldRun *run, Arena *arena)) {
    for (call->latest = pending; pause_to_ask_again(call, ASK_AGAIN_MS);) {
        AUTO_ARENA Arena *scratch = arena_new();
        Json *line = ask(call, run, scratch);
        call->latest = pending;
        if (!result_is_pending(line)) {
            arena_adopt(call->arena, scratch);
            scratch = NULL;
            return line;
        }
    }
    return pending;
}

static Json *submit_again(McpCall *call, HeldRun *run, Arena *arena) {
    OpSubmission submission = {.line = {call->line},
                               .id = call->id,
                               .in_doubt = true,
                               .withdrawn = call->cancelled,
                               .latest = &call->latest};
    return op_submit(run, arena, &submission);
}

static Json *submit(McpCall *call, HeldRun *run) {
    call->run = run;
    Json *line =
        op_submit(run, call->arena, &(OpSubmission){{call->line}, call->id, .latest = &call->latest});
    if (result_is_pending(line)) {
        run->awaiting++;
        line = ask_until_known(call, run, line, submit_again);
        run->awaiting--;
    }
    stop_cancelling(call);
    return line;
}

static Json *follow_once(McpCall *call, HeldRun *run, Arena *arena) {
    Json *line = op_follow(run, arena, call->open.op_id, UNTIL_TAKEN);
    if (!line)
        return result_from_failure(
            run, arena, call->open.op_id,
            fail(REASON_NOT_FOUND, "The call never reached the gateway; make it again."));
    return op_watch(run, arena, line, &call->latest);
}

/* Outside the chain, whose own run is not paused meanwhile and must be free to give way to the next. */
static Json *follow_joined(McpCall *call) {
    HeldRun *run = call->run = &call->earlier;
    run->id = call->open.run_id;
    if (call->cancelled)
        task_group_spawn(call->server->loop, &call->canceller, cancel_op, call);
    Json *line = follow_once(call, run, call->arena);
    if (result_is_pending(line))
        line = ask_until_known(call, run, line, follow_once);
    stop_cancelling(call);
    return line;
}

static Workdir *workdir_of(const McpCall *call) {
    return call->op && op_spec(call->op->kind)->workspace != FILES_NONE ? call->server->workdir : NULL;
}

/* Asks for the gateway's record of the call. Without a `request` it only joins, by the id of a call or of its
 * op, and is not_found if there is none. Joining gives this run the labels of the op's run. */
static Result open_at_gateway(McpCall *call, HeldRun *run, const char *id, Hash request) {
    AUTO_ARENA Arena *scratch = arena_new();
    CallRecord *open = &call->open;
    Json *body = JSON_OF(scratch, {"id", id}, {"askedAt", open->asked_at}), *reply = NULL;
    json_set_hash(body, "requestHash", request);
    TRY(run_call(run, scratch, (RemoteCall){"POST", "/open-calls", json_compact(scratch, body)}, &reply));
    const char *state = json_get_text(reply, "state");
    const char *run_id = json_get_text(reply, "runId"), *op_id = json_get_text(reply, "opId");
    bool named = run_id && op_id && hash_parse(json_get_text(reply, "requestHash"), &open->request);
    bool joined = named && text_equal(state, "joined");
    if (!joined && !texts_contain(TEXTS("new", "undecided"), state))
        return fail(REASON_INVALID_REPLY, "the gateway did not say whether the call is a new one");
    open->undecided = text_equal(state, "undecided");
    if (!open->asked_at)
        open->asked_at = text_copy(call->arena, json_get_text(reply, "askedAt"));
    if (joined) {
        open->run_id = text_copy(call->arena, run_id);
        open->op_id = text_copy(call->arena, op_id);
    }
    return ok();
}

static Result prepare_once(McpCall *call, HeldRun *run) {
    if (call->open.op_id)
        return open_at_gateway(call, run, call->open.op_id, (Hash){0});
    if (workdir_of(call))
        TRY(workdir_sync(workdir_of(call), run));
    if (!call_reaches_outside(call))
        return ok();
    call->opened = true;
    Hash request = call->op ? op_request_hash(call->op) : (Hash){0};
    return open_at_gateway(call, run, call->id, request);
}

/* Until the gateway has answered, a call that reaches the outside may be the repeat of one that is under way,
 * so it cannot be said to have failed. */
static Json *prepare(McpCall *call, HeldRun *run) {
    for (;;) {
        Result prepared = prepare_once(call, run);
        bool unknown = succeeded(prepared)
                           ? call->open.undecided
                           : call_reaches_outside(call) && remote_failure_is_transient(prepared);
        if (call->cancelled && call->line.data && !call->open.op_id)
            return result_from_failure(run, call->arena, call->id, fail_plainly(REASON_CANCELLED));
        if (!unknown)
            return succeeded(prepared) ? NULL : result_from_failure(run, call->arena, call->id, prepared);
        Result cause = failed(prepared) ? prepared : fail_plainly(REASON_CANCELLED);
        if (failed(prepared) && !result_is_pending(call->latest))
            call->latest = result_in_doubt(run, call->arena, call->id, cause);
        if (!pause_to_ask_again(call, ASK_AGAIN_MS))
            return result_in_doubt(run, call->arena, call->id, cause);
    }
}

static Json *carry_out(McpCall *call, HeldRun *run, Texts *notes) {
    call->latest = NULL;
    Json *line = submit(call, run);
    if (!workdir_of(call) || op_spec(call->op->kind)->workspace == FILES_READ ||
        result_status(line) == STATUS_DENIED)
        return line;
    Result synced = workdir_sync(workdir_of(call), run);
    if (failed(synced))
        PUSH(call->arena, notes,
             text_format(call->arena, "The changes have not reached the person's folder yet: %s.",
                         synced.message));
    return line;
}

/* The op's run may have gained labels while it ran, and this run must have them before the agent has the
 * result.
 */
static Json *joined_result(McpCall *call, const Json **line) {
    RunChain *chain = &call->server->job->chain;
    *line = follow_joined(call);
    for (bool first = true;; first = false) {
        HeldRun *run = chain_enter(chain);
        Json *refusal = op_status_final(result_status(*line)) ? prepare(call, run) : NULL;
        bool again = refusal && chain_outlived(chain, NULL, refusal) && first;
        if (refusal && !again)
            *line = result_in_doubt(&call->earlier, call->arena, call->open.op_id,
                                    fail(result_reason(refusal), "%s", json_get_text(refusal, "message")));
        Texts notes =
            TEXTS("This is the result of the same call made through an earlier server; it was not run "
                  "again. Its files and browser pages stay in that run. One more call would run it anew.");
        Json *result = again ? NULL : content_of_result(run, call->arena, *line, notes);
        chain_leave(chain);
        if (result)
            return result;
    }
}

/* The tool's result, and in *line the op's. */
static Json *call_run(McpCall *call, const Json **line) {
    RunChain *chain = &call->server->job->chain;
    call->earlier.runner = chain->run->runner;
    Texts notes = {0};
    for (bool first = true;; first = false) {
        HeldRun *run = chain_enter_for(chain, call->op);
        *line = prepare(call, run);
        if (call->open.op_id) {
            chain_leave(chain);
            return joined_result(call, line);
        }
        if (!*line)
            *line = carry_out(call, run, &notes);
        if (workdir_of(call))
            workdir_take_notes(workdir_of(call), *line, call->arena, &notes);
        bool again = chain_outlived(chain, call->op, *line) && first;
        Json *result = again ? NULL : content_of_result(run, call->arena, *line, notes);
        chain_leave(chain);
        if (result)
            return result;
    }
}

static void call_release(void *context) {
    McpCall *call = context;
    if (--call->holders == 0)
        arena_free(call->arena);
}

static bool call_forget(McpCall *call) {
    Map *calls = call->server->calls;
    if (map_get(calls, bytes_of(call->id)) != call)
        return false;
    map_remove(calls, bytes_of(call->id));
    call_release(call);
    return true;
}

/* If this fails, a later server at worst gives the result once more, and says that it is an earlier call's.
 */
static void close_at_gateway(void *context) {
    McpCall *call = context;
    Runner *runner = call->server->job->chain.run->runner;
    const char *id = percent_encode(call->arena, bytes_of(call->open.op_id ? call->open.op_id : call->id));
    RemoteCall close = {"DELETE", text_format(call->arena, "/v1/open-calls/%s", id), .once = true,
                        .cancel = &runner->stopping};
    ignore(runner_call(runner, call->arena, &close, NULL));
    call_release(call);
}

/* The agent has its result, or needs none: from now on the same request is a new call. The caller holds it.
 */
static void call_close(McpCall *call) {
    McpServer *server = call->server;
    if (call_forget(call) && call->opened && op_status_final(call->status)) {
        call->holders++;
        task_group_spawn(server->loop, &server->tasks, close_at_gateway, call);
    }
}

/* A client that gives up cancels its request, and its agent then tries again. So a call whose cancellation
 * came too late is kept for that repeat. */
static bool came_to_nothing(const McpCall *call) {
    return call->cancelled && (call->status == STATUS_CANCELLED || call->status == STATUS_DENIED);
}

static void call_work(void *context) {
    McpCall *call = context;
    const Json *line = NULL;
    call->result = call_run(call, &line);
    call->status = result_status(line);
    for (MapCursor at = {0}; map_next(call->waiters, &at);)
        signal_wake_all(&((McpExchange *)at.value)->woken);
    call_release(call);
}

/* The oldest result that nobody came back for makes room. */
static bool room_make(McpServer *server) {
    for (MapCursor at = {0}; map_count(server->calls) >= CALLS_MAX && map_next(server->calls, &at);)
        if (((McpCall *)at.value)->result)
            call_forget(at.value);
    return map_count(server->calls) < CALLS_MAX;
}

/* Without an `op` it waits for the one that has this id. */
static McpCall *call_start(McpServer *server, const char *id, const Json *op) {
    Arena *arena = arena_new();
    McpCall *call = NEW(arena, McpCall);
    *call = (McpCall){.server = server,
                      .arena = arena,
                      .id = id ? text_copy(arena, id) : new_id(arena, "op"),
                      .started_at = monotonic_ms(),
                      .waiters = map_new_in(arena),
                      .holders = 2 /* its task, and the table */};
    if (op) {
        Op *decoded = NEW(arena, Op);
        call->line = json_compact(arena, op);
        call->op = succeeded(op_parse(arena, call->line, decoded)) ? decoded : NULL;
    }
    map_put(server->calls, bytes_of(call->id), call);
    task_group_spawn(server->loop, &server->tasks, call_work, call);
    return call;
}

static Hash request_hash(const Json *op) {
    Hash hash = {0};
    ignore(canonical_hash(op, NUMBERS_AS_WRITTEN, &hash));
    return hash;
}

static McpCall *pending_twin(const McpServer *server, const Json *op) {
    Hash hash = {0};
    for (MapCursor at = {0}; map_next(server->calls, &at);) {
        McpCall *call = at.value;
        Hash request = call->line.data ? call->request : call->open.request;
        if (hash_present(request) && !hash_present(hash))
            hash = request_hash(op);
        if (hash_present(request) && hash_equal(request, hash))
            return call;
    }
    return NULL;
}

static void progress_report(McpExchange *exchange, const McpCall *call, int64_t count) {
    const Json *token = json_find(exchange->params, "/_meta/progressToken");
    if (json_type(token) != JSON_STRING && json_type(token) != JSON_NUMBER)
        return;
    AUTO_ARENA Arena *arena = arena_new();
    Json *notification = JSON_OF(arena, {"jsonrpc", "2.0"}, {"method", "notifications/progress"});
    Json *params = json_set_object(notification, "params");
    json_set(params, "progressToken", token);
    json_set_int(params, "progress", count);
    json_set_text(params, "message",
                  content_progress(arena, call->latest, monotonic_ms() - call->started_at));
    exchange->notify(exchange, notification);
}

static void await_result(McpExchange *exchange, McpCall *call, const Json *op) {
    int64_t start = monotonic_ms();
    int64_t deadline = start + exchange->server->options->answer_within_ms;
    for (int64_t reports = 0, now = start; !call->result && now < deadline; now = monotonic_ms()) {
        exchange->cancelled = exchange->cancelled || (exchange->abandoned && exchange->abandoned(exchange));
        int64_t report_at = start + (reports + 1) * PROGRESS_EVERY_MS;
        /* Stopping the job ends the calls of its own run, but not one that waits in another. */
        if (exchange->cancelled || (exchange->server->job->stop.cancelled && call->open.op_id))
            return;
        if (op && !hash_present(call->request) && exchange->unreachable(exchange))
            call->request = request_hash(op);
        if (now >= report_at)
            progress_report(exchange, call, ++reports);
        else
            signal_wait(exchange->server->loop, &exchange->woken,
                        (report_at < deadline ? report_at : deadline) - now);
    }
}

/* The result stays in the call's arena, which the exchange keeps alive. */
static Json *call_attend(McpExchange *exchange, McpCall *call, const Json *op) {
    call->holders++;
    arena_defer(exchange->arena, call_release, call);
    Bytes key = {(const char *)&exchange, sizeof(void *)};
    map_put(call->waiters, key, exchange);
    await_result(exchange, call, op);
    map_remove(call->waiters, key);
    if (exchange->cancelled)
        call_cancel(call);
    bool given = call->result && !exchange->cancelled && !exchange->unreachable(exchange);
    if (given || (exchange->cancelled && !call_reaches_outside(call)))
        call_close(call);
    else if (op)
        call->request = request_hash(op);
    if (call->result || exchange->cancelled)
        return call->result ? content_copy(exchange->arena, call->result) : NULL;
    return content_pending(exchange->arena, call->id, call->latest, monotonic_ms() - call->started_at);
}

static Json *too_many_calls(Arena *arena) {
    return content_refusal(
        arena, fail(REASON_RATE_LIMITED, "%d calls are under way; wait for some to end.", CALLS_MAX));
}

static Json *wait_tool(McpExchange *exchange, const Json *arguments) {
    WaitArguments wait;
    Result decoded = shape_decode(exchange->arena, &wait_shape, arguments, &wait);
    if (failed(decoded))
        return content_refusal(exchange->arena, decoded);
    if (!op_id_valid(wait.id))
        return content_refusal(exchange->arena,
                               fail(REASON_NOT_FOUND, "No call has the id \"%.100s\".", wait.id));
    McpCall *call = map_get(exchange->server->calls, bytes_of(wait.id));
    if (!call && !room_make(exchange->server))
        return too_many_calls(exchange->arena);
    if (!call)
        call = call_start(exchange->server, wait.id, NULL);
    if (wait.cancel)
        call_cancel(call);
    return call_attend(exchange, call, NULL);
}

/* An op that the manifest lacks is still sent on, so that its refusal is explained and recorded. */
static Result op_for(const McpExchange *exchange, const char *name, const Json *arguments, Json **op) {
    const Manifest *manifest = &exchange->server->job->chain.run->manifest;
    int index = name_index(op_names, name);
    if (index < 0 && !texts_contain(manifest->allowed_tools, name))
        return fail(REASON_NOT_FOUND, "Unknown tool: %.100s", name);
    *op = json_new_object(exchange->arena);
    json_set_text(*op, "op", op_names[index < 0 ? OP_TOOL_CALL : index]);
    if (index >= 0) {
        json_set(*op, "args", arguments);
        return ok();
    }
    Json *args = json_set_object(*op, "args");
    json_set_text(args, "tool", name);
    json_set(args, "input", arguments);
    return ok();
}

Result tool_call(McpExchange *exchange, const char *name, const Json *arguments, Json **result) {
    if (text_equal(name, MCP_WAIT_TOOL)) {
        *result = wait_tool(exchange, arguments);
        return ok();
    }
    Json *op = NULL;
    TRY(op_for(exchange, name, arguments, &op));
    McpCall *twin = pending_twin(exchange->server, op);
    if (twin) {
        *result = call_attend(exchange, twin, op);
        if (!*result || !twin->result)
            return ok();
        if (!came_to_nothing(twin) || exchange->cancelled) {
            content_add_text(*result,
                             "This is the result of the same call made earlier, which was pending; it "
                             "was not run again. One more call would run it anew.");
            return ok();
        }
    }
    *result = room_make(exchange->server) ? call_attend(exchange, call_start(exchange->server, NULL, op), op)
                                          : too_many_calls(exchange->arena);
    return ok();
}

size_t calls_abandon(McpServer *server) {
    server->client_left = true;
    size_t open = 0;
    for (MapCursor at = {0}; map_next(server->calls, &at);) {
        McpCall *call = at.value;
        open += !call->result && !call->cancelled;
        http_cancel(&call->earlier.abort);
        signal_wake_all(&call->woken);
    }
    return open;
}

void calls_release(McpServer *server) {
    for (MapCursor at = {0}; map_next(server->calls, &at);)
        call_forget(at.value);
}
