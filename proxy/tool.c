#include "proxy/tool.h"

#include "lib/base/clock.h"
#include "lib/net/http.h"
#include "lib/wire/canonical.h"
#include "lib/wire/manifest.h"
#include "lib/wire/op.h"
#include "proxy/model_api.h"
#include "proxy/paging.h"
#include "proxy/selector.h"
#include "proxy/tool_files.h"
#include "proxy/tool_server.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

typedef struct {
    Arena *arena;
    Tool *tool;
    const Json *culprit;
} Check;

/* Blames a failure on the member at this pointer, or on the nearest thing around it. */
static Result at(Check *check, const char *pointer, Result result) {
    if (succeeded(result))
        return result;
    char *name = text_copy(check->arena, pointer + 1), *around = text_copy(check->arena, pointer);
    while (!(check->culprit = json_find(check->tool->definition, around)))
        *strrchr(around, '/') = '\0';
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '.';
    return in_context(result, "%s", name);
}

#define REFUSE(pointer, ...) at(check, pointer, fail(REASON_INVALID_REQUEST, __VA_ARGS__))
#define INSIDE(pointer, name) text_format(check->arena, "%s/%s", pointer, name)

bool secret_name_valid(const char *name) {
    return name_is_plain(name, 64, "_-.") && *name != '.';
}

bool tool_uses_tokens(const Tool *tool) {
    ToolAuthType type = tool->auth.type;
    return type == AUTH_OAUTH2_CLIENT || type == AUTH_OAUTH2_REFRESH || type == AUTH_OAUTH2_CODE;
}

int64_t tool_reply_max(const Tool *tool, int64_t most) {
    int64_t own = tool->reply.max_bytes;
    return own && own < most ? own : most;
}

bool header_is_reserved(const char *name) {
    static const char *const reserved[] = {"Host",    "Connection",        "Keep-Alive",    "TE",
                                           "Trailer", "Transfer-Encoding", "Upgrade",       "Content-Length",
                                           "Expect",  "Accept-Encoding",   "HTTP2-Settings"};
    return texts_contain_any_case((Texts){(const char **)reserved, COUNT(reserved)}, name) ||
           strncasecmp(name, "Proxy-", 6) == 0;
}

static Result check_header_name(Check *check, const char *pointer, const char *name) {
    if (!http_token_valid(name) || header_is_reserved(name))
        return REFUSE(pointer, "\"%s\" is not a header that a tool may set", name);
    return ok();
}

static Result check_method(Check *check, const char *pointer, const char *method) {
    if (!texts_contain(TEXTS("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"), method))
        return REFUSE(pointer, "\"%s\" is not GET, HEAD, POST, PUT, PATCH, DELETE or OPTIONS", method);
    return ok();
}

static Result check_pairs(Check *check, const char *pointer, TextPairs pairs, const TemplateScope *scope) {
    for (size_t i = 0; i < pairs.count; i++)
        TRY(at(check, INSIDE(pointer, pairs.items[i].key),
               template_check(check->arena, pairs.items[i].value, scope)));
    return ok();
}

static Result check_headers(Check *check, const char *pointer, TextPairs headers,
                            const TemplateScope *scope) {
    for (size_t i = 0; i < headers.count; i++) {
        const char *name = headers.items[i].key;
        TRY(check_header_name(check, pointer, name));
        if (strcasecmp(name, "Authorization") == 0)
            return REFUSE(INSIDE(pointer, name),
                          "a credential belongs in auth, and its value in `capgate secret set`");
        if (!http_header_value_valid(bytes_of(headers.items[i].value)))
            return REFUSE(INSIDE(pointer, name), "must not hold a line break");
    }
    return check_pairs(check, pointer, headers, scope);
}

/* Gives the part of the URL that no call can change, which must reach past the host. */
static Result check_url(Check *check, const char *pointer, const char *template, TemplateScope scope,
                        Url *url) {
    scope.always = true;
    TRY(at(check, pointer, template_check(check->arena, template, &scope)));
    bool whole;
    const char *start = template_fixed_start(check->arena, template, scope.vars, &whole);
    const char *host = strstr(start, "://");
    if (!whole && (!host || !strpbrk(host + 3, "/?")))
        return REFUSE(pointer, "input may fill the path and query, but not the scheme, host or port");
    return at(check, pointer, url_parse(check->arena, start, url));
}

/* Counting rows into a page number would skip most of them, so that is never the default for such a name. */
static PagingStyle default_style(Arena *arena, const ToolPaging *paging) {
    Texts page_names = TEXTS("page", "pagenumber", "pagenum", "pageno", "pageindex", "currentpage");
    char *name = text_lower(arena, paging->start), *end = name;
    for (const char *at = name; *at; at++)
        if (isalnum((unsigned char)*at))
            *end++ = *at;
    *end = '\0';
    return paging->next ? PAGING_CURSOR : texts_contain(page_names, name) ? PAGING_PAGE : PAGING_OFFSET;
}

static Result check_paging(Check *check, const char *around, ToolPaging *paging, TextPairs query) {
    if (!paging)
        return ok();
    const Schema *schema = check->tool->schema;
    const char *pointer = INSIDE(around, "paging");
    paging->style = paging->style ? paging->style : default_style(check->arena, paging);
    if (paging->next)
        TRY(at(check, INSIDE(pointer, "next"), selector_check(paging->next)));
    if (paging->more)
        TRY(at(check, INSIDE(pointer, "more"), selector_check(paging->more)));
    if (paging->rows && *paging->rows && *paging->rows != '/')
        return REFUSE(INSIDE(pointer, "rows"), "must be a JSON pointer such as \"/rows\"");
    if (paging->style == PAGING_OFFSET || paging->style == PAGING_PAGE) {
        if ((!schema_always_has(schema, paging->start) && !paging_first(check->tool, paging)) ||
            (paging->size && !schema_always_has(schema, paging->size)))
            return REFUSE(pointer, "start and size must name inputs that are required or have a default");
        if (paging->next)
            return REFUSE(INSIDE(pointer, "next"), "goes with the styles cursor and link");
        return paging->rows ? ok() : REFUSE(INSIDE(pointer, "rows"), "missing field, which counting needs");
    }
    if (!schema_property(schema, paging->start))
        return REFUSE(INSIDE(pointer, "start"), "must name an input");
    if (paging->size || paging->rows)
        return REFUSE(INSIDE(pointer, paging->size ? "size" : "rows"),
                      "goes with the styles offset and page");
    if (paging->style == PAGING_CURSOR)
        return paging->next ? ok() : REFUSE(INSIDE(pointer, "next"), "missing field, which a cursor needs");
    const char *place = template_place(check->arena, paging->start);
    for (size_t i = 0; i < query.count; i++)
        if (text_equal(query.items[i].value, place) ||
            text_equal(query.items[i].value, text_format(check->arena, "{%s}", paging->start)))
            paging->parameter = query.items[i].key;
    return paging->parameter
               ? ok()
               : REFUSE(INSIDE(pointer, "start"), "for links, a parameter of query must be \"%s\"", place);
}

static Result check_case(Check *check, const char *pointer, ToolCase *variant, const TemplateScope *scope) {
    TRY(schema_compile(check->arena, variant->when, "request.cases.when", SCHEMA_OPEN, &variant->schema,
                       &check->culprit));
    Url url = check->tool->base;
    if (variant->url)
        TRY(check_url(check, INSIDE(pointer, "url"), variant->url, *scope, &url));
    if (!text_equal(url.origin, check->tool->base.origin))
        return REFUSE(INSIDE(pointer, "url"), "must be on the request's origin, %s",
                      check->tool->base.origin);
    TRY(check_pairs(check, INSIDE(pointer, "query"), variant->query, scope));
    return check_paging(check, pointer, variant->paging,
                        variant->query.count ? variant->query : check->tool->request->query);
}

static Result check_input(Check *check) {
    Tool *tool = check->tool;
    if (!tool->input) {
        tool->input = json_new_object(check->arena);
        json_set_text(tool->input, "type", "object");
        json_set_object(tool->input, "properties");
    }
    bool standard = tool->input_dialect == DIALECT_JSON_SCHEMA;
    TRY(schema_compile(check->arena, tool->input, "input", standard ? SCHEMA_STANDARD : SCHEMA_CLOSED,
                       &tool->schema, &check->culprit));
    if (standard ? tool->input->type != JSON_OBJECT || !schema_takes(tool->schema, JSON_OBJECT)
                 : !text_equal(json_get_text(tool->input, "type"), "object"))
        return REFUSE("/input/type", "must be \"object\"");
    if (!tool->idempotency_key)
        return ok();
    if (tool->effect == TOOL_READ)
        return REFUSE("/idempotencyKey", "is for a write or an export");
    bool fixed;
    TemplateScope scope = {.input = tool->schema, .vars = tool->vars, .always = true};
    TRY(at(check, "/idempotencyKey", template_check(check->arena, tool->idempotency_key, &scope)));
    template_fixed_start(check->arena, tool->idempotency_key, tool->vars, &fixed);
    return fixed ? REFUSE("/idempotencyKey", "must use the input, as in \"{reference}\"") : ok();
}

/* What every tool that serves tool_call has. */
static Result check_callable(Check *check) {
    Tool *tool = check->tool;
    if (!tool->effect)
        return REFUSE("/effect", "missing field; say \"read\", \"write\" or \"export\"");
    if (tool->effect == TOOL_MODEL)
        return REFUSE("/effect", "\"model\" goes with a profile that has profile.model");
    TRY(check_input(check));
    return at(check, "/display", display_check(check->arena, &tool->display, tool->schema, tool->vars));
}

static Result check_request(Check *check) {
    Tool *tool = check->tool;
    ToolRequest *request = tool->request;
    TRY(check_callable(check));
    TemplateScope scope = {
        .input = tool->schema, .vars = tool->vars, .call = TEXTS("id"), .names_call = &tool->uses_call_id};
    TRY(check_method(check, "/request/method", request->method));
    TRY(check_url(check, "/request/url", request->url, scope, &tool->base));
    TRY(check_pairs(check, "/request/query", request->query, &scope));
    TRY(check_headers(check, "/request/headers", request->headers, &scope));
    TRY(check_pairs(check, "/request/form", request->form, &scope));
    TRY(at(check, "/request/body", template_check_json(check->arena, request->body, &scope)));
    if (request->body && request->form.count)
        return REFUSE("/request/form", "give a body or a form, not both");
    for (size_t i = 0; i < request->cases.count; i++)
        TRY(check_case(check, text_format(check->arena, "/request/cases/%zu", i), &request->cases.items[i],
                       &scope));
    for (size_t i = 0; i < tool->redirect_domains.count; i++) {
        const char *flaw = domain_entry_flaw(check->arena, tool->redirect_domains.items[i]);
        if (flaw)
            return REFUSE("/redirectDomains", "%s", flaw);
    }
    return check_paging(check, "/request", request->paging, request->query);
}

static Result check_model(Check *check) {
    Tool *tool = check->tool;
    const ToolProfile *profile = tool->profile;
    if (tool->effect && (tool->effect == TOOL_MODEL) != (profile->model != MODEL_API_NONE))
        return REFUSE("/effect", "is \"model\" for a profile that has profile.model, and for no other");
    Texts settings = TEXTS("/profile/models", "/profile/allow", "/profile/defaultOutputTokens");
    for (size_t i = 0; !profile->model && i < settings.count; i++)
        if (json_find(tool->definition, settings.items[i]))
            return REFUSE(settings.items[i], "goes with profile.model");
    if (!profile->model)
        return ok();
    for (size_t i = 0; i < profile->allow.paths.count; i++)
        if (*profile->allow.paths.items[i] != '/' || strchr(profile->allow.paths.items[i], '?'))
            return REFUSE("/profile/allow/paths", "each starts with / and has no query");
    tool->effect = TOOL_MODEL;
    if (!json_get(tool->definition, "timeoutMs"))
        tool->timeout_ms = MODEL_TIMEOUT_DEFAULT_MS;
    return ok();
}

static Result check_profile(Check *check) {
    static const char *const reading[] = {"GET", "HEAD", NULL}, *const asking[] = {"GET", "POST", NULL};
    Tool *tool = check->tool;
    ToolProfile *profile = tool->profile;
    if (tool->input || tool->idempotency_key)
        return REFUSE(tool->input ? "/input" : "/idempotencyKey", "goes with a request, not a profile");
    if (json_get(tool->definition, "display"))
        return REFUSE("/display", "goes with a request, not a profile");
    if (tool->redirect_domains.count)
        return REFUSE("/redirectDomains", "goes with a request; a profile returns its redirects");
    TemplateScope scope = {.vars = tool->vars};
    TRY(check_url(check, "/profile/baseUrl", profile->base_url, scope, &tool->base));
    if (tool->base.query)
        return REFUSE("/profile/baseUrl", "must not have a query");
    TRY(check_model(check));
    if (profile->methods.count == 0)
        profile->methods = texts_of(profile->model ? asking : reading);
    for (size_t i = 0; i < profile->methods.count; i++)
        TRY(check_method(check, "/profile/methods", profile->methods.items[i]));
    for (size_t i = 0; i < profile->path_prefixes.count; i++)
        if (*profile->path_prefixes.items[i] != '/' || strpbrk(profile->path_prefixes.items[i], "?*"))
            return REFUSE("/profile/pathPrefixes", "each starts with / and has no query or wildcard");
    for (size_t i = 0; i < profile->caller_headers.count; i++)
        TRY(check_header_name(check, "/profile/callerHeaders", profile->caller_headers.items[i]));
    return check_headers(check, "/profile/headers", profile->headers, &scope);
}

static const struct {
    const char *needs[4];
    const char *takes[10];
} auth_members[] = {
    [AUTH_NONE] = {{0}, {0}},
    [AUTH_BEARER] = {{"secret"}, {0}},
    [AUTH_HEADER] = {{"secret", "name"}, {"prefix"}},
    [AUTH_BASIC] = {{"secret"}, {"username"}},
    [AUTH_QUERY] = {{"secret", "name"}, {0}},
    [AUTH_OAUTH2_CLIENT] = {{"secret", "tokenUrl"}, {"scope", "clientAuth", "tokenParams"}},
    [AUTH_OAUTH2_REFRESH] = {{"secret", "tokenUrl"}, {"clientAuth", "tokenParams"}},
    [AUTH_OAUTH2_CODE] = {{"secret"},
                          {"authorizeUrl", "authorizeParams", "tokenUrl", "tokenParams", "revokeUrl", "scope",
                           "clientId", "clientSecret", "clientAuth"}},
    [AUTH_HMAC] = {{"secret", "name"}, {"prefix", "message", "timestampHeader", "digest", "encoding"}},
    [AUTH_SIGV4] = {{"secret", "region", "service"}, {0}},
};

static Result check_auth_members(Check *check, ToolAuthType type) {
    const Json *written = json_get(check->tool->definition, "auth");
    Texts needs = texts_of(auth_members[type].needs), takes = texts_of(auth_members[type].takes);
    for (size_t i = 0; i < needs.count; i++)
        if (!json_get(written, needs.items[i]))
            return REFUSE(INSIDE("/auth", needs.items[i]), "missing field, which %s needs",
                          tool_auth_names[type]);
    for (size_t i = 0; i < json_count(written); i++) {
        const char *name = written->items[i].key.data;
        bool general = text_equal(name, "type") || (text_equal(name, "per") && type != AUTH_NONE);
        if (!general && !texts_contain(needs, name) && !texts_contain(takes, name))
            return REFUSE(INSIDE("/auth", name), "does not go with %s", tool_auth_names[type]);
    }
    return ok();
}

static Result fill_vars(Check *check, const char *pointer, const char **text) {
    if (!*text)
        return ok();
    bool whole;
    TRY(at(check, pointer, template_check(check->arena, *text, &(TemplateScope){.vars = check->tool->vars})));
    *text = template_fixed_start(check->arena, *text, check->tool->vars, &whole);
    return ok();
}

static Result refuse_members(Check *check, Texts pointers, const char *why) {
    for (size_t i = 0; i < pointers.count; i++)
        if (json_find(check->tool->definition, pointers.items[i]))
            return REFUSE(pointers.items[i], "%s", why);
    return ok();
}

static Result check_remote_server(Check *check) {
    Tool *tool = check->tool;
    TRY(refuse_members(check,
                       TEXTS("/mcp/list", "/mcp/helpers", "/mcp/runtimePaths", "/mcp/env", "/mcp/files",
                             "/mcp/domains", "/mcp/profiles"),
                       "goes with a command, not a url"));
    TemplateScope scope = {.vars = tool->vars};
    TRY(check_url(check, "/mcp/url", tool->mcp->url, scope, &tool->base));
    for (size_t i = 0; i < tool->mcp->headers.count; i++) {
        const char *name = tool->mcp->headers.items[i].key;
        if (strncasecmp(name, "Mcp-", 4) == 0 ||
            texts_contain_any_case(TEXTS("Accept", "Content-Type", "Last-Event-ID"), name))
            return REFUSE(INSIDE("/mcp/headers", name), "is the protocol's own header");
    }
    return check_headers(check, "/mcp/headers", tool->mcp->headers, &scope);
}

static Result check_local_server(Check *check) {
    TRY(refuse_members(check, TEXTS("/auth", "/allowPrivateAddress", "/mcp/headers"),
                       "goes with a url; a local server gets no secret, and calls out through its profiles"));
    const char *pointer = NULL;
    Result checked = tool_server_check(check->arena, check->tool, &pointer);
    return at(check, pointer, checked);
}

static Result check_mcp(Check *check) {
    const ToolMcp *mcp = check->tool->mcp;
    if (!secret_name_valid(mcp->server))
        return REFUSE("/mcp/server", "must have 1 to 64 letters, digits and _ - .");
    if (mcp->list)
        TRY(refuse_members(check, TEXTS("/mcp/tool", "/mcp/pinned"), "does not go with list"));
    else if (!mcp->tool || !hash_present(mcp->pinned))
        return REFUSE(mcp->tool ? "/mcp/pinned" : "/mcp/tool", "missing field");
    if (!mcp->url == !mcp->command.count)
        return REFUSE("/mcp", "needs either a url or a command, here or in servers/%s.json", mcp->server);
    TRY(refuse_members(check, TEXTS("/reply/faults", "/reply/fields", "/redirectDomains"),
                       "goes with a request, not with mcp"));
    TRY(check_callable(check));
    return mcp->url ? check_remote_server(check) : check_local_server(check);
}

static Result check_token_params(Check *check) {
    const ToolAuth *auth = &check->tool->auth;
    for (size_t i = 0; i < auth->token_params.count; i++) {
        TextPair *field = &auth->token_params.items[i];
        const char *pointer = INSIDE("/auth/tokenParams", field->key);
        if (texts_contain(TEXTS("client_id", "client_secret", "refresh_token", "password"), field->key))
            return REFUSE(pointer, "a credential belongs in `capgate secret set`");
        if (auth->scope && text_equal(field->key, "scope"))
            return REFUSE(pointer, "is given by auth.scope already");
        TRY(fill_vars(check, pointer, &field->value));
    }
    return ok();
}

/* Leaves *text with its vars filled in. */
static Result check_endpoint(Check *check, const char *pointer, const char **text, Url *url) {
    TRY(check_url(check, pointer, *text, (TemplateScope){.vars = check->tool->vars}, url));
    *text = url_text(check->arena, url);
    if (!url->secure && !check->tool->allow_private_address)
        return REFUSE(pointer, "must be https, unless the tool has allowPrivateAddress");
    return ok();
}

static Result check_consent(Check *check) {
    Tool *tool = check->tool;
    ToolAuth *auth = &tool->auth;
    if (tool->mcp && !auth->authorize_url && !auth->token_url) {
        TRY(refuse_members(check, TEXTS("/auth/revokeUrl"), "goes with authorizeUrl and tokenUrl"));
    } else {
        Texts needs = TEXTS("/auth/authorizeUrl", "/auth/tokenUrl", "/auth/clientId");
        for (size_t i = 0; i < needs.count; i++)
            if (!json_find(tool->definition, needs.items[i]))
                return REFUSE(needs.items[i],
                              "missing field; only an MCP server's endpoints and client can be "
                              "discovered, and then authorizeUrl and tokenUrl are both left out");
        Url url, token_url;
        TRY(check_endpoint(check, "/auth/authorizeUrl", &auth->authorize_url, &url));
        TRY(check_endpoint(check, "/auth/tokenUrl", &(const char *){auth->token_url}, &token_url));
        if (auth->revoke_url)
            TRY(check_endpoint(check, "/auth/revokeUrl", &auth->revoke_url, &url));
        if (auth->revoke_url && !text_equal(url.origin, token_url.origin))
            return REFUSE("/auth/revokeUrl", "must be on tokenUrl's origin, %s", token_url.origin);
    }
    TRY(fill_vars(check, "/auth/clientId", &auth->client_id));
    if (auth->client_secret && !auth->client_id)
        return REFUSE("/auth/clientSecret", "goes with clientId");
    if (auth->client_secret &&
        (!secret_name_valid(auth->client_secret) || text_equal(auth->client_secret, auth->secret)))
        return REFUSE("/auth/clientSecret",
                      "is the name of another secret, of up to 64 letters, digits and _ - .");
    Texts own = TEXTS("response_type", "client_id", "client_secret", "redirect_uri", "state", "scope",
                      "code_challenge", "code_challenge_method", "response_mode", "grant_type", "code",
                      "code_verifier");
    for (size_t i = 0; i < auth->authorize_params.count; i++) {
        TextPair *field = &auth->authorize_params.items[i];
        const char *pointer = INSIDE("/auth/authorizeParams", field->key);
        if (texts_contain(own, field->key))
            return REFUSE(pointer, "is set by the gateway");
        TRY(fill_vars(check, pointer, &field->value));
    }
    for (size_t i = 0; i < auth->token_params.count; i++)
        if (texts_contain(own, auth->token_params.items[i].key))
            return REFUSE(INSIDE("/auth/tokenParams", auth->token_params.items[i].key),
                          "is set by the gateway");
    return ok();
}

static Result check_auth(Check *check) {
    Tool *tool = check->tool;
    ToolAuth *auth = &tool->auth;
    TRY(check_auth_members(check, auth->type));
    TRY(fill_vars(check, "/auth/username", &auth->username));
    TRY(fill_vars(check, "/auth/scope", &auth->scope));
    TRY(check_token_params(check));
    if (auth->type == AUTH_OAUTH2_CODE)
        TRY(check_consent(check));
    TRY(fill_vars(check, "/auth/region", &auth->region));
    if (auth->secret && !secret_name_valid(auth->secret))
        return REFUSE("/auth/secret", "is a secret's name, of up to 64 letters, digits and _ - .");
    if (auth->name && auth->type != AUTH_QUERY)
        TRY(check_header_name(check, "/auth/name", auth->name));
    if (auth->timestamp_header)
        TRY(check_header_name(check, "/auth/timestampHeader", auth->timestamp_header));
    TemplateScope scope = {
        .vars = tool->vars,
        .call = TEXTS("method", "host", "path", "query", "target", "body", "bodySha256", "timestamp")};
    if (auth->message)
        TRY(at(check, "/auth/message", template_check(check->arena, auth->message, &scope)));
    if (tool->base.origin)
        PUSH(check->arena, &tool->origins, tool->base.origin);
    if (!auth->token_url)
        return ok();
    TRY(check_url(check, "/auth/tokenUrl", auth->token_url, (TemplateScope){.vars = tool->vars},
                  &tool->token_url));
    if (!text_equal(tool->token_url.origin, tool->base.origin))
        PUSH(check->arena, &tool->origins, tool->token_url.origin);
    return ok();
}

static Result check_selectors(Check *check, const char *pointer, Texts selectors) {
    for (size_t i = 0; i < selectors.count; i++)
        TRY(at(check, pointer, selector_check(selectors.items[i])));
    return ok();
}

static Result check_reply(Check *check) {
    const Tool *tool = check->tool;
    TRY(check_selectors(check, "/reply/faults", tool->reply.faults));
    for (size_t i = 0; i < tool->reply.fields.count; i++)
        TRY(check_selectors(check, "/reply/fields", tool->reply.fields.items[i].from));
    for (size_t i = 0; i < tool->audit_keys.count; i++) {
        TextPair key = tool->audit_keys.items[i];
        if (!name_is_plain(key.key, 64, "_-."))
            return REFUSE("/auditKeys", "a name has up to 64 letters, digits and _ - .");
        if (!text_starts_with(key.value, "/input/") && !text_starts_with(key.value, "/body/"))
            return REFUSE(INSIDE("/auditKeys", key.key), "must start with /input/ or /body/");
        TRY(check_selectors(check, INSIDE("/auditKeys", key.key), TEXTS(key.value)));
    }
    return ok();
}

static Result check_files(Check *check) {
    Tool *tool = check->tool;
    TemplateScope scope = {
        .input = tool->schema, .vars = tool->vars, .call = TEXTS("id"), .names_call = &tool->uses_call_id};
    const char *pointer = NULL;
    Result checked = tool_files_check(check->arena, tool, tool->request ? &scope : NULL, &pointer);
    return at(check, pointer, checked);
}

static Result decode(Check *check, const Json *definition) {
    Tool *tool = check->tool;
    TRY(shape_decode_at(check->arena, &tool_definition_shape, definition, NULL, tool, &check->culprit));
    tool->definition = definition;
    if (!name_is_plain(tool->name, 64, "_-.") || *tool->name == '.')
        return REFUSE("/name", "must have 1 to 64 letters, digits and _ - .");
    if (name_index(op_names, tool->name) >= 0)
        return REFUSE("/name", "\"%s\" is the name of an op", tool->name);
    if (tool->mcp && (tool->request || tool->profile))
        return REFUSE("/mcp", "takes the place of a request or a profile");
    if (!tool->mcp && !tool->request == !tool->profile)
        return REFUSE("/request", "give either a request, for tool_call, or a profile, for http_request");
    TRY(tool->mcp ? check_mcp(check) : tool->request ? check_request(check) : check_profile(check));
    TRY(check_auth(check));
    TRY(check_reply(check));
    TRY(check_files(check));
    return canonical_hash(definition, NUMBERS_AS_DOUBLES, &tool->hash);
}

Result tool_decode(Arena *arena, const Json *definition, Tool *tool, const Json **culprit) {
    Check check = {arena, tool, definition};
    Result result = decode(&check, definition);
    if (failed(result) && culprit)
        *culprit = check.culprit;
    return result;
}
