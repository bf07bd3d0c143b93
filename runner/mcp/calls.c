#include "runner/mcp/calls.h"

#include "lib/base/clock.h"
#include "lib/wire/canonical.h"
#include "runner/mcp/content.h"
#include "runner/mcp/errand.h"

enum { CALLS_MAX = 1024, PROGRESS_EVERY_MS = 1000 };

typedef struct {
    Errand errand;
    Hash request; /* set once a request has gone without its result, so that a repeat of it finds it */
    int64_t started_at;
    Json *result;    /* the tool's, once it is done */
    OpStatus status; /* the op's, then */
    Map *waiters;    /* exchanges */
    size_t holders;
} Call;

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

static void call_release(Call *call) {
    if (--call->holders == 0)
        arena_free(call->errand.arena);
}

static bool call_forget(Call *call) {
    Map *calls = call->errand.server->calls;
    if (map_get(calls, bytes_of(call->errand.id)) != call)
        return false;
    map_remove(calls, bytes_of(call->errand.id));
    call_release(call);
    return true;
}

static void close_at_gateway(void *context) {
    Call *call = context;
    const Errand *errand = &call->errand;
    open_call_close(errand->server->job->session.run->runner,
                    errand->open.op_id ? errand->open.op_id : errand->id);
    call_release(call);
}

/* The agent has its result, or needs none: from now on the same request is a new call. The caller holds it.
 */
static void call_close(Call *call) {
    McpServer *server = call->errand.server;
    if (call_forget(call) && call->errand.opened && op_status_final(call->status)) {
        call->holders++;
        task_group_spawn(server->loop, &server->tasks, close_at_gateway, call);
    }
}

/* A client that gives up cancels its request, and its agent then tries again. So a call whose cancellation
 * came too late is kept for that repeat. */
static bool came_to_nothing(const Call *call) {
    return call->errand.cancelled && (call->status == STATUS_CANCELLED || call->status == STATUS_DENIED);
}

static void call_work(void *context) {
    Call *call = context;
    const Json *line = NULL;
    call->result = errand_run(&call->errand, &line);
    call->status = result_status(line);
    for (MapCursor at = {0}; map_next(call->waiters, &at);)
        signal_wake_all(&((Exchange *)at.value)->woken);
    call_release(call);
}

/* The oldest result that nobody came back for makes room. */
static bool room_make(McpServer *server) {
    for (MapCursor at = {0}; map_count(server->calls) >= CALLS_MAX && map_next(server->calls, &at);)
        if (((Call *)at.value)->result)
            call_forget(at.value);
    return map_count(server->calls) < CALLS_MAX;
}

/* Without an `op` it waits for the one that has this id. */
static Call *call_start(McpServer *server, const char *id, const Json *op) {
    Arena *arena = arena_new();
    Call *call = NEW(arena, Call);
    *call = (Call){.errand = {server, arena, id ? text_copy(arena, id) : new_id(arena, "op")},
                   .started_at = monotonic_ms(),
                   .waiters = map_new_in(arena),
                   .holders = 2 /* its task, and the table */};
    if (op) {
        Op *decoded = NEW(arena, Op);
        call->errand.line = json_compact(arena, op);
        call->errand.op = succeeded(op_parse(arena, call->errand.line, decoded)) ? decoded : NULL;
    }
    map_put(server->calls, bytes_of(call->errand.id), call);
    task_group_spawn(server->loop, &server->tasks, call_work, call);
    return call;
}

static Hash request_hash(const Json *op) {
    Hash hash = {0};
    ignore(canonical_hash(op, NUMBERS_AS_WRITTEN, &hash));
    return hash;
}

static Call *pending_twin(const McpServer *server, const Json *op) {
    Hash hash = {0};
    for (MapCursor at = {0}; map_next(server->calls, &at);) {
        Call *call = at.value;
        Hash request = call->errand.line.data ? call->request : call->errand.open.request;
        if (hash_present(request) && !hash_present(hash))
            hash = request_hash(op);
        if (hash_present(request) && hash_equal(request, hash))
            return call;
    }
    return NULL;
}

static void progress_report(Exchange *exchange, const Call *call, int64_t count) {
    const Json *token = json_find(exchange->params, "/_meta/progressToken");
    if (json_type(token) != JSON_STRING && json_type(token) != JSON_NUMBER)
        return;
    AUTO_ARENA Arena *arena = arena_new();
    Json *notification = json_new_object(arena);
    json_set_text(notification, "jsonrpc", "2.0");
    json_set_text(notification, "method", "notifications/progress");
    Json *params = json_set_object(notification, "params");
    json_set(params, "progressToken", token);
    json_set_int(params, "progress", count);
    json_set_text(params, "message",
                  content_progress(arena, call->errand.latest, monotonic_ms() - call->started_at));
    exchange->notify(exchange, notification);
}

static void await_result(Exchange *exchange, Call *call, const Json *op) {
    int64_t start = monotonic_ms();
    int64_t deadline = start + exchange->server->options->answer_within_ms;
    for (int64_t reports = 0, now = start; !call->result && now < deadline; now = monotonic_ms()) {
        exchange->cancelled = exchange->cancelled || (exchange->abandoned && exchange->abandoned(exchange));
        int64_t report_at = start + (reports + 1) * PROGRESS_EVERY_MS;
        /* Stopping the job ends the calls of its own run, but not one that waits in another. */
        if (exchange->cancelled || (exchange->server->job->stop.cancelled && call->errand.open.op_id))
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

static void call_unhold(void *call) {
    call_release(call);
}

/* The result stays in the call's arena, which the exchange keeps alive. */
static Json *call_attend(Exchange *exchange, Call *call, const Json *op) {
    call->holders++;
    arena_defer(exchange->arena, call_unhold, call);
    Bytes key = {(const char *)&exchange, sizeof(void *)};
    map_put(call->waiters, key, exchange);
    await_result(exchange, call, op);
    map_remove(call->waiters, key);
    Errand *errand = &call->errand;
    if (exchange->cancelled)
        errand_cancel(errand);
    bool given = call->result && !exchange->cancelled && !exchange->unreachable(exchange);
    if (given || (exchange->cancelled && !errand_reaches_outside(errand)))
        call_close(call);
    else if (op)
        call->request = request_hash(op);
    if (call->result || exchange->cancelled)
        return call->result ? content_copy(exchange->arena, call->result) : NULL;
    return content_pending(exchange->arena, errand->id, errand->latest, monotonic_ms() - call->started_at);
}

static Json *too_many_calls(Arena *arena) {
    return content_refusal(
        arena, fail(REASON_RATE_LIMITED, "%d calls are under way; wait for some to end.", CALLS_MAX));
}

static Json *wait_tool(Exchange *exchange, const Json *arguments) {
    WaitArguments wait;
    Result decoded = shape_decode(exchange->arena, &wait_shape, arguments, &wait);
    if (failed(decoded))
        return content_refusal(exchange->arena, decoded);
    if (!op_id_valid(wait.id))
        return content_refusal(exchange->arena,
                               fail(REASON_NOT_FOUND, "No call has the id \"%.100s\".", wait.id));
    Call *call = map_get(exchange->server->calls, bytes_of(wait.id));
    if (!call && !room_make(exchange->server))
        return too_many_calls(exchange->arena);
    if (!call)
        call = call_start(exchange->server, wait.id, NULL);
    if (wait.cancel)
        errand_cancel(&call->errand);
    return call_attend(exchange, call, NULL);
}

/* An op that the manifest lacks is still sent on, so that its refusal is explained and recorded. */
static Result op_for(const Exchange *exchange, const char *name, const Json *arguments, Json **op) {
    const Manifest *manifest = &exchange->server->job->session.run->manifest;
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

Result tool_call(Exchange *exchange, const char *name, const Json *arguments, Json **result) {
    if (text_equal(name, MCP_WAIT_TOOL)) {
        *result = wait_tool(exchange, arguments);
        return ok();
    }
    Json *op = NULL;
    TRY(op_for(exchange, name, arguments, &op));
    Call *twin = pending_twin(exchange->server, op);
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
        Call *call = at.value;
        open += !call->result && !call->errand.cancelled;
        errand_abandon(&call->errand);
    }
    return open;
}

void calls_release(McpServer *server) {
    for (MapCursor at = {0}; map_next(server->calls, &at);)
        call_forget(at.value);
}
