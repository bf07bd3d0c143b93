/* MCP's Streamable HTTP, on loopback only. Any web page and any local user can reach a loopback port, so a
 * request needs the token, a loopback Host, and no Origin but an allowed one. */
#include "lib/base/file.h"
#include "lib/net/server.h"
#include "runner/mcp/calls.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define ENDPOINT "/mcp"
#define KEEP_ALIVE_MS (30 * SECOND_MS)
enum { LAST_REQUESTS_MS = 250, LAST_REQUESTS_CHECK_MS = 10 };
enum { TOKEN_BYTES = 32, TOKEN_SIZE_MIN = 16, SESSIONS_MAX = 4096, CONNECTIONS_MAX = 2048 };

struct McpListener {
    const char *address;
    Secret *token;
    Map *sessions; /* to the version of the tools of which each has heard, an int64_t of its own */
    McpServer *server;
    bool ending; /* streams of notifications are to end */
    size_t open;
    Signal closed;
};

typedef struct {
    HttpRequest *request;
    bool streaming;
} Reply;

/* "HOST" or "HOST:PORT". */
static bool is_loopback(Arena *arena, const char *authority) {
    if (text_starts_with(authority, "[::1]"))
        return authority[strlen("[::1]")] == ':' || !authority[strlen("[::1]")];
    const char *host = text_before(arena, authority, ":");
    struct in_addr address;
    return strcasecmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 &&
            ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

static Result token_load(Arena *arena, const char *source, Secret **token) {
    if (!text_starts_with(source, "fd:") && !file_exists(source)) {
        char random[TOKEN_BYTES];
        random_fill(random, sizeof random);
        const char *line =
            text_format(arena, "%s\n", base64url_encode(arena, (Bytes){random, sizeof random}));
        TRY(file_replace(source, bytes_of(line), 0600));
    }
    TRY(secret_read(source, token));
    secret_tie(arena, *token);
    if (secret_reveal(*token).size < TOKEN_SIZE_MIN)
        return fail(REASON_USAGE, "the token must have at least %d characters", TOKEN_SIZE_MIN);
    return ok();
}

/* A session says whose request ids a cancellation names, and who has heard that the tools changed. */
static void session_add(McpListener *listener, Bytes id, int64_t told) {
    MapCursor oldest = {0};
    if (map_count(listener->sessions) >= SESSIONS_MAX && map_next(listener->sessions, &oldest))
        free(map_remove(listener->sessions, oldest.key));
    int64_t *version = allocate(sizeof *version);
    *version = told;
    free(map_put(listener->sessions, id, version));
}

static void sessions_free(void *sessions) {
    for (MapCursor at = {0}; map_next(sessions, &at);)
        free(at.value);
    map_free(sessions);
}

Result mcp_listener_prepare(Arena *arena, const RunnerOptions *options, const Json *inherited,
                            McpListener **listener) {
    McpListener *prepared = NEW(arena, McpListener);
    int64_t port = 0;
    prepared->address = text_to_int(options->listen, &port)
                            ? text_format(arena, "127.0.0.1:%s", options->listen)
                            : options->listen;
    if (!is_loopback(arena, prepared->address))
        return fail(REASON_USAGE, "--listen must be a loopback address, such as 127.0.0.1:8931");
    if (!options->listen_token_file)
        return fail(REASON_USAGE, "--listen needs --listen-token-file");
    if (json_get_text(inherited, "token"))
        prepared->token = secret_tie(arena, secret_new(json_bytes(json_get(inherited, "token"))));
    else
        TRY(in_context(token_load(arena, options->listen_token_file, &prepared->token),
                       "--listen-token-file"));
    prepared->sessions = map_new();
    arena_defer(arena, sessions_free, prepared->sessions);
    const Json *sessions = json_get(inherited, "sessions");
    for (size_t i = 0; i < json_count(sessions); i++)
        session_add(prepared, sessions->items[i].key, json_int_or(sessions->items[i].value, 0));
    *listener = prepared;
    return ok();
}

static Result origin_check(const McpListener *listener, HttpRequest *request) {
    const char *host = http_header(request->headers, "Host");
    const char *origin = http_header(request->headers, "Origin");
    if (!host || !is_loopback(request->arena, host))
        return fail(REASON_FORBIDDEN, "the Host header must name a loopback address");
    if (!origin || text_equal(origin, text_format(request->arena, "http://%s", host)))
        return ok();
    if (!texts_contain(listener->server->options->origins, origin))
        return fail(REASON_FORBIDDEN, "this Origin is not allowed; see --allow-origin");
    http_set_header(request, "Access-Control-Allow-Origin", origin);
    http_set_header(request, "Access-Control-Expose-Headers", "Mcp-Session-Id");
    http_set_header(request, "Vary", "Origin");
    return ok();
}

static Result token_check(const McpListener *listener, HttpRequest *request) {
    const char *given = http_header(request->headers, "Authorization");
    size_t scheme = strlen("Bearer ");
    if (given && strncasecmp(given, "Bearer ", scheme) == 0 &&
        secret_matches(listener->token, bytes_trim(bytes_of(given + scheme))))
        return ok();
    http_set_header(request, "WWW-Authenticate", "Bearer");
    return fail(REASON_UNAUTHENTICATED, "send the server's token as \"Authorization: Bearer TOKEN\"");
}

static void event_send(McpExchange *exchange, const Json *message) {
    Reply *reply = exchange->transport;
    if (!reply->streaming)
        http_stream_begin(reply->request, 200, "text/event-stream", -1);
    reply->streaming = true;
    AUTO_BUFFER Buffer event = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&event, "event: message\ndata: ");
    json_write(&event, message);
    buffer_append_text(&event, "\n\n");
    ignore(http_stream_write(reply->request, buffer_bytes(&event)));
}

static bool takes_events(const HttpRequest *request) {
    const char *accepted = http_header(request->headers, "Accept");
    return accepted && strstr(accepted, "text/event-stream");
}

/* Holds a stream open for a `session`, or else for the exchange's subscription. A session hears on its next
 * stream what it has missed. A subscription ends with its stream, so it is told of a new build beforehand. */
static void tell_of_changes(McpListener *listener, McpExchange *exchange, const char *session) {
    HttpRequest *request = ((Reply *)exchange->transport)->request;
    Reload *reload = &listener->server->reload;
    int64_t own = reload->tools_version, speak_at = monotonic_ms() + KEEP_ALIVE_MS;
    const Json *notification = reload_notification(exchange->arena, exchange->id);
    http_wake_when_gone(request, &reload->changed);
    while (!listener->ending && !http_client_gone(request)) {
        int64_t *told = session ? map_get(listener->sessions, bytes_of(session)) : &own;
        if (!told)
            break;
        if (*told != reload->tools_version) {
            *told = reload->tools_version;
            event_send(exchange, notification);
        } else if (monotonic_ms() < speak_at) {
            signal_wait(request->loop, &reload->changed, KEEP_ALIVE_MS);
        } else {
            speak_at = monotonic_ms() + KEEP_ALIVE_MS;
            ignore(http_stream_write(request, BYTES(":\n\n")));
        }
    }
    http_wake_when_gone(request, NULL);
    if (!session && listener->server->job->handed_over)
        event_send(exchange, notification);
}

static void session_stream(McpListener *listener, HttpRequest *request, const char *session) {
    http_stream_begin(request, 200, "text/event-stream", -1);
    ignore(http_stream_write(request, BYTES("retry: 500\n\n")));
    tell_of_changes(listener, &(McpExchange){.arena = request->arena, .transport = &(Reply){request, true}},
                    session);
    http_stream_end(request);
}

static bool client_gone(McpExchange *exchange) {
    return http_client_gone(((Reply *)exchange->transport)->request);
}

/* Only the stateless revision takes a disconnect to mean that. */
static bool client_cancelled(McpExchange *exchange) {
    return exchange->stateless && client_gone(exchange);
}

static void session_start(McpListener *listener, HttpRequest *request) {
    const char *id = new_id(request->arena, "session");
    session_add(listener, bytes_of(id), listener->server->reload.tools_version);
    http_set_header(request, "Mcp-Session-Id", id);
}

static Result post(McpListener *listener, HttpRequest *request, const char *session) {
    Bytes body;
    TRY(http_read_body(request, MCP_MESSAGE_MAX, &body));
    AUTO_ARENA Arena *arena = arena_new();
    Reply reply = {request};
    McpExchange exchange = {.server = listener->server,
                            .arena = arena,
                            .scope = session,
                            .headers = &request->headers,
                            .notify = takes_events(request) ? event_send : NULL,
                            .abandoned = client_cancelled,
                            .transport = &reply,
                            .unreachable = client_gone};
    http_wake_when_gone(request, &exchange.woken);
    Json *response = mcp_answer(&exchange, body);
    http_wake_when_gone(request, NULL);
    if (text_equal(exchange.method, "initialize") && json_get(response, "result"))
        session_start(listener, request);
    if (exchange.subscribed)
        tell_of_changes(listener, &exchange, NULL);
    if (exchange.deferred) { /* the connection closes, and the next is the new build's */
        response = rpc_error(&exchange, RPC_INTERNAL_ERROR, "the server is changing its build; ask again");
        exchange.http_status = 307;
        http_set_header(request, "Location", ENDPOINT);
    }
    if (response && reply.streaming)
        event_send(&exchange, response);
    else if (response)
        http_reply(request, exchange.http_status, "application/json", json_compact(arena, response));
    else if (!reply.streaming)
        http_reply(request, 202, NULL, BYTES(""));
    if (reply.streaming)
        http_stream_end(request);
    return ok();
}

static void preflight(HttpRequest *request) {
    http_set_header(request, "Access-Control-Allow-Methods", "GET, POST, DELETE");
    http_set_header(
        request, "Access-Control-Allow-Headers",
        "Authorization, Content-Type, MCP-Protocol-Version, Mcp-Session-Id, Mcp-Method, Mcp-Name");
    http_reply(request, 204, NULL, BYTES(""));
}

static Result route(McpListener *listener, HttpRequest *request) {
    TRY(origin_check(listener, request));
    if (text_equal(request->method, "OPTIONS")) {
        preflight(request);
        return ok();
    }
    TRY(token_check(listener, request));
    if (!text_equal(request->path, ENDPOINT))
        return fail(REASON_NOT_FOUND, "the endpoint is " ENDPOINT);
    if (listener->server->job->stop.cancelled)
        return fail(REASON_UNAVAILABLE, "the server is stopping");
    const char *session = http_header(request->headers, "Mcp-Session-Id");
    if (session && !map_get(listener->sessions, bytes_of(session)))
        return fail(REASON_NOT_FOUND, "this session has ended; initialize again");
    if (text_equal(request->method, "POST"))
        return post(listener, request, session);
    if (session && text_equal(request->method, "DELETE")) {
        free(map_remove(listener->sessions, bytes_of(session)));
        signal_wake_all(&listener->server->reload.changed);
        http_reply(request, 204, NULL, BYTES(""));
        return ok();
    }
    if (session && text_equal(request->method, "GET") && takes_events(request)) {
        session_stream(listener, request, session);
        return ok();
    }
    http_set_header(request, "Allow", "POST");
    return fail(REASON_METHOD_NOT_ALLOWED, "send each message in a POST");
}

static void handle(HttpRequest *request, void *context) {
    McpListener *listener = context;
    listener->open++;
    Result routed = route(listener, request);
    if (failed(routed))
        http_reply_problem(request, routed);
    listener->open--;
    signal_wake_all(&listener->closed);
}

/* The socket goes on listening, so new connections wait for the next build. Clients that have one open get a
 * moment to finish with it. */
static Result socket_hand_over(McpServer *server, HttpServer *http, Json *handover) {
    int kept = dup(http_server_socket(http));
    if (kept < 0)
        return fail_errno("cannot keep the listening socket");
    json_set_text(handover, "address", text_format(handover->arena, "fd:%d", kept));
    http_server_drain(http);
    for (int ms = 0; ms < LAST_REQUESTS_MS && http_server_connections(http) > 0; ms += LAST_REQUESTS_CHECK_MS)
        task_sleep(server->loop, LAST_REQUESTS_CHECK_MS);
    http_server_close_idle(http); /* before subscribers are told, so that they ask on a new one */
    return ok();
}

Result mcp_serve_http(McpServer *server, McpListener *listener, const Json *inherited, Json *handover) {
    listener->server = server;
    const char *kept = json_get_text(inherited, "address");
    HttpServerOptions options = {kept ? kept : listener->address, .plain = true, .handler = handle,
                                 .context = listener, .connections_max = CONNECTIONS_MAX};
    HttpServer *http = NULL;
    TRY(http_server_start(server->loop, &options, &http));
    const char *port = strrchr(listener->address, ':');
    notice("serving MCP at http://%.*s:%d" ENDPOINT " with the token in %s",
           port ? (int)(port - listener->address) : 0, listener->address, http_server_port(http),
           server->options->listen_token_file);
    while (!server->job->stop.cancelled && !server->job->handed_over)
        signal_wait(server->loop, &server->job->stop.signal, FOREVER);
    reload_stop(server);
    Result served = server->job->handed_over ? socket_hand_over(server, http, handover) : ok();
    listener->ending = true;
    signal_wake_all(&server->reload.changed);
    task_group_wait(server->loop, &server->job->stopping);
    calls_abandon(server);
    task_group_wait(server->loop, &server->tasks);
    task_yield(server->loop); /* the last results are on their way out */
    http_server_stop(http);
    while (listener->open > 0)
        signal_wait(server->loop, &listener->closed, FOREVER);
    json_set_bytes(handover, "token", secret_reveal(listener->token));
    Json *sessions = json_set_object(handover, "sessions");
    for (MapCursor at = {0}; map_next(listener->sessions, &at);)
        json_add_member(sessions, at.key, json_new_int(handover->arena, *(int64_t *)at.value));
    return served;
}
