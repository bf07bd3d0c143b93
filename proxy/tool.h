/* A tool: one JSON definition that says how to call a vendor. With `profile` in place of `request` it
 * serves http_request. Decoding checks everything that can be checked before a call. Pure. */
#pragma once

#include "lib/base/map.h"
#include "lib/wire/server.h"
#include "lib/wire/url.h"
#include "proxy/display.h"
#include "proxy/redact.h"
#include "proxy/schema.h"

#define TOOL_TIMEOUT_DEFAULT_MS 30000
#define TOOL_RETRIES_DEFAULT 2

typedef enum { TOOL_EFFECT_UNSET, TOOL_READ, TOOL_WRITE, TOOL_EXPORT, TOOL_MODEL } ToolEffect;
extern const char *const tool_effect_names[]; /* "", "read", "write", "export", "model", NULL */

typedef enum { DIALECT_SUBSET, DIALECT_JSON_SCHEMA } InputDialect;

typedef enum { MODEL_API_NONE, MODEL_API_OPENAI, MODEL_API_ANTHROPIC } ModelApi;

typedef enum { PAGING_UNSET, PAGING_OFFSET, PAGING_PAGE, PAGING_CURSOR, PAGING_LINK } PagingStyle;

typedef struct {
    PagingStyle style;     /* never unset once the tool is decoded */
    const char *start;     /* the input that says where a page starts */
    const char *size;      /* the input that says how many rows fill a page; may be NULL */
    const char *rows;      /* a JSON pointer into the result's body */
    const char *next;      /* a selector of the cursor or the next page's URL, in the vendor's reply */
    const char *more;      /* a selector of the boolean that says whether more follows, likewise */
    const char *parameter; /* for links: the query parameter that `start` fills */
} ToolPaging;

/* Takes the place of the request's URL, query and paging for inputs that fit `when`. */
typedef struct {
    Json *when;
    const char *url;
    TextPairs query;
    ToolPaging *paging;
    const Schema *schema;
} ToolCase;

/* One entry of a multipart form: templates, but for the name. */
typedef struct {
    const char *name;
    const char *value;
    const char *file;
    const char *filename;
    const char *content_type;
} ToolPart;

typedef struct {
    const char *method;
    const char *url;
    TextPairs query;
    TextPairs headers;
    Json *body;
    TextPairs form;
    const char *body_file;
    LIST(ToolPart) multipart;
    TextPairs styles; /* see parameters.h */
    ToolPaging *paging;
    LIST(ToolCase) cases;
} ToolRequest;

/* What a model profile allows beyond the defaults in model_api.c. */
typedef struct {
    Texts paths;
    Texts members;
    Texts tool_types;
    Texts content_types;
    Texts betas;
} ModelAllowance;

typedef struct {
    const char *base_url;
    Texts methods;
    Texts path_prefixes;
    TextPairs headers;
    Texts caller_headers;
    ModelApi model; /* if set, the tool and all its calls have the effect TOOL_MODEL */
    Texts models;
    ModelAllowance allow;
    int64_t default_output_tokens;
} ToolProfile;

typedef struct {
    Texts read;
    Texts write;
} ToolMcpFiles;

/* A tool of an MCP server: a remote one at `url`, or one that `command` starts in a session of its own. */
typedef struct {
    const char *server;
    const char *tool; /* the server's name for it */
    Hash pinned;      /* mcp_pin() of it, as it was imported */
    Json *claims;
    const char *url;
    TextPairs headers;
    Texts command;
    Texts runtime_paths;
    TextPairs env;
    ToolMcpFiles files;
    Texts domains;
    Texts profiles;
    Texts helpers;
    bool list;                /* a call gives the local server's tools, for importing them */
    const LocalServer *local; /* made from the above; NULL for a remote one */
} ToolMcp;

typedef enum {
    AUTH_NONE,
    AUTH_BEARER,
    AUTH_HEADER,
    AUTH_BASIC,
    AUTH_QUERY,
    AUTH_OAUTH2_CLIENT,
    AUTH_OAUTH2_REFRESH,
    AUTH_OAUTH2_CODE,
    AUTH_HMAC,
    AUTH_SIGV4,
} ToolAuthType;
extern const char *const tool_auth_names[];

typedef enum { DIGEST_SHA256, DIGEST_SHA512 } ToolDigest;
typedef enum { ENCODING_HEX, ENCODING_BASE64 } ToolEncoding;
typedef enum { CLIENT_AUTH_BASIC, CLIENT_AUTH_BODY } ToolClientAuth;
typedef enum { AUTH_PER_ORG, AUTH_PER_PERSON } ToolAuthOwner;

typedef struct {
    ToolAuthType type;
    const char *secret;
    ToolAuthOwner per;
    const char *name;
    const char *prefix;
    const char *username;
    const char *token_url;
    TextPairs token_params;
    const char *scope;
    ToolClientAuth client_auth;
    const char *authorize_url; /* this and the next four are for AUTH_OAUTH2_CODE, with vars filled in */
    TextPairs authorize_params;
    const char *revoke_url;
    const char *client_id;
    const char *client_secret; /* the name of an org's secret */
    const char *message;
    const char *timestamp_header;
    ToolDigest digest;
    ToolEncoding encoding;
    const char *region;
    const char *service;
} ToolAuth;

typedef struct {
    const char *name;
    Texts from;
    JsonType type;
    Json *fallback;
    bool required;
} ToolReplyField;

typedef struct {
    Texts faults;
    LIST(ToolReplyField) fields;
    int64_t max_bytes;
    bool file; /* also set, once the tool is decoded, by save_as */
    const char *save_as;
} ToolReply;

typedef struct {
    int64_t calls;
    int64_t per_ms;
    int64_t concurrent;
    int64_t backoff_ms;
    const char *group;
} ToolRateLimit;

typedef struct {
    const char *name;
    const char *description;
    ToolEffect effect;
    Json *input; /* a JSON Schema; NULL for a profile */
    InputDialect input_dialect;
    const char *imported_from;
    ToolRequest *request;
    ToolProfile *profile;
    ToolMcp *mcp;
    ToolAuth auth;
    ToolReply reply;
    Redaction redact;
    ToolRateLimit rate_limit;
    int64_t timeout_ms;
    int64_t retries;
    const char *idempotency_key;
    TextPairs audit_keys;
    Display display;
    TextPairs vars;
    Texts redirect_domains;
    bool allow_private_address;
    bool untrusted;

    const Json *definition;
    Hash hash; /* of the definition */
    const Schema *schema;
    Url base; /* only its origin is the same for every call; zeroed for a local MCP server */
    bool uses_call_id;
    bool uses_workspace; /* a call may send one of its files, or save one there */
    Url token_url;
    Texts origins; /* where its secret goes: the above, and an OAuth2 token URL's */
    const char *editor_schema;
} Tool;

typedef struct {
    Tool *items;
    size_t count;
    Map *by_name; /* optional, for tools_find(); tools_decode() makes it */
} Tools;

extern const Shape tool_definition_shape, tool_mcp_shape;

/* A copy of a tool's file with those of an org's `vars` that it uses laid over its own `vars`. This is what
 * gets decoded, hashed and published, so the manifest pins the values too. Places in the file survive. */
Json *tool_with_vars(Arena *arena, const Json *definition, TextPairs vars);
/* invalid_request. On failure *culprit, if given, is the value at fault, for json_place(). */
MUST_USE Result tool_decode(Arena *arena, const Json *definition, Tool *tool, const Json **culprit);

/* The published form is one object, from each tool's name to its definition; toolsHash is that document's
 * canonical hash. NULL decodes as no tools. */
Json *tools_document(Arena *arena, Tools tools);
MUST_USE Result tools_decode(Arena *arena, const Json *document, Tools *tools);
MUST_USE Result tools_hash(Tools tools, Hash *hash);
const Tool *tools_find(Tools tools, const char *name); /* or NULL */
/* What an agent may know of the allowed ones: no URL, credential or var. */
Json *tools_listing(Arena *arena, Tools tools, Texts allowed);
extern const Shape listed_tool_shape;

bool tool_uses_tokens(const Tool *tool); /* whether its auth is one of the OAuth2 types */
/* `most`, or the tool's own reply.maxBytes if that is lower. */
int64_t tool_reply_max(const Tool *tool, int64_t most);
bool secret_name_valid(const char *name);
/* Headers that say how a message is framed or routed, which neither a definition nor a caller may set. */
bool header_is_reserved(const char *name);
