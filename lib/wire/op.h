/* Ops: the table of what an agent may ask for, each op's arguments as a struct, and strict decoding.
 * Every layer decodes the same request with op_decode(), so none can read it differently. */
#pragma once

#include "lib/wire/modes.h"
#include "lib/wire/path.h"
#include "lib/wire/shape.h"

#define OP_ID_MAX 128
/* The most that a gateway can be set to take. Together they fit the 2 MiB that Linux usually allows. */
#define OP_ARGV_ENTRIES_MAX 32768
#define OP_ARGV_BYTES_MAX (1536 * KIB)
/* Said before what is wrong with a line that is not JSON. */
#define OP_FORM "an op is one JSON object, {\"op\":...,\"args\":{...}}"
#define OP_TIMEOUT_DEFAULT_MS 30000

typedef enum {
    OP_UNSET,
    OP_ARTIFACT_READ,
    OP_ARTIFACT_WRITE,
    OP_ARTIFACT_LIST,
    OP_EXEC_ARGV,
    OP_TOOL_CALL,
    OP_HTTP_REQUEST,
    OP_BROWSER_STEP,
    OP_KIND_COUNT
} OpKind;
extern const char *const op_names[];

/* What ENUM_SET_FIELD(..., op_names) decodes to. */
typedef uint32_t OpSet;
#define OP_BIT(kind) (UINT32_C(1) << (kind))
#define OP_SET_ALL (OP_BIT(OP_KIND_COUNT) - OP_BIT(OP_ARTIFACT_READ))

/* Paths in these structs are in the one spelling of lib/wire/path.h. A `max` of 0 was not asked for: see
 * manifest_output_limit(). */
typedef struct {
    const char *path;
    int64_t max_bytes;
    int64_t offset;
} ArtifactReadArgs;

typedef struct {
    const char *path;
    Bytes content; /* from `content` or `contentBase64`; absent exactly when there is a content_ref */
    Bytes content_base64;
    const char *content_ref; /* an artifact of the same run, by id */
    int64_t max_bytes;       /* decoding holds inline content to it; the gateway, a content_ref */
    const char *label;
} ArtifactWriteArgs;

typedef struct {
    const char *path; /* "" for the whole workspace */
    const char *cursor;
    int64_t depth; /* 0 if not given */
} ArtifactListArgs;

typedef struct {
    Texts argv;
    const char *cwd; /* absolute; never NULL */
    Bytes input;     /* `stdin` */
    NetworkMode network;
    int64_t timeout_ms;
    int64_t max_output_bytes;
} ExecArgs;

typedef struct {
    const char *tool;
    Json *input; /* never NULL: {} when left out */
} ToolCallArgs;

/* Exactly one of `profile` and `url`. With a request_ref, none of method, path, headers and body. */
typedef struct {
    const char *profile;
    const char *url;
    const char *request_ref;
    const char *method; /* upper case; "GET" when left out; NULL with a request_ref */
    const char *path;   /* as written, query included */
    TextPairs headers;
    Json *body;        /* a string is sent as it is, any other value as JSON; NULL for none */
    Bytes body_base64; /* decoding puts these bytes in `body`, as a string */
} HttpRequestArgs;

typedef enum {
    BROWSER_UNSET,
    BROWSER_NAVIGATE,
    BROWSER_CLICK,
    BROWSER_TYPE,
    BROWSER_SELECT,
    BROWSER_PRESS,
    BROWSER_WAIT,
    BROWSER_READ,
    BROWSER_SCREENSHOT,
    BROWSER_SUBMIT,
    BROWSER_CLOSE,
} BrowserAction;
extern const char *const browser_action_names[];

typedef struct {
    const char *session_id; /* "default" when left out */
    BrowserAction action;
    const char *url;
    const char *selector;
    const char *text;
    bool requires_approval;
    bool accept_dialog;
    int64_t timeout_ms;
} BrowserStepArgs;

typedef struct {
    const char *id; /* these four may be absent */
    const char *run_id;
    const char *correlation_id;
    int64_t created_at;
    OpKind kind;
    Json *args; /* as sent */
    union {
        ArtifactReadArgs read;
        ArtifactWriteArgs write;
        ArtifactListArgs list;
        ExecArgs exec;
        ToolCallArgs tool;
        HttpRequestArgs http;
        BrowserStepArgs browser;
    };
} Op;

typedef enum { HANDLER_NONE, HANDLER_SHELL, HANDLER_PROXY, HANDLER_BROWSER } OpHandler;
typedef enum {
    OP_NETWORK_NONE,
    OP_NETWORK_AS_ASKED,
    OP_NETWORK_GATEWAY,
    OP_NETWORK_ALLOWED_DOMAINS
} OpNetworkRule;
typedef enum { FILES_NONE, FILES_READ, FILES_WRITE_ONE, FILES_BY_MODE } OpWorkspaceRule;

typedef struct {
    const char *name;
    const char *help; /* written for a model that must choose an op */
    const Shape *args;
    OpHandler handler;
    OpNetworkRule network;
    OpWorkspaceRule workspace;
    bool needs_executables;
} OpSpec;

const OpSpec *op_spec(OpKind kind);
/* Evidence's operationManifestHash: of each op's name, handler, rules and need for an executable list. */
Hash op_table_hash(void);

/* Fails with invalid_request, too_large, unknown_op, raw_shell_unsupported or path_outside_workspace, and a
 * message that says what to send instead. Even then `id`, `correlation_id`, `kind` and `args` hold whatever
 * could be made out, so that the refusal can be recorded. Strings point into `json`. */
MUST_USE Result op_decode(Arena *arena, const Json *json, Op *op);
MUST_USE Result op_parse(Arena *arena, Bytes text, Op *op);
/* The request: canonical {"args":...,"op":...} with numbers' digits as sent. Ids and times are no part of
 * it, so a retry has the same one. op_parse() reads it back. */
Bytes op_request(Arena *arena, const Op *op);
Hash op_request_hash(const Op *op); /* hash_of(op_request()) */
/* JSON Schema of a whole op. */
Json *op_schema(Arena *arena);

/* 1 to OP_ID_MAX letters, digits and _ - . : but not dots alone, so that it is safe in a URL. */
bool op_id_valid(const char *id);
/* The tool or HTTP profile that it names, or NULL. */
const char *op_tool_name(const Op *op);
/* The path of an artifact op, or NULL. */
const char *op_path(const Op *op);
/* The file op, as if it had named this path. */
Op op_at_path(Op op, const char *path);

typedef enum {
    STATUS_UNSET,
    STATUS_OK,
    STATUS_DENIED,
    STATUS_FAILED,
    STATUS_TIMEOUT,
    STATUS_CANCELLED,
    STATUS_AWAITING_APPROVAL,
    STATUS_QUEUED,
    STATUS_RUNNING,
} OpStatus;
extern const char *const op_status_names[];
bool op_status_final(OpStatus status);
