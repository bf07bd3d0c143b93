/* MCP's Streamable HTTP, on loopback only. Any web page and any local user can reach a loopback port, so a
 * request needs the token, a loopback Host, and no Origin but an allowed one. */
#include "lib/base/file.h"
#include "lib/net/server.h"
#include "runner/mcp/calls.h"
#include "runner/mcp/endpoint.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { LAST_REQUESTS_MS = 250, LAST_REQUESTS_CHECK_MS = 10 };
enum { TOKEN_BYTES = 32, TOKEN_SIZE_MIN = 16, CONNECTIONS_MAX = 2048 };

struct McpListener {
    const char *address;
    Secret *token;
    McpEndpoint endpoint;
    size_t open;
    Signal closed;
};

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
    prepared->endpoint = mcp_endpoint_new(arena, inherited);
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
    if (!texts_contain(listener->endpoint.server->options->origins, origin))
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

static void preflight(HttpRequest *request) {
    http_set_header(request, "Access-Control-Allow-Methods", "GET, POST, DELETE");
    http_set_header(
        request, "Access-Control-Allow-Headers",
        "Authorization, Content-Type, MCP-Protocol-Version, Mcp-Session-Id, Mcp-Method, Mcp-Name");
    http_reply(request, 204, NULL, BYTES(""));
}

static Result read_body(void *request, Bytes *body) {
    return http_read_body(request, MCP_MESSAGE_MAX, body);
}

static void set_header(void *request, const char *name, const char *value) {
    http_set_header(request, name, value);
}

static void reply(void *request, int status, const char *content_type, Bytes body) {
    http_reply(request, status, content_type, body);
}

static void stream_begin(void *request, const char *content_type) {
    http_stream_begin(request, 200, content_type, -1);
}

static void stream_write_piece(void *request, Bytes piece) {
    ignore(http_stream_write(request, piece));
}

static void stream_end(void *request) {
    http_stream_end(request);
}

static bool gone(void *request) {
    return http_client_gone(request);
}

static void wake_when_gone(void *request, Signal *signal) {
    http_wake_when_gone(request, signal);
}

static const McpChannel channel = {.read_body = read_body,
                                   .set_header = set_header,
                                   .reply = reply,
                                   .stream_begin = stream_begin,
                                   .stream_write = stream_write_piece,
                                   .stream_end = stream_end,
                                   .gone = gone,
                                   .wake_when_gone = wake_when_gone};

static Result route(McpListener *listener, HttpRequest *request) {
    TRY(origin_check(listener, request));
    if (text_equal(request->method, "OPTIONS")) {
        preflight(request);
        return ok();
    }
    TRY(token_check(listener, request));
    if (!text_equal(request->path, MCP_PATH))
        return fail(REASON_NOT_FOUND, "the endpoint is " MCP_PATH);
    return mcp_endpoint_answer(&listener->endpoint, &(McpRequest){request->arena, request->method,
                                                                  request->headers, &channel, request});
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
    listener->endpoint.server = server;
    const char *kept = json_get_text(inherited, "address");
    HttpServerOptions options = {kept ? kept : listener->address, .plain = true, .handler = handle,
                                 .context = listener, .connections_max = CONNECTIONS_MAX};
    HttpServer *http = NULL;
    TRY(http_server_start(server->loop, &options, &http));
    const char *port = strrchr(listener->address, ':');
    notice("serving MCP at http://%.*s:%d" MCP_PATH " with the token in %s",
           port ? (int)(port - listener->address) : 0, listener->address, http_server_port(http),
           server->options->listen_token_file);
    while (!server->job->stop.cancelled && !server->job->handed_over)
        signal_wait(server->loop, &server->job->stop.signal, FOREVER);
    reload_stop(server);
    Result served = server->job->handed_over ? socket_hand_over(server, http, handover) : ok();
    mcp_endpoint_end(&listener->endpoint);
    task_group_wait(server->loop, &server->job->stopping);
    calls_abandon(server);
    task_group_wait(server->loop, &server->tasks);
    task_yield(server->loop); /* the last results are on their way out */
    http_server_stop(http);
    while (listener->open > 0)
        signal_wait(server->loop, &listener->closed, FOREVER);
    json_set_bytes(handover, "token", secret_reveal(listener->token));
    mcp_endpoint_save(&listener->endpoint, handover);
    return served;
}
