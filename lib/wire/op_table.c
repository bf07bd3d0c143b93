/* The op table, and each op's arguments: their fields, and the rules across them. */
#include "lib/wire/op.h"

#include "lib/base/clock.h"
#include "lib/wire/canonical.h"
#include "lib/wire/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define URL_MAX (16 * KIB)
/* Linux refuses a longer single argument (MAX_ARG_STRLEN, with its NUL). */
#define ARGUMENT_MAX (128 * KIB - 1)

const char *const op_names[] = {"",          "artifact_read", "artifact_write", "artifact_list",
                                "exec_argv", "tool_call",     "http_request",   "browser_step",
                                NULL};
const char *const browser_action_names[] = {"",     "navigate", "click",      "type",   "select", "press",
                                            "wait", "read",     "screenshot", "submit", "close",  NULL};

static Result check_read(Arena *arena, void *value) {
    ArtifactReadArgs *args = value;
    return workspace_file_path(arena, args->path, &args->path);
}

static const Field read_fields[] = {
    {TEXT_FIELD("path", ArtifactReadArgs, path), .required = true,
     .help = "The file, under input/, output/, logs/ or state/."},
    {INT_FIELD("maxBytes", ArtifactReadArgs, max_bytes), .min = 1,
     .help = "The most bytes to return. The manifest's maxOutputBytes is the default and the ceiling."},
    {INT_FIELD("offset", ArtifactReadArgs, offset), .help = "The byte to start at. Default 0."},
    {0},
};

static Result check_write(Arena *arena, void *value) {
    ArtifactWriteArgs *args = value;
    TRY(workspace_file_path(arena, args->path, &args->path));
    if (!!args->content.data + !!args->content_base64.data + !!args->content_ref != 1)
        return fail(REASON_INVALID_REQUEST, "give exactly one of content, contentBase64 and contentRef");
    if (args->content_base64.data)
        args->content = args->content_base64;
    if (args->max_bytes && (int64_t)args->content.size > args->max_bytes)
        return fail(REASON_TOO_LARGE, "the content has %zu bytes, more than maxBytes (%lld)",
                    args->content.size, (long long)args->max_bytes);
    return ok();
}

static const Field write_fields[] = {
    {TEXT_FIELD("path", ArtifactWriteArgs, path), .required = true,
     .help = "The file to create or replace, under output/, logs/ or state/. Folders are made as needed."},
    {BYTES_FIELD("content", ArtifactWriteArgs, content),
     .help = "The file's text. Give exactly one of content, contentBase64 and contentRef."},
    {BASE64_FIELD("contentBase64", ArtifactWriteArgs, content_base64),
     .help = "The file's bytes, in base64."},
    {TEXT_FIELD("contentRef", ArtifactWriteArgs, content_ref), .min = 1, .max = WORKSPACE_PATH_MAX,
     .help = "The id of an artifact of this run, whose bytes are copied."},
    {INT_FIELD("maxBytes", ArtifactWriteArgs, max_bytes), .min = 1,
     .help = "Refuse content larger than this."},
    {TEXT_FIELD("label", ArtifactWriteArgs, label), .max = 200, .help = "A short name for people to see."},
    {0},
};

static Result check_list(Arena *arena, void *value) {
    ArtifactListArgs *args = value;
    return workspace_folder_path(arena, args->path ? args->path : "", &args->path);
}

static const Field list_fields[] = {
    {TEXT_FIELD("path", ArtifactListArgs, path),
     .help = "The folder to list, with everything beneath it. Default: the whole workspace."},
    {INT_FIELD("depth", ArtifactListArgs, depth), .min = 1, .max = WORKSPACE_PATH_MAX,
     .help = "List only this many levels, with links and folders as well as files."},
    {TEXT_FIELD("cursor", ArtifactListArgs, cursor), .max = 4 * WORKSPACE_PATH_MAX,
     .help = "The nextCursor of the page before."},
    {0},
};

static Result check_exec(Arena *arena, void *value) {
    ExecArgs *args = value;
    int64_t total = 0;
    for (size_t i = 0; i < args->argv.count; i++) {
        int64_t length = (int64_t)strlen(args->argv.items[i]);
        if (length > ARGUMENT_MAX)
            return fail(REASON_TOO_LARGE,
                        "argv[%zu] is past Linux's limit of 128 KiB for one argument; pass "
                        "it as stdin, or write it to a file first",
                        i);
        total += length;
    }
    if (total > OP_ARGV_BYTES_MAX)
        return fail(REASON_TOO_LARGE,
                    "argv is larger than any gateway takes; pass the data as stdin or in a file");
    return workspace_directory(arena, args->cwd ? args->cwd : "", &args->cwd);
}

static const Field exec_fields[] = {
    {TEXTS_FIELD("argv", ExecArgs, argv), .required = true, .min = 1, .max = OP_ARGV_ENTRIES_MAX,
     .help = "The program's absolute path, exactly as the manifest lists it, then one entry for each "
             "argument. No shell reads these: quotes, pipes, globs and $variables are plain text."},
    {TEXT_FIELD("cwd", ExecArgs, cwd), .help = "The working folder, under /workspace. Default /workspace."},
    {BYTES_FIELD("stdin", ExecArgs, input), .help = "Text for the program's standard input."},
    {ENUM_FIELD("network", ExecArgs, network, network_mode_names),
     .help = "The network that the program gets, up to the manifest's networkPolicy. Default off."},
    {INT_FIELD("timeoutMs", ExecArgs, timeout_ms), .min = 1, .max = 7 * DAY_MS,
     .fallback = OP_TIMEOUT_DEFAULT_MS, .help = "When to kill the program and its children. Default 30000."},
    {INT_FIELD("maxOutputBytes", ExecArgs, max_output_bytes), .min = 1,
     .help = "The most stdout and stderr to return; the whole of a longer one becomes an artifact. The "
             "manifest's maxOutputBytes is the default and the ceiling."},
    {0},
};

static Result check_tool(Arena *arena, void *value) {
    ToolCallArgs *args = value;
    if (!args->input)
        args->input = json_new_object(arena);
    if (json_type(args->input) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "input must be an object of the tool's arguments, not %s",
                    json_type_name(json_type(args->input)));
    return ok();
}

static const Field tool_fields[] = {
    {TEXT_FIELD("tool", ToolCallArgs, tool), .required = true, .min = 1, .max = OP_ID_MAX,
     .help = "The tool's name, from the manifest's allowedTools."},
    {JSON_FIELD("input", ToolCallArgs, input), .help = "An object that fits the tool's input schema."},
    {0},
};

static Result check_url(Arena *arena, const char *text) {
    Url url;
    return in_context(url_parse(arena, text, &url), "url");
}

static Result check_http(Arena *arena, void *value) {
    HttpRequestArgs *args = value;
    if (args->body && args->body_base64.data)
        return fail(REASON_INVALID_REQUEST, "give body or bodyBase64, not both");
    if (args->body_base64.data)
        args->body = json_new_bytes(arena, args->body_base64);
    if (!args->profile == !args->url)
        return fail(REASON_INVALID_REQUEST, "give either profile, or url for one of the allowed domains");
    if (args->url && args->path)
        return fail(REASON_INVALID_REQUEST, "path goes with a profile; put it in the url");
    if (args->url)
        TRY(check_url(arena, args->url));
    if (args->request_ref) {
        if (args->method || args->path || args->headers.count || args->body)
            return fail(REASON_INVALID_REQUEST,
                        "requestRef stands for method, path, headers and body; give it or them");
        return ok();
    }
    args->method = text_upper(arena, args->method ? args->method : "GET");
    if (!name_is_plain(args->method, 20, "-"))
        return fail(REASON_INVALID_REQUEST, "method must be a word such as GET or POST");
    return ok();
}

static const Field http_fields[] = {
    {TEXT_FIELD("profile", HttpRequestArgs, profile), .min = 1, .max = OP_ID_MAX,
     .help = "The HTTP profile, from the manifest's allowedTools. It supplies the base URL and credential."},
    {TEXT_FIELD("url", HttpRequestArgs, url), .max = URL_MAX,
     .help = "In place of a profile: a whole URL on one of the manifest's allowedDomains."},
    {TEXT_FIELD("requestRef", HttpRequestArgs, request_ref), .min = 1, .max = WORKSPACE_PATH_MAX,
     .help = "The id of an artifact that holds method, path, headers and body as JSON."},
    {TEXT_FIELD("method", HttpRequestArgs, method), .help = "Default GET."},
    {TEXT_FIELD("path", HttpRequestArgs, path), .max = URL_MAX,
     .help = "The path and query, beneath the profile's base URL."},
    {TEXT_MAP_FIELD("headers", HttpRequestArgs, headers), .max = 100,
     .help = "Request headers. Authentication and Host are not yours to set."},
    {JSON_FIELD("body", HttpRequestArgs, body),
     .help = "A string is sent as it is, any other value as JSON."},
    {BASE64_FIELD("bodyBase64", HttpRequestArgs, body_base64),
     .help = "In place of body: bytes that are not text."},
    {0},
};

static Result check_browser(Arena *arena, void *value) {
    BrowserStepArgs *args = value;
    const char *action = browser_action_names[args->action];
    bool enters = args->action == BROWSER_TYPE || args->action == BROWSER_SELECT;
    if (!args->session_id)
        args->session_id = "default";
    if (!op_id_valid(args->session_id))
        return fail(REASON_INVALID_REQUEST,
                    "sessionId must have 1 to %d letters, digits and _ - . :", OP_ID_MAX);
    if (args->action == BROWSER_NAVIGATE && !args->url)
        return fail(REASON_INVALID_REQUEST, "navigate needs a url");
    if ((enters || args->action == BROWSER_CLICK) && !args->selector)
        return fail(REASON_INVALID_REQUEST, "%s needs a selector; a read step lists what is on the page",
                    action);
    if ((enters || args->action == BROWSER_PRESS) && !args->text)
        return fail(REASON_INVALID_REQUEST, "%s needs text", action);
    /* A fragment never leaves the browser. */
    return args->url ? check_url(arena, text_before(arena, args->url, "#")) : ok();
}

static const Field browser_fields[] = {
    {TEXT_FIELD("sessionId", BrowserStepArgs, session_id),
     .help = "Steps with the same id share one browser. Default \"default\"."},
    {ENUM_FIELD("action", BrowserStepArgs, action, browser_action_names), .required = true,
     .help = "What to do. read describes the page, with a handle for each thing that can be acted on."},
    {TEXT_FIELD("url", BrowserStepArgs, url), .max = URL_MAX,
     .help = "For navigate: a URL on one of the manifest's allowedDomains."},
    {TEXT_FIELD("selector", BrowserStepArgs, selector), .min = 1, .max = 4 * KIB,
     .help = "The element: a handle from read, or a CSS selector."},
    {TEXT_FIELD("text", BrowserStepArgs, text), .max = MIB,
     .help = "What to type, the option to select, the key to press, or the text to wait for. In a password "
             "field, {{secret:NAME}} types a stored secret."},
    {BOOL_FIELD("requiresApproval", BrowserStepArgs, requires_approval),
     .help = "True asks a person first. False cannot waive an approval that is due."},
    {BOOL_FIELD("acceptDialog", BrowserStepArgs, accept_dialog),
     .help = "Answer OK to a confirm() or prompt() that the step opens, with text as the prompt's answer. By "
             "default it is dismissed."},
    {INT_FIELD("timeoutMs", BrowserStepArgs, timeout_ms), .min = 1, .max = HOUR_MS,
     .fallback = OP_TIMEOUT_DEFAULT_MS, .help = "How long the step may take. Default 30000."},
    {0},
};

static const Shape read_shape = {sizeof(ArtifactReadArgs), read_fields, check_read, false};
static const Shape write_shape = {sizeof(ArtifactWriteArgs), write_fields, check_write, false};
static const Shape list_shape = {sizeof(ArtifactListArgs), list_fields, check_list, false};
static const Shape exec_shape = {sizeof(ExecArgs), exec_fields, check_exec, false};
static const Shape tool_shape = {sizeof(ToolCallArgs), tool_fields, check_tool, false};
static const Shape http_shape = {sizeof(HttpRequestArgs), http_fields, check_http, false};
static const Shape browser_shape = {sizeof(BrowserStepArgs), browser_fields, check_browser, false};

static const OpSpec specs[OP_KIND_COUNT] = {
    [OP_UNSET] = {.name = ""},
    [OP_ARTIFACT_READ] = {"artifact_read", "Read a file of the run's workspace, or a part of it.",
                          &read_shape, HANDLER_SHELL, OP_NETWORK_NONE, FILES_READ, false},
    [OP_ARTIFACT_WRITE] = {"artifact_write", "Create or replace a file under output/ or logs/.", &write_shape,
                           HANDLER_SHELL, OP_NETWORK_NONE, FILES_WRITE_ONE, false},
    [OP_ARTIFACT_LIST] = {"artifact_list", "List the workspace's files with their sizes and hashes.",
                          &list_shape, HANDLER_SHELL, OP_NETWORK_NONE, FILES_READ, false},
    [OP_EXEC_ARGV] = {"exec_argv",
                      "Run one allowed program in a fresh sandbox, without a shell. It sees the run's files "
                      "under /workspace. What it writes to output/ and logs/ is kept; tmp/ is not.",
                      &exec_shape, HANDLER_SHELL, OP_NETWORK_AS_ASKED, FILES_BY_MODE, true},
    [OP_TOOL_CALL] = {"tool_call", "Call a vendor through a named tool. The gateway adds the credential.",
                      &tool_shape, HANDLER_PROXY, OP_NETWORK_GATEWAY, FILES_NONE, false},
    [OP_HTTP_REQUEST] = {"http_request",
                         "Send one HTTP request, through a named profile or to an allowed domain.",
                         &http_shape, HANDLER_PROXY, OP_NETWORK_GATEWAY, FILES_NONE, false},
    [OP_BROWSER_STEP] = {"browser_step",
                         "Take one step in a sandboxed browser that reaches only the allowed domains.",
                         &browser_shape, HANDLER_BROWSER, OP_NETWORK_ALLOWED_DOMAINS, FILES_NONE, false},
};

const OpSpec *op_spec(OpKind kind) {
    return &specs[kind < OP_KIND_COUNT ? kind : OP_UNSET];
}

Hash op_table_hash(void) {
    static const char *const handlers[] = {"none", "shell", "proxy", "browser"};
    static const char *const links[] = {"none", "as-asked", "gateway", "allowed-domains"};
    static const char *const files[] = {"none", "read", "write-one", "by-mode"};
    AUTO_ARENA Arena *arena = arena_new();
    Json *table = json_new_object(arena);
    for (OpKind kind = OP_ARTIFACT_READ; kind < OP_KIND_COUNT; kind++) {
        Json *row = json_set_object(table, specs[kind].name);
        json_set_text(row, "handler", handlers[specs[kind].handler]);
        json_set_text(row, "network", links[specs[kind].network]);
        json_set_text(row, "workspace", files[specs[kind].workspace]);
        json_set_bool(row, "needsExecutables", specs[kind].needs_executables);
    }
    Hash hash = {0};
    ignore(canonical_hash(table, NUMBERS_AS_WRITTEN, &hash));
    return hash;
}
