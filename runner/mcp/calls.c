#include "runner/mcp/calls.h"

#include "lib/base/clock.h"
#include "lib/wire/canonical.h"
#include "runner/mcp/arguments.h"
#include "runner/mcp/call.h"
#include "runner/mcp/catalog.h"
#include "runner/mcp/content.h"
#include "runner/mcp/progress.h"
#include "runner/mcp/search.h"
#include "runner/tools.h"

#include <sys/param.h>

enum { CALLS_MAX = 1024, PROGRESS_EVERY_MS = 1000, PREVIEW_BYTES = 4 * KIB, PAGE_BYTES_MIN = KIB };
enum { FOLLOW_AFTER_MS = 50 }; /* a quicker call costs the gateway no second request */
#define LEAST_STEP 1e-9

typedef struct {
    const char *id;
    bool cancel;
    const char *part;
    int64_t offset;
} WaitArguments;

static const Field wait_fields[] = {
    {TEXT_FIELD("id", WaitArguments, id), .required = true, .help = "The id in the pending result."},
    {BOOL_FIELD("cancel", WaitArguments, cancel), .help = "Stop the call instead of waiting for it."},
    {TEXT_FIELD("part", WaitArguments, part),
     .help = "The member of a shortened result to read, such as stdout."},
    {INT_FIELD("offset", WaitArguments, offset), .help = "With part: the byte to start at."},
    {0},
};
const Shape wait_shape = {sizeof(WaitArguments), wait_fields};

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

/* Models send several edits of one file at once, and all but one would end in a conflict. */
static bool follows_a_write(const McpCall *call) {
    if (!call->op || call->op->edits.count == 0)
        return false;
    for (MapCursor at = {0}; map_next(call->server->calls, &at) && at.value != call;) {
        const McpCall *earlier = at.value;
        if (earlier->begun && !earlier->result && earlier->op &&
            op_spec(earlier->op->kind)->workspace == FILES_WRITE_ONE &&
            text_equal(earlier->op->path, call->op->path))
            return true;
    }
    return false;
}

static void await_turn(McpCall *call) {
    while (!call->cancelled && follows_a_write(call))
        signal_wait(call->server->loop, &call->server->turns, FOREVER);
}

static void call_work(void *context) {
    McpCall *call = context;
    const Json *line = NULL;
    call->begun = reload_admit(call->server, &call->cancelled);
    if (call->begun) {
        await_turn(call);
        call->result = call_run(call, &line);
        call->status = result_status(line);
        reload_release(call->server);
    } else if (!call->server->job->handed_over) {
        call->result =
            content_refusal(call->arena, fail(REASON_CANCELLED, "The server stopped before the call began."));
    }
    signal_wake_all(&call->server->turns);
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
static McpCall *call_new(McpServer *server, const char *id, const Json *op) {
    Arena *arena = arena_new();
    McpCall *call = NEW(arena, McpCall);
    *call = (McpCall){.server = server,
                      .arena = arena,
                      .id = id ? text_copy(arena, id) : new_id(arena, "op"),
                      .number = server->calls_started,
                      .preview = preview_new(arena),
                      .started_at = monotonic_ms(),
                      .waiters = map_new_in(arena),
                      .holders = 1 /* the table */};
    if (op)
        call_take_request(call, op);
    map_put(server->calls, bytes_of(call->id), call);
    return call;
}

static McpCall *call_start(McpCall *call) {
    call->holders++;
    task_group_spawn(call->server->loop, &call->server->tasks, call_work, call);
    return call;
}

static Hash request_hash(const Json *op) {
    Hash hash = {0};
    ignore(canonical_hash(op, NUMBERS_AS_WRITTEN, &hash));
    return hash;
}

/* A session's steps are often the same, and each means something new. So once a step has ended and the agent
 * has gone on to other calls, only its id finds it. */
static bool is_left_behind(const McpCall *call) {
    return call->result && call->op && op_in_process_session(call->op) &&
           call->number != call->server->calls_started;
}

static McpCall *pending_twin(const McpExchange *exchange, const Json *op) {
    const McpServer *server = exchange->server;
    Hash sent = {0}, taken = {0};
    for (MapCursor at = {0}; map_next(server->calls, &at);) {
        McpCall *call = at.value;
        Hash request = call->line.data ? call->request : call->open.request;
        if (!hash_present(request) || is_left_behind(call))
            continue;
        if (!hash_present(sent)) {
            sent = request_hash(op);
            const Json *tool = run_tool_if_known(server->job->chain.run, json_find_text(op, "/args/tool"));
            taken = request_hash(arguments_for_tool(exchange->arena, tool, op));
        }
        if (hash_equal(request, sent) || hash_equal(request, taken) || hash_equal(call->taken, taken))
            return call;
    }
    return NULL;
}

static const char *why_held(Arena *arena, const McpServer *server) {
    const char *held =
        "Not begun: the server is taking a new configuration, once the earlier calls have ended";
    for (MapCursor at = {0}; map_next(server->calls, &at);) {
        const McpCall *call = at.value;
        if (call->begun && !call->result)
            return text_format(arena, "%s. One is %s, which " MCP_WAIT_TOOL " can cancel: %s", held, call->id,
                               content_progress(arena, call->latest, monotonic_ms() - call->started_at));
    }
    return held;
}

static const char *progress_of(Arena *arena, const McpCall *call) {
    if (!call->begun)
        return why_held(arena, call->server);
    return content_progress(arena, call->latest, monotonic_ms() - call->started_at);
}

/* What one request has been told. MCP wants each notification's number above the last. */
typedef struct {
    McpExchange *exchange;
    const Json *token;
    ProgressFeed *feed;
    double done, total;
    int64_t next_at;
} Reporter;

static void progress_send(Reporter *reporter, double done, const char *message) {
    AUTO_ARENA Arena *arena = arena_new();
    Json *notification = JSON_OF(arena, {"jsonrpc", "2.0"}, {"method", "notifications/progress"});
    Json *params = json_set_object(notification, "params");
    reporter->done = done > reporter->done ? done : reporter->done * (1 + LEAST_STEP) + LEAST_STEP;
    json_set(params, "progressToken", reporter->token);
    json_set(params, "progress", json_new_double(arena, reporter->done));
    json_set(params, "total", reporter->total > 0 ? json_new_double(arena, reporter->total) : NULL);
    json_set_text(params, "message", message);
    reporter->next_at = monotonic_ms() + PROGRESS_EVERY_MS;
    reporter->exchange->notify(reporter->exchange, notification);
}

/* Sends one notification, if one is due. Between an MCP server's own, ours barely move the number, so that
 * the server's pass unchanged. */
static bool progress_report(Reporter *reporter, const McpCall *call, int64_t now) {
    McpExchange *exchange = reporter->exchange;
    if (!reporter->feed && call->is_relayed && call->run && now - call->started_at >= FOLLOW_AFTER_MS)
        reporter->feed = progress_follow(exchange->arena, call->run,
                                         call->open.op_id ? call->open.op_id : call->id, &exchange->woken);
    AUTO_ARENA Arena *arena = arena_new();
    ServerProgress told;
    if (progress_take(reporter->feed, arena, &told)) {
        reporter->total = told.total;
        progress_send(reporter, told.done, told.message);
        return true;
    }
    if (now < reporter->next_at)
        return false;
    bool may_be_relayed = call->is_relayed || (call->op && call->op->tool && !hash_present(call->taken));
    progress_send(reporter, may_be_relayed ? 0 : (double)(int64_t)reporter->done + 1,
                  progress_of(arena, call));
    return true;
}

static void await_result(McpExchange *exchange, McpCall *call, const Json *op) {
    const Json *token = json_find(exchange->params, "/_meta/progressToken");
    bool reports = exchange->notify && (json_type(token) == JSON_STRING || json_type(token) == JSON_NUMBER);
    int64_t start = monotonic_ms();
    int64_t deadline = start + exchange->server->options->answer_within_ms;
    Reporter reporter = {exchange, token, .next_at = start + PROGRESS_EVERY_MS};
    for (int64_t now = start; !call->result && now < deadline; now = monotonic_ms()) {
        exchange->cancelled = exchange->cancelled || (exchange->abandoned && exchange->abandoned(exchange));
        /* Stopping the job ends the calls of its own run, but not one that waits in another. */
        if (exchange->cancelled || (exchange->server->job->stop.cancelled && call->open.op_id))
            break;
        if (exchange->server->job->handed_over)
            break;
        if (op && !hash_present(call->request) && exchange->unreachable(exchange))
            call->request = request_hash(op);
        if (reports && progress_report(&reporter, call, now))
            continue;
        int64_t wait_ms = reports ? reporter.next_at - now : PROGRESS_EVERY_MS;
        if (reports && !reporter.feed && call->op && call->op->tool)
            wait_ms = MIN(wait_ms, FOLLOW_AFTER_MS);
        signal_wait(exchange->server->loop, &exchange->woken, MIN(wait_ms, deadline - now));
    }
    progress_stop(reporter.feed);
}

static const Json *output_so_far(const McpExchange *exchange, McpCall *call) {
    if (call->result || exchange->cancelled || !call->run || result_status(call->latest) != STATUS_RUNNING ||
        (call->op && op_spec(call->op->kind)->workspace != FILES_BY_MODE && !call->is_relayed))
        return NULL;
    const char *op_id = call->open.op_id ? call->open.op_id : call->id;
    return preview_update(call->preview, call->run, exchange->arena, op_id, PREVIEW_BYTES);
}

/* The result stays in the call's arena, which the exchange keeps alive. */
static Json *call_attend(McpExchange *exchange, McpCall *call, const Json *op) {
    call->holders++;
    arena_defer(exchange->arena, call_release, call);
    Bytes key = {(const char *)&exchange, sizeof(void *)};
    map_put(call->waiters, key, exchange);
    await_result(exchange, call, op);
    map_remove(call->waiters, key);
    exchange->deferred =
        !call->result && !exchange->cancelled && exchange->can_defer && exchange->server->job->handed_over;
    if (exchange->deferred) {
        if (op && !hash_present(call->request)) /* nobody knows its id, and the request will make it anew */
            call_forget(call);
        return NULL;
    }
    if (op && !call->result) /* a repeat that arrives while the output is fetched must find it */
        call->request = request_hash(op);
    const Json *output = output_so_far(exchange, call);
    call->number = exchange->server->calls_started;
    if (exchange->cancelled)
        call_cancel(call);
    bool given = call->result && !exchange->cancelled && !exchange->unreachable(exchange);
    if (given || (exchange->cancelled && !call_reaches_outside(call)))
        call_close(call);
    else if (op)
        call->request = request_hash(op);
    if (call->result || exchange->cancelled)
        return call->result ? json_clone_top(exchange->arena, call->result) : NULL;
    return content_pending(exchange->arena, call->id, call->latest, output,
                           progress_of(exchange->arena, call));
}

static Json *too_many_calls(Arena *arena) {
    return content_refusal(
        arena, fail(REASON_RATE_LIMITED, "%d calls are under way; wait for some to end.", CALLS_MAX));
}

static Json *read_part(const McpExchange *exchange, const WaitArguments *wait) {
    const McpServer *server = exchange->server;
    int64_t room =
        server->options->result_max > PAGE_BYTES_MIN ? server->options->result_max : PAGE_BYTES_MIN;
    Json *page = NULL;
    Result read =
        parts_read(&server->parts, exchange->arena, wait->id, wait->part, wait->offset, room, &page);
    return failed(read) ? content_refusal(exchange->arena, read)
                        : content_part(exchange->arena, wait->id, wait->part, page);
}

static Json *wait_tool(McpExchange *exchange, const Json *arguments) {
    WaitArguments wait;
    Result decoded = shape_decode(exchange->arena, &wait_shape,
                                  arguments_for_shape(exchange->arena, &wait_shape, arguments), &wait);
    if (failed(decoded))
        return content_refusal(exchange->arena, decoded);
    if (!op_id_valid(wait.id))
        return content_refusal(exchange->arena,
                               fail(REASON_NOT_FOUND, "No call has the id \"%.100s\".", wait.id));
    if (wait.part)
        return read_part(exchange, &wait);
    if (wait.offset && !map_get(exchange->server->calls, bytes_of(wait.id)))
        return content_refusal(exchange->arena,
                               fail(REASON_INVALID_REQUEST, "offset needs part, such as \"stdout\"."));
    McpCall *call = map_get(exchange->server->calls, bytes_of(wait.id));
    if (!call && !room_make(exchange->server))
        return too_many_calls(exchange->arena);
    if (!call)
        call = call_start(call_new(exchange->server, wait.id, NULL));
    if (wait.cancel)
        call_cancel(call);
    return call_attend(exchange, call, NULL);
}

/* NULL while every tool is listed: the name is then free for one of them. */
static Json *search_tool(McpExchange *exchange, const Json *arguments) {
    const ToolIndex *unlisted = NULL;
    Json *answer = NULL;
    Result found = catalog_unlisted(exchange->server, &unlisted);
    if (succeeded(found) && !unlisted)
        return NULL;
    if (succeeded(found))
        found = search_answer(exchange->arena, unlisted, arguments, &answer);
    return failed(found) ? content_refusal(exchange->arena, found)
                         : content_of_answer(exchange->arena, answer);
}

/* An op that the manifest lacks is still sent on, so that its refusal is explained and recorded. */
static Result op_for(const McpExchange *exchange, const char *name, const Json *arguments, Json **op) {
    const Manifest *manifest = &exchange->server->job->chain.run->manifest;
    int index = name_index(op_names, name);
    if (index < 0 && !manifest_allows_tool(manifest, name) && !reload_is_due(exchange->server))
        return fail(REASON_NOT_FOUND, "Unknown tool: %.100s", name);
    *op = json_new_object(exchange->arena);
    json_set_text(*op, "op", op_names[index < 0 ? OP_TOOL_CALL : index]);
    if (index >= 0) {
        json_set(*op, "args", arguments_for_shape(exchange->arena, op_spec((OpKind)index)->args, arguments));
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
    *result = text_equal(name, MCP_SEARCH_TOOL) ? search_tool(exchange, arguments) : NULL;
    if (*result)
        return ok();
    Json *op = NULL;
    TRY(op_for(exchange, name, arguments, &op));
    if (json_find(op, "/args/agent")) {
        *result = content_refusal(exchange->arena, fail(REASON_INVALID_REQUEST, "args.agent: unknown field"));
        return ok();
    }
    if (exchange->server->own_session &&
        text_equal(json_find_text(op, "/args/sessionId"), exchange->server->own_session)) {
        *result = content_refusal(
            exchange->arena, fail(REASON_FORBIDDEN, "You run in the session \"%s\" yourself; name another.",
                                  exchange->server->own_session));
        return ok();
    }
    McpCall *twin = pending_twin(exchange, op);
    if (twin) {
        *result = call_attend(exchange, twin, op);
        if (!*result || !twin->result)
            return ok();
        if (!came_to_nothing(twin) || exchange->cancelled) {
            *result =
                content_with_note(exchange->arena, *result,
                                  "This is the result of the same call made earlier, which was pending; it "
                                  "was not run again. One more call would run it anew.");
            return ok();
        }
    }
    exchange->server->calls_started++;
    *result = room_make(exchange->server)
                  ? call_attend(exchange, call_start(call_new(exchange->server, NULL, op)), op)
                  : too_many_calls(exchange->arena);
    return ok();
}

size_t calls_abandon(McpServer *server) {
    server->client_left = true;
    size_t open = 0;
    for (MapCursor at = {0}; map_next(server->calls, &at);) {
        McpCall *call = at.value;
        open += !call->result && !call->cancelled && (call->begun || !server->reload.closed);
        http_cancel(&call->earlier.abort);
        signal_wake_all(&call->woken);
    }
    return open;
}

void calls_save(const McpServer *server, Json *handover) {
    Arena *arena = handover->arena;
    parts_save(&server->parts, json_set_object(handover, "parts"));
    Json *saved = json_set_array(handover, "calls");
    for (MapCursor at = {0}; map_next(server->calls, &at);) {
        const McpCall *call = at.value;
        Json *row = JSON_OF(arena, {"id", call->id}, {"status", op_status_names[call->status]},
                            {"joined", call->open.op_id});
        json_set_bytes(row, "line", call->asked ? op_request(arena, call->asked) : call->line);
        json_set(row, "result", call->result ? json_clone(arena, call->result) : NULL);
        if (!is_left_behind(call)) {
            json_set_hash(row, "request", call->request);
            json_set_hash(row, "taken", call->taken);
            json_set_hash(row, "joinedRequest", call->open.request);
        }
        json_set_bool(row, "opened", call->opened);
        json_set_bool(row, "cancelled", call->cancelled);
        json_append(saved, row);
    }
}

static Hash hash_in(const Json *row, const char *name) {
    Hash hash;
    return hash_parse(json_get_text(row, name), &hash) ? hash : (Hash){0};
}

void calls_restore(McpServer *server, const Json *handover) {
    parts_restore(&server->parts, json_get(handover, "parts"));
    const Json *saved = json_get(handover, "calls");
    for (size_t i = 0; i < json_count(saved); i++) {
        AUTO_ARENA Arena *arena = arena_new();
        const Json *row = json_at(saved, i);
        Json *op = NULL;
        if (json_get(row, "line") && failed(json_parse(arena, json_bytes(json_get(row, "line")), &op)))
            continue;
        McpCall *call = call_new(server, json_get_text(row, "id"), op);
        int status = name_index(op_status_names, json_get_text(row, "status"));
        call->status = status < 0 ? STATUS_UNSET : (OpStatus)status;
        call->request = hash_in(row, "request");
        call->taken = hash_in(row, "taken");
        call->open.request = hash_in(row, "joinedRequest");
        call->open.op_id = text_copy(call->arena, json_get_text(row, "joined"));
        call->opened = json_truth(json_get(row, "opened"));
        call->cancelled = json_truth(json_get(row, "cancelled"));
        if (json_get(row, "result"))
            call->result = json_clone(call->arena, json_get(row, "result"));
        else
            call_start(call);
    }
}

void calls_release(McpServer *server) {
    parts_free(&server->parts);
    for (MapCursor at = {0}; map_next(server->calls, &at);)
        call_forget(at.value);
}
