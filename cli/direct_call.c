#include "cli/direct_call.h"

#include "cli/config/servers.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "proxy/mcp_remote.h"

typedef struct {
    Arena *arena;
    const Tool *tool;
    HttpCancel cancel;
    VendorContext vendor;
} Direct;

static Result fetch_token(void *context, const char *refused, const char **access_token) {
    Direct *direct = context;
    OauthToken token;
    if (refused)
        return fail_plainly(REASON_VENDOR_AUTH_FAILED);
    OauthRequest request =
        oauth_request(direct->arena, direct->tool, &direct->vendor.secret, direct->vendor.scrubber);
    TRY(oauth_fetch(direct->vendor.client, direct->arena, &request, &token));
    scrubber_add(direct->vendor.scrubber, bytes_of(token.refresh_token));
    *access_token = token.access_token;
    return ok();
}

static Result take_secret(Direct *direct, Bytes value) {
    TRY(secret_check_pasted(value));
    TRY(vendor_secret_check(direct->tool, value));
    return vendor_secret_parse(direct->arena, direct->tool, value, direct->vendor.scrubber,
                               &direct->vendor.secret);
}

static Result read_secret(const char *file, Direct *direct) {
    const ToolAuth *auth = &direct->tool->auth;
    if (auth->type == AUTH_NONE)
        return ok();
    if (auth->type == AUTH_OAUTH2_REFRESH)
        return fail(REASON_USAGE,
                    "a call from here could use up the refresh token; apply the tool and test it by name");
    if (auth->type == AUTH_OAUTH2_CODE)
        return fail(REASON_USAGE,
                    "a connected account is kept in the gateway; apply the tool and test it by name");
    if (!file)
        return fail(REASON_USAGE, "give the value of the secret %s with --secret-file, or use --dry-run",
                    auth->secret);
    AUTO_SECRET Secret *value = NULL;
    TRY(secret_read(file, &value));
    return take_secret(direct, secret_reveal(value));
}

/* The caller frees the client. */
static Result begin(Cli *cli, DirectAccess access, const Tool *tool, Direct *direct) {
    Arena *arena = cli->arena;
    Budget *budget = budget_new(cli->loop, arena, 32 * VENDOR_REPLY_MAX);
    *direct = (Direct){arena, tool,
                       .vendor = {cli->loop, .cancel = &direct->cancel, .reply_max = VENDOR_REPLY_MAX,
                                  .scrubber = scrubber_new(arena), .claim = claim_new(budget, arena, ""),
                                  .token = fetch_token, .context = direct, .files = access.files}};
    TlsFiles tls = {0};
    TRY(access.secret.data && tool->auth.type ? take_secret(direct, access.secret)
                                              : read_secret(access.secret_file, direct));
    if (access.ca_file)
        TRY(file_read_text(arena, access.ca_file, 16 * MIB, &tls.authorities));
    direct->vendor.client = http_client_new(cli->loop, tls);
    direct->vendor.deadline = monotonic_ms() + tool->timeout_ms;
    return ok();
}

Result direct_call(Cli *cli, DirectAccess access, const Call *call, Result *verdict, Json **result) {
    Arena *arena = cli->arena;
    if (call->tool->mcp && !call->tool->mcp->url)
        return fail(REASON_USAGE,
                    "a local server runs only in a sandbox; apply the tool and test it by name");
    Direct direct;
    VendorOutcome called;
    TRY(begin(cli, access, call->tool, &direct));
    if (call->tool->mcp) {
        McpSession *session = mcp_session_new(cli->loop, direct.vendor.client);
        *verdict = mcp_remote_call(arena, session, call, &direct.vendor, &called);
        mcp_session_end(session);
        *result = json_new_encoded(arena, called.reply.content);
    } else {
        *verdict = vendor_call(arena, call, &direct.vendor, &called);
        *result = called.reply.status ? reply_encode(arena, call, &called.reply) : NULL;
        if (called.unkept)
            json_set_text(*result, "bodyLost", called.unkept->message);
    }
    http_client_free(direct.vendor.client);
    return ok();
}

/* A tool of the server that stands for none in particular. */
static Result decode_server(Arena *arena, const char *name, const Source *server, bool has_secret,
                            Tool *tool) {
    Source source = {server->path, .json = JSON_OF(arena, {"name", "list"}, {"effect", "read"})};
    json_set(
        source.json, "mcp",
        JSON_OF(arena, {"server", name}, {"tool", "list"}, {"pinned", hash_text(hash_of(BYTES(""))).text}));
    TRY(tool_file_decode(arena, &source, server, (TextPairs){0}, tool));
    if (tool->auth.type != AUTH_OAUTH2_CODE && tool->auth.type != AUTH_OAUTH2_REFRESH)
        return ok();
    json_set(source.json, "auth",
             JSON_OF(arena, {"type", has_secret ? "bearer" : "none"}, {"secret", has_secret ? name : NULL}));
    return tool_file_decode(arena, &source, server, (TextPairs){0}, tool);
}

Result direct_list(Cli *cli, DirectAccess access, const char *name, const Source *server, McpToolList *list,
                   const char **challenge) {
    Tool tool;
    Call call;
    Direct direct;
    *challenge = NULL;
    TRY(decode_server(cli->arena, name, server, access.secret_file || access.secret.data, &tool));
    tool.name = name;
    TRY(call_to_server(cli->arena, &tool, &call));
    TRY(begin(cli, access, &tool, &direct));
    McpSession *session = mcp_session_new(cli->loop, direct.vendor.client);
    Result listed = mcp_remote_list(cli->arena, session, &call, &direct.vendor, list, challenge);
    mcp_session_end(session);
    http_client_free(direct.vendor.client);
    return listed;
}
