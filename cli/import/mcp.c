#include "cli/import/mcp.h"

#include "cli/config/servers.h"
#include "lib/base/file.h"

static const struct {
    McpFlagKind kind;
    const char *flags[8];
    const char *goes_with;
} flag_kinds[] = {
    {FLAGS_OF_ANY_SERVER, {"reads", "claimed-reads", "timeout"}, "an MCP server"},
    {FLAGS_OF_LOCAL_SERVER,
     {"env", "read", "write", "show", "helper", "host", "profile"},
     "a local MCP server (--mcp)"},
    {FLAGS_OF_REMOTE_SERVER,
     {"secret-file", "secret-header", "oauth", "client-secret-file", "redirect-port", "ca-file"},
     "a remote MCP server (--mcp-url)"},
    {FLAGS_OF_ACCOUNT, {"secret", "per-person", "shared-account", "client-id"}, "--mcp-url or --openapi"},
};

static bool is_given(const ImportOptions *options, const Flag *flag) {
    const void *value = (const char *)options + flag->offset;
    return flag->type == FLAG_SWITCH  ? *(const bool *)value
           : flag->type == FLAG_TEXT  ? *(const char *const *)value != NULL
           : flag->type == FLAG_TEXTS ? ((const Texts *)value)->count > 0
                                      : *(const int64_t *)value != 0;
}

Result mcp_import_refuse_flags(const ImportOptions *options, unsigned kinds) {
    for (const Flag *flag = import_flags; flag->name; flag++)
        for (size_t i = 0; i < COUNT(flag_kinds); i++)
            if (kinds & flag_kinds[i].kind && name_index(flag_kinds[i].flags, flag->name) >= 0 &&
                is_given(options, flag))
                return fail(REASON_USAGE, "--%s goes with %s", flag->name, flag_kinds[i].goes_with);
    return ok();
}

/* The file that is there, without what only the other kind of server may have. */
static Result server_begin(Arena *arena, const char *path, const ImportOptions *options, Json **server) {
    Source source = {0};
    if (file_exists(path))
        TRY(server_file_load(arena, path, &source));
    else if (!options->mcp && !options->mcp_url)
        return fail(REASON_USAGE,
                    "there is no %s; give one of --openapi FILE, --mcp-url URL and --mcp -- PROGRAM", path);
    *server = source.json ? json_clone(arena, source.json) : json_new_object(arena);
    Texts foreign = options->mcp_url
                        ? TEXTS("command", "runtimePaths", "helpers", "env", "files", "domains", "profiles")
                    : options->mcp ? TEXTS("url", "headers", "auth", "allowPrivateAddress")
                                   : (Texts){0};
    for (size_t i = 0; i < foreign.count; i++)
        json_remove(*server, foreign.items[i]);
    json_set_text(*server, "url", options->mcp_url);
    if (options->timeout_ms)
        json_set_int(*server, "timeoutMs", options->timeout_ms);
    return ok();
}

static Result import_local(Cli *cli, const char *path, Json *server, McpToolList *list) {
    const ImportOptions *options = cli->options;
    TRY(mcp_import_refuse_flags(options, FLAGS_OF_REMOTE_SERVER | FLAGS_OF_ACCOUNT));
    Texts words = {cli->words.items + 1, cli->words.count - 1};
    TRY(mcp_local_define(cli->arena, options, words, cli->directory, server));
    TRY(mcp_server_check(cli->arena, path, options->prefix, server, &(Tool){0}));
    return mcp_local_list(cli, options->prefix, server, list);
}

/* The failures are worded for a tool's calls, and a first import has no file to mend. */
static Result name_flag(const Json *server, Result listed) {
    if (listed.reason == REASON_VENDOR_TIMEOUT)
        return fail(listed.reason, "%s Give it longer with --timeout, such as 2m.", listed.message);
    if (listed.reason == REASON_ADDRESS_NOT_ALLOWED && json_get(server, "url") &&
        !json_truth(json_get(server, "allowPrivateAddress")))
        return fail(listed.reason, "%s If the server is on your own network, add --allow-private-address.",
                    listed.message);
    return listed;
}

Result mcp_import(Cli *cli, const char *folder, Import *import) {
    const ImportOptions *options = cli->options;
    const char *path =
        path_join(cli->arena, folder, text_format(cli->arena, "servers/%s.json", options->prefix));
    bool is_new = !file_exists(path);
    Json *server = NULL;
    McpToolList list = {0};
    if (options->auth)
        return fail(REASON_USAGE, "--auth goes with --openapi; an MCP server takes --secret-file or --oauth");
    TRY(server_begin(cli->arena, path, options, &server));
    if (json_get(server, "url")) {
        TRY(mcp_import_refuse_flags(options, FLAGS_OF_LOCAL_SERVER));
        TRY(name_flag(server, mcp_remote_import(cli, path, server, &list, &import->notes)));
    } else {
        TRY(name_flag(server, import_local(cli, path, server, &list)));
        mcp_local_caution(cli->arena, server, &import->notes);
    }
    /* Whoever wrote the server, or the data that it serves, is an outsider until the operator says otherwise.
     */
    if (is_new)
        json_set_bool(server, "untrusted", true);
    import->server = server;
    return mcp_tools_define(cli->arena, options, &list, import);
}
