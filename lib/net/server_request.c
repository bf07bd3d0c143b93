#include "lib/base/log.h"
#include "lib/net/server_private.h"

#include <poll.h>
#include <string.h>
#include <strings.h>
#include <sys/epoll.h>

/* A body this small is read before its handler starts, which saves suspending twice. */
#define EAGER_BODY_MAX (16 * KIB)
/* Closing on a client that is still sending loses the reply, so an unwanted body is read, within bounds. */
#define DISCARD_MAX (64 * MIB)
#define DISCARD_MS (10 * SECOND_MS)

void exchange_begin(HttpConnection *connection, const char *target) {
    Arena *arena = arena_new();
    HttpExchange *exchange = NEW(arena, HttpExchange);
    exchange->request = (HttpRequest){.arena = arena,
                                      .loop = connection->server->loop,
                                      .target = text_copy(arena, target),
                                      .peer_address = connection->address};
    exchange->references = 1;
    exchange->connection = connection;
    exchange->patience_ms = connection->server->options.idle_timeout_ms;
    exchange->incoming = exchange->handed = exchange->outgoing = buffer_new(BUFFER_ROOMY);
    connection->references++;
    connection->exchange = exchange;
    connection_keep_chain(connection);
}

static void exchange_release(HttpExchange *exchange) {
    if (--exchange->references > 0)
        return;
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    buffer_free(&exchange->incoming);
    buffer_free(&exchange->handed);
    buffer_free(&exchange->outgoing);
    HttpConnection *connection = exchange->connection;
    arena_free(exchange->request.arena);
    connection_release(connection);
}

void exchange_mark_gone(HttpExchange *exchange) {
    exchange->gone = true;
    signal_wake_all(&exchange->changed);
    if (exchange->gone_signal)
        signal_wake_all(exchange->gone_signal);
}

void exchange_conclude(HttpExchange *exchange) {
    if (!exchange)
        return;
    HttpConnection *connection = exchange->connection;
    if (exchange->watching_hangup)
        epoll_ctl(connection->server->hangups, EPOLL_CTL_DEL, connection->fd, NULL);
    connection->exchange = NULL;
    connection->deadline = monotonic_ms() + connection->server->options.idle_timeout_ms;
    exchange->finished = true;
    exchange_mark_gone(exchange);
    exchange_release(exchange);
}

void exchange_suspend(HttpExchange *exchange) {
    if (exchange->suspended || exchange->connection->server->stopping)
        return;
    exchange->suspended = true;
    MHD_suspend_connection(exchange->connection->handle);
}

void exchange_resume(HttpExchange *exchange) {
    if (!exchange->suspended || exchange->finished)
        return;
    exchange->suspended = false;
    MHD_resume_connection(exchange->connection->handle);
    watch_timer_set(exchange->connection->server->next_turn, 0);
}

static enum MHD_Result keep_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value) {
    (void)kind;
    HttpRequest *request = context;
    PUSH(request->arena, &request->headers,
         (HttpHeader){text_copy(request->arena, name),
                      text_from(request->arena, bytes_trim(bytes_of(value ? value : "")))});
    return MHD_YES;
}

static Result read_target(HttpRequest *request) {
    size_t path_size = strcspn(request->target, "?");
    request->raw_path = text_from(request->arena, (Bytes){request->target, path_size});
    request->raw_query = request->target[path_size] ? request->target + path_size + 1 : NULL;
    Bytes path;
    if (!percent_decode(request->arena, bytes_of(request->raw_path), &path) || !utf8_valid(path) ||
        memchr(path.data, '\0', path.size))
        return fail(REASON_INVALID_REQUEST, "The path is not percent-encoded UTF-8 without NUL.");
    request->path = path.data;
    if (!request->raw_query)
        return ok();
    return http_parameters_parse(request->arena, bytes_of(request->raw_query), &request->query);
}

/* Two ways to tell a body's length are how a request is smuggled past a proxy in front. */
static Result read_framing(HttpRequest *request) {
    size_t framings = 0;
    bool valid = true;
    for (size_t i = 0; i < request->headers.count; i++) {
        HttpHeader header = request->headers.items[i];
        if (strcasecmp(header.name, "Content-Length") == 0) {
            framings++;
            valid = text_to_int(header.value, &request->content_length) && request->content_length >= 0;
        } else if (strcasecmp(header.name, "Transfer-Encoding") == 0) {
            framings++;
            valid = strcasecmp(header.value, "chunked") == 0;
            request->content_length = -1;
        }
    }
    if (!valid || framings > 1)
        return fail(REASON_INVALID_REQUEST, "Send one Content-Length, or Transfer-Encoding: chunked.");
    return ok();
}

static void run_handler(void *context) {
    HttpExchange *exchange = context;
    HttpRequest *request = &exchange->request;
    if (!exchange->finished) {
        const HttpServerOptions *options = &exchange->connection->server->options;
        options->handler(request, options->context);
    }
    exchange->gone_signal = NULL;
    if (!exchange->status && !http_client_gone(request))
        log_error("%s %s was left without a reply", request->method, request->raw_path);
    if (!exchange->status)
        http_reply_problem(request, fail_plainly(REASON_INTERNAL));
    if (exchange->stream == STREAM_OPEN)
        exchange->stream = STREAM_ABANDONED;
    exchange_resume(exchange);
    exchange_release(exchange);
}

/* Lets the handler have its turn. */
static enum MHD_Result await_handler(HttpExchange *exchange) {
    if (exchange->connection->server->stopping)
        return MHD_NO;
    if (!exchange->started) {
        exchange->started = true;
        exchange->references++;
        exchange->connection->deadline = FOREVER;
        task_spawn(exchange->request.loop, run_handler, exchange);
    }
    exchange_suspend(exchange);
    return MHD_YES;
}

static enum MHD_Result send_reply(HttpExchange *exchange) {
    exchange->connection->deadline = FOREVER;
    if (!exchange->response)
        return MHD_NO;
    return MHD_queue_response(exchange->connection->handle, (unsigned)exchange->status, exchange->response);
}

static bool awaits_continue(const HttpRequest *request) {
    return request->content_length != 0 && http_header(request->headers, "Expect");
}

static enum MHD_Result on_head(HttpExchange *exchange, const char *method) {
    HttpRequest *request = &exchange->request;
    exchange->phase = AT_HEADERS;
    request->method = text_copy(request->arena, method);
    MHD_get_connection_values(exchange->connection->handle, MHD_HEADER_KIND, keep_header, request);
    Result result = read_framing(request);
    if (succeeded(result))
        result = read_target(request);
    if (failed(result)) {
        http_reply_problem(request, result);
        return send_reply(exchange);
    }
    if (request->content_length < 0 || request->content_length > EAGER_BODY_MAX || awaits_continue(request))
        return await_handler(exchange);
    exchange->phase = AT_BODY;
    return MHD_YES;
}

/* Returning without a reply or a suspension is what sends "100 Continue" and starts the body. */
static enum MHD_Result before_body(HttpExchange *exchange) {
    const HttpRequest *request = &exchange->request;
    if (exchange->status && (awaits_continue(request) || request->content_length > DISCARD_MAX))
        return send_reply(exchange);
    if (!exchange->status && !exchange->wants_body)
        return await_handler(exchange);
    exchange->phase = AT_BODY;
    return MHD_YES;
}

static enum MHD_Result on_body(HttpExchange *exchange, Bytes piece) {
    if (exchange->status) {
        if (exchange->connection->deadline == FOREVER)
            exchange->connection->deadline = monotonic_ms() + DISCARD_MS;
        return MHD_YES;
    }
    buffer_append(&exchange->incoming, piece);
    signal_wake_all(&exchange->changed);
    return exchange->incoming.size < EXCHANGE_WINDOW ? MHD_YES : await_handler(exchange);
}

enum MHD_Result exchange_advance(HttpExchange *exchange, const char *method, const char *data, size_t *size) {
    if (exchange->phase == AT_REQUEST_LINE)
        return on_head(exchange, method);
    if (exchange->phase == AT_HEADERS)
        return before_body(exchange);
    if (*size > 0) {
        Bytes piece = {data, *size};
        *size = 0;
        return on_body(exchange, piece);
    }
    exchange->phase = AT_END;
    signal_wake_all(&exchange->changed);
    return exchange->status ? send_reply(exchange) : await_handler(exchange);
}

/* Each byte earns the client a millisecond of waiting, up to the idle timeout. */
static Result await_body(HttpExchange *exchange) {
    exchange->wants_body = true;
    while (exchange->incoming.size == 0 && exchange->phase != AT_END) {
        if (exchange->finished || exchange->status)
            return fail(REASON_CONNECTION_RESET, "The client left before it had sent the whole body.");
        if (exchange->patience_ms <= 0) {
            shutdown(exchange->connection->fd, SHUT_RDWR);
            return fail(REASON_CONNECTION_RESET, "The client sent its body too slowly.");
        }
        exchange_resume(exchange);
        int64_t began = monotonic_ms();
        signal_wait(exchange->request.loop, &exchange->changed, exchange->patience_ms);
        exchange->patience_ms += (int64_t)exchange->incoming.size - (monotonic_ms() - began);
        if (!exchange->finished &&
            exchange->patience_ms > exchange->connection->server->options.idle_timeout_ms)
            exchange->patience_ms = exchange->connection->server->options.idle_timeout_ms;
    }
    return ok();
}

bool http_body_arrived(HttpRequest *request) {
    return exchange_of(request)->phase == AT_END;
}

Result http_read_piece(HttpRequest *request, Bytes *piece) {
    HttpExchange *exchange = exchange_of(request);
    TRY(await_body(exchange));
    Buffer spent = exchange->handed;
    exchange->handed = exchange->incoming;
    exchange->incoming = spent;
    buffer_clear(&exchange->incoming);
    *piece = buffer_bytes(&exchange->handed);
    return ok();
}

Result http_read_body(HttpRequest *request, size_t limit, Bytes *body) {
    AUTO_BUFFER Buffer whole = buffer_new(limit);
    whole.overflowed = request->content_length > 0 && (uint64_t)request->content_length > limit;
    for (Bytes piece = {.size = 1}; piece.size > 0 && !whole.overflowed;) {
        TRY(http_read_piece(request, &piece));
        buffer_append(&whole, piece);
    }
    TRY(buffer_check(&whole, "The request's body"));
    *body = buffer_take(&whole, request->arena);
    return ok();
}

bool http_client_gone(HttpRequest *request) {
    HttpExchange *exchange = exchange_of(request);
    struct pollfd socket = {.fd = exchange->connection->fd, .events = POLLRDHUP};
    return exchange->gone || poll(&socket, 1, 0) > 0;
}

void http_wake_when_gone(HttpRequest *request, Signal *signal) {
    HttpExchange *exchange = exchange_of(request);
    exchange->gone_signal = signal;
    if (!signal || exchange->gone || exchange->watching_hangup)
        return;
    struct epoll_event hangup = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = exchange};
    HttpConnection *connection = exchange->connection;
    exchange->watching_hangup =
        epoll_ctl(connection->server->hangups, EPOLL_CTL_ADD, connection->fd, &hangup) == 0;
}
