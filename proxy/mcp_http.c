#include "proxy/mcp_http.h"

#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "lib/wire/json_reader.h"
#include "lib/wire/sse.h"
#include "proxy/mcp_result.h"

#include <string.h>
#include <strings.h>

#define EVENT_STREAM "text/event-stream"
#define SMALL_REPLY_MAX ((size_t)(64 * KIB))
/* A stream of unprompted messages is closed after this much, and the next call opens another. */
#define UNPROMPTED_MAX ((size_t)(128 * KIB))
enum {
    ANSWERS_MAX = 1000,
    SESSION_ID_MAX = 1024,
    SIGNATURES_SCRUBBED_MAX = 16,
    TREE_BYTES_PER_VALUE = 96,
    RESUME_PAUSE_MS = 250,
    RESUME_PAUSE_MIN_MS = 10,
    FRUITLESS_RESUMPTIONS_MAX = 3,
    LINGER_MS = 2,
    ANSWER_TIMEOUT_MS = 5000,
    /* Each line of progress is a write to the database, so after the first lines they are thinned out. */
    PROGRESS_LINES_FREE = 100,
    PROGRESS_PAUSE_MS = 250,
};

typedef struct {
    const char *method;
    const char *revision;
    HttpHeaders headers;
    Bytes body;
    bool once;
    int64_t timeout_ms; /* default: until the call's deadline */
    size_t reply_max;
    bool calling;
} Sending;

static OUT_OF_LINE Result open_request(McpLink *link, Arena *arena, const Sending *sending,
                                       HttpStream **stream) {
    const VendorContext *vendor = link->vendor;
    Call call = link->call;
    call.method = sending->method;
    call.body = sending->body;
    call.headers = (HttpHeaders){0};
    for (size_t i = 0; i < link->call.headers.count; i++)
        PUSH(arena, &call.headers, link->call.headers.items[i]);
    for (size_t i = 0; i < sending->headers.count; i++)
        PUSH(arena, &call.headers, sending->headers.items[i]);
    if (!http_header(call.headers, "User-Agent"))
        PUSH(arena, &call.headers, (HttpHeader){"User-Agent", tool_user_agent(arena, call.tool)});
    PUSH(arena, &call.headers,
         (HttpHeader){"Accept",
                      text_equal(call.method, "GET") ? EVENT_STREAM : "application/json, " EVENT_STREAM});
    if (call.body.data)
        PUSH(arena, &call.headers, (HttpHeader){"Content-Type", "application/json"});
    if (sending->revision)
        PUSH(arena, &call.headers, (HttpHeader){"MCP-Protocol-Version", sending->revision});
    if (link->session_id)
        PUSH(arena, &call.headers, (HttpHeader){"MCP-Session-Id", link->session_id});
    /* Each signature makes scrubbing slower, and the server decides how many pages and pings there are. */
    bool scrubbed = sending->calling || link->requests < SIGNATURES_SCRUBBED_MAX;
    TRY(auth_apply(arena, &link->secret, wall_ms(), scrubbed ? vendor->scrubber : scrubber_new(arena),
                   &call));
    int64_t left = sending->timeout_ms ? sending->timeout_ms : vendor->deadline - monotonic_ms();
    if (left <= 0)
        return fail_plainly(REASON_TIMEOUT);
    HttpCall request = vendor_request(arena, &call, vendor, left);
    request.reply_max = sending->reply_max;
    request.fresh_connection = sending->once;
    link->requests++;
    return http_open(vendor->client, arena, &request, stream);
}

/* For what has no reply worth reading. */
static OUT_OF_LINE Result send_aside(McpLink *link, Sending sending) {
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    HttpReply head;
    int64_t left = link->vendor->deadline - monotonic_ms();
    sending.timeout_ms = left > 0 && left < ANSWER_TIMEOUT_MS ? left : ANSWER_TIMEOUT_MS;
    sending.reply_max = SMALL_REPLY_MAX;
    TRY(open_request(link, arena, &sending, &stream));
    return http_await_reply(stream, &head);
}

Result mcp_http_end_session(McpLink *link, const char *revision) {
    return send_aside(link, (Sending){"DELETE", revision});
}

/* One request's reply as it is taken in; or with no `outgoing`, the stream of unprompted messages. */
typedef struct {
    McpLink *link;
    Arena *arena;
    const McpOutgoing *outgoing;
    const char *revision;
    size_t beside; /* what the claim holds apart from this reply */
    size_t most;
    size_t received;
    int answers;
    McpIncoming reply;
} Receiving;

static Result make_room(const Receiving *receiving, size_t size) {
    const VendorContext *vendor = receiving->link->vendor;
    return vendor->claim ? claim_await(vendor->claim, receiving->beside + size, vendor->deadline,
                                       &vendor->cancel->signal, &vendor->cancel->cancelled)
                         : ok();
}

static void pass_progress(McpLink *link, Arena *arena, const char *line) {
    const VendorContext *vendor = link->vendor;
    const Redaction *redaction = &link->call.tool->redact;
    if (!vendor->progress || (++link->progress_lines > PROGRESS_LINES_FREE &&
                              monotonic_ms() < link->progress_at + PROGRESS_PAUSE_MS))
        return;
    link->progress_at = monotonic_ms();
    const char *shown = text_before(arena, line, redaction_names_fields(redaction) ? " \n" : "\n");
    const char *clean =
        mcp_words_clean(arena, &(Redaction){.patterns = redaction->patterns}, vendor->scrubber, shown);
    vendor->progress(vendor->context, text_format(arena, "%s\n", clean));
}

void mcp_http_work(void *link, size_t size, TaskFunction *function, void *job) {
    MemoryClaim *claim = ((McpLink *)link)->vendor->claim;
    if (claim)
        claim_work(claim, size, function, job);
    else
        function(job);
}

typedef struct {
    Arena *arena;
    Bytes text;
    bool becomes_tree;
    McpIncoming incoming;
    size_t values;
    Result result;
} Reading;

static void read_message(void *context) {
    Reading *reading = context;
    reading->result = mcp_incoming_read(reading->arena, reading->text, &reading->incoming);
    if (reading->becomes_tree && reading->incoming.result.data)
        reading->values = json_count_values(reading->incoming.result);
}

/* Deals with one message. If it is the reply, its text passes to the arena. */
static OUT_OF_LINE Result take_message(Receiving *receiving, Buffer *text) {
    McpLink *link = receiving->link;
    const McpOutgoing *outgoing = receiving->outgoing;
    AUTO_ARENA Arena *scratch = arena_new();
    Reading reading = {scratch, buffer_bytes(text), outgoing && outgoing->purpose != OUTGOING_CALL};
    mcp_http_work(link, text->size, read_message, &reading);
    TRY(reading.result);
    const McpIncoming *incoming = &reading.incoming;
    if (incoming->kind == INCOMING_LIST_CHANGED)
        ++*link->changes;
    if (incoming->kind == INCOMING_PROGRESS && outgoing && incoming->id == outgoing->id)
        pass_progress(link, scratch, incoming->text);
    if (incoming->kind == INCOMING_REQUEST && ++receiving->answers > ANSWERS_MAX)
        return fail(REASON_TOO_LARGE, "%s sent more than %d requests of its own.", link->call.url.authority,
                    ANSWERS_MAX);
    if (incoming->kind == INCOMING_REQUEST && outgoing && monotonic_ms() >= link->vendor->deadline)
        return fail_plainly(REASON_TIMEOUT);
    if (incoming->kind == INCOMING_REQUEST && !text_equal(receiving->revision, MCP_REVISION))
        return send_aside(link, (Sending){"POST", receiving->revision, .body = incoming->answer});
    if (!outgoing || !mcp_incoming_answers(incoming, outgoing->id))
        return ok();
    TRY(make_room(receiving, text->size * (reading.values ? 2 : 1) + reading.values * TREE_BYTES_PER_VALUE));
    link->reply_bytes = (int64_t)buffer_take(text, scratch).size;
    link->last.code = incoming->code;
    receiving->reply = *incoming;
    if (incoming->kind == INCOMING_ERROR)
        receiving->reply.text =
            mcp_words_clean(scratch, &link->call.tool->redact, link->vendor->scrubber, incoming->text);
    arena_adopt(receiving->arena, scratch);
    scratch = NULL;
    return ok();
}

static Result read_whole(Receiving *receiving, HttpStream *stream, size_t most) {
    AUTO_BUFFER Buffer body = buffer_new(most);
    for (Bytes piece = {.size = 1}; piece.size > 0;) {
        TRY(http_read(stream, &piece));
        TRY(make_room(receiving, body.size + piece.size));
        buffer_append(&body, piece);
        TRY(buffer_check(&body, "The MCP server's reply"));
    }
    return take_message(receiving, &body);
}

/* Until the reply has come, or the stream ends. */
static Result read_events(Receiving *receiving, HttpStream *stream, SseReader *events) {
    for (;;) {
        Bytes piece;
        TRY(http_read(stream, &piece));
        if (piece.size == 0)
            return ok();
        receiving->received += piece.size;
        if (receiving->received > receiving->most)
            return fail(REASON_TOO_LARGE, "The reply from %s is past the limit of %zu bytes.",
                        receiving->link->call.url.authority, receiving->most);
        TRY(make_room(receiving, 2 * (sse_size(events) + piece.size)));
        while (sse_take(events, &piece)) {
            TRY(take_message(receiving, &events->data));
            if (receiving->reply.kind)
                return ok();
        }
    }
}

static bool is_event_stream(const HttpReply *head) {
    const char *type = http_header(head->headers, "Content-Type");
    return head->status == 200 && type && strncasecmp(type, EVENT_STREAM, strlen(EVENT_STREAM)) == 0;
}

static Result hung_up(const McpLink *link) {
    return fail(REASON_CONNECTION_RESET, "The MCP server at %s ended its stream before it had answered.",
                link->call.url.authority);
}

static OUT_OF_LINE Result resume(Receiving *receiving, SseReader *events, bool *refused) {
    McpLink *link = receiving->link;
    int64_t pause_ms = events->retry_ms < 0                     ? RESUME_PAUSE_MS
                       : events->retry_ms < RESUME_PAUSE_MIN_MS ? RESUME_PAUSE_MIN_MS
                                                                : events->retry_ms;
    if (pause_ms >= link->vendor->deadline - monotonic_ms())
        return fail_plainly(REASON_TIMEOUT);
    TRY(vendor_pause(link->vendor, pause_ms));
    sse_restart(events);
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    HttpReply head;
    Sending sending = {"GET", receiving->revision, HTTP_HEADERS({"Last-Event-ID", events->last_id})};
    TRY(open_request(link, arena, &sending, &stream));
    TRY(http_await_reply(stream, &head));
    *refused = !is_event_stream(&head);
    return *refused ? ok() : read_events(receiving, stream, events);
}

/* An old server may close a stream whose events have ids, and go on with it when asked. That repeats nothing.
 */
static OUT_OF_LINE Result read_stream(Receiving *receiving, HttpStream *stream) {
    AUTO_SSE SseReader events = sse_new();
    Result result = read_events(receiving, stream, &events);
    if (receiving->reply.kind)
        http_linger(stream, LINGER_MS);
    bool refused = text_equal(receiving->revision, MCP_REVISION);
    for (int fruitless = 0; !receiving->reply.kind;) {
        if (failed(result) && !vendor_failure_is_transient(result))
            return result;
        if (refused || !*events.last_id || !http_header_value_valid(bytes_of(events.last_id)) ||
            fruitless == FRUITLESS_RESUMPTIONS_MAX)
            return hung_up(receiving->link);
        size_t before = receiving->received;
        result = resume(receiving, &events, &refused);
        fruitless = receiving->received > before ? 0 : fruitless + 1;
    }
    return ok();
}

static Result take_session_id(McpLink *link, HttpHeaders headers) {
    const char *id = http_header(headers, "MCP-Session-Id");
    for (size_t i = 0; id && id[i]; i++)
        if (id[i] <= ' ' || id[i] > '~' || i == SESSION_ID_MAX)
            return fail(REASON_INVALID_REPLY, "%s gave a session id that MCP does not allow.",
                        link->call.url.authority);
    link->session_id = id && *id ? text_copy(link->arena, id) : NULL;
    return ok();
}

static OUT_OF_LINE Result judge_refusal(Receiving *receiving, HttpStream *stream) {
    McpLink *link = receiving->link;
    const McpOutgoing *outgoing = receiving->outgoing;
    const char *host = link->call.url.authority;
    int status = link->last.status;
    if (status < 400)
        return fail(REASON_REDIRECT_REFUSED,
                    "%s answered %d, and no redirect from an MCP server is followed; give its final URL.",
                    host, status);
    if (status == 401 || status == 403)
        return fail(REASON_VENDOR_AUTH_FAILED, "%s answered %d%s.", host, status,
                    link->call.tool->auth.type ? ", refusing the credential"
                                               : ", and the server has no auth");
    if (status == 429)
        return fail(REASON_RATE_LIMITED, "%s answered 429; try again later.", host);
    ignore(read_whole(receiving, stream, SMALL_REPLY_MAX));
    if (receiving->reply.kind != INCOMING_ERROR)
        receiving->reply = (McpIncoming){0};
    if (outgoing->purpose == OUTGOING_PROBE && (status < 502 || status > 504))
        return ok();
    /* Many servers say 400 where the protocol says 404, which is too little to send a write again on. */
    bool harmless = outgoing->purpose != OUTGOING_CALL || link->call.effect == TOOL_READ;
    link->last.lost = (status == 404 && link->session_id) ||
                      (status == 400 && harmless && outgoing->revision && !receiving->reply.id);
    if (receiving->reply.kind && outgoing->id && status < 500)
        return ok();
    return fail(REASON_VENDOR_ERROR, "%s answered %s with status %d.%s%s", host, outgoing->method, status,
                receiving->reply.kind ? " " : "",
                receiving->reply.kind ? receiving->reply.text
                : !outgoing->revision && status < 500
                    ? " Check that the URL is a Streamable HTTP endpoint; the older HTTP+SSE is not spoken."
                    : "");
}

static OUT_OF_LINE HttpHeaders routing_headers(const McpLink *link, const McpOutgoing *outgoing) {
    HttpHeaders headers = {0};
    const Tool *tool = link->call.tool;
    if (!text_equal(outgoing->revision, MCP_REVISION))
        return headers;
    PUSH(link->arena, &headers, (HttpHeader){"Mcp-Method", outgoing->method});
    if (outgoing->purpose != OUTGOING_CALL)
        return headers;
    const Json *schema = mcp_headers_flaw(tool->input) ? NULL : tool->input;
    TextPairs own = mcp_call_headers(link->arena, tool->mcp->tool, schema, link->call.input);
    for (size_t i = 0; i < own.count; i++)
        PUSH(link->arena, &headers, (HttpHeader){own.items[i].key, own.items[i].value});
    return headers;
}

static Result post(Receiving *receiving) {
    McpLink *link = receiving->link;
    const McpOutgoing *outgoing = receiving->outgoing;
    bool calling = outgoing->purpose == OUTGOING_CALL;
    Sending sending = {"POST",
                       outgoing->revision,
                       routing_headers(link, outgoing),
                       outgoing->text,
                       .once = calling && link->call.effect != TOOL_READ,
                       .calling = calling};
    AUTO_ARENA Arena *arena = arena_new();
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    TRY(open_request(link, arena, &sending, &stream));
    HttpReply head = {0};
    Result result = http_await_reply(stream, &head);
    link->call_sent |= calling && head.sent;
    link->call_begun |= calling && head.status / 100 == 2;
    link->last =
        (McpAttempt){head.status, .given_up = calling && head.sent && head.status < 300 ? outgoing->id : 0};
    for (size_t i = 0; head.status >= 300 && i < head.headers.count; i++)
        PUSH(link->arena, &link->last.headers,
             (HttpHeader){text_copy(link->arena, head.headers.items[i].name),
                          text_copy(link->arena, head.headers.items[i].value)});
    TRY(result);
    if (head.status >= 300)
        return judge_refusal(receiving, stream);
    if (!outgoing->id)
        return ok();
    if (!outgoing->revision)
        TRY(take_session_id(link, head.headers));
    result = is_event_stream(&head) ? read_stream(receiving, stream)
                                    : read_whole(receiving, stream, receiving->most);
    /* In a request that was accepted, an error that names no request does not say what became of this one. */
    if (calling && receiving->reply.kind && !receiving->reply.id)
        return fail(REASON_VENDOR_ERROR, "%s sent an error that names no request: %s",
                    link->call.url.authority, receiving->reply.text);
    if (receiving->reply.kind)
        link->last.given_up = 0;
    if (failed(result) && result.reason != REASON_INVALID_REPLY)
        return result;
    if (receiving->reply.kind || outgoing->purpose == OUTGOING_PROBE)
        return ok();
    return fail(REASON_INVALID_REPLY, "%s answered %s with what is not its JSON-RPC reply.",
                link->call.url.authority, outgoing->method);
}

Result mcp_http_exchange(void *context, Arena *arena, const McpOutgoing *outgoing, McpIncoming *reply) {
    McpLink *link = context;
    const VendorContext *vendor = link->vendor;
    Receiving receiving = {link, arena, outgoing, outgoing->revision, .most = MCP_LIST_BYTES_MAX};
    link->last = (McpAttempt){0};
    if (outgoing->purpose == OUTGOING_CALL) {
        receiving.most = (size_t)tool_reply_max(link->call.tool, vendor->reply_max);
        if (vendor->admit)
            TRY(vendor->admit(vendor->context));
    }
    if (vendor->claim) {
        receiving.beside = claim_size(vendor->claim) + outgoing->text.size;
        claim_set(vendor->claim, receiving.beside);
    }
    Result result = post(&receiving);
    *reply = receiving.reply;
    return result;
}

Result mcp_http_listen(McpLink *link, const char *revision, void (*opened)(void *), void *context) {
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    HttpReply head;
    TRY(open_request(link, link->arena, &(Sending){"GET", revision, .timeout_ms = FOREVER}, &stream));
    TRY(http_await_reply(stream, &head));
    if (!is_event_stream(&head))
        return fail_plainly(REASON_INVALID_REPLY);
    opened(context);
    AUTO_SSE SseReader events = sse_new();
    Receiving receiving = {link, link->arena, .revision = revision, .most = UNPROMPTED_MAX};
    return read_events(&receiving, stream, &events);
}
