/* What one connection from the sandbox wants: a call, one plain HTTP request to a host, or a tunnel. */
#include "sandbox/egress/egress.h"

#include "sandbox/egress/hello.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

/* A fatal access_denied alert. */
#define TLS_REFUSAL BYTES("\x15\x03\x03\x00\x02\x02\x31")

static Result reply(Connection *connection, Bytes bytes) {
    return task_write(connection->egress->loop, connection->client, bytes, MINUTE_MS);
}

/* Most clients show only the status line of a refused CONNECT, so the reason is there too. */
static void reply_problem(Connection *connection, Result failure) {
    Arena *arena = connection->arena;
    int status = reason_status(failure.reason);
    const char *reason = reason_name(failure.reason);
    Json *problem = json_new_object(arena);
    json_set_text(problem, "title", http_status_phrase(status));
    json_set_int(problem, "status", status);
    json_set_text(problem, "reason", reason);
    json_set_text(problem, "detail", failure.message);
    Bytes body = json_compact(arena, problem);
    ignore(reply(connection, bytes_of(text_format(arena,
                                                  "HTTP/1.1 %d %s\r\nCapgate-Reason: %s\r\n"
                                                  "Content-Type: application/problem+json\r\n"
                                                  "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                                                  status, reason, reason, body.size, body.data))));
}

static bool is_own(const Connection *connection, const Url *url) {
    return url->port == LINK_PORT && text_equal(url->host, connection->egress->setup.address);
}

/* *name is NULL if the hello has none. */
static Result read_server_name(Connection *connection, const char *host, const char **name) {
    Bytes sent = {0};
    HelloState state = HELLO_INCOMPLETE;
    while (state == HELLO_INCOMPLETE) {
        TRY(request_peek(connection->reader, sent.size + 1, &sent));
        state = hello_server_name(connection->arena, sent, name);
    }
    if (state == HELLO_MALFORMED)
        return fail(REASON_NETWORK_NOT_ALLOWED, "The tunnel to %s did not begin with a valid TLS hello.",
                    host);
    return ok();
}

static Result check_server_name(Connection *connection) {
    const char *name = NULL, *host = connection->destination.host;
    TRY(read_server_name(connection, host, &name));
    if (name ? strcasecmp(name, host) != 0 : !host_is_literal(host))
        return fail(REASON_NETWORK_NOT_ALLOWED, "The TLS server name was %s, but the tunnel leads to %s.",
                    name ? name : "missing", host);
    return ok();
}

/* Some clients, Node's fetch among them, tunnel plain HTTP too. */
static Result serve_tunnelled_request(Connection *connection, const Url *tunnel) {
    RequestHead head;
    Result read = request_read_head(connection->reader, &head);
    if (read.reason == REASON_CONNECTION_RESET)
        return read;
    if (failed(read) || head.target[0] != '/')
        return upstream_refuse(connection,
                               fail(REASON_NETWORK_NOT_ALLOWED, "A tunnel carries only TLS or HTTP."));
    const char *host = http_header(head.headers, "Host");
    Url named;
    if (!host ||
        failed(url_parse(connection->arena, text_format(connection->arena, "http://%s", host), &named)) ||
        !text_equal(named.host, tunnel->host))
        return upstream_refuse(connection, fail(REASON_NETWORK_NOT_ALLOWED,
                                                "The Host header does not name %s, where the tunnel leads.",
                                                tunnel->host));
    relay_request(connection, &head, tunnel->authority, head.target);
    return ok();
}

static Result serve_tunnel(Connection *connection, const Url *url) {
    if (connection->egress->setup.network == NETWORK_FULL) {
        relay_tunnel(connection);
        return ok();
    }
    Bytes first;
    TRY(request_peek(connection->reader, 1, &first));
    if (first.data[0] != TLS_HANDSHAKE_RECORD)
        return serve_tunnelled_request(connection, url);
    Result named = check_server_name(connection);
    if (succeeded(named)) {
        relay_tunnel(connection);
    } else if (named.reason == REASON_NETWORK_NOT_ALLOWED) {
        upstream_close(connection);
        ignore(upstream_refuse(connection, named));
        ignore(reply(connection, TLS_REFUSAL));
    }
    return ok();
}

static Result serve_connect(Connection *connection, const RequestHead *head) {
    Url url;
    Bytes none;
    TRY(url_parse(connection->arena, text_format(connection->arena, "http://%s", head->target), &url));
    TRY(request_read_body(connection->reader, &none));
    if (!is_own(connection, &url))
        TRY(upstream_open(connection, &url));
    TRY(reply(connection, BYTES("HTTP/1.1 200 Connection established\r\n\r\n")));
    if (!is_own(connection, &url))
        return serve_tunnel(connection, &url);
    RequestHead call;
    TRY(request_read_head(connection->reader, &call));
    return serve_call(connection, &call, call.target);
}

/* Only the authority is parsed; path and query go on exactly as they came. */
static Result serve_absolute(Connection *connection, const RequestHead *head) {
    Arena *arena = connection->arena;
    Bytes scheme = BYTES("http://");
    if (strncasecmp(head->target, scheme.data, scheme.size) != 0)
        return fail(REASON_INVALID_REQUEST,
                    "Ask this proxy for an http:// URL, or use CONNECT for https://.");
    const char *rest = head->target + scheme.size + strcspn(head->target + scheme.size, "/?");
    const char *target = *rest == '/' ? rest : text_format(arena, "/%s", rest);
    Url url;
    TRY(url_parse(arena, text_from(arena, (Bytes){head->target, (size_t)(rest - head->target)}), &url));
    if (is_own(connection, &url))
        return serve_call(connection, head, target);
    TRY(upstream_open(connection, &url));
    relay_request(connection, head, url.authority, target);
    return ok();
}

/* `named` is a host as the client wrote it, perhaps with a port, or NULL. */
static Result open_loopback_upstream(Connection *connection, const char *named, Url *url) {
    Arena *arena = connection->arena;
    const char *host = named ? text_before(arena, named, ":") : "127.0.0.1";
    TRY(url_parse(arena, text_format(arena, "http://%s:%d", host, connection->loopback_port), url));
    return upstream_open(connection, url);
}

/* No client uses a proxy for its own loopback. So one that wants an allowed port of the host's connects to
 * that port in the sandbox, and names the host only in what it sends. Every check applies as to any
 * connection. */
static Result serve_loopback(Connection *connection) {
    Url url;
    Bytes first;
    TRY(request_peek(connection->reader, 1, &first));
    if (first.data[0] != TLS_HANDSHAKE_RECORD) {
        RequestHead head;
        TRY(request_read_head(connection->reader, &head));
        if (head.target[0] != '/')
            return fail(REASON_INVALID_REQUEST, "This port is not the proxy; ask it for a path.");
        TRY(open_loopback_upstream(connection, http_header(head.headers, "Host"), &url));
        relay_request(connection, &head, url.authority, head.target);
        return ok();
    }
    const char *name = NULL;
    if (succeeded(read_server_name(connection, "localhost", &name)) &&
        succeeded(open_loopback_upstream(connection, name, &url)))
        relay_tunnel(connection);
    else
        ignore(reply(connection, TLS_REFUSAL));
    return ok();
}

static Result serve(Connection *connection) {
    if (connection->loopback_port)
        return serve_loopback(connection);
    RequestHead head;
    TRY(request_read_head(connection->reader, &head));
    if (text_equal(head.method, "CONNECT"))
        return serve_connect(connection, &head);
    return head.target[0] == '/' ? serve_call(connection, &head, head.target)
                                 : serve_absolute(connection, &head);
}

void serve_connection(void *context) {
    Connection *connection = context;
    Result served = serve(connection);
    upstream_close(connection);
    if (failed(served) && served.reason != REASON_CONNECTION_RESET)
        reply_problem(connection, served);
    client_finish(connection);
    close(connection->client);
    semaphore_leave(&connection->egress->connections);
    arena_free(connection->arena);
}
