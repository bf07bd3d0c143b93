#include "lib/base/clock.h"
#include "proxy/tool.h"

const char *const tool_effect_names[] = {"", "read", "write", "export", "model", NULL};
static const char *const dialect_names[] = {"", "json-schema", NULL};
static const char *const model_api_names[] = {"", "openai", "anthropic", NULL};
const char *const tool_auth_names[] = {"none",
                                       "bearer",
                                       "header",
                                       "basic",
                                       "query",
                                       "oauth2-client-credentials",
                                       "oauth2-refresh-token",
                                       "oauth2-authorization-code",
                                       "hmac",
                                       "aws-sigv4",
                                       NULL};
static const char *const digest_names[] = {"sha256", "sha512", NULL};
static const char *const encoding_names[] = {"hex", "base64", NULL};
static const char *const owner_names[] = {"org", "person", NULL};
static const char *const client_auth_names[] = {"basic", "body", NULL};
static const char *const json_type_names[] = {"", "", "boolean", "number", "string", "array", "object", NULL};

static const char *const paging_names[] = {"", "offset", "page", "cursor", "link", NULL};
static const Shape paging_shape =
    SHAPE(ToolPaging,
          {ENUM_FIELD("style", ToolPaging, style, paging_names),
           .help = "Default: cursor with next, page if start is named like page, and otherwise offset."},
          {TEXT_FIELD("start", ToolPaging, start), .required = true,
           .help = "The input that holds the offset, page number or cursor."},
          {TEXT_FIELD("size", ToolPaging, size),
           .help = "The input that holds the page's size. A shorter page is the last."},
          {TEXT_FIELD("rows", ToolPaging, rows), .help = "A JSON pointer to the rows in the result's body."},
          {TEXT_FIELD("next", ToolPaging, next),
           .help = "A selector of the next cursor, or for link of the next URL, in the vendor's reply."},
          {TEXT_FIELD("more", ToolPaging, more),
           .help = "A selector of the boolean in the vendor's reply that says whether more follows."});

static const Shape case_shape = SHAPE(
    ToolCase, {JSON_FIELD("when", ToolCase, when), .required = true, .help = "A schema that the input fits."},
    {TEXT_FIELD("url", ToolCase, url), .help = "In place of the request's; on the same origin."},
    {TEXT_MAP_FIELD("query", ToolCase, query), .help = "In place of the request's."},
    {POINTER_FIELD("paging", ToolCase, paging, &paging_shape), .help = "The request's own does not apply."});

static const Shape part_shape = SHAPE(
    ToolPart, {TEXT_FIELD("name", ToolPart, name), .required = true, .min = 1, .help = "The field's name."},
    {TEXT_FIELD("value", ToolPart, value), .help = "A template. An array repeats, and an object is JSON."},
    {TEXT_FIELD("file", ToolPart, file), .min = 1,
     .help = "In place of value: a template of a workspace path or an artifact's id, or of a list of them."},
    {TEXT_FIELD("filename", ToolPart, filename), .help = "A template. Default the file's own name."},
    {TEXT_FIELD("contentType", ToolPart, content_type), .help = "A template."});

static const Shape request_shape = SHAPE(
    ToolRequest,
    {TEXT_FIELD("method", ToolRequest, method), .required = true, .help = "Such as GET or POST."},
    {TEXT_FIELD("url", ToolRequest, url), .required = true,
     .help = "A template. Input may fill the path and query."},
    {TEXT_MAP_FIELD("query", ToolRequest, query),
     .help = "Parameters; one whose input is absent is left out."},
    {TEXT_MAP_FIELD("headers", ToolRequest, headers),
     .help = "Headers; one whose input is absent is left out."},
    {JSON_FIELD("body", ToolRequest, body), .help = "A JSON template."},
    {TEXT_MAP_FIELD("form", ToolRequest, form),
     .help = "In place of body: the fields of a URL-encoded form."},
    {TEXT_FIELD("bodyFile", ToolRequest, body_file), .min = 1,
     .help = "In place of body: a template of a workspace path or an artifact's id, whose bytes are sent."},
    {OBJECTS_FIELD("multipart", ToolRequest, multipart, &part_shape), .max = 1000,
     .help = "In place of body: the parts of a multipart form; one whose input is absent is left out."},
    {TEXT_MAP_FIELD("styles", ToolRequest, styles),
     .help = "For an entry of query, form or multipart: comma, repeat, space, pipe, deepObject or json."},
    {POINTER_FIELD("paging", ToolRequest, paging, &paging_shape), .help = "How to ask for the next page."},
    {OBJECTS_FIELD("cases", ToolRequest, cases, &case_shape),
     .help = "Variants; the first that fits is used."});

static const Shape allowance_shape =
    SHAPE(ModelAllowance,
          {TEXTS_FIELD("paths", ModelAllowance, paths), .max = 256,
           .help = "Beneath baseUrl, such as /v1/embeddings. Their bodies are not checked."},
          {TEXTS_FIELD("members", ModelAllowance, members), .max = 256,
           .help = "Of the body, such as previous_response_id."},
          {TEXTS_FIELD("toolTypes", ModelAllowance, tool_types), .max = 256, .help = "Such as web_search."},
          {TEXTS_FIELD("contentTypes", ModelAllowance, content_types), .max = 256,
           .help = "Of items, blocks and sources, such as url."},
          {TEXTS_FIELD("betas", ModelAllowance, betas), .max = 256, .help = "Values of the beta header."});

static const Shape profile_shape =
    SHAPE(ToolProfile,
          {TEXT_FIELD("baseUrl", ToolProfile, base_url), .required = true,
           .help = "What a caller's path is appended to."},
          {TEXTS_FIELD("methods", ToolProfile, methods), .help = "Default GET and HEAD."},
          {TEXTS_FIELD("pathPrefixes", ToolProfile, path_prefixes),
           .help = "Whole segments beneath baseUrl. Default all."},
          {TEXT_MAP_FIELD("headers", ToolProfile, headers),
           .help = "Sent with every call; a caller cannot replace them."},
          {TEXTS_FIELD("callerHeaders", ToolProfile, caller_headers),
           .help = "If given, the only headers a caller may set."},
          {ENUM_FIELD("model", ToolProfile, model, model_api_names),
           .help = "Makes it a model profile, for this provider's API."},
          {TEXTS_FIELD("models", ToolProfile, models), .max = 256,
           .help = "If given, the only models. Default all but those that search the web."},
          {OBJECT_FIELD("allow", ToolProfile, allow, &allowance_shape),
           .help = "What a model profile allows beyond its defaults. An entry may end in *."},
          {INT_FIELD("defaultOutputTokens", ToolProfile, default_output_tokens), .min = 1, .max = 100000000,
           .help = "Under modelTokensMax, the limit of a call that sets none."});

static const Shape mcp_files_shape = SHAPE(
    ToolMcpFiles,
    {TEXTS_FIELD("read", ToolMcpFiles, read), .max = 256, .help = "Workspace folders that it may read."},
    {TEXTS_FIELD("write", ToolMcpFiles, write), .max = 256, .help = "Those that it may also write."});

const Shape tool_mcp_shape = SHAPE(
    ToolMcp,
    {TEXT_FIELD("server", ToolMcp, server), .required = true,
     .help = "Names servers/NAME.json, which holds what the server's tools share."},
    {TEXT_FIELD("tool", ToolMcp, tool), .min = 1, .max = 512, .help = "The server's own name for the tool."},
    {HASH_FIELD("pinned", ToolMcp, pinned),
     .help = "Of the server's definition when it was imported. Any other is refused."},
    {BOOL_FIELD("list", ToolMcp, list),
     .help = "In place of tool and pinned: a call returns a local server's tools."},
    {JSON_FIELD("claims", ToolMcp, claims), .help = "The server's annotations, for the reviewer alone."},
    {TEXT_FIELD("url", ToolMcp, url), .help = "A remote server's endpoint."},
    {TEXT_MAP_FIELD("headers", ToolMcp, headers), .max = 32, .help = "Sent with every request to the url."},
    {TEXTS_FIELD("command", ToolMcp, command), .max = 256,
     .help = "In place of url: a local server's program, by its absolute path, and its arguments."},
    {TEXTS_FIELD("helpers", ToolMcp, helpers), .max = 256,
     .help = "The programs, or folders of them, that a local server may start."},
    {TEXTS_FIELD("runtimePaths", ToolMcp, runtime_paths), .max = 256,
     .help = "The host's paths that a local server needs, read-only."},
    {TEXT_MAP_FIELD("env", ToolMcp, env), .max = 64, .help = "A local server's variables. Never a secret."},
    {OBJECT_FIELD("files", ToolMcp, files, &mcp_files_shape),
     .help = "What a local server sees of the workspace. Default nothing."},
    {TEXTS_FIELD("domains", ToolMcp, domains), .max = 100,
     .help = "The hosts that a local server may reach."},
    {TEXTS_FIELD("profiles", ToolMcp, profiles), .max = 100,
     .help = "The HTTP profiles that a local server may call."});

static const Shape auth_shape = SHAPE(
    ToolAuth,
    {ENUM_FIELD("type", ToolAuth, type, tool_auth_names), .required = true,
     .help = "How the secret is presented."},
    {TEXT_FIELD("secret", ToolAuth, secret), .help = "The name given to `capgate secret set`."},
    {ENUM_FIELD("per", ToolAuth, per, owner_names),
     .help = "With person, each person's own secret and never the org's."},
    {TEXT_FIELD("name", ToolAuth, name), .help = "The header or query parameter."},
    {TEXT_FIELD("prefix", ToolAuth, prefix), .help = "Text before the header's value."},
    {TEXT_FIELD("username", ToolAuth, username), .help = "For basic: the secret is then the password alone."},
    {TEXT_FIELD("tokenUrl", ToolAuth, token_url), .help = "The OAuth2 token endpoint."},
    {TEXT_MAP_FIELD("tokenParams", ToolAuth, token_params), .max = 32,
     .help = "Further fields of the token request's form, such as audience."},
    {TEXT_FIELD("scope", ToolAuth, scope), .help = "The OAuth2 scopes, separated by spaces."},
    {ENUM_FIELD("clientAuth", ToolAuth, client_auth, client_auth_names),
     .help = "Where the OAuth2 client's secret goes."},
    {TEXT_FIELD("authorizeUrl", ToolAuth, authorize_url),
     .help = "Where a person consents. Without it, an MCP server's endpoints are discovered."},
    {TEXT_MAP_FIELD("authorizeParams", ToolAuth, authorize_params), .max = 32,
     .help = "Further parameters of the consent's URL, such as access_type."},
    {TEXT_FIELD("revokeUrl", ToolAuth, revoke_url),
     .help = "Where a grant is given back when its account is disconnected; on tokenUrl's origin."},
    {TEXT_FIELD("clientId", ToolAuth, client_id), .min = 1, .max = 2048,
     .help =
         "The client registered at the vendor. Without it, one is registered with an MCP server's issuer."},
    {TEXT_FIELD("clientSecret", ToolAuth, client_secret),
     .help = "The name of the org's secret that holds that client's secret, if it has one."},
    {TEXT_FIELD("message", ToolAuth, message),
     .help = "A template of what an HMAC signs. Default {call.body}."},
    {TEXT_FIELD("timestampHeader", ToolAuth, timestamp_header), .help = "Carries {call.timestamp}."},
    {ENUM_FIELD("digest", ToolAuth, digest, digest_names), .help = "The HMAC's hash."},
    {ENUM_FIELD("encoding", ToolAuth, encoding, encoding_names), .help = "How the HMAC is written."},
    {TEXT_FIELD("region", ToolAuth, region), .help = "The AWS region."},
    {TEXT_FIELD("service", ToolAuth, service), .help = "The AWS service, such as s3."});

static const Shape reply_field_shape = SHAPE(
    ToolReplyField,
    {TEXT_FIELD("name", ToolReplyField, name), .required = true, .min = 1,
     .help = "Its name in the result's body."},
    {TEXTS_FIELD("from", ToolReplyField, from), .required = true, .min = 1,
     .help = "Selectors; the first match is taken."},
    {ENUM_FIELD("type", ToolReplyField, type, json_type_names), .help = "Take only a value of this type."},
    {BOOL_FIELD("required", ToolReplyField, required), .help = "A reply without it is invalid."},
    {JSON_FIELD("default", ToolReplyField, fallback), .help = "For when nothing matches."});

static const Shape reply_shape = SHAPE(
    ToolReply,
    {TEXTS_FIELD("faults", ToolReply, faults),
     .help = "Selectors of the vendor's error reports. With these, errors fail the op."},
    {OBJECTS_FIELD("fields", ToolReply, fields, &reply_field_shape),
     .help = "Rebuilds the body from these fields."},
    {BOOL_FIELD("file", ToolReply, file), .help = "A good reply is kept as an artifact, byte for byte."},
    {TEXT_FIELD("saveAs", ToolReply, save_as), .min = 1,
     .help = "A template of a workspace path at which to put that file."},
    {INT_FIELD("maxBytes", ToolReply, max_bytes), .min = 1, .max = GIB,
     .help = "Lowers the gateway's limit on a reply."});

static const Shape rate_shape =
    SHAPE(ToolRateLimit,
          {INT_FIELD("calls", ToolRateLimit, calls), .min = 1, .max = 10000,
           .help = "Requests in any perMs, for one org."},
          {INT_FIELD("perMs", ToolRateLimit, per_ms), .min = 1, .max = 31 * DAY_MS, .fallback = MINUTE_MS,
           .help = "Default a minute."},
          {INT_FIELD("concurrent", ToolRateLimit, concurrent), .min = 1,
           .help = "Calls at once, for one org on one gateway."},
          {INT_FIELD("backoffMs", ToolRateLimit, backoff_ms), .min = 1, .max = DAY_MS, .fallback = SECOND_MS,
           .help = "The wait after a 429 that has no Retry-After."},
          {TEXT_FIELD("group", ToolRateLimit, group), .min = 1, .max = 64,
           .help = "Tools that name the same group share the limit."});

const Shape tool_definition_shape = SHAPE(
    Tool, {TEXT_FIELD("$schema", Tool, editor_schema), .help = "For editors."},
    {TEXT_FIELD("name", Tool, name), .required = true, .help = "Up to 64 letters, digits and _ - ."},
    {TEXT_FIELD("description", Tool, description), .help = "What it does, for the agent."},
    {ENUM_FIELD("effect", Tool, effect, tool_effect_names), .help = "Only a read is ever sent again."},
    {JSON_FIELD("input", Tool, input), .help = "A JSON Schema of the arguments."},
    {ENUM_FIELD("inputDialect", Tool, input_dialect, dialect_names),
     .help = "Gives input JSON Schema's own meaning: objects are open, and defaults are not filled in."},
    {TEXT_FIELD("importedFrom", Tool, imported_from), .min = 1,
     .help = "The source that `capgate tool import` wrote it from."},
    {POINTER_FIELD("request", Tool, request, &request_shape), .help = "The request of a tool_call."},
    {POINTER_FIELD("profile", Tool, profile, &profile_shape),
     .help = "In place of request: a profile for http_request."},
    {POINTER_FIELD("mcp", Tool, mcp, &tool_mcp_shape), .help = "In place of request: an MCP server's tool."},
    {OBJECT_FIELD("auth", Tool, auth, &auth_shape), .help = "The credential."},
    {OBJECT_FIELD("reply", Tool, reply, &reply_shape), .help = "How the reply is read."},
    {OBJECT_FIELD("redact", Tool, redact, &redaction_shape),
     .help = "What the agent must not see of the reply."},
    {OBJECT_FIELD("rateLimit", Tool, rate_limit, &rate_shape), .help = "How hard the vendor may be pressed."},
    {INT_FIELD("timeoutMs", Tool, timeout_ms), .min = 1, .max = HOUR_MS, .fallback = TOOL_TIMEOUT_DEFAULT_MS,
     .help = "For the whole call, retries included."},
    {INT_FIELD("retries", Tool, retries), .max = 10, .fallback = TOOL_RETRIES_DEFAULT,
     .help = "Further tries, where one is safe."},
    {TEXT_FIELD("idempotencyKey", Tool, idempotency_key), .min = 1,
     .help = "A template. One write per key, in all the org's runs."},
    {TEXT_MAP_FIELD("auditKeys", Tool, audit_keys), .max = 16,
     .help = "Names, with selectors under /input or /body, to search the ledger by."},
    {OBJECT_FIELD("display", Tool, display, &display_shape), .help = "How a call is put before an approver."},
    {TEXT_MAP_FIELD("vars", Tool, vars), .help = "Values of {vars.NAME}; an org's own replace them."},
    {TEXTS_FIELD("redirectDomains", Tool, redirect_domains), .max = 100,
     .help = "Hosts besides the manifest's allowedDomains to which a read may be redirected, without the "
             "credential."},
    {BOOL_FIELD("untrusted", Tool, untrusted),
     .help = "Its replies hold text that outsiders wrote, such as mail or tickets. Rules can test this."},
    {BOOL_FIELD("allowPrivateAddress", Tool, allow_private_address),
     .help = "Allows a private or loopback address, and plain HTTP there."});
