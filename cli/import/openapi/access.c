/* Where an operation's request goes, and with which credential. */
#include "cli/import/openapi/description.h"

#include "lib/wire/url.h"

#include <string.h>
#include <strings.h>

#define CLIENT_ID_UNSET "set-clientId-in-the-org-file"

enum { SECRET_STEM_MAX = 32 };

static const Json *top(Description *description, const char *key) {
    return description_member(description, description->root, bytes_of(key));
}

/* With each variable's default. */
static Result server_url(Description *description, Arena *arena, const Json *server, const char **url) {
    AUTO_BUFFER Buffer filled = buffer_new(BUFFER_ROOMY);
    const char *at = json_get_text(server, "url") ?: "";
    TRY(description_spend(description, json_count(server) + strlen(at)));
    const Json *variables = json_get(server, "variables");
    while (*at) {
        Bytes part = {at + (*at == '{'), *at == '{' ? strcspn(at + 1, "}") : strcspn(at, "{")};
        const char *end = part.data + part.size;
        if (*at == '{') {
            const Json *value = description_member(
                description, description_member(description, variables, part), BYTES("default"));
            if (!*end++ || (json_type(value) != JSON_STRING && json_type(value) != JSON_NUMBER))
                return UNFIT("the server's variable \"%.100s\" has no default; give --base-url",
                             text_from(arena, part));
            part = value->text;
        }
        TRY(description_spend(description, part.size));
        buffer_append(&filled, part);
        at = end;
    }
    *url = text_from(arena, buffer_bytes(&filled));
    return ok();
}

/* The first that uses HTTPS, or else the first. It may be relative. */
static Result described_url(Description *description, Arena *arena, const Json *item, const Json *operation,
                            const char **url) {
    if (description->version == SWAGGER_2) {
        const Json *schemes = json_get(operation, "schemes") ?: top(description, "schemes");
        const char *host = json_text(top(description, "host")),
                   *path = json_text(top(description, "basePath")) ?: "";
        bool secure = json_count(schemes) == 0;
        for (size_t i = 0; i < json_count(schemes); i++)
            secure |= text_equal(json_text(json_at(schemes, i)), "https");
        *url = host ? text_format(arena, "%s://%s%s", secure ? "https" : "http", host, path) : path;
        return description_spend(description, json_count(schemes) + strlen(*url));
    }
    const Json *servers = json_get(operation, "servers");
    servers = json_count(servers) ? servers : json_get(item, "servers");
    servers = json_count(servers) ? servers : top(description, "servers");
    TRY(server_url(description, arena, json_at(servers, 0), url));
    for (size_t i = 1; i < json_count(servers) && !text_starts_with(*url, "https://"); i++) {
        const char *other = "";
        Result filled = server_url(description, arena, json_at(servers, i), &other);
        if (filled.reason == REASON_TOO_LARGE)
            return filled;
        *url = succeeded(filled) && text_starts_with(other, "https://") ? other : *url;
    }
    if (text_starts_with(*url, "//"))
        *url = text_format(arena, "https:%s", *url);
    return ok();
}

static const char *without_final_slash(Arena *arena, const char *url) {
    return text_from(arena, (Bytes){url, strlen(url) - text_ends_with(url, "/")});
}

static Result check_base(Arena *arena, const char *text) {
    Url url;
    TRY(url_parse(arena, text, &url));
    return url.query || strpbrk(text, "{}") ? UNFIT("it must have no query, and no braces") : ok();
}

Result operation_base_url(Operation *operation, const char **base_url) {
    const char *url = operation->description->options->base_url;
    if (!url)
        TRY(described_url(operation->description, operation->arena, operation->item, operation->json, &url));
    if (!strstr(url, "://"))
        return fail(REASON_USAGE,
                    "the description names no host; give one, as in --base-url https://HOST%s%.200s",
                    *url && *url != '/' ? "/" : "", url);
    *base_url = without_final_slash(operation->arena, url);
    return in_context(check_base(operation->arena, *base_url), "its server's URL");
}

const char *description_base_path(Description *description) {
    const char *url = "";
    if (failed(described_url(description, description->arena, NULL, NULL, &url)))
        return "";
    const char *host = strstr(url, "://");
    return without_final_slash(description->arena, host ? strchrnul(host + 3, '/') : url);
}

/* Of those that an operation takes, the first in this order is used. A key in the query ends up in logs, and
 * comes late. So does a header of the vendor's own: Gitea lists one that only names a user. */
typedef enum {
    SCHEME_BEARER,
    SCHEME_AUTHORIZATION_KEY,
    SCHEME_CLIENT_CREDENTIALS,
    SCHEME_BASIC,
    SCHEME_HEADER_KEY,
    SCHEME_AUTHORIZATION_CODE,
    SCHEME_ISSUED_TOKEN, /* by a flow that the gateway does not carry out */
    SCHEME_QUERY_KEY,
    SCHEME_UNSUPPORTED
} SchemeKind;

typedef struct {
    SchemeKind kind;
    const Json *json;
    const Json *flow;
} Scheme;

static const Json *declared_schemes(Description *description) {
    bool swagger = description->version == SWAGGER_2;
    const Json *schemes = top(description, swagger ? "securityDefinitions" : "components");
    if (!swagger && succeeded(description_follow(description, &schemes)))
        schemes = description_member(description, schemes, BYTES("securitySchemes"));
    return succeeded(description_follow(description, &schemes)) ? schemes : NULL;
}

static Scheme oauth_scheme(const Json *json) {
    const Json *flows = json_get(json, "flows");
    const char *flow = json_get_text(json, "flow");
    if (json_get(flows, "clientCredentials") || text_equal(flow, "application"))
        return (Scheme){SCHEME_CLIENT_CREDENTIALS, json, json_get(flows, "clientCredentials") ?: json};
    if (json_get(flows, "authorizationCode") || text_equal(flow, "accessCode"))
        return (Scheme){SCHEME_AUTHORIZATION_CODE, json, json_get(flows, "authorizationCode") ?: json};
    return (Scheme){SCHEME_ISSUED_TOKEN, json};
}

/* What --auth header:NAME, query:NAME or oauth with its URLs stands for; NULL for any other name. */
static const Json *given_scheme(Description *description, const char *name) {
    const ImportOptions *options = description->options;
    if (!text_equal(name, options->auth))
        return NULL;
    if (options->authorize_url)
        return JSON_OF(description->arena, {"type", "oauth2"}, {"flow", "accessCode"},
                       {"authorizationUrl", options->authorize_url}, {"tokenUrl", options->token_url});
    if (!text_starts_with(name, "header:") && !text_starts_with(name, "query:"))
        return NULL;
    return JSON_OF(description->arena, {"type", "apiKey"}, {"in", text_before(description->arena, name, ":")},
                   {"name", strchr(name, ':') + 1});
}

static Scheme scheme_named(Description *description, const char *name) {
    const Json *json = given_scheme(description, name)
                           ?: description_member(description, declared_schemes(description), bytes_of(name));
    if (failed(description_follow(description, &json)))
        return (Scheme){SCHEME_UNSUPPORTED};
    const char *type = json_get_text(json, "type"), *in = json_get_text(json, "in"),
               *key = json_get_text(json, "name");
    const char *http = !json ? name : text_equal(type, "http") ? json_get_text(json, "scheme") : type;
    if (http && (strcasecmp(http, "bearer") == 0 || strcasecmp(http, "basic") == 0))
        return (Scheme){strcasecmp(http, "basic") == 0 ? SCHEME_BASIC : SCHEME_BEARER, json};
    if (text_equal(type, "apiKey") && key && text_equal(in, "header"))
        return (Scheme){strcasecmp(key, "Authorization") == 0 ? SCHEME_AUTHORIZATION_KEY : SCHEME_HEADER_KEY,
                        json};
    if (text_equal(type, "apiKey") && key && text_equal(in, "query"))
        return (Scheme){SCHEME_QUERY_KEY, json};
    if (text_equal(type, "oauth2"))
        return oauth_scheme(json);
    return (Scheme){text_equal(type, "openIdConnect") ? SCHEME_ISSUED_TOKEN : SCHEME_UNSUPPORTED, json};
}

Result description_check_options(Description *description) {
    const ImportOptions *options = description->options;
    Result base = options->base_url ? check_base(description->arena, options->base_url) : ok();
    if (failed(base))
        return fail(REASON_USAGE, "--base-url: %s", base.message);
    if (!options->auth || text_equal(options->auth, "none") ||
        scheme_named(description, options->auth).kind != SCHEME_UNSUPPORTED)
        return ok();
    if (text_equal(options->auth, "oauth"))
        return fail(REASON_USAGE, "--auth oauth needs the vendor's --authorize-url and --token-url");
    return fail(REASON_USAGE, "--auth takes none, or one of %s", description_auth_choices(description));
}

const char *description_auth_choices(Description *description) {
    const Json *schemes = declared_schemes(description);
    Texts names = {0};
    for (size_t i = 0; json_type(schemes) == JSON_OBJECT && i < schemes->count; i++)
        if (scheme_named(description, schemes->items[i].key.data).kind != SCHEME_UNSUPPORTED)
            PUSH(description->arena, &names, schemes->items[i].key.data);
    Texts always = TEXTS("bearer", "basic", "oauth", "header:NAME", "query:NAME");
    for (size_t i = 0; i < always.count; i++)
        if (!texts_contain(names, always.items[i]))
            PUSH(description->arena, &names, always.items[i]);
    return texts_join(description->arena, names, ", ");
}

/* Schemes that are required together can be met only if each is a way to get the one bearer token, as
 * Google's are. *index is that of the one to use. */
static Result choice_kind(Description *description, const Json *choice, size_t *index, SchemeKind *best) {
    bool tokens = true;
    *best = SCHEME_UNSUPPORTED;
    for (size_t i = 0; i < choice->count; i++) {
        TRY(description_spend(description, choice->items[i].key.size));
        Scheme scheme = scheme_named(description, choice->items[i].key.data);
        tokens &= scheme.flow || scheme.kind == SCHEME_BEARER || scheme.kind == SCHEME_ISSUED_TOKEN;
        if (scheme.kind < *best) {
            *best = scheme.kind;
            *index = i;
        }
    }
    if (choice->count > 1 && !tokens)
        *best = SCHEME_UNSUPPORTED;
    return ok();
}

Result operation_scheme(Operation *operation, const char **name, const Json **scopes) {
    Description *description = operation->description;
    const Json *own = json_get(operation->json, "security"), *choices = own ?: top(description, "security");
    const char *asked = description->options->auth, *unmet = NULL;
    bool optional = json_count(choices) == 0;
    SchemeKind best = SCHEME_UNSUPPORTED;
    *name = text_equal(asked, "none") || (own && optional) ? NULL : asked;
    *scopes = NULL;
    for (size_t i = 0; i < json_count(choices); i++) {
        const Json *choice = json_at(choices, i);
        TRY(description_spend(description, json_count(choice)));
        if (asked) {
            *scopes = *scopes ?: json_get(choice, asked);
        } else if (json_type(choice) != JSON_OBJECT || choice->count == 0) {
            optional = true;
        } else {
            size_t index = 0;
            SchemeKind kind = SCHEME_UNSUPPORTED;
            TRY(choice_kind(description, choice, &index, &kind));
            const char *candidate = choice->items[index].key.data;
            unmet = choice->count == 1 ? candidate : unmet;
            if (kind < best) {
                best = kind;
                *name = candidate;
                *scopes = json_at(choice, index);
            }
        }
    }
    if (asked || *name || optional)
        return ok();
    return unmet ? UNFIT("its security scheme \"%.100s\" is not supported; choose another with --auth", unmet)
                 : UNFIT("it needs several credentials at once, and a tool has one; choose it with --auth");
}

static Result set_flow_url(Operation *operation, const char *base_url, const char *written, const char *key,
                           Json *auth) {
    Url base, url;
    if (!written || strpbrk(written, "{}"))
        return UNFIT("its OAuth2 flow has no usable %s; choose another scheme with --auth", key);
    TRY(description_spend(operation->description, strlen(written)));
    TRY(url_parse(operation->arena, text_format(operation->arena, "%s/", base_url), &base));
    TRY(in_context(url_resolve(operation->arena, &base, written, &url), "%s", key));
    json_set_text(auth, key, url_text(operation->arena, &url));
    return ok();
}

static Result add_flow(Operation *operation, const char *base_url, Scheme scheme, const Json *scopes,
                       Json *auth) {
    Arena *arena = operation->arena;
    Texts names = {0};
    for (size_t i = 0; i < json_count(scopes); i++) {
        const char *scope = json_text(json_at(scopes, i));
        TRY(description_spend(operation->description, bytes_of(scope).size));
        if (!scope || strpbrk(scope, "{}"))
            return UNFIT("a scope must be text, with no braces");
        PUSH(arena, &names, scope);
    }
    TRY(set_flow_url(operation, base_url, json_get_text(scheme.flow, "tokenUrl"), "tokenUrl", auth));
    json_set_text(auth, "scope", names.count ? texts_join(arena, names, " ") : NULL);
    if (scheme.kind == SCHEME_CLIENT_CREDENTIALS)
        return ok();
    const ImportOptions *options = operation->description->options;
    json_set_text(auth, "scope", options->scope);
    json_set_text(auth, "per", options->shared_account ? NULL : "person");
    json_set_text(auth, "clientId", options->client_id ?: "{vars.clientId}");
    json_set_text(auth, "clientSecret", options->client_secret_name);
    if (!options->client_id)
        json_set(operation->tool, "vars", JSON_OF(arena, {"clientId", CLIENT_ID_UNSET}));
    return set_flow_url(operation, base_url, json_get_text(scheme.flow, "authorizationUrl"), "authorizeUrl",
                        auth);
}

Result operation_add_auth(Operation *operation, const char *base_url) {
    static const char *const types[] = {
        [SCHEME_BEARER] = "bearer",
        [SCHEME_AUTHORIZATION_KEY] = "header",
        [SCHEME_CLIENT_CREDENTIALS] = "oauth2-client-credentials",
        [SCHEME_BASIC] = "basic",
        [SCHEME_HEADER_KEY] = "header",
        [SCHEME_AUTHORIZATION_CODE] = "oauth2-authorization-code",
        [SCHEME_ISSUED_TOKEN] = "bearer",
        [SCHEME_QUERY_KEY] = "query",
        [SCHEME_UNSUPPORTED] = NULL,
    };
    Description *description = operation->description;
    Arena *arena = operation->arena;
    const char *name = NULL, *secret = description->secret;
    const Json *scopes = NULL;
    TRY(operation_scheme(operation, &name, &scopes));
    if (!name)
        return ok();
    Scheme scheme = scheme_named(description, name);
    TRY(description_spend(description, json_bytes(json_get(scheme.json, "name")).size));
    if (description->many_secrets)
        secret = text_format(arena, "%s_%.*s", secret, SECRET_STEM_MAX - 1, plain_name(arena, name, "-"));
    bool is_key = text_equal(json_get_text(scheme.json, "type"), "apiKey");
    Json *auth = JSON_OF(arena, {"type", types[scheme.kind]}, {"secret", secret},
                         {"name", is_key ? json_get_text(scheme.json, "name") : NULL},
                         {"per", description->options->per_person ? "person" : NULL});
    json_set(operation->tool, "auth", auth);
    return scheme.flow ? add_flow(operation, base_url, scheme, scopes, auth) : ok();
}

const char *description_auth_advice(Description *description, const char *name, const Json *auth) {
    Arena *arena = description->arena;
    Scheme scheme = scheme_named(description, name);
    const char *secret = json_get_text(auth, "secret"), *about = json_get_text(scheme.json, "description");
    switch (scheme.kind) {
    case SCHEME_AUTHORIZATION_KEY:
        return text_format(arena, "The secret %s is the whole value of the Authorization header.%s%.300s",
                           secret, about ? " The description says: " : "", about ?: "");
    case SCHEME_BASIC:
        return text_format(arena, "The secret %s is USER:PASSWORD.", secret);
    case SCHEME_CLIENT_CREDENTIALS:
        return text_format(arena, "The secret %s is CLIENT_ID:CLIENT_SECRET.", secret);
    case SCHEME_ISSUED_TOKEN:
        return text_format(arena, "The secret %s is an access token, which capgate cannot renew.", secret);
    case SCHEME_AUTHORIZATION_CODE:
        return description->options->client_id
                   ? IMPORT_REDIRECT_NOTE
                   : text_format(arena,
                                 "Before you connect %s, register a client with the vendor, and import with "
                                 "--client-id, or give each org a clientId in its vars.",
                                 secret);
    default:
        return NULL;
    }
}
