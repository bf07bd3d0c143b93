#include "lib/wire/mcp_peer.h"

#include "lib/base/map.h"
#include "lib/base/version.h"
#include "lib/wire/canonical.h"
#include "lib/wire/json_reader.h"

#define META_KEY(name) "io.modelcontextprotocol/" name
#define SETUP_REPLY_MAX ((size_t)MIB)
#define REQUEST_STATE_MAX ((size_t)MIB)
enum { UNSUPPORTED_REVISION = -32022, RESULT_TYPE_MAX = 32 };

static const char *const session_revisions[] = {MCP_SESSION_REVISION, "2025-06-18", "2025-03-26",
                                                "2024-11-05", NULL};

bool mcp_peer_is_stateless(const McpPeer *peer) {
    return text_equal(peer->revision, MCP_REVISION);
}

static Json *client_info(Arena *arena) {
    return JSON_OF(arena, {"name", "capgate"}, {"version", CAPGATE_VERSION});
}

static McpOutgoing compose(Arena *arena, McpOutgoing outgoing, Json *params) {
    bool stateless = text_equal(outgoing.revision, MCP_REVISION);
    Json *message = JSON_OF(arena, {"jsonrpc", "2.0"}), *meta = json_new_object(arena);
    if (outgoing.id)
        json_set_int(message, "id", outgoing.id);
    json_set_text(message, "method", outgoing.method);
    if (stateless && outgoing.id) {
        json_set_text(meta, META_KEY("protocolVersion"), MCP_REVISION);
        json_set(meta, META_KEY("clientInfo"), client_info(arena));
        json_set_object(meta, META_KEY("clientCapabilities"));
    }
    if (outgoing.purpose == OUTGOING_CALL)
        json_set_int(meta, "progressToken", outgoing.id);
    if (meta->count)
        json_set(params, "_meta", meta);
    if (params->count)
        json_set(message, "params", params);
    outgoing.text = json_compact(arena, message);
    return outgoing;
}

static Result ask(Arena *arena, McpPeer *peer, McpOutgoing outgoing, Json *params, McpIncoming *reply) {
    outgoing.id = ++peer->last_id;
    outgoing = compose(arena, outgoing, params);
    *reply = (McpIncoming){0};
    return peer->exchange(peer->context, arena, &outgoing, reply);
}

static Result refusal(const char *method, const McpIncoming *reply) {
    if (reply->kind == INCOMING_RESULT)
        return ok();
    return fail(REASON_VENDOR_ERROR, "The MCP server answered %s with error %lld: %s", method,
                (long long)reply->code, reply->text ? reply->text : "");
}

/* Whether that member of an object is a list that has the revision. */
static bool offers(Arena *arena, Bytes object, const char *member, const char *revision) {
    Bytes text;
    Json *list;
    if (!mcp_members(object, TEXTS(member), &text) || !text.data || text.size > SETUP_REPLY_MAX ||
        failed(json_parse(arena, text, &list)))
        return false;
    for (size_t i = 0; i < json_count(list); i++)
        if (text_equal(json_text(json_at(list, i)), revision))
            return true;
    return false;
}

static bool asks_for_stateless(Arena *arena, const McpIncoming *reply) {
    return reply->code == UNSUPPORTED_REVISION && offers(arena, reply->data, "supported", MCP_REVISION);
}

static Result shake_hands(Arena *arena, McpPeer *peer) {
    Json *params = JSON_OF(arena, {"protocolVersion", MCP_SESSION_REVISION});
    json_set_object(params, "capabilities");
    json_set(params, "clientInfo", client_info(arena));
    McpIncoming reply;
    peer->revision = NULL;
    TRY(ask(arena, peer, (McpOutgoing){OUTGOING_SETUP, "initialize"}, params, &reply));
    /* A new server that was slow to start has been taken for a silent old one. */
    if (asks_for_stateless(arena, &reply)) {
        peer->revision = MCP_REVISION;
        return ok();
    }
    TRY(refusal("initialize", &reply));
    Json *result;
    if (reply.result.size > SETUP_REPLY_MAX || failed(json_parse(arena, reply.result, &result)))
        return fail(REASON_INVALID_REPLY, "The MCP server's answer to initialize cannot be read.");
    int known = name_index(session_revisions, json_get_text(result, "protocolVersion"));
    if (known < 0)
        return fail(REASON_INVALID_REPLY,
                    "The MCP server speaks none of the revisions that capgate does: " MCP_REVISION ", %s.",
                    texts_join(arena, texts_of(session_revisions), ", "));
    peer->announces_changes = json_truth(json_find(result, "/capabilities/tools/listChanged"));
    McpOutgoing done =
        compose(arena, (McpOutgoing){OUTGOING_SETUP, "notifications/initialized", session_revisions[known]},
                json_new_object(arena));
    TRY(peer->exchange(peer->context, arena, &done, &reply));
    peer->revision = session_revisions[known];
    return ok();
}

Result mcp_peer_open(Arena *arena, McpPeer *peer) {
    if (peer->revision && !mcp_peer_is_stateless(peer))
        return shake_hands(arena, peer);
    McpIncoming reply;
    McpOutgoing probe = {OUTGOING_PROBE, "server/discover", MCP_REVISION};
    TRY(ask(arena, peer, probe, json_new_object(arena), &reply));
    if (asks_for_stateless(arena, &reply))
        TRY(ask(arena, peer, probe, json_new_object(arena), &reply));
    if (!offers(arena, reply.result, "supportedVersions", MCP_REVISION))
        return shake_hands(arena, peer);
    peer->revision = MCP_REVISION;
    return ok();
}

Hash mcp_pin(const Json *listed) {
    AUTO_ARENA Arena *scratch = arena_new();
    Json *pinned = json_new_object(scratch);
    json_set_from(pinned, listed,
                  TEXTS("title", "description", "inputSchema", "outputSchema", "annotations"));
    Hash pin;
    if (failed(canonical_hash(pinned, NUMBERS_AS_DOUBLES, &pin)))
        ignore(canonical_hash(pinned, NUMBERS_AS_WRITTEN, &pin));
    return pin;
}

static const char *flaw_of(const McpPeer *peer, const Json *listed) {
    const Json *input = json_get(listed, "inputSchema");
    if (json_type(input) != JSON_OBJECT)
        return "it has no input schema";
    if (mcp_peer_is_stateless(peer))
        return mcp_headers_flaw(input);
    return text_equal(json_find_text(listed, "/execution/taskSupport"), "required") ? "it runs only as a task"
                                                                                    : NULL;
}

/* Pages need not agree with each other, so one tool may come twice. `places` holds each name's index. */
static Result add_page(Arena *arena, const McpPeer *peer, const Json *tools, Map *places, McpToolList *list) {
    if (json_type(tools) != JSON_ARRAY)
        return fail(REASON_INVALID_REPLY, "The MCP server's answer to tools/list has no list of tools.");
    for (size_t i = 0; i < tools->count; i++) {
        Json *listed = json_at(tools, i);
        const char *name = json_get_text(listed, "name");
        if (!name)
            return fail(REASON_INVALID_REPLY, "The MCP server lists a tool that has no name.");
        McpListedTool tool = {name, listed, mcp_pin(listed), flaw_of(peer, listed)};
        size_t *place = map_get(places, bytes_of(name));
        if (place && !hash_equal(list->tools.items[*place].pin, tool.pin))
            list->tools.items[*place].flaw = "it is listed twice, with different definitions";
        if (place)
            continue;
        if (list->tools.count == MCP_LIST_TOOLS_MAX)
            return fail(REASON_TOO_LARGE, "The MCP server lists more than %d tools.", MCP_LIST_TOOLS_MAX);
        place = NEW(arena, size_t);
        *place = list->tools.count;
        map_put(places, bytes_of(name), place);
        PUSH(arena, &list->tools, tool);
    }
    return ok();
}

typedef struct {
    Arena *arena;
    const McpPeer *peer;
    McpToolList *list;
    Map *places;
    size_t size, values; /* of the pages so far */
    Bytes text;
    Json *page;
    Result result;
} Listing;

static void read_page(void *context) {
    Listing *job = context;
    job->size += job->text.size;
    if (job->size > MCP_LIST_BYTES_MAX || (job->values += json_count_values(job->text)) > MCP_LIST_VALUES_MAX)
        job->result = fail(REASON_TOO_LARGE, "The MCP server's list of tools is past %zu MiB or %d values.",
                           (size_t)(MCP_LIST_BYTES_MAX / MIB), MCP_LIST_VALUES_MAX);
    else if (failed(json_parse(job->arena, job->text, &job->page)))
        job->result = fail(REASON_INVALID_REPLY, "The MCP server's list of tools is not strict JSON.");
    else
        job->result = add_page(job->arena, job->peer, json_get(job->page, "tools"), job->places, job->list);
}

Result mcp_peer_list(Arena *arena, McpPeer *peer, McpToolList *list) {
    *list = (McpToolList){.ttl_ms = INT64_MAX};
    Listing job = {arena, peer, list, map_new_in(arena)};
    const Json *cursor = NULL;
    for (int pages = 0; pages < MCP_LIST_PAGES_MAX; pages++) {
        Json *params = json_new_object(arena);
        json_set(params, "cursor", cursor);
        McpIncoming reply;
        TRY(ask(arena, peer, (McpOutgoing){OUTGOING_SETUP, "tools/list", peer->revision}, params, &reply));
        TRY(refusal("tools/list", &reply));
        job.text = reply.result;
        if (peer->work)
            peer->work(peer->context, job.text.size, read_page, &job);
        else
            read_page(&job);
        TRY(job.result);
        const Json *page = job.page;
        int64_t ttl_ms = json_int_or(json_get(page, "ttlMs"), -1);
        if (ttl_ms < list->ttl_ms)
            list->ttl_ms = ttl_ms < 0 ? -1 : ttl_ms;
        const Json *next = json_get(page, "nextCursor");
        if (json_type(next) != JSON_STRING)
            return ok();
        if (cursor && json_same(next, cursor))
            return fail(REASON_INVALID_REPLY, "The MCP server's list of tools repeats a page without end.");
        cursor = next;
    }
    return fail(REASON_TOO_LARGE, "The MCP server's list of tools has more than %d pages.",
                MCP_LIST_PAGES_MAX);
}

Result mcp_check_pin(const McpToolList *list, const char *name, Hash pinned) {
    const char *cause = "the server no longer lists it";
    for (size_t i = 0; i < list->tools.count; i++) {
        const McpListedTool *tool = &list->tools.items[i];
        if (text_equal(tool->name, name))
            cause = hash_equal(tool->pin, pinned) ? tool->flaw
                                                  : "its description, schemas or annotations have changed";
    }
    if (!cause)
        return ok();
    return fail(
        REASON_TOOL_CHANGED,
        "The MCP tool %s is not as it was imported: %s. Nothing was sent. An operator must run `capgate "
        "tool import` again, review the change and apply it.",
        name, cause);
}

/* With no capabilities declared, all that a server may ask for is its own state back. */
static Result take_state(Arena *arena, Bytes requests, Bytes state, Json *params) {
    if (requests.data && (!mcp_members(requests, (Texts){0}, NULL) || json_count_encoded(requests) > 0))
        return fail(REASON_VENDOR_ERROR, "The MCP server asks for a person's input, a model or a list of "
                                         "folders, and capgate offers a server none of those.");
    if (!bytes_starts_with(state, "\"") || state.size > REQUEST_STATE_MAX)
        return fail(REASON_INVALID_REPLY, "The MCP server asks for the call again without a usable state.");
    json_set_bytes(params, "requestState", mcp_string(arena, state, SIZE_MAX));
    return ok();
}

Result mcp_peer_call(Arena *arena, McpPeer *peer, const char *name, const Json *arguments, Bytes *result,
                     bool *answered) {
    Json *params = JSON_OF(arena, {"name", name});
    json_set(params, "arguments", arguments);
    for (int round = 0; round < MCP_CALL_ROUNDS_MAX; round++) {
        McpIncoming reply;
        *answered = false;
        TRY(ask(arena, peer, (McpOutgoing){OUTGOING_CALL, "tools/call", peer->revision}, params, &reply));
        Bytes type = mcp_string(arena, reply.result_type, RESULT_TYPE_MAX);
        if (type.data && !bytes_is(type, "complete") && !bytes_is(type, "input_required"))
            return fail(REASON_INVALID_REPLY, "The MCP server's result is of a type that was not asked for.");
        *answered = true;
        TRY(refusal("tools/call", &reply));
        if (!bytes_is(type, "input_required")) {
            *result = reply.result;
            return ok();
        }
        TRY(take_state(arena, reply.input_requests, reply.request_state, params));
    }
    /* It has been working on the call all this while, and may finish it. */
    *answered = false;
    return fail(REASON_VENDOR_ERROR, "The MCP server asked for the call again %d times without finishing it.",
                MCP_CALL_ROUNDS_MAX);
}

McpOutgoing mcp_cancellation(Arena *arena, const McpPeer *peer, int64_t id) {
    Json *params = json_new_object(arena);
    json_set_int(params, "requestId", id);
    return compose(arena, (McpOutgoing){OUTGOING_SETUP, "notifications/cancelled", peer->revision}, params);
}
