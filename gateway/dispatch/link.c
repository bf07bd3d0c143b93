/* The gateway's side of a sandbox's link. Nothing that is asked here is trusted: a call becomes an op, and is
 * decided like any other, and a connection is decided by the policy on the run as it is at that moment. */
#include "lib/wire/link.h"
#include "gateway/dispatch/attempt.h"
#include "gateway/dispatch/session_asks.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/batch.h"
#include "gateway/ops/facts.h"
#include "gateway/ops/record.h"
#include "gateway/ops/submit.h"
#include "gateway/ops/transition.h"
#include "lib/store/events.h"
#include "proxy/call.h"
#include "proxy/links.h"
#include "proxy/model_api.h"
#include "proxy/vendor.h"

#include <string.h>

/* A call's body, and the op that holds it, as a value and as text. */
#define COPIES_OF_BODY 4
#define TOOLS_PATH "/tools"
#define PROFILES_PATH "/profiles/"
#define DATA_MAX ((size_t)(256 * KIB))
enum { PING_INTERVAL_MS = 5000 };

/* The op whose sandbox asks. Its publication outlives the attempt. */
typedef struct {
    Request *request;
    const Grant *grant;
    const Publication *publication;
    const char *step_id; /* on a process session's link: see session_asks.h. Otherwise NULL */
} LinkAsker;

/* A call: an HTTP request to the sandbox's base URL, answered as a stream of parcels. */

typedef struct {
    const LinkAsker *asker;
    HttpRequest *http;
    Arena *arena;
    bool head_sent;
    int64_t sent_at;
    ProxiedProfile profile; /* of a call to one */
    ModelApi model;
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
    answering->model = tool && tool->profile ? tool->profile->model : MODEL_API_NONE;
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
    if (json_get(result, "content")) /* an MCP tool's result is its own body */
        body = result;
    LinkReply reply = {reason ? reason_status(reason_from_name(reason))
                              : json_int_or(json_get(result, "status"), 200)};
    PUSH(arena, &reply.headers, (TextPair){"Capgate-Op-Id", json_get_text(line, "id")});
    const char *type = reason                         ? "application/problem+json"
                       : json_get(result, "bodyHash") ? json_get_text(result, "contentType")
                                                      : "application/json";
    PUSH(arena, &reply.headers, (TextPair){"Content-Type", type ? type : "application/octet-stream"});
    if (reason) {
        PUSH(arena, &reply.headers, (TextPair){"Capgate-Reason", reason});
        Json *problem = problem_of(arena, line, (int)reply.status);
        bool final = false;
        if (answering->model)
            reply.status = model_problem_adapt(answering->model, problem, &final);
        if (final)
            PUSH(arena, &reply.headers, (TextPair){"X-Should-Retry", "false"});
        body = problem;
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
    const LinkAsker *asker = answering->asker;
    Bytes listing = publication_listing(asker->request->claim, answering->arena, asker->publication);
    TRY(send_head(answering, &(LinkReply){200, {&(TextPair){"Content-Type", "application/json"}, 1}}));
    return send_data(answering, listing);
}

/* A local MCP server has only the profiles that its definition names, and none of the run's tools. */
static Result check_server_call(Arena *arena, const ServerReach *server, const char *target) {
    if (text_starts_with(target, PROFILES_PATH) &&
        texts_contain(server->profiles, text_before(arena, target + strlen(PROFILES_PATH), "/?")))
        return ok();
    return fail(REASON_TOOL_NOT_ALLOWED, "Server %s may call only the profiles that its definition names.",
                server->name);
}

static Result answer(Answering *answering, const LinkCall *call, Bytes body) {
    const LinkAsker *asker = answering->asker;
    const ServerReach *server = asker->grant->session ? asker->grant->session->server : NULL;
    Result permitted = server ? check_server_call(answering->arena, server, call->target) : ok();
    AttemptKey parent = grant_attempt(asker->grant);
    if (asker->step_id)
        TRY(session_call_parent(asker->request->db, answering->arena, asker->grant, asker->step_id, &parent));
    if (text_equal(call->target, TOOLS_PATH) && text_equal(call->method, "GET"))
        return failed(permitted) ? permitted : list_tools(answering);
    MemoryClaim *claim = asker->request->claim;
    Wrapping wrapping = {answering, call, body};
    claim_work(claim, body.size, wrap, &wrapping);
    TRY(wrapping.result);
    Json *line = NULL;
    ReplySink sink = {begin_vendors_reply, send_data, answering};
    InnerCall inner = {wrapping.op_json, claim, note_waiting, caller_gone, &sink, answering};
    inner.refusal = failed(permitted) ? &permitted : NULL;
    TRY(ops_call_from_sandbox(asker->request->gateway, answering->arena, &parent, &inner, &line));
    if (!answering->head_sent)
        return send_line(answering, line);
    /* An SDK must see a vendor's own error whole; any other failure leaves the reply visibly cut. */
    Reason reason = json_get(line, "reason") ? reason_from_name(json_get_text(line, "reason")) : REASON_OK;
    bool whole = reason == REASON_OK || json_int_or(json_find(line, "/result/status"), 0) >= 400;
    return whole ? ok() : fail_plainly(reason);
}

static Result link_call(const LinkAsker *asker, const LinkCall *call, Bytes body) {
    Answering answering = {asker, asker->request->http, asker->request->arena, .sent_at = monotonic_ms()};
    TRY(reply_stream(asker->request, -1));
    Result answered = answer(&answering, call, body);
    ignore(succeeded(answered) ? send_mark(&answering, LINK_END)
                               : send_parcel(&answering, LINK_FAILED, bytes_of(reason_name(answered.reason)),
                                             bytes_of(answered.message)));
    http_stream_end(answering.http);
    return ok();
}

/* Connections: each destination is decided under the run's lock, and the refusals are filled in. */

typedef struct {
    const LinkAsker *asker;
    const Subject *subject; /* NULL for a session, where it depends on the moment */
    const Policy
        *newest; /* a session outlasts changes of policy, so this one's denials hold too; may be NULL */
    const Destinations *asked;
    Result *verdicts;
} Deciding;

static Result verdict_of(const Decision *decision) {
    if (decision->effect == EFFECT_ALLOW)
        return ok();
    if (decision->effect == EFFECT_DENY)
        return fail(decision->reason == REASON_NETWORK_NOT_ALLOWED ? decision->reason : REASON_POLICY_DENIED,
                    "%s", decision->message);
    return fail(
        REASON_POLICY_DENIED,
        "Rule \"%s\" now wants a person to approve this way out, and a connection cannot wait for one. "
        "Save what is to be sent, and send it from a new op, so that they are asked.",
        decision->requirements.count ? decision->requirements.items[0].rule_id : decision->rule_id);
}

static void record(RunEdit *edit, const OpRecord *op, const Destination *to, const char *rule_id,
                   Result verdict, bool was_open) {
    Json *details = op_details(edit, op);
    json_set_text(details, "host", to->host);
    json_set_int(details, "port", to->port);
    if (was_open)
        json_set_bool(details, "closed", true);
    Event event = op_event(edit, op, succeeded(verdict) ? "network.allowed" : "network.denied");
    event.rule_id = rule_id;
    event.decision = effect_names[succeeded(verdict) ? EFFECT_ALLOW : EFFECT_DENY];
    event.reason = verdict.reason;
    event.details = details;
    events_append(edit->tx, &event);
}

static Result decide_each(RunEdit *edit, const OpRecord *op, const Deciding *deciding, FactsQuery query) {
    FactsQuery under_newest = query;
    FactsLoaded loaded, loaded_for_newest;
    under_newest.policy = deciding->newest;
    TRY(facts_load(edit->tx, &query, &loaded));
    if (deciding->newest)
        TRY(facts_load(edit->tx, &under_newest, &loaded_for_newest));
    for (size_t i = 0; i < deciding->asked->list.count; i++) {
        const Destination *to = &deciding->asked->list.items[i];
        Result *verdict = &deciding->verdicts[i];
        if (to->reason) {
            bool address = reason_from_name(to->reason) == REASON_ADDRESS_NOT_ALLOWED;
            *verdict = fail_plainly(address ? REASON_ADDRESS_NOT_ALLOWED : REASON_NETWORK_NOT_ALLOWED);
            record(edit, op, to, RULE_MANIFEST, *verdict, false);
            continue;
        }
        /* With the labels and the level that the destinations before this one left. */
        query.destination = &(Url){.host = to->host, .port = (int)to->port};
        Facts facts = facts_assemble(edit->arena, &query, &loaded);
        Decision decision = policy_decide(edit->arena, query.policy, &facts);
        if (deciding->newest && decision.effect == EFFECT_ALLOW) {
            facts = facts_assemble(edit->arena, &query, &loaded_for_newest);
            policy_forbids(edit->arena, deciding->newest, &facts, &decision);
        }
        *verdict = verdict_of(&decision);
        run_add_labels(edit, op, decision.add_labels);
        if (succeeded(*verdict) && decision.mark_sensitive) {
            TRY(op_mark_sensitive(edit, op));
            query.sensitive = true;
        }
        if (failed(*verdict) || !deciding->asked->open)
            record(edit, op, to, decision.rule_id, *verdict, deciding->asked->open);
    }
    return ok();
}

static Result decide_all(RunEdit *edit, const Deciding *deciding) {
    const LinkAsker *asker = deciding->asker;
    FactsQuery query = {.subject = deciding->subject,
                        .policy = asker->publication->policy,
                        .run = &edit->run,
                        .moment = FACTS_TO_CONNECT};
    if (asker->step_id) {
        SessionAsker session;
        TRY(session_asker_find(edit, asker->grant, asker->step_id, &session));
        Subject subject = {
            .gateway = asker->request->gateway, .op = session.request, .publication = asker->publication};
        if (asker->grant->session->server) {
            Call *call = NEW(edit->arena, Call);
            TRY(call_prepare(edit->arena, &asker->publication->manifest, asker->publication->tools,
                             session.request, (Bytes){0}, call));
            subject.call = call;
            subject.op = op_on_server(edit->arena, session.request, call->tool->mcp->local);
        }
        query.subject = &subject;
        query.op = &session.newest;
        return decide_each(edit, session.program, deciding, query);
    }
    TRY(edit_require_op(edit, asker->grant->op_id, &query.op));
    if (!op_in_attempt(query.op, asker->grant->attempt))
        return fail_plainly(REASON_LEASE_LAPSED);
    if (query.op->cancel_reason != REASON_OK)
        return fail_plainly(query.op->cancel_reason);
    return decide_each(edit, query.op, deciding, query);
}

static Result link_decide(const LinkAsker *asker, const Op *op, Destinations *destinations) {
    Request *request = asker->request;
    Arena *arena = request->arena;
    const Grant *grant = asker->grant;
    Subject subject;
    Deciding deciding = {.asker = asker,
                         .asked = destinations,
                         .verdicts = NEW_ARRAY(arena, Result, destinations->list.count)};
    if (asker->step_id) {
        const Publication *newest;
        TRY(publication_current(request->gateway, arena, grant->org, asker->publication->manifest.specialist,
                                &newest));
        if (!hash_equal(policy_hash(newest->policy), policy_hash(asker->publication->policy)))
            deciding.newest = newest->policy;
    } else {
        TRY(subject_prepare(request->gateway, arena, grant->org, grant->run_id, asker->publication, op,
                            &subject));
        deciding.subject = &subject;
    }
    EditLoop loop = {request->gateway, arena, {grant->org, grant->run_id, grant->op_id}};
    while (edit_begin(&loop))
        edit_commit(&loop, decide_all(loop.edit, &deciding));
    /* A session may outlive its authority by a moment, and its open connections must not. */
    bool over = loop.result.reason == REASON_REVOKED || loop.result.reason == REASON_RUN_ENDED ||
                loop.result.reason == REASON_SESSION_CLOSED;
    if (!asker->step_id || !over)
        TRY(loop.result);
    for (size_t i = 0; i < destinations->list.count; i++) {
        const Result *verdict = over ? &loop.result : &deciding.verdicts[i];
        destinations->list.items[i].reason = failed(*verdict) ? reason_name(verdict->reason) : NULL;
        destinations->list.items[i].message = failed(*verdict) ? verdict->message : NULL;
    }
    return ok();
}

Result serve_link(Request *request) {
    Arena *arena = request->arena;
    Presented presented;
    TRY(presented_open(request, &presented));
    Parcel ask = presented.parcel;
    const Grant *grant = &presented.grant;
    TRY(grant_of_worker(request->gateway, arena, presented.worker, ask.parts[0], &presented.grant));
    bool lasting = grant_in_process_session(grant);
    const Op *op = NULL;
    if (!lasting)
        TRY(presented_verify(request, &presented));
    if (!lasting && ask.type == LINK_DESTINATIONS) {
        permit_hold(presented.permit, arena);
        op = permit_terms(presented.permit)->op;
    }
    if (grant->network == NETWORK_OFF)
        return fail(REASON_NETWORK_NOT_ALLOWED, "The grant gives its op no link.");
    if (ask.parts[1].size + ask.parts[2].size > LINK_MESSAGE_MAX || ask.parts[3].size > OP_ID_MAX)
        return fail_plainly(REASON_TOO_LARGE);
    /* It is the org's memory, and not the worker's. */
    request->claim = claim_new(request->gateway->budget, arena, grant->org);
    TRY(claim_more(request->claim, COPIES_OF_BODY * ask.parts[2].size));
    TRY(parcel_read_rest(&presented.body, arena, &ask));
    LinkAsker asker = {
        .request = request, .grant = grant, .step_id = lasting ? text_from(arena, ask.parts[3]) : NULL};
    TRY(publication_get(request->gateway, arena, grant->org, grant->manifest_hash, &asker.publication));

    if (ask.type == LINK_CALL) {
        if (grant->session && !lasting)
            return fail(REASON_OP_NOT_ALLOWED, "A %s cannot call the run's tools.",
                        session_kind_names[grant->session->kind]);
        LinkCall call;
        TRY(shape_parse(arena, &link_call_shape, ask.parts[1], &call));
        return link_call(&asker, &call, ask.parts[2]);
    }
    Destinations destinations;
    if (ask.type != LINK_DESTINATIONS)
        return fail(REASON_INVALID_REQUEST, "The body is not an ask.");
    TRY(shape_parse(arena, &destinations_shape, ask.parts[1], &destinations));
    TRY(link_decide(&asker, op, &destinations));
    Parcel verdicts = {LINK_VERDICTS, {shape_write(arena, &destinations_shape, &destinations)}};
    return reply_bytes(request, 200, PARCEL_MEDIA_TYPE, parcel_bytes(arena, &verdicts));
}
