#include "cli/api.h"

#include "cli/context.h"
#include "cli/progress.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/wire/url.h"

#include <stdarg.h>
#include <string.h>

#define QUERY_FAULT "query: "

struct Api {
    Remote remote;
    const char *default_org;
    bool local; /* made by `capgate dev` */
};

const char *api_path(Cli *cli, const char *format, ...) {
    AUTO_BUFFER Buffer path = buffer_new(BUFFER_ROOMY);
    va_list arguments;
    va_start(arguments, format);
    for (const char *mark; (mark = strstr(format, "%s")); format = mark + 2) {
        buffer_append(&path, (Bytes){format, (size_t)(mark - format)});
        buffer_append_text(&path, percent_encode(cli->arena, bytes_of(va_arg(arguments, const char *))));
    }
    va_end(arguments);
    buffer_append_text(&path, format);
    return buffer_take(&path, cli->arena).data;
}

const char *api_query(Cli *cli, const char *path, const char *name, const char *value) {
    return path_with_query(cli->arena, path, name, value);
}

const char *api_query_time(Cli *cli, const char *path, const char *name, int64_t ms) {
    return ms ? api_query(cli, path, name, time_text(ms).text) : path;
}

const char *api_every_org(Cli *cli, const char *path) {
    return api_query(cli, path, "org", "*");
}

static void client_release(void *client) {
    http_client_free(client);
}

static Result authorization_read(Cli *cli, const CliContext *context, HttpHeaders *headers) {
    if (!context->token_file)
        return fail(REASON_UNAUTHENTICATED,
                    "context.json names no tokenFile, and CAPGATE_TOKEN_FILE is unset");
    AUTO_SECRET Secret *token = NULL;
    TRY(in_context(secret_read(context->token_file, &token), "your token"));
    const char *bearer =
        text_format(cli->arena, "Bearer %.*s", BYTES_FORMAT(bytes_trim(secret_reveal(token))));
    PUSH(cli->arena, headers, (HttpHeader){"Authorization", bearer});
    return ok();
}

/* A command may have swapped cli->arena for a shorter-lived one, which the connection must outlive. */
static Result api_open(Cli *cli) {
    if (cli->api)
        return ok();
    Cli lasting = *cli;
    lasting.arena = cli->lasting;
    const CliContext *context = NULL;
    TRY(context_load(&lasting, &context));
    Api *api = NEW(lasting.arena, Api);
    *api = (Api){{.loop = cli->loop, .url = context->api_url}, context->org, context->database_url != NULL};
    TRY(authorization_read(&lasting, context, &api->remote.headers));
    TlsFiles tls = {0};
    if (context->ca_file)
        TRY(file_read_text(lasting.arena, context->ca_file, MIB, &tls.authorities));
    api->remote.client = http_client_new(cli->loop, tls);
    arena_defer(lasting.arena, client_release, api->remote.client);
    cli->api = api;
    return ok();
}

Result api_stream(Cli *cli, const char *path, int64_t silence_ms, HttpStream **stream) {
    TRY(api_open(cli));
    const Remote *remote = &cli->api->remote;
    HttpCall call = {.url = text_format(cli->arena, "%s%s", remote->url, path),
                     .headers = remote->headers,
                     .timeout_ms = FOREVER,
                     .silence_ms = silence_ms,
                     .reach = REACH_ANY};
    return http_open(remote->client, cli->arena, &call, stream);
}

static Result api_send(Cli *cli, RemoteCall call, Json **reply) {
    TRY(api_open(cli));
    const char *query = strchr(call.path, '?');
    if (!query || !url_query_get(cli->arena, query + 1, "org").data)
        call.path = api_query(cli, call.path, "org", cli->org ? cli->org : cli->api->default_org);
    Result result = remote_call(&cli->api->remote, cli->arena, &call, reply);
    /* A query holds nothing but what the command line said. */
    if (result.reason == REASON_INVALID_REQUEST && text_starts_with(result.message, QUERY_FAULT))
        return fail(REASON_USAGE, "%s", result.message + strlen(QUERY_FAULT));
    if (result.reason == REASON_UNAVAILABLE && cli->api->local)
        return fail(result.reason, "%s; is `capgate dev` running?", result.message);
    return result;
}

Result api_call(Cli *cli, const char *method, const char *path, const Json *body, Json **reply) {
    return api_send(cli, (RemoteCall){method, path, body ? json_compact(cli->arena, body) : (Bytes){0}},
                    reply);
}

Result api_download(Cli *cli, const char *path, int fd) {
    Transfer download = {fd, 0, hasher_new()};
    return api_send(cli, (RemoteCall){"GET", path, .download = &download}, NULL);
}

static Result upload_observe(const Transfer *upload, bool at_end) {
    (void)at_end;
    progress_show(upload->context, upload->done);
    return ok();
}

Result api_upload(Cli *cli, const char *method, const char *path, int fd, Json **reply) {
    AUTO_PROGRESS Progress progress = progress_new("Uploading", fd);
    Transfer upload = {.fd = fd, .observe = upload_observe, .context = &progress};
    return api_send(cli, (RemoteCall){method, path, .upload = &upload}, reply);
}

Result api_each(Cli *cli, const char *path, const char *member, int64_t limit, RowFunction *function,
                void *context) {
    const char *cursor = NULL;
    int64_t remaining = limit > 0 ? limit : INT64_MAX;
    do {
        CLI_SCRATCH(cli);
        Json *page = NULL;
        TRY(api_get(cli, api_query(cli, path, "cursor", cursor), &page));
        const Json *rows = json_get(page, member);
        if (json_type(rows) != JSON_ARRAY)
            return fail(REASON_INVALID_REPLY, "the gateway's reply has no list \"%s\"", member);
        for (size_t i = 0; i < json_count(rows) && remaining > 0; i++, remaining--)
            TRY(function(cli, json_at(rows, i), context));
        cursor = text_copy(scratch.outer, json_get_text(page, "nextCursor"));
    } while (cursor && remaining > 0);
    return ok();
}

Result api_org(Cli *cli, const char **org) {
    TRY(api_open(cli));
    *org = cli->org ? cli->org : cli->api->default_org;
    if (*org)
        return ok();
    Json *me = NULL;
    TRY(api_get(cli, "/v1/me", &me));
    Texts names = {0};
    const Json *roles = json_get(me, "orgs");
    for (size_t i = 0; i < json_count(roles); i++) {
        const char *name = json_get_text(json_at(roles, i), "org");
        if (name && !text_equal(name, "system") && !text_equal(name, "*"))
            PUSH(cli->arena, &names, name);
    }
    if (names.count != 1)
        return fail(REASON_USAGE, "say which org with --org; your token reaches: %s",
                    texts_join(cli->arena, names, ", "));
    *org = names.items[0];
    return ok();
}

Result api_sign_in_link(Cli *cli, Json **link) {
    TRY(api_post(cli, "/v1/sign-in-links", NULL, link));
    json_set_text(*link, "url",
                  text_format(cli->arena, "%s%s", cli->api->remote.url, json_get_text(*link, "path")));
    json_remove(*link, "path");
    return ok();
}

Result api_keys(Cli *cli, const char *path, PublicKeys *keys) {
    Json *reply = NULL;
    TRY(api_get(cli, path, &reply));
    const Json *listed = json_get(reply, "keys");
    for (size_t i = 0; i < json_count(listed); i++) {
        PublicKey key;
        TRY(public_key_parse(json_bytes(json_get(json_at(listed, i), "publicKey")), &key));
        if (!json_truth(json_get(json_at(listed, i), "revoked")))
            PUSH(cli->arena, keys, key);
    }
    return ok();
}
