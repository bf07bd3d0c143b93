#include "runner/mcp/calls.h"

#include "base/clock.h"
#include "runner/mcp/content.h"
#include "wire/canonical.h"

enum { CALLS_MAX = 1024, PROGRESS_EVERY_MS = 1000, CANCEL_RETRY_MS = 50 };

typedef struct {
    McpServer *server;
    Arena *arena;
    const char *id;
    OpKind kind;
    Bytes line;
    Hash request; /* set once it has been answered as pending, so that a repeat of it finds it */
    int64_t started_at;
    Run *run;           /* while its op is with the gateway */
    const Json *latest; /* the op's latest line, if there is one yet */
    Json *result;       /* the tool's, once it is done */
    bool cancelled;
    TaskGroup canceller;
    Signal unwoken;
    Map *waiters; /* exchanges */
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
        arena_free(call->arena);
}

static void call_forget(Call *call) {
    if (map_remove(call->server->calls, bytes_of(call->id)))
        call_release(call);
}

/* The op may not have reached the gateway yet. */
static void cancel_op(void *context) {
    Call *call = context;
    while (call->run && !call->run->abort.cancelled &&
           op_cancel(call->run, call->id).reason == REASON_NOT_FOUND)
        signal_wait(call->server->loop, &call->unwoken, CANCEL_RETRY_MS);
}

static void call_cancel(Call *call) {
    if (!call->cancelled && call->run)
        task_group_spawn(call->server->loop, &call->canceller, cancel_op, call);
    call->cancelled = true;
}

static Json *op_carry_out(Call *call, Run *run, Texts *notes) {
    Workdir *workdir = op_spec(call->kind)->handler == HANDLER_SHELL ? call->server->workdir : NULL;
    Result synced = workdir ? workdir_sync(workdir, run, call->arena, notes) : ok();
    if (failed(synced))
        return result_from_failure(run, call->arena, call->id, synced);
    if (call->cancelled) {
        Json *line = result_from_failure(run, call->arena, call->id, fail_plainly(REASON_RUN_ENDED));
        json_set_text(line, "status", op_status_names[STATUS_CANCELLED]);
        json_set_text(line, "reason", reason_name(REASON_CANCELLED));
        json_set_text(line, "message", "It was cancelled before it was sent.");
        return line;
    }
    call->run = run;
    Json *line = op_submit(run, call->arena, &(Submission){{call->line}, call->id, .latest = &call->latest});
    call->run = NULL;
    task_group_wait(call->server->loop, &call->canceller);
    if (workdir && op_spec(call->kind)->workspace != FILES_READ && result_status(line) != STATUS_DENIED)
        synced = workdir_sync(workdir, run, call->arena, notes);
    if (failed(synced))
        PUSH(call->arena, notes,
             text_format(call->arena, "The changes have not reached the person's folder yet: %s.",
                         synced.message));
    return line;
}

static void call_work(void *context) {
    Call *call = context;
    Session *session = &call->server->job->session;
    Texts notes = {0};
    for (bool first = true; !call->result; first = false) {
        Run *run = session_enter(session);
        Json *line = op_carry_out(call, run, &notes);
        if (!session_outlived(session, line) || !first)
            call->result = content_of_result(run, call->arena, line, notes);
        session_leave(session);
    }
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

static Call *call_start(McpServer *server, OpKind kind, const Json *op) {
    Arena *arena = arena_new();
    Call *call = NEW(arena, Call);
    *call = (Call){server,
                   arena,
                   new_id(arena, "op"),
                   kind,
                   json_compact(arena, op),
                   .started_at = monotonic_ms(),
                   .waiters = map_new_in(arena),
                   .holders = 2 /* its task, and the table */};
    map_put(server->calls, bytes_of(call->id), call);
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
        if (hash_present(call->request) && !hash_present(hash))
            hash = request_hash(op);
        if (hash_present(call->request) && hash_equal(call->request, hash))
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
                  content_progress(arena, call->latest, monotonic_ms() - call->started_at));
    exchange->notify(exchange, notification);
}

static void await_result(Exchange *exchange, const Call *call) {
    int64_t start = monotonic_ms();
    int64_t deadline = start + exchange->server->options->answer_within_ms;
    for (int64_t reports = 0, now = start; !call->result && now < deadline; now = monotonic_ms()) {
        exchange->cancelled = exchange->cancelled || (exchange->abandoned && exchange->abandoned(exchange));
        int64_t report_at = start + (reports + 1) * PROGRESS_EVERY_MS;
        if (exchange->cancelled)
            return;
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
    await_result(exchange, call);
    map_remove(call->waiters, key);
    if (exchange->cancelled)
        call_cancel(call);
    if (exchange->cancelled || call->result) {
        call_forget(call);
        return call->result ? content_copy(exchange->arena, call->result) : NULL;
    }
    if (op)
        call->request = request_hash(op);
    return content_pending(exchange->arena, call->id, call->latest, monotonic_ms() - call->started_at);
}

static Json *wait_tool(Exchange *exchange, const Json *arguments) {
    WaitArguments wait;
    Result decoded = shape_decode(exchange->arena, &wait_shape, arguments, &wait);
    if (failed(decoded))
        return content_refusal(exchange->arena, decoded);
    Call *call = map_get(exchange->server->calls, bytes_of(wait.id));
    if (!call)
        return content_refusal(
            exchange->arena,
            fail(REASON_NOT_FOUND,
                 "No call with the id \"%.100s\" is pending. Its result may have been given already.",
                 wait.id));
    if (wait.cancel)
        call_cancel(call);
    return call_attend(exchange, call, NULL);
}

/* An op that the manifest lacks is still sent on, so that its refusal is explained and recorded. */
static Result op_for(const Exchange *exchange, const char *name, const Json *arguments, OpKind *kind,
                     Json **op) {
    const Manifest *manifest = &exchange->server->job->session.run->manifest;
    int index = name_index(op_names, name);
    if (index < 0 && !texts_contain(manifest->allowed_tools, name))
        return fail(REASON_NOT_FOUND, "Unknown tool: %.100s", name);
    *kind = index < 0 ? OP_TOOL_CALL : (OpKind)index;
    *op = json_new_object(exchange->arena);
    json_set_text(*op, "op", op_names[*kind]);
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
    OpKind kind = OP_UNSET;
    Json *op = NULL;
    TRY(op_for(exchange, name, arguments, &kind, &op));
    Call *twin = pending_twin(exchange->server, op);
    if (twin) {
        *result = call_attend(exchange, twin, op);
        if (*result && twin->result)
            content_add_text(*result,
                             "This is the result of the same call made earlier, which was pending; it "
                             "was not run again. One more call would run it anew.");
    } else if (room_make(exchange->server)) {
        *result = call_attend(exchange, call_start(exchange->server, kind, op), op);
    } else {
        *result = content_refusal(
            exchange->arena,
            fail(REASON_RATE_LIMITED, "%d calls are under way; wait for some to end.", CALLS_MAX));
    }
    return ok();
}

size_t calls_open(const McpServer *server) {
    size_t open = 0;
    for (MapCursor at = {0}; map_next(server->calls, &at);)
        open += !((const Call *)at.value)->result;
    return open;
}

void calls_release(McpServer *server) {
    for (MapCursor at = {0}; map_next(server->calls, &at);)
        call_forget(at.value);
}
