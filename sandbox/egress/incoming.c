#include "sandbox/egress/incoming.h"

#include "lib/base/buffer.h"
#include "lib/base/clock.h"

#include <http_parser.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#define READ_SIZE ((size_t)(64 * KIB))
#define HEAD_MAX ((size_t)(64 * KIB))
#define HEAD_TIMEOUT_MS (5 * MINUTE_MS)
enum { HEADERS_MAX = 100 };

struct Incoming {
    Arena *arena;
    Loop *loop;
    int fd;
    http_parser parser;
    Buffer unread;
    size_t taken; /* of `unread`; dropped at the next read, since a piece may point there */

    RequestHead head;
    Buffer target, name, value;
    size_t head_size;
    bool in_value, head_done, done;
    Bytes piece;
};

static void incoming_free(void *context) {
    Incoming *incoming = context;
    buffer_free(&incoming->unread);
    buffer_free(&incoming->target);
    buffer_free(&incoming->name);
    buffer_free(&incoming->value);
}

Incoming *incoming_new(Arena *arena, Loop *loop, int fd) {
    Incoming *incoming = NEW(arena, Incoming);
    *incoming = (Incoming){arena,
                           loop,
                           fd,
                           .unread = buffer_new(MIB),
                           .target = buffer_new(MIB),
                           .name = buffer_new(MIB),
                           .value = buffer_new(MIB)};
    arena_defer(arena, incoming_free, incoming);
    return incoming;
}

static void end_header(Incoming *incoming) {
    if (incoming->in_value && incoming->head.headers.count <= HEADERS_MAX)
        PUSH(incoming->arena, &incoming->head.headers,
             (HttpHeader){text_from(incoming->arena, buffer_bytes(&incoming->name)),
                          text_from(incoming->arena, bytes_trim(buffer_bytes(&incoming->value)))});
    buffer_clear(&incoming->name);
    buffer_clear(&incoming->value);
    incoming->in_value = false;
}

static int on_target(http_parser *parser, const char *data, size_t size) {
    buffer_append(&((Incoming *)parser->data)->target, (Bytes){data, size});
    return 0;
}

/* Trailers arrive the same way, and are dropped. */
static int on_name(http_parser *parser, const char *data, size_t size) {
    Incoming *incoming = parser->data;
    if (incoming->in_value)
        end_header(incoming);
    if (!incoming->head_done)
        buffer_append(&incoming->name, (Bytes){data, size});
    return 0;
}

static int on_value(http_parser *parser, const char *data, size_t size) {
    Incoming *incoming = parser->data;
    incoming->in_value = !incoming->head_done;
    if (incoming->in_value)
        buffer_append(&incoming->value, (Bytes){data, size});
    return 0;
}

static int on_head_end(http_parser *parser) {
    Incoming *incoming = parser->data;
    end_header(incoming);
    RequestHead *head = &incoming->head;
    head->method = http_method_str((enum http_method)parser->method);
    head->target = text_from(incoming->arena, buffer_bytes(&incoming->target));
    head->chunked = parser->flags & F_CHUNKED;
    head->content_length = parser->content_length <= INT64_MAX ? (int64_t)parser->content_length : -1;
    head->http_1_0 = parser->http_major < 1 || (parser->http_major == 1 && parser->http_minor == 0);
    incoming->head_done = true;
    http_parser_pause(parser, 1);
    return 0;
}

static int on_body(http_parser *parser, const char *data, size_t size) {
    ((Incoming *)parser->data)->piece = (Bytes){data, size};
    http_parser_pause(parser, 1);
    return 0;
}

static int on_end(http_parser *parser) {
    ((Incoming *)parser->data)->done = true;
    http_parser_pause(parser, 1);
    return 0;
}

static const http_parser_settings settings = {
    .on_url = on_target,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_head_end,
    .on_body = on_body,
    .on_message_complete = on_end,
};

static Bytes unread(const Incoming *incoming) {
    return bytes_slice(buffer_bytes(&incoming->unread), incoming->taken, SIZE_MAX);
}

static Result read_more(Incoming *incoming, int64_t timeout_ms) {
    buffer_consume(&incoming->unread, incoming->taken);
    incoming->taken = 0;
    size_t got = 0;
    char *room = buffer_reserve(&incoming->unread, READ_SIZE);
    if (!room)
        return fail_plainly(REASON_TOO_LARGE);
    TRY(task_read(incoming->loop, incoming->fd, room, READ_SIZE, timeout_ms, &got));
    buffer_advance(&incoming->unread, got);
    return got ? ok() : fail_plainly(REASON_CONNECTION_RESET);
}

/* Parses up to the next pause, or to the end of what has arrived. */
static Result advance(Incoming *incoming, int64_t timeout_ms) {
    if (unread(incoming).size == 0)
        TRY(read_more(incoming, timeout_ms));
    Bytes bytes = unread(incoming);
    http_parser_pause(&incoming->parser, 0);
    size_t parsed = http_parser_execute(&incoming->parser, &settings, bytes.data, bytes.size);
    incoming->taken += parsed;
    incoming->head_size += parsed;
    enum http_errno error = HTTP_PARSER_ERRNO(&incoming->parser);
    if (error != HPE_OK && error != HPE_PAUSED && error != HPE_HEADER_OVERFLOW)
        return fail(REASON_INVALID_REQUEST, "That is not an HTTP/1 request: %s.",
                    http_errno_description(error));
    return error == HPE_HEADER_OVERFLOW ? fail(REASON_TOO_LARGE, "A request's head may have 64 KiB at most.")
                                        : ok();
}

static Result check_head(const RequestHead *head) {
    if (head->headers.count > HEADERS_MAX)
        return fail(REASON_TOO_LARGE, "A request may have %d headers at most.", HEADERS_MAX);
    size_t hosts = 0;
    for (size_t i = 0; i < head->headers.count; i++) {
        HttpHeader header = head->headers.items[i];
        hosts += strcasecmp(header.name, "Host") == 0;
        if (strpbrk(header.name, " \t") || strpbrk(header.value, "\r\n") || hosts > 1 ||
            (strcasecmp(header.name, "Transfer-Encoding") == 0 && strcasecmp(header.value, "chunked") != 0))
            return fail(REASON_INVALID_REQUEST, "The request's headers could be read in more than one way.");
    }
    return ok();
}

Result incoming_head(Incoming *incoming, RequestHead *head) {
    http_parser_init(&incoming->parser, HTTP_REQUEST);
    incoming->parser.data = incoming;
    incoming->head = (RequestHead){0};
    incoming->head_size = 0;
    incoming->head_done = incoming->done = false;
    buffer_clear(&incoming->target);
    while (!incoming->head_done) {
        TRY(advance(incoming, HEAD_TIMEOUT_MS));
        if (incoming->head_size > HEAD_MAX)
            return fail(REASON_TOO_LARGE, "A request's head may have 64 KiB at most.");
    }
    *head = incoming->head;
    return check_head(head);
}

Result incoming_body(Incoming *incoming, Bytes *piece) {
    incoming->piece = (Bytes){0};
    while (!incoming->done && incoming->piece.size == 0)
        TRY(advance(incoming, FOREVER));
    *piece = incoming->piece;
    return ok();
}

Result incoming_peek(Incoming *incoming, size_t at_least, Bytes *bytes) {
    while (unread(incoming).size < at_least)
        TRY(read_more(incoming, FOREVER));
    *bytes = unread(incoming);
    return ok();
}

bool head_is_hop_header(const RequestHead *head, const char *name) {
    static const char *const names[] = {
        "Connection", "Keep-Alive", "Proxy-Connection",  "Proxy-Authorization",
        "TE",         "Trailer",    "Transfer-Encoding", "Content-Length",
        "Upgrade",    "Host"};
    if (texts_contain_any_case((Texts){(const char **)names, COUNT(names)}, name))
        return true;
    const char *connection = http_header(head->headers, "Connection");
    for (Bytes rest = bytes_of(connection), listed; connection && bytes_split(&rest, ',', &listed);) {
        listed = bytes_trim(listed);
        if (listed.size == strlen(name) && strncasecmp(listed.data, name, listed.size) == 0)
            return true;
    }
    return false;
}
