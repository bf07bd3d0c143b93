/* Requests to the link's base URL, which the gateway carries out as ops of their own, or an agent's runner
 * answers. */
#include "sandbox/egress/egress.h"

#include "lib/base/file.h"

#include <string.h>
#include <strings.h>

/* Worker and gateway hold each body whole, so this bounds what one sandbox can make them hold. */
#define LARGE_BODY (256 * KIB)
#define MCP_PATH "/mcp"
#define PROFILES_PATH "/profiles/"
enum { LARGE_CALLS_MAX = 4 };

typedef struct {
    Connection *connection;
    const RequestHead *head;
    const char *target;
    bool mcp;
    bool large; /* it has one of those places too */
    CallPlaces *places;
} EgressCall;

/* A token is the program's to show and no vendor's to see, so a header that holds it stays here. */
static Result redeem_token(Egress *egress, const char *value, bool *holds_token) {
    const char *token = strstr(value, LINK_TOKEN_PREFIX);
    *holds_token = token;
    if (!token || text_starts_with(token, egress->setup.token))
        return ok();
    Result refusal =
        fail(REASON_UNAUTHENTICATED, "That token was another op's, and ended with it. This op's own "
                                     "can be read from the descriptor in $CAPGATE_TOKEN_FD.");
    note_refusal(egress, "token", refusal);
    return refusal;
}

static void add_header(Arena *arena, TextPairs *headers, HttpHeader header) {
    const char *name = text_lower(arena, header.name);
    for (size_t i = 0; i < headers->count; i++) {
        if (text_equal(headers->items[i].key, name)) {
            headers->items[i].value = text_format(arena, "%s, %s", headers->items[i].value, header.value);
            return;
        }
    }
    PUSH(arena, headers, (TextPair){name, header.value});
}

static Result describe(Connection *connection, const RequestHead *head, LinkCall *call) {
    for (size_t i = 0; i < head->headers.count; i++) {
        HttpHeader header = head->headers.items[i];
        bool holds_token = false;
        TRY(redeem_token(connection->egress, header.value, &holds_token));
        /* Host reaches no vendor. The gateway needs it for the URLs that lead back here. */
        bool wanted = strcasecmp(header.name, "Host") == 0 || !head_is_hop_header(head, header.name);
        if (wanted && !holds_token)
            add_header(connection->arena, &call->headers, header);
    }
    return ok();
}

static Result reply(Connection *connection, Bytes bytes) {
    return task_write(connection->egress->loop, connection->client, bytes, FOREVER);
}

static Result read_body(Connection *connection, const RequestHead *head, Buffer *body) {
    if (head->content_length > (int64_t)LINK_BODY_MAX)
        return fail(REASON_TOO_LARGE, "A call's body may have %zu bytes at most.", LINK_BODY_MAX);
    if (http_header(head->headers, "Expect"))
        TRY(reply(connection, BYTES("HTTP/1.1 100 Continue\r\n\r\n")));
    for (;;) {
        Bytes piece;
        TRY(request_read_body(connection->reader, &piece));
        if (piece.size == 0)
            return ok();
        buffer_append(body, piece);
        TRY(buffer_check(body, "A call's body"));
    }
}

static Result pass_head(Connection *connection, const LinkReply *head, bool chunked) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    buffer_printf(&out, "HTTP/1.1 %d %s\r\n", (int)head->status, http_status_phrase((int)head->status));
    for (size_t i = 0; i < head->headers.count; i++) {
        TextPair header = head->headers.items[i];
        if (!head_is_hop_header(&(RequestHead){0}, header.key) && !strpbrk(header.key, "\r\n: ") &&
            !strpbrk(header.value, "\r\n"))
            buffer_printf(&out, "%s: %s\r\n", header.key, header.value);
    }
    buffer_printf(&out, "%sConnection: close\r\n\r\n", chunked ? "Transfer-Encoding: chunked\r\n" : "");
    return reply(connection, buffer_bytes(&out));
}

/* Without its last chunk, a client can tell that a reply broke off. */
static Result pass_body(const EgressCall *call, int socket, bool chunked, bool wanted) {
    Connection *connection = call->connection;
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Frame answer;
        TRY(ask_answer(connection->egress, arena, socket, connection->client, &answer));
        if (answer.type == LINK_END)
            return reply(connection, body_piece(&out, BYTES(""), chunked));
        if (answer.type != LINK_DATA || answer.parts[0].size == 0 || !wanted)
            continue;
        /* An event stream begins before its ops are decided, so any piece may hold a result. */
        if (call->mcp)
            upstreams_review(connection->egress, NULL, true);
        TRY(reply(connection, body_piece(&out, answer.parts[0], chunked)));
    }
}

static void leave_large_place(EgressCall *call) {
    if (call->large)
        semaphore_leave(&call->places->large);
    call->large = false;
}

static Result send_call(EgressCall *call, int *socket) {
    Connection *connection = call->connection;
    LinkCall described = {call->head->method, call->target};
    AUTO_BUFFER Buffer body = buffer_new(LINK_BODY_MAX);
    TRY(describe(connection, call->head, &described));
    TRY(read_body(connection, call->head, &body));
    if (body.size <= LARGE_BODY)
        leave_large_place(call);
    Frame ask = {call->mcp ? LINK_MCP : LINK_CALL,
                 {shape_write(connection->arena, &link_call_shape, &described), buffer_bytes(&body)}};
    return ask_send(connection->egress, connection->step, &ask, socket);
}

static Result make_call(EgressCall *call) {
    Connection *connection = call->connection;
    Egress *egress = connection->egress;
    const RequestHead *head = call->head;
    AUTO_CLOSE int socket = -1;
    Frame answer;
    LinkReply answered;
    TRY(send_call(call, &socket));
    TRY(ask_answer(egress, connection->arena, socket, connection->client, &answer));
    TRY(shape_parse(connection->arena, &link_reply_shape, answer.parts[0], &answered));
    if (answered.denied && !call->mcp)
        note_refusal(egress, text_before(connection->arena, call->target, "?"),
                     fail(reason_from_name(answered.denied), "%s", answered.message ? answered.message : ""));

    /* The call may have labelled the run or made the op sensitive. Not a byte of its reply is released
     * before the ways out are reviewed. */
    upstreams_review(egress, NULL, true);

    bool has_body = !text_equal(head->method, "HEAD") && answered.status != 204 && answered.status != 304;
    bool chunked = has_body && !head->http_1_0;
    if (succeeded(pass_head(connection, &answered, chunked)))
        ignore(pass_body(call, socket, chunked, has_body));
    return ok();
}

static CallPlaces *places_of_call(Connection *connection, const char *target) {
    Egress *egress = connection->egress;
    bool model = text_starts_with(target, PROFILES_PATH) &&
                 texts_contain(egress->setup.model_profiles,
                               text_before(connection->arena, target + strlen(PROFILES_PATH), "/?"));
    return model ? &egress->model_calls : &egress->calls;
}

Result serve_call(Connection *connection, const RequestHead *head, const char *target) {
    Egress *egress = connection->egress;
    bool mcp = text_equal(text_before(connection->arena, target, "?"), MCP_PATH);
    EgressCall call = {.connection = connection,
                       .head = head,
                       .target = target,
                       .mcp = mcp,
                       .large = head->chunked || head->content_length > LARGE_BODY,
                       .places = mcp ? &egress->mcp_calls : places_of_call(connection, target)};
    if (call.large)
        semaphore_enter(egress->loop, &call.places->large, LARGE_CALLS_MAX);
    semaphore_enter(egress->loop, &call.places->all, mcp ? LINK_MCP_CALLS_MAX : LINK_CALLS_MAX);
    Result served = make_call(&call);
    semaphore_leave(&call.places->all);
    leave_large_place(&call);
    return served;
}
