#include "runner/agent/requests.h"

#include "lib/wire/link.h"
#include "runner/mcp/endpoint.h"

/* A request can outlast its client, so the link's own limit on calls does not bound these. */
#define BODIES_MAX ((size_t)(128 * MIB))
enum { REQUESTS_MAX = 1024 };

typedef struct {
    Attachment *attachment;
    McpEndpoint endpoint;
    Map *open; /* by id */
    size_t bytes;
} Requests;

typedef struct {
    Requests *requests;
    Arena *arena;
    Bytes id, head, body;
    TextPairs reply_headers;
    bool gone;
    Signal *woken;
} Carried;

static void frame_post(Carried *carried, AgentMessage type, Bytes part) {
    if (!carried->gone)
        carried->gone =
            failed(attachment_send(carried->requests->attachment, &(Frame){type, {carried->id, part}}));
}

static Result read_body(void *carrier, Bytes *body) {
    *body = ((Carried *)carrier)->body;
    return ok();
}

static void set_header(void *carrier, const char *name, const char *value) {
    Carried *carried = carrier;
    TextPair header = {text_lower(carried->arena, name), text_copy(carried->arena, value)};
    PUSH(carried->arena, &carried->reply_headers, header);
}

static void head_post(Carried *carried, int status, const char *content_type) {
    if (content_type)
        set_header(carried, "Content-Type", content_type);
    LinkReply head = {status, carried->reply_headers};
    frame_post(carried, AGENT_REPLY_HEAD, shape_write(carried->arena, &link_reply_shape, &head));
}

static void stream_begin(void *carrier, const char *content_type) {
    head_post(carrier, 200, content_type);
}

static void stream_write_piece(void *carrier, Bytes piece) {
    for (size_t at = 0; at < piece.size; at += AGENT_DATA_MAX)
        frame_post(carrier, AGENT_REPLY_DATA, bytes_slice(piece, at, AGENT_DATA_MAX));
}

static void stream_end(void *carrier) {
    frame_post(carrier, AGENT_REPLY_END, (Bytes){0});
}

static void reply(void *carrier, int status, const char *content_type, Bytes body) {
    head_post(carrier, status, content_type);
    stream_write_piece(carrier, body);
    stream_end(carrier);
}

static bool gone(void *carrier) {
    return ((Carried *)carrier)->gone;
}

static void wake_when_gone(void *carrier, Signal *signal) {
    ((Carried *)carrier)->woken = signal;
}

static const McpChannel channel = {.read_body = read_body,
                                   .set_header = set_header,
                                   .reply = reply,
                                   .stream_begin = stream_begin,
                                   .stream_write = stream_write_piece,
                                   .stream_end = stream_end,
                                   .gone = gone,
                                   .wake_when_gone = wake_when_gone};

static void refuse(Carried *carried, Result why) {
    int status = reason_status(why.reason);
    Json *problem = JSON_OF(carried->arena, {"title", http_status_phrase(status)},
                            {"reason", reason_name(why.reason)}, {"detail", why.message});
    json_set_int(problem, "status", status);
    reply(carried, status, "application/problem+json", json_compact(carried->arena, problem));
}

static Result route(Carried *carried) {
    Arena *arena = carried->arena;
    LinkCall call;
    TRY(shape_parse(arena, &link_call_shape, carried->head, &call));
    if (!text_equal(text_before(arena, call.target, "?"), MCP_PATH))
        return fail(REASON_NOT_FOUND, "the endpoint is " MCP_PATH);
    McpRequest request = {arena, call.method, .channel = &channel, .carrier = carried};
    for (size_t i = 0; i < call.headers.count; i++)
        PUSH(arena, &request.headers, ((HttpHeader){call.headers.items[i].key, call.headers.items[i].value}));
    return mcp_endpoint_answer(&carried->requests->endpoint, &request);
}

static void answer(void *context) {
    Carried *carried = context;
    Result routed = route(carried);
    if (failed(routed))
        refuse(carried, routed);
    map_remove(carried->requests->open, carried->id);
    carried->requests->bytes -= carried->head.size + carried->body.size;
    arena_free(carried->arena);
}

static void hang_up(Carried *carried) {
    carried->gone = true;
    if (carried->woken)
        signal_wake_all(carried->woken);
}

void requests_serve(Arena *arena, McpServer *server, Attachment *attachment) {
    Requests *requests = NEW(arena, Requests);
    *requests = (Requests){attachment, mcp_endpoint_new(arena, NULL), map_new_in(arena)};
    requests->endpoint.server = server;
    for (;;) {
        AUTO_ARENA Arena *own = arena_new();
        Frame frame;
        if (failed(attachment_receive(attachment, AGENT_LANE_CALLS, own, &frame)))
            break;
        Carried *carried = map_get(requests->open, frame.parts[0]);
        if (carried && frame.type == AGENT_CALL_GONE)
            hang_up(carried);
        if (carried || frame.type != AGENT_CALL)
            continue;
        carried = NEW(own, Carried);
        *carried =
            (Carried){requests, own, .id = frame.parts[0], .head = frame.parts[1], .body = frame.parts[2]};
        size_t size = carried->head.size + carried->body.size;
        if (map_count(requests->open) >= REQUESTS_MAX || requests->bytes + size > BODIES_MAX) {
            refuse(carried,
                   fail(REASON_RATE_LIMITED, "too many requests are under way; wait for some to end"));
            continue;
        }
        requests->bytes += size;
        map_put(requests->open, carried->id, carried);
        task_group_spawn(server->loop, &server->tasks, answer, carried);
        own = NULL;
    }
    for (MapCursor at = {0}; map_next(requests->open, &at);)
        hang_up(at.value);
    mcp_endpoint_end(&requests->endpoint);
}
