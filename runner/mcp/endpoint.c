#include "runner/mcp/endpoint.h"

#include "lib/base/clock.h"

#include <stdlib.h>
#include <string.h>

#define KEEP_ALIVE_MS (30 * SECOND_MS)
enum { SESSIONS_MAX = 4096 };

/* A session says whose request ids a cancellation names, and who has heard that the tools changed. */
static void session_add(McpEndpoint *endpoint, Bytes id, int64_t told) {
    MapCursor oldest = {0};
    if (map_count(endpoint->sessions) >= SESSIONS_MAX && map_next(endpoint->sessions, &oldest))
        free(map_remove(endpoint->sessions, oldest.key));
    int64_t *version = allocate(sizeof *version);
    *version = told;
    free(map_put(endpoint->sessions, id, version));
}

static void sessions_free(void *sessions) {
    for (MapCursor at = {0}; map_next(sessions, &at);)
        free(at.value);
    map_free(sessions);
}

McpEndpoint mcp_endpoint_new(Arena *arena, const Json *inherited) {
    McpEndpoint endpoint = {.sessions = map_new()};
    arena_defer(arena, sessions_free, endpoint.sessions);
    const Json *sessions = json_get(inherited, "sessions");
    for (size_t i = 0; i < json_count(sessions); i++)
        session_add(&endpoint, sessions->items[i].key, json_int_or(sessions->items[i].value, 0));
    return endpoint;
}

void mcp_endpoint_save(const McpEndpoint *endpoint, Json *handover) {
    Json *sessions = json_set_object(handover, "sessions");
    for (MapCursor at = {0}; map_next(endpoint->sessions, &at);)
        json_add_member(sessions, at.key, json_new_int(handover->arena, *(int64_t *)at.value));
}

void mcp_endpoint_end(McpEndpoint *endpoint) {
    endpoint->ending = true;
    signal_wake_all(&endpoint->server->reload.changed);
}

static void event_send(McpExchange *exchange, const Json *message) {
    McpRequest *request = exchange->transport;
    if (!request->streaming)
        request->channel->stream_begin(request->carrier, "text/event-stream");
    request->streaming = true;
    AUTO_BUFFER Buffer event = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&event, "event: message\ndata: ");
    json_write(&event, message);
    buffer_append_text(&event, "\n\n");
    request->channel->stream_write(request->carrier, buffer_bytes(&event));
}

static bool takes_events(const McpRequest *request) {
    const char *accepted = http_header(request->headers, "Accept");
    return accepted && strstr(accepted, "text/event-stream");
}

/* Holds a stream open for a `session`, or else for the exchange's subscription. A session hears on its next
 * stream what it has missed. A subscription ends with its stream, so it is told of a new build beforehand. */
static void tell_of_changes(McpEndpoint *endpoint, McpExchange *exchange, const char *session) {
    McpRequest *request = exchange->transport;
    Reload *reload = &endpoint->server->reload;
    int64_t own = reload->tools_version, speak_at = monotonic_ms() + KEEP_ALIVE_MS;
    const Json *notification = reload_notification(exchange->arena, exchange->id);
    request->channel->wake_when_gone(request->carrier, &reload->changed);
    while (!endpoint->ending && !request->channel->gone(request->carrier)) {
        int64_t *told = session ? map_get(endpoint->sessions, bytes_of(session)) : &own;
        if (!told)
            break;
        if (*told != reload->tools_version) {
            *told = reload->tools_version;
            event_send(exchange, notification);
        } else if (monotonic_ms() < speak_at) {
            signal_wait(endpoint->server->loop, &reload->changed, KEEP_ALIVE_MS);
        } else {
            speak_at = monotonic_ms() + KEEP_ALIVE_MS;
            request->channel->stream_write(request->carrier, BYTES(":\n\n"));
        }
    }
    request->channel->wake_when_gone(request->carrier, NULL);
    if (!session && endpoint->server->job->handed_over)
        event_send(exchange, notification);
}

static void session_stream(McpEndpoint *endpoint, McpRequest *request, const char *session) {
    request->channel->stream_begin(request->carrier, "text/event-stream");
    request->streaming = true;
    request->channel->stream_write(request->carrier, BYTES("retry: 500\n\n"));
    tell_of_changes(endpoint, &(McpExchange){.arena = request->arena, .transport = request}, session);
    request->channel->stream_end(request->carrier);
}

static bool client_gone(McpExchange *exchange) {
    const McpRequest *request = exchange->transport;
    return request->channel->gone(request->carrier);
}

/* Only the stateless revision takes a disconnect to mean that. */
static bool client_cancelled(McpExchange *exchange) {
    return exchange->stateless && client_gone(exchange);
}

static void session_start(McpEndpoint *endpoint, McpRequest *request) {
    const char *id = new_id(request->arena, "session");
    session_add(endpoint, bytes_of(id), endpoint->server->reload.tools_version);
    request->channel->set_header(request->carrier, "Mcp-Session-Id", id);
}

static Result post(McpEndpoint *endpoint, McpRequest *request, const char *session) {
    Bytes body;
    TRY(request->channel->read_body(request->carrier, &body));
    AUTO_ARENA Arena *arena = arena_new();
    McpExchange exchange = {.server = endpoint->server,
                            .arena = arena,
                            .scope = session,
                            .headers = &request->headers,
                            .notify = takes_events(request) ? event_send : NULL,
                            .abandoned = client_cancelled,
                            .transport = request,
                            .unreachable = client_gone};
    request->channel->wake_when_gone(request->carrier, &exchange.woken);
    Json *response = mcp_answer(&exchange, body);
    request->channel->wake_when_gone(request->carrier, NULL);
    if (text_equal(exchange.method, "initialize") && json_get(response, "result"))
        session_start(endpoint, request);
    if (exchange.subscribed)
        tell_of_changes(endpoint, &exchange, NULL);
    if (exchange.deferred) { /* the connection closes, and the next is the new build's */
        response = rpc_error(&exchange, RPC_INTERNAL_ERROR, "the server is changing its build; ask again");
        exchange.http_status = 307;
        request->channel->set_header(request->carrier, "Location", MCP_PATH);
    }
    if (response && request->streaming)
        event_send(&exchange, response);
    else if (response)
        request->channel->reply(request->carrier, exchange.http_status, "application/json",
                                json_compact(arena, response));
    else if (!request->streaming)
        request->channel->reply(request->carrier, 202, NULL, BYTES(""));
    if (request->streaming)
        request->channel->stream_end(request->carrier);
    return ok();
}

Result mcp_endpoint_answer(McpEndpoint *endpoint, McpRequest *request) {
    if (endpoint->server->job->stop.cancelled)
        return fail(REASON_UNAVAILABLE, "the server is stopping");
    const char *session = http_header(request->headers, "Mcp-Session-Id");
    if (session && !map_get(endpoint->sessions, bytes_of(session)))
        return fail(REASON_NOT_FOUND, "this session has ended; initialize again");
    if (text_equal(request->method, "POST"))
        return post(endpoint, request, session);
    if (session && text_equal(request->method, "DELETE")) {
        free(map_remove(endpoint->sessions, bytes_of(session)));
        signal_wake_all(&endpoint->server->reload.changed);
        request->channel->reply(request->carrier, 204, NULL, BYTES(""));
        return ok();
    }
    if (session && text_equal(request->method, "GET") && takes_events(request)) {
        session_stream(endpoint, request, session);
        return ok();
    }
    request->channel->set_header(request->carrier, "Allow", "POST");
    return fail(REASON_METHOD_NOT_ALLOWED, "send each message in a POST");
}
