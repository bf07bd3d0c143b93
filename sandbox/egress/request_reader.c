#include "sandbox/egress/request_reader.h"

#include "lib/base/buffer.h"
#include "lib/base/clock.h"

#include <llhttp.h>
#include <string.h>
#include <strings.h>

#define READ_SIZE ((size_t)(64 * KIB))
#define HEAD_MAX ((size_t)(64 * KIB))
#define HEAD_TIMEOUT_MS (5 * MINUTE_MS)
enum { HEADERS_MAX = 100 };

struct RequestReader {
    Arena *arena;
    Loop *loop;
    int fd;
    llhttp_t parser;
    Buffer unread;
    size_t taken;   /* of `unread` */
    size_t framing; /* bytes parsed since the request began, its head ended, or its body last grew */

    RequestHead head;
    Buffer target, name, value, piece;
    bool head_done, done;
};

static void reader_free(void *context) {
    RequestReader *reader = context;
    Buffer *buffers[] = {&reader->unread, &reader->target, &reader->name, &reader->value, &reader->piece};
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffer_free(buffers[i]);
}

RequestReader *request_reader_new(Arena *arena, Loop *loop, int fd) {
    RequestReader *reader = NEW(arena, RequestReader);
    *reader = (RequestReader){.arena = arena, .loop = loop, .fd = fd};
    reader->unread = reader->target = reader->name = reader->value = reader->piece = buffer_new(MIB);
    arena_defer(arena, reader_free, reader);
    return reader;
}

static int on_target(llhttp_t *parser, const char *data, size_t size) {
    buffer_append(&((RequestReader *)parser->data)->target, (Bytes){data, size});
    return HPE_OK;
}

static int on_name(llhttp_t *parser, const char *data, size_t size) {
    buffer_append(&((RequestReader *)parser->data)->name, (Bytes){data, size});
    return HPE_OK;
}

static int on_value(llhttp_t *parser, const char *data, size_t size) {
    buffer_append(&((RequestReader *)parser->data)->value, (Bytes){data, size});
    return HPE_OK;
}

static int on_body(llhttp_t *parser, const char *data, size_t size) {
    buffer_append(&((RequestReader *)parser->data)->piece, (Bytes){data, size});
    return HPE_OK;
}

/* Trailers arrive the same way, and are dropped. */
static int on_header_end(llhttp_t *parser) {
    RequestReader *reader = parser->data;
    if (!reader->head_done && reader->head.headers.count <= HEADERS_MAX)
        PUSH(reader->arena, &reader->head.headers,
             (HttpHeader){.name = text_from(reader->arena, buffer_bytes(&reader->name)),
                          .value = text_from(reader->arena, bytes_trim(buffer_bytes(&reader->value)))});
    buffer_clear(&reader->name);
    buffer_clear(&reader->value);
    return HPE_OK;
}

static int on_head_end(llhttp_t *parser) {
    RequestReader *reader = parser->data;
    RequestHead *head = &reader->head;
    head->method = llhttp_method_name(parser->method);
    head->target = text_from(reader->arena, buffer_bytes(&reader->target));
    head->chunked = parser->flags & F_CHUNKED;
    bool sized = parser->flags & F_CONTENT_LENGTH;
    head->content_length = !sized                               ? -1
                           : parser->content_length > INT64_MAX ? INT64_MAX
                                                                : (int64_t)parser->content_length;
    head->http_1_0 = parser->http_major < 1 || (parser->http_major == 1 && parser->http_minor == 0);
    reader->head_done = true;
    return HPE_OK;
}

/* What follows a request is not parsed: after a CONNECT it is the tunnel's. */
static int on_end(llhttp_t *parser) {
    ((RequestReader *)parser->data)->done = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = on_target,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_header_value_complete = on_header_end,
    .on_headers_complete = on_head_end,
    .on_body = on_body,
    .on_message_complete = on_end,
};

static Bytes unread(const RequestReader *reader) {
    return bytes_slice(buffer_bytes(&reader->unread), reader->taken, SIZE_MAX);
}

static Result read_more(RequestReader *reader, int64_t timeout_ms) {
    buffer_consume(&reader->unread, reader->taken);
    reader->taken = 0;
    size_t got = 0;
    char *room = buffer_reserve(&reader->unread, READ_SIZE);
    if (!room)
        return fail_plainly(REASON_TOO_LARGE);
    TRY(task_read(reader->loop, reader->fd, room, READ_SIZE, timeout_ms, &got));
    buffer_advance(&reader->unread, got);
    return got ? ok() : fail_plainly(REASON_CONNECTION_RESET);
}

static Result parser_fault(const RequestReader *reader) {
    return llhttp_get_errno(&reader->parser) == HPE_OK
               ? ok()
               : fail(REASON_INVALID_REQUEST, "That is not an HTTP/1 request: %s.",
                      llhttp_get_error_reason(&reader->parser));
}

/* Parses what has arrived, up to the request's end. A fault is reported by the next call, so what came before
 * it is given out however the bytes were split. llhttp bounds nothing: `framing` bounds the head, and also
 * chunk extensions and trailers. */
static Result advance(RequestReader *reader, int64_t timeout_ms) {
    TRY(parser_fault(reader));
    if (reader->framing == HEAD_MAX)
        return fail(REASON_TOO_LARGE, "A request's head may have 64 KiB at most.");
    if (unread(reader).size == 0)
        TRY(read_more(reader, timeout_ms));
    Bytes bytes = bytes_slice(unread(reader), 0, HEAD_MAX - reader->framing);
    bool in_head = !reader->head_done;
    if (llhttp_execute(&reader->parser, bytes.data, bytes.size) == HPE_PAUSED)
        bytes.size = (size_t)(llhttp_get_error_pos(&reader->parser) - bytes.data);
    reader->taken += bytes.size;
    bool progressed = in_head ? reader->head_done : reader->piece.size > 0;
    reader->framing = progressed ? 0 : reader->framing + bytes.size;
    return ok();
}

/* llhttp 8 lets a target be empty or hold a tab or a form feed, and a header's name be empty or hold a space.
 * It objects to "chunked" with a tab after it only once the head is out. */
static Result check_head(const RequestHead *head) {
    if (!*head->target || strpbrk(head->target, "\t\f"))
        return fail(REASON_INVALID_REQUEST, "The request's target could be read in more than one way.");
    if (head->headers.count > HEADERS_MAX)
        return fail(REASON_TOO_LARGE, "A request may have %d headers at most.", HEADERS_MAX);
    size_t hosts = 0;
    for (size_t i = 0; i < head->headers.count; i++) {
        HttpHeader header = head->headers.items[i];
        hosts += strcasecmp(header.name, "Host") == 0;
        if (!http_token_valid(header.name) || strpbrk(header.value, "\r\n") || hosts > 1 ||
            (strcasecmp(header.name, "Transfer-Encoding") == 0 &&
             (!head->chunked || strcasecmp(header.value, "chunked") != 0)))
            return fail(REASON_INVALID_REQUEST, "The request's headers could be read in more than one way.");
    }
    return ok();
}

Result request_read_head(RequestReader *reader, RequestHead *head) {
    llhttp_init(&reader->parser, HTTP_REQUEST, &settings);
    reader->parser.data = reader;
    reader->head = (RequestHead){0};
    reader->framing = 0;
    reader->head_done = reader->done = false;
    buffer_clear(&reader->target);
    while (!reader->head_done)
        TRY(advance(reader, HEAD_TIMEOUT_MS));
    /* llhttp knows RTSP's methods too, which it numbers after these. */
    if (reader->parser.method > HTTP_SOURCE)
        return fail(REASON_INVALID_REQUEST, "That is not an HTTP/1 request: invalid HTTP method.");
    *head = reader->head;
    return check_head(head);
}

Result request_read_body(RequestReader *reader, Bytes *piece) {
    while (!reader->done && reader->piece.size == 0)
        TRY(advance(reader, FOREVER));
    *piece = buffer_bytes(&reader->piece);
    reader->piece.size = 0;
    return ok();
}

Result request_peek(RequestReader *reader, size_t at_least, Bytes *bytes) {
    while (unread(reader).size < at_least)
        TRY(read_more(reader, FOREVER));
    *bytes = unread(reader);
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
    for (Bytes rest = bytes_of(connection), listed; bytes_split(&rest, ',', &listed);)
        if (bytes_is_any_case(bytes_trim(listed), name))
            return true;
    return false;
}
