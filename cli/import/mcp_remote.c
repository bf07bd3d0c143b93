/* A remote server is listed from this machine, under the address guard. What the operator signs in with
 * serves that listing alone: it is written nowhere, and an OAuth token is given back afterwards. */
#include "cli/import/mcp.h"

#include "cli/consent.h"
#include "cli/direct_call.h"
#include "lib/base/file.h"

#define OAUTH_TYPE (tool_auth_names[AUTH_OAUTH2_CODE])

static const char *secret_name(const ImportOptions *options, const Json *server) {
    const char *present = json_find_text(server, "/auth/secret");
    return options->secret ? options->secret : present ? present : options->prefix;
}

static bool uses_oauth(const Json *server) {
    return text_equal(json_find_text(server, "/auth/type"), OAUTH_TYPE);
}

static void auth_set_oauth(Arena *arena, const ImportOptions *options, Json *server) {
    const char *secret = secret_name(options, server);
    if (!uses_oauth(server))
        json_set(server, "auth", JSON_OF(arena, {"type", OAUTH_TYPE}, {"secret", secret}, {"per", "person"}));
    Json *auth = json_get(server, "auth");
    json_set_text(auth, "secret", secret);
    json_set_text(auth, "clientId", options->client_id);
    if (options->client_secret_file && !json_get(auth, "clientSecret"))
        json_set_text(auth, "clientSecret", text_format(arena, "%s-client", options->prefix));
}

static void auth_set_token(Arena *arena, const ImportOptions *options, Json *server) {
    const char *secret = secret_name(options, server), *header = options->secret_header;
    if (header || json_type(json_get(server, "auth")) != JSON_OBJECT)
        json_set(server, "auth",
                 JSON_OF(arena, {"type", header ? "header" : "bearer"}, {"name", header},
                         {"per", json_find_text(server, "/auth/per")}));
    json_set_text(json_get(server, "auth"), "secret", secret);
}

static Result list_with_consent(Cli *cli, const Source *source, const char *challenge, McpToolList *list) {
    const ImportOptions *options = cli->options;
    Arena *arena = cli->arena;
    Tool tool = {0};
    TRY(mcp_server_check(arena, source->path, options->prefix, source->json, &tool));
    ConsentOrder order = {tool.base, tool.allow_private_address, .client_id = tool.auth.client_id,
                          .port = options->redirect_port};
    if (challenge && *challenge)
        PUSH(arena, &order.challenge, (HttpHeader){"WWW-Authenticate", challenge});
    AUTO_SECRET Secret *client_secret = NULL;
    if (tool.auth.client_secret && !options->client_secret_file)
        return fail(REASON_USAGE, "give the value of the secret %s with --client-secret-file",
                    tool.auth.client_secret);
    if (options->client_secret_file)
        TRY(secret_read(options->client_secret_file, &client_secret));
    order.client_secret = client_secret ? secret_reveal(client_secret).data : NULL;
    TlsFiles tls = {0};
    if (options->ca_file)
        TRY(file_read_text(arena, options->ca_file, 16 * MIB, &tls.authorities));

    HttpClient *client = http_client_new(cli->loop, tls);
    Consent consent = {0};
    Result result =
        in_context(consent_obtain(cli, client, &order, &consent),
                   "the server wants a credential (if that is a token, give it with --secret-file), and "
                   "signing in failed");
    if (succeeded(result))
        result = direct_list(
            cli, (DirectAccess){.ca_file = options->ca_file, .secret = bytes_of(consent.access_token)},
            options->prefix, source, list, &challenge);
    consent_end(cli, client, &consent);
    http_client_free(client);
    return result;
}

static Result list_tools(Cli *cli, const char *path, Json *server, McpToolList *list) {
    const ImportOptions *options = cli->options;
    Source source = {path, .json = server};
    DirectAccess access = {.secret_file = options->secret_file, .ca_file = options->ca_file};
    const char *challenge = NULL;
    if (options->secret_file)
        return direct_list(cli, access, options->prefix, &source, list, &challenge);
    if (uses_oauth(server))
        return list_with_consent(cli, &source, NULL, list);
    /* Many servers list their tools for anyone. */
    Source open = {path, .json = json_clone_top(cli->arena, server)};
    json_remove(open.json, "auth");
    Result listed = direct_list(cli, access, options->prefix, &open, list, &challenge);
    if (succeeded(listed) || !challenge)
        return listed;
    if (json_get(server, "auth"))
        return fail(REASON_USAGE,
                    "the server wants its credential; give the value of the secret %s with --secret-file",
                    secret_name(options, server));
    auth_set_oauth(cli->arena, options, server);
    return list_with_consent(cli, &source, challenge, list);
}

Result mcp_remote_import(Cli *cli, const char *path, Json *server, McpToolList *list, Texts *notes) {
    const ImportOptions *options = cli->options;
    Arena *arena = cli->arena;
    bool asks_oauth = options->oauth || options->client_id || options->client_secret_file;
    if (asks_oauth && options->secret_header)
        return fail(REASON_USAGE, "--secret-header is for a token of your own, and not for OAuth");
    if (options->allow_private_address)
        json_set_bool(server, "allowPrivateAddress", true);
    if (asks_oauth || (uses_oauth(server) && !options->secret_header))
        auth_set_oauth(arena, options, server);
    else if (options->secret_file || options->secret_header)
        auth_set_token(arena, options, server);
    Tool tool = {0};
    TRY(mcp_server_check(arena, path, options->prefix, server, &tool));
    TRY(in_context(list_tools(cli, path, server, list), "cannot list the tools of %s", options->prefix));
    if (options->secret) /* also for a server that asks only when a tool is called */
        auth_set_token(arena, options, server);
    Json *auth = json_get(server, "auth");
    if (options->per_person && json_type(auth) != JSON_OBJECT)
        return fail(REASON_USAGE, "--per-person needs a credential; name one with --secret, or give --oauth");
    if (options->per_person)
        json_set_text(auth, "per", "person");
    if (options->shared_account && json_type(auth) == JSON_OBJECT)
        json_remove(auth, "per");
    if (options->client_id)
        PUSH(arena, notes, IMPORT_REDIRECT_NOTE);
    return ok();
}
