#include "cli/context.h"

#include "lib/base/file.h"

#include <stdlib.h>
#include <string.h>

static const Field context_fields[] = {
    {TEXT_FIELD("apiUrl", CliContext, api_url), .required = true},
    {TEXT_FIELD("runnerUrl", CliContext, runner_url)},
    {TEXT_FIELD("caFile", CliContext, ca_file)},
    {TEXT_FIELD("tokenFile", CliContext, token_file)},
    {TEXT_FIELD("databaseUrl", CliContext, database_url)},
    {TEXT_FIELD("ledgerKeyFile", CliContext, ledger_key_file)},
    {TEXT_FIELD("org", CliContext, org)},
    {0},
};
const Shape context_shape = {sizeof(CliContext), context_fields, .open = true};

const char *context_path(const Cli *cli, const char *name) {
    return !name || name[0] == '/' ? name : path_join(cli->arena, cli->directory, name);
}

Result context_load(Cli *cli, const CliContext **context) {
    const char *path = context_path(cli, "context.json");
    Bytes text;
    Result read = file_read_text(cli->arena, path, MIB, &text);
    if (read.reason == REASON_NOT_FOUND)
        return fail(REASON_UNAVAILABLE,
                    "there is no deployment in %s; start one with `capgate dev`, or name another with --dir",
                    cli->directory);
    TRY(read);
    CliContext *loaded = NEW(cli->arena, CliContext);
    TRY(in_context(shape_parse(cli->arena, &context_shape, text, loaded), "%s", path));
    if (text_ends_with(loaded->api_url, "/"))
        loaded->api_url = text_from(cli->arena, (Bytes){loaded->api_url, strlen(loaded->api_url) - 1});
    const char *other_token = getenv("CAPGATE_TOKEN_FILE");
    loaded->ca_file = context_path(cli, loaded->ca_file);
    loaded->token_file = other_token && *other_token ? other_token : context_path(cli, loaded->token_file);
    *context = loaded;
    return ok();
}
