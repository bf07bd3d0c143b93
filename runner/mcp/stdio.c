/* MCP on the standard streams: one message a line, each answered in a task of its own. */
#include "runner/mcp/server.h"

#include <signal.h>
#include <unistd.h>

enum { EXCHANGES_MAX = 2048, SUBSCRIPTIONS_MAX = 64 };

typedef struct {
    McpServer *server;
    Semaphore writing;
    Map *subscriptions; /* by their ids as JSON; null is the client that has shaken hands */
    int64_t told;       /* the version of the tools of which they have heard */
    Buffer deferred;    /* the requests that the next build is to answer */
} Stdio;

static void send_line(Stdio *stdio, const Json *message) {
    AUTO_ARENA Arena *arena = arena_new();
    semaphore_enter(stdio->server->loop, &stdio->writing, 1);
    if (failed(stream_write(stdio->server->loop, STDOUT_FILENO, json_line(arena, message))))
        job_stop(stdio->server->job, SIGPIPE);
    semaphore_leave(&stdio->writing);
}

static void send_message(McpExchange *exchange, const Json *message) {
    send_line(exchange->transport, message);
}

static Json *subscriptions_list(const Stdio *stdio, Arena *arena) {
    Json *ids = json_new_array(arena), *id = NULL;
    for (MapCursor at = {0}; map_next(stdio->subscriptions, &at);)
        if (succeeded(json_parse(arena, at.key, &id)))
            json_append(ids, id);
    return ids;
}

static void subscriptions_add(Stdio *stdio, Arena *arena, const Json *id) {
    MapCursor oldest = {0};
    if (map_count(stdio->subscriptions) >= SUBSCRIPTIONS_MAX && map_next(stdio->subscriptions, &oldest))
        map_remove(stdio->subscriptions, oldest.key);
    map_put(stdio->subscriptions, json_compact(arena, id), stdio);
}

static void subscriptions_update(Stdio *stdio, const McpExchange *exchange, const Json *response) {
    Arena *arena = exchange->arena;
    const Json *cancelled = json_get(exchange->params, "requestId");
    if (exchange->subscribed)
        subscriptions_add(stdio, arena, exchange->id);
    else if (text_equal(exchange->method, "initialize") && json_get(response, "result"))
        subscriptions_add(stdio, arena, json_new_null(arena));
    else if (text_equal(exchange->method, "notifications/cancelled") && json_type(cancelled) > JSON_NULL)
        map_remove(stdio->subscriptions, json_compact(arena, cancelled));
}

static void tell_of_changes(void *context) {
    Stdio *stdio = context;
    Reload *reload = &stdio->server->reload;
    while (!reload->stopping) {
        if (stdio->told == reload->tools_version) {
            signal_wait(stdio->server->loop, &reload->changed, FOREVER);
            continue;
        }
        stdio->told = reload->tools_version;
        AUTO_ARENA Arena *arena = arena_new();
        const Json *ids = subscriptions_list(stdio, arena);
        for (size_t i = 0; i < json_count(ids); i++)
            send_line(stdio, reload_notification(arena, json_at(ids, i)));
    }
}

static bool client_gone(McpExchange *exchange) {
    (void)exchange;
    return stream_has_no_reader(STDOUT_FILENO);
}

static void answer(void *context, Arena *arena, Line line, size_t number) {
    (void)number;
    Stdio *stdio = context;
    McpExchange exchange = {.server = stdio->server,
                            .arena = arena,
                            .scope = "stdio",
                            .notify = send_message,
                            .transport = stdio,
                            .unreachable = client_gone,
                            .can_defer = true};
    Json *response =
        line.oversized
            ? rpc_error(&exchange, RPC_INVALID_REQUEST,
                        text_format(arena, "a message may be at most %zu MiB", MCP_MESSAGE_MAX / (size_t)MIB))
            : mcp_answer(&exchange, line.text);
    subscriptions_update(stdio, &exchange, response);
    if (exchange.deferred) {
        buffer_append(&stdio->deferred, line.text);
        buffer_append_text(&stdio->deferred, "\n");
    }
    if (response)
        send_message(&exchange, response);
}

Result mcp_serve_stdio(McpServer *server, const Json *inherited, Json *handover) {
    RunnerJob *job = server->job;
    AUTO_ARENA Arena *arena = arena_new();
    const char *unread = json_get_text(inherited, "unread");
    if (unread && !base64_decode(arena, bytes_of(unread), &job->unread))
        return fail(REASON_INVALID_REQUEST, "the input that the last build handed over is damaged");
    Stdio stdio = {server, .subscriptions = map_new_in(arena),
                   .told = json_int_or(json_get(inherited, "told"), 0), .deferred = buffer_new(BUFFER_ROOMY)};
    const Json *ids = json_get(inherited, "subscriptions");
    for (size_t i = 0; i < json_count(ids); i++)
        subscriptions_add(&stdio, arena, json_at(ids, i));
    TaskGroup teller = {0};
    task_group_spawn(server->loop, &teller, tell_of_changes, &stdio);
    Result served = job_read_lines(job, MCP_MESSAGE_MAX, EXCHANGES_MAX, answer, &stdio);
    reload_stop(server);
    task_group_wait(server->loop, &teller);
    buffer_append(&stdio.deferred, job->unread);
    json_set_text(handover, "unread", base64_encode(arena, buffer_bytes(&stdio.deferred)));
    json_set(handover, "subscriptions", subscriptions_list(&stdio, handover->arena));
    json_set_int(handover, "told", stdio.told);
    buffer_free(&stdio.deferred);
    return served;
}
