/* JSON-RPC, and the two families of MCP revisions. One endpoint serves both: a request that names its
 * revision in _meta gets the stateless rules, and any other those of the revisions with a handshake. */
#include "lib/base/version.h"
#include "runner/mcp/calls.h"
#include "runner/mcp/catalog.h"

#include <string.h>

#define META_KEY(name) "io.modelcontextprotocol/" name
enum { LIST_TTL_MS = 60000 };

static const char *const session_revisions[] = {MCP_SESSION_REVISION, "2025-06-18", "2025-03-26",
                                                "2024-11-05", NULL};

static Json *response_new(const McpExchange *exchange) {
    Json *response = JSON_OF(exchange->arena, {"jsonrpc", "2.0"});
    json_set(response, "id", exchange->id ? exchange->id : json_new_null(exchange->arena));
    return response;
}

Json *rpc_error(McpExchange *exchange, RpcCode code, const char *message) {
    /* Under the revisions with sessions, 404 would say that the session has ended. */
    if (code == RPC_METHOD_NOT_FOUND)
        exchange->http_status = exchange->stateless ? 404 : 200;
    else
        exchange->http_status = code == RPC_INVALID_PARAMS || code == RPC_INTERNAL_ERROR ? 200 : 400;
    Json *response = response_new(exchange);
    Json *error = json_set_object(response, "error");
    json_set_int(error, "code", code);
    json_set_text(error, "message", message);
    return response;
}

static Json *server_info(Arena *arena) {
    return JSON_OF(arena, {"name", "capgate"}, {"version", CAPGATE_VERSION});
}

static Json *rpc_result(McpExchange *exchange, Json *result) {
    if (exchange->stateless) {
        json_set_text(result, "resultType", "complete");
        const Json *own = json_get(result, "_meta");
        Json *meta = own ? json_clone_top(exchange->arena, own) : json_new_object(exchange->arena);
        json_set(meta, META_KEY("serverInfo"), server_info(exchange->arena));
        json_set(result, "_meta", meta);
    }
    Json *response = response_new(exchange);
    json_set(response, "result", result);
    return response;
}

static Json *cacheable(const McpExchange *exchange, Json *result) {
    if (exchange->stateless) {
        json_set_int(result, "ttlMs", LIST_TTL_MS);
        json_set_text(result, "cacheScope", "private");
    }
    return result;
}

static Json *introduction(const McpExchange *exchange) {
    Json *result = json_new_object(exchange->arena);
    json_set_bool(json_set_object(json_set_object(result, "capabilities"), "tools"), "listChanged", true);
    json_set_text(result, "instructions", catalog_instructions(exchange->server, exchange->arena));
    return result;
}

static Json *initialize(McpExchange *exchange) {
    const char *asked = json_get_text(exchange->params, "protocolVersion");
    if (!asked)
        return rpc_error(exchange, RPC_INVALID_PARAMS, "params.protocolVersion must be a string");
    Json *result = introduction(exchange);
    json_set_text(result, "protocolVersion",
                  texts_contain(texts_of(session_revisions), asked) ? asked : MCP_SESSION_REVISION);
    json_set(result, "serverInfo", server_info(exchange->arena));
    return rpc_result(exchange, result);
}

static Json *supported_versions(Arena *arena) {
    return json_new_texts(arena, TEXTS(MCP_REVISION, MCP_SESSION_REVISION));
}

static Json *discover(McpExchange *exchange) {
    Json *result = introduction(exchange);
    json_set(result, "supportedVersions", supported_versions(exchange->arena));
    return rpc_result(exchange, cacheable(exchange, result));
}

static Json *ping(McpExchange *exchange) {
    return rpc_result(exchange, json_new_object(exchange->arena));
}

static Json *tools_list(McpExchange *exchange) {
    if (json_type(json_get(exchange->params, "cursor")) > JSON_NULL)
        return rpc_error(exchange, RPC_INVALID_PARAMS, "the list has one page, so no cursor is valid");
    reload_settle(exchange->server);
    exchange->deferred = exchange->server->job->handed_over;
    if (exchange->deferred)
        return NULL;
    Json *tools = NULL;
    Result listed = catalog_tools(exchange->server, exchange->arena, &tools);
    if (failed(listed))
        return rpc_error(exchange, RPC_INTERNAL_ERROR, listed.message);
    Json *result = json_new_object(exchange->arena);
    json_set(result, "tools", tools);
    return rpc_result(exchange, cacheable(exchange, result));
}

static Json *tools_call(McpExchange *exchange) {
    const char *name = json_get_text(exchange->params, "name");
    const Json *arguments = json_get(exchange->params, "arguments");
    if (!name)
        return rpc_error(exchange, RPC_INVALID_PARAMS, "params.name must be a string");
    if (json_type(arguments) > JSON_NULL && json_type(arguments) != JSON_OBJECT)
        return rpc_error(exchange, RPC_INVALID_PARAMS, "params.arguments must be an object");
    Json *result = NULL;
    Result called = tool_call(
        exchange, name, json_type(arguments) == JSON_OBJECT ? arguments : json_new_object(exchange->arena),
        &result);
    if (failed(called))
        return rpc_error(exchange, RPC_INVALID_PARAMS, called.message);
    return exchange->cancelled || exchange->deferred ? NULL : rpc_result(exchange, result);
}

/* It is acknowledged and never answered; the transport keeps it open. */
static Json *subscribe(McpExchange *exchange) {
    const Json *asked = json_get(exchange->params, "notifications");
    if (json_type(asked) != JSON_OBJECT)
        return rpc_error(exchange, RPC_INVALID_PARAMS, "params.notifications must be an object");
    if (!exchange->notify)
        return rpc_error(exchange, RPC_INVALID_REQUEST, "a subscription needs Accept: text/event-stream");
    Json *acknowledgement =
        JSON_OF(exchange->arena, {"jsonrpc", "2.0"}, {"method", "notifications/subscriptions/acknowledged"});
    Json *params = json_set_object(acknowledgement, "params");
    Json *honoured = json_set_object(params, "notifications");
    json_set(json_set_object(params, "_meta"), MCP_SUBSCRIPTION_KEY, exchange->id);
    exchange->subscribed = json_truth(json_get(asked, "toolsListChanged"));
    if (exchange->subscribed)
        json_set_bool(honoured, "toolsListChanged", true);
    exchange->notify(exchange, acknowledgement);
    return NULL;
}

static const struct {
    const char *name;
    Json *(*answer)(McpExchange *exchange);
    bool with_sessions;
    bool stateless;
} methods[] = {
    {"tools/call", tools_call, true, true},     {"tools/list", tools_list, true, true},
    {"initialize", initialize, true, false},    {"ping", ping, true, false},
    {"server/discover", discover, false, true}, {"subscriptions/listen", subscribe, false, true},
};

static const char *header(const McpExchange *exchange, const char *name) {
    const char *value = exchange->headers ? http_header(*exchange->headers, name) : NULL;
    return value ? text_from(exchange->arena, bytes_trim(bytes_of(value))) : NULL;
}

static const char *name_header(const McpExchange *exchange) {
    const char *value = header(exchange, "Mcp-Name");
    size_t opening = strlen("=?base64?");
    if (!value || !text_starts_with(value, "=?base64?") || !text_ends_with(value + opening, "?="))
        return value;
    Bytes decoded;
    if (!base64_decode(exchange->arena, (Bytes){value + opening, strlen(value) - opening - 2}, &decoded))
        return NULL;
    return strlen(decoded.data) == decoded.size ? decoded.data : NULL;
}

static const char *mismatched_header(const McpExchange *exchange, const char *version) {
    if (!exchange->headers)
        return NULL;
    if (!text_equal(header(exchange, "MCP-Protocol-Version"), version))
        return "MCP-Protocol-Version";
    if (!text_equal(header(exchange, "Mcp-Method"), exchange->method))
        return "Mcp-Method";
    bool named = text_equal(exchange->method, "tools/call");
    return named && !text_equal(name_header(exchange), json_get_text(exchange->params, "name")) ? "Mcp-Name"
                                                                                                : NULL;
}

static Json *unsupported(McpExchange *exchange, const char *version) {
    Json *response = rpc_error(exchange, RPC_UNSUPPORTED_VERSION, "Unsupported protocol version");
    Json *data = json_set_object(json_get(response, "error"), "data");
    json_set(data, "supported", supported_versions(exchange->arena));
    json_set_text(data, "requested", version);
    return response;
}

/* Settles which rules the request is under. NULL if it keeps them. */
static Json *revision_check(McpExchange *exchange) {
    const Json *meta = json_get(exchange->params, "_meta");
    const Json *named = json_get(meta, META_KEY("protocolVersion"));
    const Json *capabilities = json_get(meta, META_KEY("clientCapabilities"));
    const char *announced = header(exchange, "MCP-Protocol-Version");
    exchange->stateless = named || capabilities || text_equal(announced, MCP_REVISION) ||
                          text_equal(exchange->method, "server/discover");
    if (!exchange->stateless)
        return !announced || texts_contain(texts_of(session_revisions), announced)
                   ? NULL
                   : unsupported(exchange, announced);
    const char *version = json_text(named);
    if (!version || json_type(capabilities) != JSON_OBJECT) {
        Json *response = rpc_error(
            exchange, RPC_INVALID_PARAMS,
            "params._meta needs " META_KEY("protocolVersion") " and " META_KEY("clientCapabilities"));
        exchange->http_status = 400;
        return response;
    }
    const char *wrong = mismatched_header(exchange, version);
    if (wrong)
        return rpc_error(
            exchange, RPC_HEADER_MISMATCH,
            text_format(exchange->arena, "the header %s is missing or differs from the body", wrong));
    return text_equal(version, MCP_REVISION) ? NULL : unsupported(exchange, version);
}

static Bytes exchange_key(const McpExchange *exchange, const Json *id) {
    return bytes_of(
        text_format(exchange->arena, "%s %s", exchange->scope, json_compact(exchange->arena, id).data));
}

static void notification_handle(McpExchange *exchange) {
    const Json *id = json_get(exchange->params, "requestId");
    if (!exchange->scope || !id || !text_equal(exchange->method, "notifications/cancelled"))
        return;
    McpExchange *other = map_get(exchange->server->exchanges, exchange_key(exchange, id));
    if (other) {
        other->cancelled = true;
        signal_wake_all(&other->woken);
    }
}

static Json *dispatch(McpExchange *exchange) {
    for (size_t i = 0; i < COUNT(methods); i++)
        if (text_equal(methods[i].name, exchange->method) &&
            (exchange->stateless ? methods[i].stateless : methods[i].with_sessions))
            return methods[i].answer(exchange);
    return rpc_error(exchange, RPC_METHOD_NOT_FOUND,
                     text_format(exchange->arena, "Method not found: %.100s", exchange->method));
}

static Json *request_answer(McpExchange *exchange) {
    if (exchange->params && json_type(exchange->params) != JSON_OBJECT)
        return rpc_error(exchange,
                         json_type(exchange->params) == JSON_ARRAY ? RPC_INVALID_PARAMS : RPC_INVALID_REQUEST,
                         "params must be an object");
    Json *refusal = revision_check(exchange);
    if (refusal)
        return refusal;
    if (!exchange->scope)
        return dispatch(exchange);
    Bytes key = exchange_key(exchange, exchange->id);
    if (map_get(exchange->server->exchanges, key))
        return rpc_error(exchange, RPC_INVALID_REQUEST, "a request with this id is still being answered");
    map_put(exchange->server->exchanges, key, exchange);
    Json *response = dispatch(exchange);
    map_remove(exchange->server->exchanges, key);
    return response;
}

Json *mcp_answer(McpExchange *exchange, Bytes message) {
    exchange->http_status = 200;
    Json *json = NULL;
    Result parsed = json_parse(exchange->arena, message, &json);
    if (failed(parsed))
        return rpc_error(exchange, RPC_PARSE_ERROR, parsed.message);
    if (json_type(json) != JSON_OBJECT)
        return rpc_error(exchange, RPC_INVALID_REQUEST, "a message is one object; there are no batches");
    const Json *id = json_get(json, "id");
    exchange->id = json_type(id) == JSON_STRING || json_type(id) == JSON_NUMBER ? id : NULL;
    exchange->method = json_get_text(json, "method");
    exchange->params = json_get(json, "params");
    if (!text_equal(json_get_text(json, "jsonrpc"), "2.0"))
        return rpc_error(exchange, RPC_INVALID_REQUEST, "jsonrpc must be \"2.0\"");
    if (!json_get(json, "method") && (json_get(json, "result") || json_get(json, "error")))
        return NULL;
    if (!exchange->method)
        return rpc_error(exchange, RPC_INVALID_REQUEST, "method must be a string");
    if (id && !exchange->id)
        return rpc_error(exchange, RPC_INVALID_REQUEST, "id must be a string or a number");
    if (id)
        return request_answer(exchange);
    notification_handle(exchange);
    return NULL;
}
