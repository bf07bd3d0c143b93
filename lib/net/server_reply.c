#include "lib/base/log.h"
#include "lib/net/server_private.h"
#include "lib/wire/reply.h"

#include <string.h>

void http_set_header(HttpRequest *request, const char *name, const char *value) {
    if (!http_token_valid(name) || !http_header_value_valid(bytes_of(value))) {
        log_error("the reply header %s was dropped: it is not valid in HTTP", name);
        return;
    }
    PUSH(request->arena, &exchange_of(request)->reply_headers,
         (HttpHeader){text_copy(request->arena, name), text_copy(request->arena, value)});
}

static void set_reply(HttpExchange *exchange, int status, const char *content_type,
                      struct MHD_Response *response) {
    if (content_type)
        http_set_header(&exchange->request, "Content-Type", content_type);
    if (!exchange->finished && exchange->connection->server->draining)
        http_set_header(&exchange->request, "Connection", "close");
    for (size_t i = 0; response && i < exchange->reply_headers.count; i++)
        MHD_add_response_header(response, exchange->reply_headers.items[i].name,
                                exchange->reply_headers.items[i].value);
    exchange->status = status;
    exchange->response = response;
    exchange_resume(exchange);
}

void http_reply(HttpRequest *request, int status, const char *content_type, Bytes body) {
    HttpExchange *exchange = exchange_of(request);
    if (exchange->status)
        return;
    set_reply(exchange, status, content_type,
              MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY));
}

typedef struct {
    const char *title;
    int64_t status;
    Reason reason;
    const char *detail;
} Problem;

const Shape problem_shape =
    REPLY("Problem", Problem, MAY_HAVE(TEXT, "type"), ALWAYS(TEXT, "title", Problem, title),
          ALWAYS(INT, "status", Problem, status), ALWAYS(REASON, "reason", Problem, reason),
          ALWAYS(TEXT, "detail", Problem, detail));

void http_reply_problem(HttpRequest *request, Result failure) {
    Reason reason = failure.reason > REASON_OK ? failure.reason : REASON_INTERNAL;
    int status = reason_status(reason);
    Problem problem = {MHD_get_reason_phrase_for((unsigned)status), status, reason,
                       *failure.message ? failure.message : reason_message(reason)};
    if ((status == 429 || status == 503) && !http_header(exchange_of(request)->reply_headers, "Retry-After"))
        http_set_header(request, "Retry-After", "1");
    http_reply(request, status, "application/problem+json",
               shape_write(request->arena, &problem_shape, &problem));
}

int http_reply_status(const HttpRequest *request) {
    return ((const HttpExchange *)request)->status;
}

/* The last byte of a sized reply waits for http_stream_end(), since nothing could take it back. */
static size_t sendable(const HttpExchange *exchange) {
    size_t waiting = exchange->outgoing.size - exchange->outgoing_offset;
    if (exchange->stream != STREAM_ENDED && exchange->stream_left > 0 &&
        waiting >= (size_t)exchange->stream_left)
        return (size_t)exchange->stream_left - 1;
    return waiting;
}

static ssize_t on_room(void *context, uint64_t position, char *room, size_t room_size) {
    (void)position;
    HttpExchange *exchange = context;
    size_t size = sendable(exchange) < room_size ? sendable(exchange) : room_size;
    if (size > 0) {
        memcpy(room, exchange->outgoing.data + exchange->outgoing_offset, size);
        exchange->outgoing_offset += size;
        exchange->stream_left -= (int64_t)size;
        if (sendable(exchange) == 0)
            signal_wake_all(&exchange->changed);
        return (ssize_t)size;
    }
    if (exchange->stream == STREAM_ENDED && exchange->stream_left <= 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (exchange->stream != STREAM_OPEN || exchange->connection->server->stopping)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    exchange_suspend(exchange);
    return 0;
}

void http_stream_begin(HttpRequest *request, int status, const char *content_type, int64_t size) {
    HttpExchange *exchange = exchange_of(request);
    if (exchange->status)
        return;
    exchange->stream_left = size;
    set_reply(exchange, status, content_type,
              MHD_create_response_from_callback(size < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)size,
                                                size < 0 ? 4 * KIB : 64 * KIB, on_room, exchange, NULL));
}

Result http_stream_write(HttpRequest *request, Bytes piece) {
    HttpExchange *exchange = exchange_of(request);
    while (!exchange->gone && exchange->outgoing.size >= EXCHANGE_WINDOW && sendable(exchange) > 0)
        signal_wait(request->loop, &exchange->changed, FOREVER);
    if (exchange->gone)
        return fail(REASON_CONNECTION_RESET, "The client has gone.");
    if (sendable(exchange) == 0) {
        buffer_consume(&exchange->outgoing, exchange->outgoing_offset);
        exchange->outgoing_offset = 0;
    }
    buffer_append(&exchange->outgoing, piece);
    exchange_resume(exchange);
    return buffer_check(&exchange->outgoing, "A piece of the reply");
}

void http_stream_end(HttpRequest *request) {
    exchange_of(request)->stream = STREAM_ENDED;
    exchange_resume(exchange_of(request));
}
