/* A sandbox's HTTP request to its base URL, as a tool_call or http_request op, and that op's end as a reply.
 */
#include "gateway/dispatch/link.h"

#include "gateway/ops/inner.h"
#include "proxy/call.h"
#include "proxy/links.h"
#include "proxy/sink.h"

#include <string.h>

#define TOOLS_PATH "/tools"
#define PROFILES_PATH "/profiles/"
#define DATA_MAX ((size_t)(256 * KIB))
enum { PING_INTERVAL_MS = 5000 };

typedef struct {
    const LinkAsker *asker;
    HttpRequest *http;
    Arena *arena;
    bool head_sent;
    int64_t sent_at;
    ProxiedProfile profile; /* of a call to one */
} Answering;

static Result send_parcel(Answering *answering, LinkMessage type, Bytes first, Bytes second) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    parcel_write(&out, &(Parcel){type, {first, second}});
    answering->sent_at = monotonic_ms();
    return http_stream_write(answering->http, buffer_bytes(&out));
}

static Result send_mark(Answering *answering, LinkMessage type) {
    return send_parcel(answering, type, (Bytes){0}, (Bytes){0});
}

static Result send_head(Answering *answering, const LinkReply *reply) {
    answering->head_sent = true;
    return send_parcel(answering, LINK_HEAD, shape_write(answering->arena, &link_reply_shape, reply),
                       (Bytes){0});
}

static Result send_data(void *context, Bytes data) {
    for (size_t at = 0; at < data.size; at += DATA_MAX)
        TRY(send_parcel(context, LINK_DATA, bytes_slice(data, at, DATA_MAX), (Bytes){0}));
    return ok();
}

static Result begin_vendors_reply(void *context, int status, HttpHeaders headers) {
    Answering *answering = context;
    Json *joined = json_new_object(answering->arena);
    for (size_t i = 0; i < headers.count; i++) {
        HttpHeader header = headers.items[i];
        if (answering->profile.tool)
            header.value =
                links_through_proxy(answering->arena, &answering->profile, header.name, header.value);
        const char *earlier = json_get_text(joined, header.name);
        json_set_text(joined, header.name,
                      earlier ? text_format(answering->arena, "%s, %s", earlier, header.value)
                              : header.value);
    }
    LinkReply reply = {.status = status};
    for (size_t i = 0; i < joined->count; i++)
        PUSH(answering->arena, &reply.headers,
             (TextPair){joined->items[i].key.data, json_text(joined->items[i].value)});
    return send_head(answering, &reply);
}

static void note_waiting(void *context, bool for_a_person) {
    ignore(send_mark(context, for_a_person ? LINK_WAITING : LINK_WORKING));
}

static bool caller_gone(void *context) {
    Answering *answering = context;
    if (monotonic_ms() - answering->sent_at >= PING_INTERVAL_MS)
        ignore(send_mark(answering, LINK_PING));
    return http_client_gone(answering->http);
}

/* From a request to an op. */

static Json *new_op(Arena *arena, OpKind kind, Json **args) {
    Json *op = json_new_object(arena);
    json_set_text(op, "op", op_names[kind]);
    *args = json_set_object(op, "args");
    return op;
}

static Result tool_op(Arena *arena, const LinkCall *call, const char *name, Bytes body, Json **op) {
    if (!text_equal(call->method, "POST"))
        return fail(REASON_METHOD_NOT_ALLOWED, "POST the tool's input, as JSON.");
    Json *args = NULL, *input = NULL;
    if (body.size)
        TRY(in_context(json_parse_shallow(arena, body, 0, &input), "The tool's input"));
    *op = new_op(arena, OP_TOOL_CALL, &args);
    json_set_text(args, "tool", name);
    json_set(args, "input", input);
    return ok();
}

/* The program's Host header says by which address it knows its link. */
static void note_profile(Answering *answering, const LinkCall *call, const Tool *tool, const char *path) {
    Arena *arena = answering->arena;
    Call *asked = NEW(arena, Call);
    if (!tool || failed(call_from_profile(arena, tool, &(Op){.method = call->method, .path = path}, asked)))
        return;
    const char *origin = "";
    for (size_t i = 0; i < call->headers.count; i++)
        if (text_equal(call->headers.items[i].key, "host"))
            origin = text_format(arena, "http://%s", call->headers.items[i].value);
    answering->profile =
        (ProxiedProfile){tool, &asked->url, text_format(arena, "%s" PROFILES_PATH "%s", origin, tool->name)};
}

/* An SDK sends a placeholder key and headers of its own. Those that a caller may not set are left out. */
static Json *profile_op(Answering *answering, const LinkCall *call, const char *rest, Bytes body) {
    Arena *arena = answering->arena;
    const char *name = text_before(arena, rest, "/?"), *path = rest + strlen(name);
    const Tool *tool = tools_find(answering->asker->publication->tools, name);
    Json *args = NULL, *op = new_op(arena, OP_HTTP_REQUEST, &args);
    json_set_text(args, "profile", name);
    json_set_text(args, "method", call->method);
    path = *path == '/' ? path : text_format(arena, "/%s", path);
    json_set_text(args, "path", path);
    note_profile(answering, call, tool, path);
    Json *headers = json_set_object(args, "headers");
    for (size_t i = 0; tool && i < call->headers.count; i++)
        if (call_header_allowed(tool, call->headers.items[i].key))
            json_set_text(headers, call->headers.items[i].key, call->headers.items[i].value);
    if (!utf8_valid(body))
        json_set_text(args, "bodyBase64", base64_encode(arena, body));
    else if (body.size)
        json_set_bytes(args, "body", body);
    return op;
}

static Result op_for(Answering *answering, const LinkCall *call, Bytes body, Json **op) {
    if (text_starts_with(call->target, TOOLS_PATH "/"))
        return tool_op(answering->arena, call, call->target + sizeof TOOLS_PATH, body, op);
    if (!text_starts_with(call->target, PROFILES_PATH))
        return fail(REASON_NOT_FOUND,
                    "Here are GET " TOOLS_PATH ", POST " TOOLS_PATH "/NAME and " PROFILES_PATH "NAME/PATH.");
    *op = profile_op(answering, call, call->target + strlen(PROFILES_PATH), body);
    return ok();
}

typedef struct {
    Answering *answering;
    const LinkCall *call;
    Bytes body;
    Bytes op_json;
    Result result;
} Wrapping;

static void wrap(void *context) {
    Wrapping *wrapping = context;
    Json *op = NULL;
    wrapping->result = op_for(wrapping->answering, wrapping->call, wrapping->body, &op);
    if (succeeded(wrapping->result))
        wrapping->op_json = json_compact(wrapping->answering->arena, op);
}

/* From a result line to a reply. */

static Result send_artifact(Answering *answering, const char *id) {
    Db *db = answering->asker->request->db;
    const char *org = answering->asker->grant->org;
    Artifact artifact;
    BlobReader *reader = NULL;
    TRY(artifact_find(db, answering->arena, org, id, &artifact));
    TRY(blob_open(db, answering->arena, org, artifact.blob.hash, &reader));
    MemoryClaim *claim = answering->asker->request->claim;
    claim_set(claim, claim_size(claim) + blob_stream_memory(db, blob_size(reader)));
    for (Bytes piece = BYTES("."); piece.size;) {
        TRY(blob_read(reader, &piece));
        TRY(send_data(answering, piece));
    }
    return ok();
}

static Json *problem_of(Arena *arena, const Json *line, int status) {
    Json *problem = json_new_object(arena);
    json_set_int(problem, "status", status);
    json_set(problem, "reason", json_get(line, "reason"));
    json_set(problem, "detail", json_get(line, "message"));
    json_set(problem, "opId", json_get(line, "id"));
    json_set(problem, "result", json_get(line, "result"));
    return problem;
}

static Result send_line(Answering *answering, const Json *line) {
    Arena *arena = answering->arena;
    const char *reason = json_get_text(line, "reason");
    const Json *result = json_get(line, "result"), *body = json_get(result, "body");
    LinkReply reply = {reason ? reason_status(reason_from_name(reason))
                              : json_int_or(json_get(result, "status"), 200)};
    PUSH(arena, &reply.headers, (TextPair){"Capgate-Op-Id", json_get_text(line, "id")});
    PUSH(arena, &reply.headers,
         (TextPair){"Content-Type", reason ? "application/problem+json" : "application/json"});
    if (reason) {
        PUSH(arena, &reply.headers, (TextPair){"Capgate-Reason", reason});
        body = problem_of(arena, line, (int)reply.status);
    }
    if (text_equal(json_get_text(line, "status"), op_status_names[STATUS_DENIED])) {
        reply.denied = reason;
        reply.message = json_get_text(line, "message");
    }
    TRY(send_head(answering, &reply));
    const char *whole = reason ? NULL : json_get_text(result, "bodyRef");
    if (whole)
        return send_artifact(answering, whole);
    return body ? send_data(answering, json_compact(arena, body)) : ok();
}

static Result list_tools(Answering *answering) {
    const Publication *publication = answering->asker->publication;
    Json *listing = json_new_object(answering->arena);
    json_set(listing, "tools",
             tools_listing(answering->arena, publication->tools, publication->manifest.allowed_tools));
    TRY(send_head(answering, &(LinkReply){200, {&(TextPair){"Content-Type", "application/json"}, 1}}));
    return send_data(answering, json_compact(answering->arena, listing));
}

static Result answer(Answering *answering, const LinkCall *call, Bytes body) {
    if (text_equal(call->target, TOOLS_PATH) && text_equal(call->method, "GET"))
        return list_tools(answering);
    MemoryClaim *claim = answering->asker->request->claim;
    Wrapping wrapping = {answering, call, body};
    claim_work(claim, body.size, wrap, &wrapping);
    TRY(wrapping.result);
    Json *line = NULL;
    ReplySink sink = {begin_vendors_reply, send_data, answering};
    InnerCall inner = {wrapping.op_json, claim, note_waiting, caller_gone, &sink, answering};
    AttemptKey parent = grant_attempt(answering->asker->grant);
    TRY(ops_call_from_sandbox(answering->asker->request->gateway, answering->arena, &parent, &inner, &line));
    if (!answering->head_sent)
        return send_line(answering, line);
    /* An SDK must see a vendor's own error whole; any other failure leaves the reply visibly cut. */
    Reason reason = json_get(line, "reason") ? reason_from_name(json_get_text(line, "reason")) : REASON_OK;
    bool whole = reason == REASON_OK || json_int_or(json_find(line, "/result/status"), 0) >= 400;
    return whole ? ok() : fail_plainly(reason);
}

Result link_call(const LinkAsker *asker, const LinkCall *call, Bytes body) {
    Answering answering = {asker, asker->request->http, asker->request->arena, .sent_at = monotonic_ms()};
    http_stream_begin(answering.http, 200, PARCEL_MEDIA_TYPE, -1);
    Result answered = answer(&answering, call, body);
    ignore(succeeded(answered) ? send_mark(&answering, LINK_END)
                               : send_parcel(&answering, LINK_FAILED, bytes_of(reason_name(answered.reason)),
                                             bytes_of(answered.message)));
    http_stream_end(answering.http);
    return ok();
}
