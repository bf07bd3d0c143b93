#include "proxy/discovery.h"

#include "lib/base/clock.h"

#include <string.h>

#define FETCH_TIMEOUT_MS (10 * SECOND_MS)
#define DOCUMENT_MAX (256 * KIB)
#define TEXT_MAX 2048

typedef enum { METHOD_BASIC, METHOD_POST, METHOD_NONE } ClientMethod;
static const char *const method_names[] = {"client_secret_basic", "client_secret_post", "none", NULL};

static Result check_url(Arena *arena, const Discovery *discovery, const char *what, const char *text,
                        Url *url) {
    if (!text)
        return fail(REASON_INVALID_REPLY, "%s names no %s.", discovery->server.authority, what);
    if (strlen(text) > TEXT_MAX || failed(url_parse(arena, text, url)))
        return fail(REASON_INVALID_REPLY, "The %s, %s, is not a URL that can be used.", what,
                    oauth_quote(arena, text));
    bool private = discovery->terms.allow_private_address;
    if (!url->secure && (discovery->server.secure || !private))
        return fail(REASON_INVALID_REPLY, "The %s, %s, is not https.", what, url->origin);
    /* The client judges what it dials, but a person's browser would go anywhere. */
    Address address;
    bool local = text_equal(url->host, "localhost") || text_ends_with(url->host, ".localhost");
    if (address_parse(local ? "127.0.0.1" : url->host, &address))
        return in_context(address_check(address, oauth_reach(private, url->secure)), "The %s", what);
    return ok();
}

static HttpCall call_to(Arena *arena, const Discovery *discovery, const Url *url, const char *accept) {
    HttpCall call = {.url = url_text(arena, url),
                     .timeout_ms = FETCH_TIMEOUT_MS,
                     .reply_max = DOCUMENT_MAX,
                     .decompress = true,
                     .reach = oauth_reach(discovery->terms.allow_private_address, url->secure)};
    PUSH(arena, &call.headers, (HttpHeader){"Accept", accept});
    PUSH(arena, &call.headers, (HttpHeader){"User-Agent", OAUTH_USER_AGENT});
    return call;
}

Result discovery_probe(HttpClient *client, Arena *arena, const Discovery *discovery,
                       BearerChallenge *challenge) {
    HttpCall call = call_to(arena, discovery, &discovery->server, "application/json, text/event-stream");
    call.content_type = "application/json";
    call.body = BYTES("{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"tools/list\",\"params\":{\"_meta\":{"
                      "\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","
                      "\"io.modelcontextprotocol/clientCapabilities\":{}}}}");
    PUSH(arena, &call.headers, (HttpHeader){"MCP-Protocol-Version", "2026-07-28"});
    PUSH(arena, &call.headers, (HttpHeader){"Mcp-Method", "tools/list"});
    AUTO_HTTP_STREAM HttpStream *stream = NULL;
    HttpReply head = {0};
    TRY(http_open(client, arena, &call, &stream));
    TRY(http_await_reply(stream, &head));
    *challenge = challenge_read(arena, head.headers);
    return ok();
}

/* The first of these URLs that has a JSON object. A server's own failure is not taken for absence. */
static Result fetch_first(HttpClient *client, Arena *arena, const Discovery *discovery, const char *what,
                          Texts urls, Json **document) {
    Url url = {0};
    for (size_t i = 0; i < urls.count; i++) {
        TRY(check_url(arena, discovery, what, urls.items[i], &url));
        HttpCall call = call_to(arena, discovery, &url, "application/json");
        HttpReply reply;
        TRY(in_context(http_send(client, arena, &call, &reply), "The %s", what));
        if (reply.status == 429 || reply.status >= 500)
            return fail(REASON_VENDOR_ERROR, "%s answered %d when asked for its %s; try again later.",
                        url.authority, reply.status, what);
        if (reply.status == 200 && succeeded(json_parse(arena, reply.body, document)) &&
            json_type(*document) == JSON_OBJECT)
            return ok();
    }
    return fail(REASON_INVALID_REPLY,
                "%s publishes no %s. Give authorizeUrl, tokenUrl and clientId in the definition's auth.",
                url.authority, what);
}

static const char *without_last_slash(Arena *arena, const char *path) {
    return text_from(arena, (Bytes){path, strlen(path) - text_ends_with(path, "/")});
}

static bool lists(const Json *array, const char *text) {
    for (size_t i = 0; json_type(array) == JSON_ARRAY && i < json_count(array); i++)
        if (text_equal(json_text(json_at(array, i)), text))
            return true;
    return false;
}

Result discovery_read_resource(Arena *arena, const Json *document, Discovery *discovery) {
    ConsentTerms *terms = &discovery->terms;
    Url resource, issuer;
    terms->server = url_text(arena, &discovery->server);
    terms->resource = json_get_text(document, "resource");
    /* Otherwise a server could ask for a token that is good at another. */
    if (!terms->resource || strlen(terms->resource) > TEXT_MAX ||
        failed(url_parse(arena, terms->resource, &resource)) ||
        !text_equal(resource.origin, discovery->server.origin) ||
        !text_starts_with(text_format(arena, "%s/", discovery->server.path),
                          text_format(arena, "%s/", without_last_slash(arena, resource.path))))
        return fail(REASON_INVALID_REPLY, "The resource metadata of %s is about another resource, \"%s\".",
                    discovery->server.authority, oauth_quote(arena, terms->resource));
    terms->issuer = json_find_text(document, "/authorization_servers/0");
    TRY(check_url(arena, discovery, "issuer", terms->issuer, &issuer));
    if (issuer.query)
        return fail(REASON_INVALID_REPLY, "The issuer at %s has a query in its name.", issuer.authority);
    const Json *supported = json_get(document, "scopes_supported");
    Texts scopes = {0};
    for (size_t i = 0; i < json_count(supported); i++)
        if (json_text(json_at(supported, i)))
            PUSH(arena, &scopes, json_text(json_at(supported, i)));
    const char *scope = terms->scope ? terms->scope : texts_join(arena, scopes, " ");
    if (!scopes_valid(scope))
        return fail(REASON_INVALID_REPLY, "%s asks for scopes that are too long, or not plain text.",
                    discovery->server.authority);
    terms->scope = scopes_join(arena, NULL, scope);
    return ok();
}

static Result read_endpoint(Arena *arena, const Discovery *discovery, const Json *document, const char *name,
                            const char **text) {
    Url url;
    TRY(check_url(arena, discovery, name, json_get_text(document, name), &url));
    *text = url_text(arena, &url);
    return ok();
}

Result discovery_read_issuer(Arena *arena, const Json *document, Discovery *discovery) {
    ConsentTerms *terms = &discovery->terms;
    const char *issuer = oauth_quote(arena, terms->issuer), *named = json_get_text(document, "issuer");
    if (!text_equal(named, terms->issuer))
        return fail(REASON_INVALID_REPLY, "The issuer %s calls itself \"%s\".", issuer,
                    oauth_quote(arena, named));
    if (!lists(json_get(document, "code_challenge_methods_supported"), "S256"))
        return fail(REASON_INVALID_REPLY, "The issuer %s does not offer PKCE with S256.", issuer);
    TRY(read_endpoint(arena, discovery, document, "authorization_endpoint", &terms->authorize_url));
    TRY(read_endpoint(arena, discovery, document, "token_endpoint", &terms->token_url));
    if (json_get_text(document, "revocation_endpoint"))
        TRY(read_endpoint(arena, discovery, document, "revocation_endpoint", &terms->revoke_url));
    if (json_get_text(document, "registration_endpoint"))
        TRY(read_endpoint(arena, discovery, document, "registration_endpoint", &discovery->registration_url));
    terms->names_issuer = json_truth(json_get(document, "authorization_response_iss_parameter_supported"));
    discovery->takes_client_document =
        json_truth(json_get(document, "client_id_metadata_document_supported"));
    discovery->offers_refresh = lists(json_get(document, "scopes_supported"), "offline_access");
    const Json *methods = json_get(document, "token_endpoint_auth_methods_supported");
    discovery->client_methods = json_count(methods) ? 0 : 1U << METHOD_BASIC;
    for (unsigned method = 0; method_names[method]; method++)
        if (lists(methods, method_names[method]))
            discovery->client_methods |= 1U << method;
    return ok();
}

Result discovery_run(HttpClient *client, Arena *arena, BearerChallenge challenge, Discovery *discovery) {
    const char *origin = discovery->server.origin, *path = without_last_slash(arena, discovery->server.path);
    Texts urls = {0};
    if (challenge.resource_metadata)
        PUSH(arena, &urls, challenge.resource_metadata);
    if (!challenge.resource_metadata && *path)
        PUSH(arena, &urls, text_format(arena, "%s/.well-known/oauth-protected-resource%s", origin, path));
    if (!challenge.resource_metadata)
        PUSH(arena, &urls, text_format(arena, "%s/.well-known/oauth-protected-resource", origin));
    Json *document = NULL;
    TRY(fetch_first(client, arena, discovery, "resource metadata", urls, &document));
    discovery->terms.scope = challenge.scope;
    TRY(discovery_read_resource(arena, document, discovery));

    Url issuer;
    TRY(url_parse(arena, discovery->terms.issuer, &issuer));
    path = without_last_slash(arena, issuer.path);
    urls = (Texts){0};
    PUSH(arena, &urls,
         text_format(arena, "%s/.well-known/oauth-authorization-server%s", issuer.origin, path));
    PUSH(arena, &urls, text_format(arena, "%s/.well-known/openid-configuration%s", issuer.origin, path));
    if (*path)
        PUSH(arena, &urls, text_format(arena, "%s%s/.well-known/openid-configuration", issuer.origin, path));
    TRY(fetch_first(client, arena, discovery, "authorization server metadata", urls, &document));
    return discovery_read_issuer(arena, document, discovery);
}

static bool takes(const Discovery *discovery, ClientMethod method) {
    return discovery->client_methods & (1U << method);
}

OauthClient discovery_known_client(const Discovery *discovery, const char *id, const char *secret) {
    bool in_body = !takes(discovery, METHOD_BASIC) && takes(discovery, METHOD_POST);
    return (OauthClient){id, secret, in_body ? CLIENT_AUTH_BODY : CLIENT_AUTH_BASIC};
}

/* Only a command's redirect is plain HTTP. A gateway is a web application, even on localhost. */
static bool is_native(const char *redirect_uri) {
    return text_starts_with(redirect_uri, "http:");
}

Json *client_metadata(Arena *arena, const char *redirect_uri) {
    Json *metadata = JSON_OF(arena, {"client_name", "capgate"},
                             {"application_type", is_native(redirect_uri) ? "native" : "web"},
                             {"token_endpoint_auth_method", method_names[METHOD_NONE]});
    json_set(metadata, "redirect_uris", json_new_texts(arena, TEXTS(redirect_uri)));
    json_set(metadata, "response_types", json_new_texts(arena, TEXTS("code")));
    json_set(metadata, "grant_types", json_new_texts(arena, TEXTS("authorization_code", "refresh_token")));
    return metadata;
}

Result discovery_read_registration(const Json *document, const char *asked_method, OauthClient *registered) {
    const char *id = json_get_text(document, "client_id"), *secret = json_get_text(document, "client_secret"),
               *given = json_get_text(document, "token_endpoint_auth_method");
    int method = name_index(method_names, given ? given : asked_method);
    if (!id || !*id || strlen(id) > TEXT_MAX || bytes_of(secret).size > TEXT_MAX)
        return fail(REASON_INVALID_REPLY, "The registration endpoint's reply has no usable client.");
    if (method < 0)
        return fail(REASON_INVALID_REPLY,
                    "The client was registered with a token_endpoint_auth_method other than "
                    "client_secret_basic, client_secret_post or none.");
    int64_t ends = json_int_or(json_get(document, "client_secret_expires_at"), 0);
    *registered =
        (OauthClient){.id = id,
                      .secret = method != METHOD_NONE && secret && *secret ? secret : NULL,
                      .auth = method == METHOD_POST ? CLIENT_AUTH_BODY : CLIENT_AUTH_BASIC,
                      .expires_at = ends > 0 && ends < INT32_MAX * INT64_C(2) ? ends * SECOND_MS : 0};
    return ok();
}

Result discovery_register(HttpClient *client, Arena *arena, const Discovery *discovery,
                          OauthClient *registered) {
    const char *redirect_uri = discovery->terms.redirect_uri;
    if (!discovery->registration_url)
        return fail(REASON_INVALID_REQUEST,
                    "The issuer %s registers no client by itself. Register one there with the redirect URL "
                    "%s, and give "
                    "its id as auth.clientId%s.",
                    oauth_quote(arena, discovery->terms.issuer), redirect_uri,
                    discovery->takes_client_document ? ", or give the gateway --client-metadata-url" : "");
    ClientMethod method = is_native(redirect_uri) && takes(discovery, METHOD_NONE) ? METHOD_NONE
                          : takes(discovery, METHOD_BASIC)                         ? METHOD_BASIC
                          : takes(discovery, METHOD_POST)                          ? METHOD_POST
                                                                                   : METHOD_NONE;
    Json *metadata = client_metadata(arena, redirect_uri), *document = NULL;
    json_set_text(metadata, "token_endpoint_auth_method", method_names[method]);
    Url url;
    TRY(url_parse(arena, discovery->registration_url, &url));
    HttpCall call = call_to(arena, discovery, &url, "application/json");
    call.content_type = "application/json";
    call.body = json_compact(arena, metadata);
    call.fresh_connection = true;
    HttpReply reply;
    TRY(in_context(http_send(client, arena, &call, &reply), "The registration endpoint"));
    wiped_later(arena, reply.body.data);
    if (failed(json_parse(arena, reply.body, &document)))
        document = NULL;
    if (reply.status / 100 != 2)
        return fail(REASON_VENDOR_ERROR, "%s refused to register a client, with %d: %s %s", url.authority,
                    reply.status, oauth_quote(arena, json_get_text(document, "error")),
                    oauth_quote(arena, json_get_text(document, "error_description")));
    TRY(discovery_read_registration(document, method_names[method], registered));
    if (registered->secret)
        wiped_later(arena, registered->secret);
    return ok();
}
