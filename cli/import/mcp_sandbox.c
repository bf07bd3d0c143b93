/* The only way to a program is through a gateway and its supervisor, so a local server is listed by a private
 * `capgate dev`. That has one tool, the listing, and no secret, profile or file of the operator's. */
#include "cli/import/mcp.h"

#include "cli/local.h"
#include "cli/print.h"
#include "cli/readable.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LISTING_TOOL "list"
#define PATIENCE_MS (5 * MINUTE_MS)

static const char manifest_text[] =
    "{\"runnerVersion\": \"1.0.0\", \"environment\": \"development\", \"eventSchemaVersion\": \"v1\","
    " \"allowedOps\": [\"tool_call\"], \"allowedTools\": [\"" LISTING_TOOL
    "\"], \"networkPolicy\": \"allowlist\","
    " \"sandboxModes\": [\"workspace-write\", \"network-proxy-only\"], \"maxRuntimeMs\": 600000, "
    "\"maxOutputBytes\": 1048576}";
static const char policy_text[] = "{\"rules\": [{\"id\": \"listing\", \"effect\": \"allow\", \"when\": "
                                  "{\"op\": [\"tool_call\", \"http_request\"]}}]}";

/* They could aim the commands below at the operator's own deployment. */
static void forget_settings(Arena *arena) {
    Texts names = {0};
    for (char **entry = environ; *entry; entry++)
        if (text_starts_with(*entry, "CAPGATE_"))
            PUSH(arena, &names, text_before(arena, *entry, "="));
    for (size_t i = 0; i < names.count; i++)
        unsetenv(names.items[i]);
}

static Result put(Arena *arena, const char *folder, const char *name, Bytes content) {
    const char *path = path_join(arena, folder, name);
    TRY(directory_make(path_directory(arena, path), 0700));
    return file_replace(path, content, 0600);
}

static Result config_write(Arena *arena, const char *folder, const char *name, const Json *server) {
    Json *manifest = NULL, *terms = json_new_object(arena);
    TRY(json_parse(arena, bytes_of(manifest_text), &manifest));
    json_set(manifest, "allowedDomains", json_get(server, "domains"));
    json_set_from(terms, server,
                  TEXTS("command", "runtimePaths", "helpers", "env", "files", "domains", "timeoutMs"));
    Json *tool = JSON_OF(arena, {"name", LISTING_TOOL}, {"effect", "read"});
    json_set(tool, "mcp", JSON_OF(arena, {"server", name}));
    json_set_bool(json_get(tool, "mcp"), "list", true);
    json_set(tool, "input", JSON_OF(arena, {"type", "object"}));
    TRY(put(arena, folder, "manifest.json", json_pretty(arena, manifest)));
    TRY(put(arena, folder, "policy.json", bytes_of(policy_text)));
    TRY(put(arena, folder, "tools/" LISTING_TOOL ".json", json_pretty(arena, tool)));
    return put(arena, folder, text_format(arena, "servers/%s.json", name), json_pretty(arena, terms));
}

static Result command_run(Cli *cli, Texts words, Bytes input, Bytes *printed) {
    Texts argv = texts_copy(cli->arena, TEXTS("/proc/self/exe"));
    texts_append(cli->arena, &argv, words);
    flag_add(cli->arena, &argv, "dir", cli->directory);
    ChildOutput output;
    TRY(child_run(cli->loop, cli->arena, &(ChildPlan){argv, .inherit_environment = true}, input, PATIENCE_MS,
                  &output));
    *printed = output.out;
    if (output.exit_code != 0)
        return fail(REASON_UNAVAILABLE, "the sandbox gave no result: %.*s",
                    BYTES_FORMAT(bytes_trim(output.err)));
    return ok();
}

/* The message has only the very end of the server's log, and what a runtime says first matters most. */
static Result explain(Cli *cli, const Json *line) {
    Arena *arena = cli->arena;
    Bytes log = bytes_trim(json_bytes(json_find(line, "/result/stderr")));
    if (log.size && !cli->json) {
        AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
        readable_write_block(arena, &text, 2, log);
        print_notice(
            cli,
            "The server wrote:\n%sIt has only what it is given: --show adds a path, --helper a program, "
            "--write a folder, and --host a host.",
            text.data);
    }
    Reason reason = reason_from_name(json_get_text(line, "reason"));
    return fail(reason ? reason : REASON_UNAVAILABLE, "%s",
                text_printable(arena, json_bytes(json_get(line, "message"))));
}

static Result listing_fetch(Cli *cli, Bytes *listing) {
    Arena *arena = cli->arena;
    Bytes printed = {0};
    Json *line = NULL;
    TRY(command_run(cli, TEXTS("run", "--json"),
                    BYTES("{\"op\":\"tool_call\",\"args\":{\"tool\":\"" LISTING_TOOL "\",\"input\":{}}}\n"),
                    &printed));
    TRY(json_parse(arena, printed, &line));
    if (!text_equal(json_get_text(line, "status"), "ok"))
        return explain(cli, line);
    const char *artifact = json_find_text(line, "/result/bodyRef");
    *listing = json_compact(arena, json_get(line, "result"));
    return artifact ? command_run(cli, TEXTS("artifacts", "get", artifact), BYTES(""), listing) : ok();
}

static Result replay(void *context, Arena *arena, const McpOutgoing *outgoing, McpIncoming *reply) {
    (void)arena;
    *reply = (McpIncoming){INCOMING_RESULT, outgoing->id, *(const Bytes *)context};
    return ok();
}

static Result list_in(Cli *cli, const char *name, const Json *server, Bytes *listing) {
    TRY(config_write(cli->arena, path_join(cli->arena, cli->directory, "config"), name, server));
    Child dev = {0};
    TRY(local_start(cli, &dev));
    Result fetched = loop_stopping(cli->loop) ? fail_plainly(REASON_CANCELLED) : listing_fetch(cli, listing);
    local_stop(cli, &dev);
    return fetched;
}

Result mcp_local_list(Cli *cli, const char *name, const Json *server, McpToolList *list) {
    const char *temporary = getenv("TMPDIR");
    char *folder =
        path_join(cli->arena, temporary && *temporary == '/' ? temporary : "/tmp", "capgate-import-XXXXXX");
    forget_settings(cli->arena);
    loop_stop_on_signals(cli->loop);
    if (!mkdtemp(folder))
        return fail_errno("cannot make %s", folder);
    if (print_is_for_person(cli))
        print_notice(cli, "Starting the server in a sandbox, to list its tools.");
    Cli private = *cli;
    private.directory = folder;
    Bytes listing = {0};
    Result listed = list_in(&private, name, server, &listing);
    Result removed = tree_remove_at(AT_FDCWD, folder);
    TRY(in_context(listed, "cannot list the tools of %s", name));
    TRY(removed);
    if (loop_stopping(cli->loop))
        return fail_plainly(REASON_CANCELLED);
    /* It is read as any server's list is, for the same pins and flaws. */
    return mcp_peer_list(cli->arena, &(McpPeer){replay, &listing, MCP_SESSION_REVISION}, list);
}
