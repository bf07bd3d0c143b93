#include "proxy/mcp_remote.h"

#include "lib/base/clock.h"
#include "lib/base/frames.h"
#include "proxy/mcp_http.h"
#include "proxy/mcp_result.h"

#include <string.h>

#define KEPT_LIST_MAX ((size_t)(256 * KIB))
enum {
    IDS_PER_ATTEMPT = MCP_LIST_PAGES_MAX + MCP_CALL_ROUNDS_MAX + 8,
    REOPENINGS_MAX = 2,
    STREAM_PATIENCE_MS = 250,
    CANCEL_CHECK_MS = 100,
    ASIDE_TIMEOUT_MS = 3000,
    INTERNAL_ERROR = -32603,
};

typedef enum { STREAM_NONE, STREAM_OPENING, STREAM_OPEN, STREAM_REFUSED } StreamState;

struct McpSession {
    Arena *arena;
    Loop *loop;
    HttpClient *client;
    /* Copies, for the requests that no call makes. */
    Tool tool;
    Call endpoint;
    Arena *credential;
    VendorSecret secret;
    bool disowned;

    Arena *opened;      /* holds `id`; NULL until the revision is known */
    int64_t generation; /* grows whenever that is forgotten */
    const char *revision;
    const char *id;
    const char *first_token; /* the server may still quote it, after it has been renewed */
    bool announces_changes;
    bool opening;
    Signal changed;
    int64_t last_request;

    Arena *listed; /* NULL if no list is kept */
    McpToolList list;
    int64_t listed_until;
    int64_t listed_changes;
    int64_t changes; /* the notices, and the moments at which one may have been missed */

    StreamState stream;
    HttpCancel *stream_cancel;
    TaskGroup asides;
};

McpSession *mcp_session_new(Loop *loop, HttpClient *client) {
    Arena *arena = arena_new();
    McpSession *session = NEW(arena, McpSession);
    *session = (McpSession){.arena = arena, .loop = loop, .client = client};
    return session;
}

static VendorSecret secret_copy(Arena *arena, const VendorSecret *secret) {
    VendorSecret copy = {0};
    const char *parts[] = {secret->id, secret->value, secret->session_token};
    const char **places[] = {&copy.id, &copy.value, &copy.session_token};
    if (secret->access_token)
        return (VendorSecret){.access_token = wiped_later(arena, text_copy(arena, secret->access_token))};
    for (size_t i = 0; i < COUNT(parts); i++)
        *places[i] = parts[i] ? wiped_later(arena, text_copy(arena, parts[i])) : NULL;
    return copy;
}

/* Requests that outlive the call that caused them. */

typedef struct {
    McpSession *session;
    const char *revision;
    int64_t generation;
    int64_t request; /* to cancel */
    HttpCancel cancel;
    VendorContext vendor;
    McpLink link;
} Aside;

/* It is freed with its link's arena. */
static Aside *aside_new(McpSession *session, const char *revision, const char *session_id) {
    Arena *arena = arena_new();
    Aside *aside = NEW(arena, Aside);
    *aside = (Aside){session, revision, session->generation};
    aside->vendor = (VendorContext){session->loop, session->client, &aside->cancel,
                                    monotonic_ms() + ASIDE_TIMEOUT_MS, .scrubber = scrubber_new(arena)};
    aside->link = (McpLink){arena,
                            session->endpoint,
                            &aside->vendor,
                            secret_copy(arena, &session->secret),
                            text_copy(arena, session_id),
                            &session->changes};
    return aside;
}

static void send_cancellation(void *context) {
    Aside *aside = context;
    AUTO_ARENA Arena *arena = aside->link.arena;
    McpOutgoing notice = mcp_cancellation(arena, &(McpPeer){.revision = aside->revision}, aside->request);
    ignore(mcp_http_exchange(&aside->link, arena, &notice, &(McpIncoming){0}));
}

static void send_end(void *context) {
    Aside *aside = context;
    ignore(mcp_http_end_session(&aside->link, aside->revision));
    arena_free(aside->link.arena);
}

static void on_stream_open(void *context) {
    Aside *aside = context;
    if (aside->generation == aside->session->generation)
        aside->session->stream = STREAM_OPEN;
    signal_wake_all(&aside->session->changed);
}

static void listen_to_server(void *context) {
    Aside *aside = context;
    McpSession *session = aside->session;
    ignore(mcp_http_listen(&aside->link, aside->revision, on_stream_open, aside));
    if (aside->generation == session->generation) {
        session->stream = session->stream == STREAM_OPEN ? STREAM_NONE : STREAM_REFUSED;
        session->stream_cancel = NULL;
        session->changes++;
        signal_wake_all(&session->changed);
    }
    arena_free(aside->link.arena);
}

static void forget(McpSession *session) {
    if (session->stream_cancel)
        http_cancel(session->stream_cancel);
    session->stream_cancel = NULL;
    session->stream = STREAM_NONE;
    session->generation++;
    session->changes++;
    session->id = NULL;
    arena_cleanup(&session->opened);
    arena_cleanup(&session->listed);
}

void mcp_session_disown(McpSession *session) {
    session->disowned = true;
    if (session->stream_cancel)
        http_cancel(session->stream_cancel);
}

void mcp_session_end(McpSession *session) {
    Aside *ending =
        session->id && !session->disowned ? aside_new(session, session->revision, session->id) : NULL;
    forget(session);
    task_group_wait(session->loop, &session->asides);
    if (ending) {
        ending->vendor.deadline = monotonic_ms() + ASIDE_TIMEOUT_MS;
        send_end(ending);
    }
    arena_free(session->credential);
    arena_free(session->arena);
}

/* One call, or one listing. */

typedef struct {
    McpSession *session;
    McpLink link;
    McpPeer peer;
    int64_t generation; /* of the session, when this attempt joined it */
    McpToolList *list;  /* if that is all that is wanted */
    Bytes result;
    bool answered;
    int64_t retries;
    int reopenings;
    bool renewed, moved;
    int64_t retry_after_ms;
} RemoteCall;

/* The description and the schema, which may be large, are left out. */
static OUT_OF_LINE Result remember_endpoint(McpSession *session, const Call *call) {
    if (session->endpoint.tool)
        return ok();
    AUTO_ARENA Arena *scratch = arena_new();
    const Json *whole = call->tool->definition;
    Json *part = json_new_object(scratch), *mcp = json_clone(scratch, json_get(whole, "mcp"));
    json_set_from(part, whole,
                  TEXTS("name", "effect", "auth", "allowPrivateAddress", "vars", "reply", "redact"));
    json_set(part, "input", JSON_OF(scratch, {"type", "object"}));
    json_remove(mcp, "claims");
    json_set(part, "mcp", mcp);
    TRY(tool_decode(session->arena, json_clone(session->arena, part), &session->tool, NULL));
    return call_to_server(session->arena, &session->tool, &session->endpoint);
}

static void remember_credential(RemoteCall *remote) {
    McpSession *session = remote->session;
    if (session->credential && text_equal(session->secret.access_token, remote->link.secret.access_token))
        return;
    arena_free(session->credential);
    session->credential = arena_new();
    session->secret = secret_copy(session->credential, &remote->link.secret);
}

static OUT_OF_LINE Result open_session(RemoteCall *remote) {
    McpSession *session = remote->session;
    McpLink *link = &remote->link;
    link->session_id = NULL;
    remote->peer.revision = NULL;
    session->opening = true;
    Result opened = mcp_peer_open(link->arena, &remote->peer);
    session->opening = false;
    signal_wake_all(&session->changed);
    if (failed(opened) && link->session_id)
        task_group_spawn(session->loop, &session->asides, send_end,
                         aside_new(session, NULL, link->session_id));
    TRY(opened);
    session->opened = arena_new();
    session->revision = remote->peer.revision;
    session->id = mcp_peer_is_stateless(&remote->peer) ? NULL : text_copy(session->opened, link->session_id);
    const char *token = link->secret.access_token;
    session->first_token = token ? wiped_later(session->opened, text_copy(session->opened, token)) : NULL;
    session->announces_changes = remote->peer.announces_changes;
    return ok();
}

static Result join_session(RemoteCall *remote) {
    McpSession *session = remote->session;
    McpLink *link = &remote->link;
    remote->generation = -1;
    remote->peer.last_id = session->last_request;
    session->last_request += IDS_PER_ATTEMPT;
    while (session->opening) {
        TRY(vendor_pause(link->vendor, 0));
        if (monotonic_ms() >= link->vendor->deadline)
            return fail_plainly(REASON_TIMEOUT);
        signal_wait(session->loop, &session->changed, CANCEL_CHECK_MS);
    }
    link->call.url = session->endpoint.url;
    remember_credential(remote);
    if (!session->opened)
        TRY(open_session(remote));
    if (session->first_token && !text_equal(session->first_token, link->secret.access_token))
        scrubber_add(link->vendor->scrubber, bytes_of(session->first_token));
    remote->generation = session->generation;
    remote->peer.revision = session->revision;
    link->session_id = text_copy(link->arena, session->id);
    return ok();
}

/* A server with no sessions cannot tell one client's stream of what another request changed. */
static void start_listening(McpSession *session) {
    if (!session->id || session->disowned || !session->announces_changes || session->stream != STREAM_NONE)
        return;
    Aside *aside = aside_new(session, session->revision, session->id);
    session->stream = STREAM_OPENING;
    session->stream_cancel = &aside->cancel;
    task_group_spawn(session->loop, &session->asides, listen_to_server, aside);
    signal_wait(session->loop, &session->changed, STREAM_PATIENCE_MS);
}

static void keep_list(McpSession *session, const McpToolList *list, int64_t until) {
    Arena *arena = arena_new();
    McpToolList kept = {.tools = {NEW_ARRAY(arena, McpListedTool, list->tools.count), list->tools.count}};
    for (size_t i = 0; i < list->tools.count; i++) {
        const McpListedTool *tool = &list->tools.items[i];
        kept.tools.items[i] = (McpListedTool){text_copy(arena, tool->name), NULL, tool->pin, tool->flaw};
    }
    if (arena_size(arena) > KEPT_LIST_MAX)
        arena_cleanup(&arena);
    arena_free(session->listed);
    session->listed = arena;
    session->list = kept;
    session->listed_until = until;
    session->listed_changes = session->changes;
}

static OUT_OF_LINE Result check_pin(RemoteCall *remote) {
    McpSession *session = remote->session;
    const ToolMcp *mcp = remote->link.call.tool->mcp;
    /* A refusal is never taken from a kept list, which may be older than the import. */
    if (session->listed && session->listed_changes == session->changes &&
        monotonic_ms() < session->listed_until &&
        succeeded(mcp_check_pin(&session->list, mcp->tool, mcp->pinned)))
        return ok();
    start_listening(session);
    bool watched = session->stream == STREAM_OPEN && remote->generation == session->generation;
    int64_t changes = session->changes, began = monotonic_ms();
    MemoryClaim *claim = remote->link.vendor->claim;
    size_t held = claim_size(claim);
    AUTO_ARENA Arena *scratch = arena_new();
    McpToolList list;
    Result result = mcp_peer_list(scratch, &remote->peer, &list);
    claim_set(claim, held);
    TRY(result);
    int64_t life_ms = list.ttl_ms < 0 && watched ? MCP_LIST_TRUST_MAX_MS : list.ttl_ms;
    if (life_ms > 0 && changes == session->changes && remote->generation == session->generation)
        keep_list(session, &list,
                  began + (life_ms < MCP_LIST_TRUST_MAX_MS ? life_ms : MCP_LIST_TRUST_MAX_MS));
    else
        arena_cleanup(&session->listed);
    return mcp_check_pin(&list, mcp->tool, mcp->pinned);
}

static Result attempt(RemoteCall *remote) {
    McpSession *session = remote->session;
    McpLink *link = &remote->link;
    link->last = (McpAttempt){0};
    TRY(join_session(remote));
    if (remote->list)
        return mcp_peer_list(link->arena, &remote->peer, remote->list);
    TRY(check_pin(remote));
    Result result =
        mcp_peer_call(link->arena, &remote->peer, link->call.tool->mcp->tool,
                      json_new_encoded(link->arena, link->call.body), &remote->result, &remote->answered);
    /* For a new server, hanging up has cancelled it. */
    if (link->last.given_up && !mcp_peer_is_stateless(&remote->peer)) {
        Aside *aside = aside_new(session, remote->peer.revision, link->session_id);
        aside->request = link->last.given_up;
        task_group_spawn(session->loop, &session->asides, send_cancellation, aside);
    }
    if (failed(result) && link->call_sent)
        session->changes++;
    return result;
}

/* Web frameworks redirect /mcp to /mcp/, or back. The scheme is kept, since they often get it wrong. */
static OUT_OF_LINE bool follow_slash(RemoteCall *remote) {
    McpLink *link = &remote->link;
    const char *location = http_header(link->last.headers, "Location"), *path = link->call.url.path;
    Url next;
    if (remote->moved || (link->last.status != 307 && link->last.status != 308) || !location ||
        failed(url_resolve(link->arena, &link->call.url, location, &next)) ||
        !text_equal(next.host, link->call.url.host))
        return false;
    const char *given = remote->session->tool.base.path;
    remote->moved =
        !text_equal(next.path, path) && (text_equal(next.path, text_format(link->arena, "%s/", given)) ||
                                         text_equal(given, text_format(link->arena, "%s/", next.path)));
    if (remote->moved && text_equal(remote->session->endpoint.url.path, given))
        remote->session->endpoint.url.path = text_copy(remote->session->arena, next.path);
    return remote->moved;
}

/* Says in *pause_ms when to try again, or leaves it negative. A failure takes the place of the attempt's. */
static OUT_OF_LINE Result plan_next(RemoteCall *remote, Result failure, int64_t *pause_ms) {
    McpLink *link = &remote->link;
    const VendorContext *vendor = link->vendor;
    const Tool *tool = link->call.tool;
    int status = link->last.status;
    if (link->last.lost && remote->generation >= 0) {
        if (remote->generation == remote->session->generation)
            forget(remote->session);
        if (link->call_begun && link->call.effect != TOOL_READ)
            return ok();
        *pause_ms = remote->reopenings++ < REOPENINGS_MAX ? 0 : -1;
        link->call_sent = remote->answered = false;
        return ok();
    }
    bool repeatable = link->call.effect == TOOL_READ || !link->call_sent;
    if (status == 401 && tool_uses_tokens(tool) && !remote->renewed) {
        remote->renewed = true;
        const char *refused = link->secret.access_token;
        /* A write is not sent again, but the next one finds a good token. */
        Result taken = vendor_take_token(link->vendor, &link->secret);
        /* An issuer's outage must not look like a reason to connect again. */
        if (taken.reason == REASON_SECRET_UNAVAILABLE || (failed(taken) && link->secret.terms))
            return taken;
        if (succeeded(taken) && !text_equal(refused, link->secret.access_token)) {
            *pause_ms = repeatable ? 0 : -1;
            return ok();
        }
    }
    if ((status == 401 || status == 403) && vendor->challenged)
        return vendor->challenged(vendor->context, status, link->last.headers);
    int64_t asked = vendor_asked_pause_ms(tool, status, link->last.headers);
    bool busy = vendor_status_is_transient(status) && failure.reason != REASON_CANCELLED;
    remote->retry_after_ms = busy ? asked : 0;
    if (repeatable && follow_slash(remote))
        *pause_ms = 0;
    else if (repeatable && (busy || vendor_failure_is_transient(failure)))
        *pause_ms = vendor_retry_pause_ms(vendor, tool, &remote->retries, busy ? asked : -1);
    return ok();
}

static Result attempt_until_done(RemoteCall *remote, Arena *arena, const Call *call,
                                 const VendorContext *vendor) {
    McpSession *session = remote->session;
    remote->link = (McpLink){arena, *call, vendor, vendor->secret, .changes = &session->changes};
    remote->peer = (McpPeer){mcp_http_exchange, &remote->link, .work = mcp_http_work};
    TRY(remember_endpoint(session, call));
    if (tool_uses_tokens(call->tool))
        TRY(vendor_take_token(remote->link.vendor, &remote->link.secret));
    for (;;) {
        int64_t pause_ms = -1;
        Result result = attempt(remote);
        if (failed(result))
            TRY(plan_next(remote, result, &pause_ms));
        if (pause_ms < 0)
            return result;
        TRY(vendor_pause(vendor, pause_ms));
    }
}

Result mcp_remote_list(Arena *arena, McpSession *session, const Call *call, const VendorContext *vendor,
                       McpToolList *list, const char **challenge) {
    RemoteCall remote = {session, .list = list};
    Result result = attempt_until_done(&remote, arena, call, vendor);
    const McpAttempt *last = &remote.link.last;
    const char *header = http_header(last->headers, "WWW-Authenticate");
    *challenge = last->status != 401 && last->status != 403 ? NULL : header ? header : "";
    return vendor_explain(call, &remote.link.secret, result);
}

typedef struct {
    Arena *arena;
    const Call *call;
    VendorReply *reply;
} KeyReading;

static void read_audit_keys(void *context) {
    KeyReading *reading = context;
    AUTO_ARENA Arena *scratch = arena_new();
    Json *keys = call_audit_keys(scratch, reading->call, mcp_result_data(scratch, reading->reply->content));
    reading->reply->audit_keys = keys ? json_clone(reading->arena, keys) : NULL;
}

static OUT_OF_LINE Result take_result(Arena *arena, const Call *call, const VendorContext *vendor,
                                      Bytes result, VendorReply *reply) {
    TRY(mcp_result_clean(arena, vendor->claim, &call->tool->redact, vendor->scrubber, result,
                         &reply->content));
    reply->form = BODY_JSON;
    if (call->tool->audit_keys.count == 0)
        return ok();
    KeyReading reading = {arena_new(), call, reply};
    arena_adopt(arena, reading.arena);
    claim_work(vendor->claim, reply->content.size, read_audit_keys, &reading);
    return ok();
}

Result mcp_remote_call(Arena *arena, McpSession *session, const Call *call, const VendorContext *vendor,
                       VendorOutcome *outcome) {
    RemoteCall remote = {session};
    const McpLink *link = &remote.link;
    Result result = attempt_until_done(&remote, arena, call, vendor);
    *outcome = (VendorOutcome){.reply = {.status = link->call_sent ? link->last.status : 0},
                               .requests = link->requests,
                               .reply_bytes = link->reply_bytes,
                               .sent = link->call_sent};
    if (result.reason == REASON_RATE_LIMITED && remote.retry_after_ms > 0)
        result = fail(result.reason, "%s answered 429; try again in %lld ms.", call->url.authority,
                      (long long)remote.retry_after_ms);
    /* An internal error is to JSON-RPC what a 5xx is to HTTP. */
    int status = link->last.status;
    bool turned_away = status == 307 || status == 308 || status / 100 == 4;
    bool refused =
        failed(result) &&
        (turned_away ? !link->call_begun
                     : remote.answered && !(call->idempotency_key && link->last.code == INTERNAL_ERROR));
    if (succeeded(result))
        result = take_result(arena, call, vendor, remote.result, &outcome->reply);
    result = vendor_explain(call, &link->secret, result);
    outcome->took_effect = call->effect != TOOL_READ && link->call_sent && !refused;
    return outcome->took_effect && failed(result) ? vendor_outcome_unknown(result) : result;
}
