#include "cli/api.h"
#include "cli/config/servers.h"
#include "cli/direct_call.h"
#include "cli/import/import.h"
#include "cli/print.h"
#include "cli/trial_files.h"
#include "lib/process/child.h"
#include "proxy/model_call.h"

#include "lib/base/file.h"

#include <string.h>

typedef struct {
    const char *input;
    Texts vars;
    const char *secret_file;
    const char *ca_file;
    const char *specialist;
    const char *on_behalf_of;
    const char *workspace;
    bool dry_run;
    bool write;
} Options;

static const Flag flags[] = {
    {"input", FLAG_TEXT, offsetof(Options, input), "JSON",
     "The tool's input; for a profile, method, path, headers and body.", .fallback = "{}"},
    {"dry-run", FLAG_SWITCH, offsetof(Options, dry_run), NULL,
     "Print the file's request, without its credential, and send nothing."},
    {"secret-file", FLAG_TEXT, offsetof(Options, secret_file), "FILE",
     "The secret's value for a file; - is stdin."},
    {"var", FLAG_TEXTS, offsetof(Options, vars), "NAME=VALUE", "A value for one of the file's {vars.NAME}."},
    {"ca-file", FLAG_TEXT, offsetof(Options, ca_file), "FILE",
     "Authorities for the file's vendor, in place of the system's."},
    {"workspace", FLAG_TEXT, offsetof(Options, workspace), "FOLDER",
     "Holds the input/ and output/ of a file's request. Default the current folder."},
    {"write", FLAG_SWITCH, offsetof(Options, write), NULL,
     "Really send a file's request though it is not a read."},
    {"specialist", FLAG_TEXT, offsetof(Options, specialist), "NAME",
     "The agent role that calls a published tool."},
    {"on-behalf-of", FLAG_TEXT, offsetof(Options, on_behalf_of), "WHO",
     "The person for whom a published tool is called."},
    {0},
};

static Json *op_for(Arena *arena, const char *name, bool profile, const Json *input) {
    Json *op = json_new_object(arena), *args = profile ? json_clone(arena, input) : json_new_object(arena);
    json_set_text(op, "op", profile ? "http_request" : "tool_call");
    json_set(op, "args", args);
    json_set_text(args, profile ? "profile" : "tool", name);
    json_set(args, "input", profile ? NULL : input);
    return op;
}

static void print_line(Cli *cli, const Json *line) {
    print_object(cli, line);
    if (!text_equal(json_get_text(line, "status"), "ok"))
        cli->exit_code = EXIT_REFUSED;
}

static Result test_published(Cli *cli, const Options *options, const Json *input) {
    if (options->dry_run || options->secret_file || options->vars.count || options->ca_file ||
        options->workspace)
        return fail(
            REASON_USAGE,
            "--dry-run, --secret-file, --var, --ca-file and --workspace go with a tool's file, not its name");
    Arena *arena = cli->arena;
    const char *org = NULL;
    TRY(api_org(cli, &org));
    ChildPlan plan = {TEXTS("/proc/self/exe", "run", "--json", "--dir", cli->directory, "--org", org,
                            "--specialist", options->specialist ? options->specialist : DEFAULT_SPECIALIST),
                      .inherit_environment = true, .fds = (ChildFd[]){{2, 2}}, .fd_count = 1};
    flag_add(arena, &plan.argv, "on-behalf-of", options->on_behalf_of);
    ChildOutput output;
    Json *line;
    Bytes op = json_line(arena, op_for(arena, cli->words.items[0], false, input));
    TRY(child_run(cli->loop, arena, &plan, op, FOREVER, &output));
    if (failed(json_parse(arena, output.out, &line)))
        return fail(REASON_UNAVAILABLE, "The run gave no result. %s", output.err.data);
    print_line(cli, line);
    return ok();
}

static Result load(Cli *cli, const Options *options, Tool *tool) {
    TextPairs vars = {0};
    for (size_t i = 0; i < options->vars.count; i++) {
        const char *var = options->vars.items[i], *sign = strchr(var, '=');
        if (!sign)
            return fail(REASON_USAGE, "--var takes NAME=VALUE");
        PUSH(cli->arena, &vars,
             (TextPair){text_from(cli->arena, (Bytes){var, (size_t)(sign - var)}), sign + 1});
    }
    Source source;
    TRY(source_load(cli->arena, cli->words.items[0], &source));
    const char *shared = server_file_of(cli->arena, &source);
    Source server = {0};
    if (shared && file_exists(shared))
        TRY(server_file_load(cli->arena, shared, &server));
    return tool_file_decode(cli->arena, &source, server.json ? &server : NULL, vars, tool);
}

static void print_request(Cli *cli, const Call *call, const FileStore *files) {
    Json *shown = JSON_OF(cli->arena, {"effect", tool_effect_names[call->effect]}, {"method", call->method},
                          {"url", call->url.host ? url_text(cli->arena, &call->url) : NULL},
                          {"mcpTool", call->tool->mcp ? call->tool->mcp->tool : NULL});
    Json *headers = json_set_object(shown, "headers");
    for (size_t i = 0; i < call->headers.count; i++)
        json_set_text(headers, call->headers.items[i].name, call->headers.items[i].value);
    json_set_bytes(shown, "body", call->body);
    json_set(shown, "parts", call_parts_encode(cli->arena, call, files->contents));
    json_set_text(shown, "saveAs", call->save_as);
    json_set_text(shown, "auth", tool_auth_names[call->tool->auth.type]);
    json_set_text(shown, "idempotencyKey", call->idempotency_key);
    print_object(cli, shown);
}

static Result send_from_here(Cli *cli, const Options *options, const Call *call, const FileStore *files) {
    if (call->effect != TOOL_READ && !options->write)
        return fail(REASON_USAGE,
                    "this request is not a read; see it with --dry-run, or send it with --write");
    Arena *arena = cli->arena;
    Result verdict;
    Json *result;
    TRY(direct_call(cli, (DirectAccess){options->secret_file, options->ca_file, files}, call, &verdict,
                    &result));
    Json *line = json_new_object(arena);
    json_set_text(line, "status",
                  succeeded(verdict)                        ? "ok"
                  : verdict.reason == REASON_VENDOR_TIMEOUT ? "timeout"
                                                            : "failed");
    json_set_text(line, "reason", failed(verdict) ? reason_name(verdict.reason) : NULL);
    json_set_text(line, "message", failed(verdict) ? verdict.message : NULL);
    json_set(line, "result", result);
    TRY(json_parse(arena, json_compact(arena, line), &line)); /* so that the body is laid out too */
    print_line(cli, line);
    return ok();
}

static Result test(Cli *cli) {
    const Options *options = cli->options;
    const char *subject = cli->words.items[0];
    Json *input = NULL;
    TRY(in_context(json_parse(cli->arena, bytes_of(options->input), &input), "--input"));
    if (json_type(input) != JSON_OBJECT)
        return fail(REASON_USAGE, "--input must be a JSON object");
    if (!strchr(subject, '/') && !text_ends_with(subject, ".json"))
        return test_published(cli, options, input);
    Tool tool = {0};
    Op op = {0};
    Call call = {0};
    TRY(load(cli, options, &tool));
    TRY(op_decode(cli->arena, op_for(cli->arena, tool.name, tool.profile, input), &op));
    TRY(tool.profile ? call_from_profile(cli->arena, &tool, &op, &call)
                     : call_from_input(cli->arena, &tool, input, new_id(cli->arena, "test"), &call));
    if (call.effect == TOOL_MODEL)
        TRY(model_call_parse(cli->arena, &call));
    const FileStore *files = NULL;
    TRY(trial_files_open(cli->arena, options->workspace ? options->workspace : ".", &call, &files));
    if (!options->dry_run)
        return send_from_here(cli, options, &call, files);
    print_request(cli, &call, files);
    return ok();
}

const Command tool_command = {
    "tool",
    "Import tools, and try their definitions.",
    .subcommands =
        (const Command[]){
            {"test", "Make one call with a tool's file, or with a published tool by name.", test, "FILE|NAME",
             FLAGS(flags, Options),
             .details =
                 "A file is checked and called from this machine, with no gateway, policy or record; the "
                 "reply is\n"
                 "scrubbed and redacted as an agent would get it. A name makes a run of one tool_call, with "
                 "the\n"
                 "stored secret, under the org's policy. The exit code is 1 unless the call ends as ok.",
             .examples = "capgate tool test tools/crm_lookup.json --input '{\"id\": \"42\"}' --dry-run\n"
                         "capgate tool test tools/crm_lookup.json --input '{\"id\": \"42\"}' --secret-file "
                         "token.txt\n"
                         "capgate tool test crm_lookup --input '{\"id\": \"42\"}'"},
            {"import", "Write tools' files from an OpenAPI description or an MCP server.", import_run,
             "FOLDER [PROGRAM]...", FLAGS(import_flags, ImportOptions),
             .details =
                 "Writes FOLDER/tools/ and adds the names to the manifest. It publishes nothing: review the\n"
                 "files, and then apply the folder. Run again, it shows what changed and keeps your edits.\n"
                 "What cannot be imported is named with its cause, and the rest go on.",
             .examples = "capgate tool import my-agent --openapi petstore.yaml"},
            {0}},
};
