/* Ops: what an agent may ask for. Every layer decodes the same request with op_decode(), so none can read it
 * differently. Each kind has one row, an OpSpec in lib/wire/ops/, and decodes into the same members of Op.
 * Other code asks what an op would do (its path, its argv, its network) or reads the row, and never tests the
 * kind. Pure. */
#pragma once

#include "lib/wire/modes.h"
#include "lib/wire/path.h"
#include "lib/wire/shape.h"

#define OP_ID_MAX 128
#define OP_URL_MAX (16 * KIB)
/* The most that a gateway can be set to take. Together they fit the 2 MiB that Linux usually allows. */
#define OP_ARGV_ENTRIES_MAX 32768
#define OP_ARGV_BYTES_MAX (1536 * KIB)
/* Said before what is wrong with a line that is not JSON. */
#define OP_FORM "an op is one JSON object, {\"op\":...,\"args\":{...}}"
#define OP_TIMEOUT_DEFAULT_MS 30000

typedef enum {
    OP_UNSET,
#define OP_KIND(kind, name) kind,
#include "lib/wire/ops/kinds.def"
#undef OP_KIND
    OP_KIND_COUNT
} OpKind;
extern const char *const op_names[];

/* What ENUM_SET_FIELD(..., op_names) decodes to. */
typedef uint32_t OpSet;
#define OP_BIT(kind) (UINT32_C(1) << (kind))
#define OP_SET_ALL (OP_BIT(OP_KIND_COUNT) - OP_BIT(OP_UNSET + 1))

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

typedef enum { STEP_UNSET, STEP_READ, STEP_WRITE, STEP_SIGNAL, STEP_WAIT, STEP_LIST, STEP_CLOSE } StepAction;
extern const char *const step_action_names[];

typedef enum { LANGUAGE_UNSET, LANGUAGE_PYTHON } CodeLanguage;
extern const char *const code_language_names[];

typedef struct {
    Bytes old_text;
    Bytes new_text;
    bool all;
} Replacement;

typedef struct {
    int64_t rows, columns;
    const char *term; /* its TERM; may be NULL */
    bool true_color;
} OpTerminal;

/* A program that is itself an agent: see lib/wire/agent.h. */
typedef struct {
    bool own_tools;
    const OpTerminal *terminal; /* NULL if its streams are pipes */
} OpAgent;

/* A member that the op's kind neither takes nor implies is zero. */
typedef struct {
    const char *id; /* these four may be absent */
    const char *run_id;
    const char *correlation_id;
    int64_t created_at;
    OpKind kind;
    Json *args; /* as sent */

    int64_t timeout_ms;
    int64_t max_output_bytes; /* 0 if not asked for: see manifest_output_limit() */
    const char *reference;    /* an artifact of the same run, by id, that holds what it writes or sends */
    Bytes base64;             /* decoding moves these bytes to `content` or `body` */

    /* The one file or folder that it works on. */
    const char *path; /* in the one spelling of lib/wire/path.h; "" is the whole workspace */
    bool path_is_folder;
    int64_t offset;
    int64_t start_line; /* from 1 */
    int64_t line_count;
    int64_t depth;
    const char *cursor;
    Bytes content;       /* to write; absent exactly when there is a reference */
    int64_t content_max; /* decoding holds `content` to it; the gateway, a reference */
    LIST(Replacement) edits;
    const char *label;

    /* The program that it starts. */
    Texts argv;
    const char *cwd;       /* absolute */
    Bytes input;           /* `stdin`, an interpreter's `code`, or the `text` written to a process */
    CodeLanguage language; /* set if `input` is code for the session's interpreter */
    const char
        *interpreter;    /* as named; decoding makes it the argv, which is otherwise empty: see op_argv() */
    NetworkMode network; /* of its sandbox; a browser's is always allowlist */

    /* What it sends where. With a reference, there is none of method, url_path, headers and body. */
    const char *tool; /* or HTTP profile */
    const char *url;
    const char *method;   /* upper case */
    const char *url_path; /* beneath a profile's base; as written, query included */
    TextPairs headers;
    Json *body; /* a tool's input, or a request's body: a string is sent as it is, any other value as JSON */
    const char *body_file, *save_as; /* a request's file in place of `body`, and where its reply is to go */

    /* The session that it is a step of, and what it does there. */
    const char *session_id;
    bool background;      /* its program goes on after the step, as the process with the op's id */
    const OpAgent *agent; /* set if its program is an agent, for which it opens the session */
    const struct LocalServer *server; /* that carries it out; set by op_on_server(), and not by decoding */
    StepAction step;
    const char *process_id; /* the id of the op that started it */
    unsigned signal_name;   /* its place among those that may be asked for */
    int signal;             /* its number */
    bool closes_input;
    BrowserAction action;
    const char *selector;
    const char *text;
    bool requires_approval;
    bool accept_dialog;
} Op;

typedef enum { HANDLER_NONE, HANDLER_SHELL, HANDLER_PROXY, HANDLER_BROWSER } OpHandler;
typedef enum {
    OP_NETWORK_NONE,
    OP_NETWORK_AS_ASKED,
    OP_NETWORK_GATEWAY,
    OP_NETWORK_ALLOWED_DOMAINS
} OpNetworkRule;
typedef enum { FILES_NONE, FILES_READ, FILES_WRITE_ONE, FILES_BY_MODE } OpWorkspaceRule;

typedef struct OpOffer OpOffer;

typedef struct {
    const char *help;  /* written for a model that must choose an op */
    const Shape *args; /* into an Op */
    OpHandler handler;
    OpNetworkRule network;
    OpWorkspaceRule workspace;
    bool runs_program;   /* one of the manifest's executables, which can read every file of the workspace */
    bool holds_requests; /* an attempt may stop at a writing request, which is then decided by itself */
    bool calls_servers;  /* its tool may be a local MCP server's: see lib/wire/server.h */
    OpSet combines;      /* the kinds whose work it does in one, so that their rules apply to it too */
    /* One line for a person. Without it, the kind's driver must show the op. */
    const char *(*summary)(Arena *arena, const Op *op);
    void (*offer)(OpOffer *offer); /* optional: see lib/wire/ops/offer.h */
} OpSpec;

const OpSpec *op_spec(OpKind kind);
/* Whether the kind has an argument that decodes into this member of Op. */
#define OP_TAKES(spec, member) op_spec_takes(spec, offsetof(Op, member))
bool op_spec_takes(const OpSpec *spec, size_t offset);
/* Whether a worker carries it out, and not the gateway. */
bool op_is_sandboxed(OpKind kind);
/* What the names of its attempts' events start with: "sandbox.exec", "tool" or "browser". */
const char *op_event_family(OpKind kind);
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
/* Whether it has any way out. One that has none may always be repeated. */
bool op_reaches_outside(const Op *op);
/* For a kind's check of its `session_id`, which may be NULL. */
MUST_USE Result op_check_session_id(const Op *op);
/* Whether it is a step of a session of processes. */
bool op_in_process_session(const Op *op);
/* The first Python among the executables, or NULL. */
const char *op_interpreter(Texts executables);
/* What it starts where these executables are allowed. Never empty for a kind that runs a program. */
Texts op_argv(const Op *op, Texts executables);
/* Whether its result tells what is in the file at its path. */
bool op_reads_file(const Op *op);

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
