#include "cli/context.h"
#include "cli/launch.h"
#include "cli/local.h"
#include "cli/print.h"

#include <stdlib.h>

static const Flag flags[] = {MCP_FLAGS,
                             LAUNCH_FLAGS,
                             {"token-file", FLAG_TEXT, offsetof(LaunchOptions, token_file), "FILE",
                              "The person's token to start it with (CAPGATE_TOKEN_FILE)."},
                             {0}};

static Result run(Cli *cli) {
    LaunchOptions *options = cli->options;
    RunnerOptions *runner = &options->runner;
    if (options->token_file && setenv("CAPGATE_TOKEN_FILE", options->token_file, 1) < 0)
        return fail_errno("--token-file");
    options->follows_builds = true;
    TRY(local_share(cli));
    /* A client may have dropped the variables that were meant to choose these. */
    const CliContext *context = NULL;
    TRY(context_load(cli, &context));
    if (context->token_file)
        print_notice(cli, "capgate: using the deployment in %s, with the token in %s", cli->directory,
                     context->token_file);
    if (runner->listen && !runner->listen_token_file)
        runner->listen_token_file = context_path(cli, "mcp.token");
    return launch(cli, "mcp", flags, options);
}

const Command mcp_command = {
    "mcp",
    "Serve the manifest's ops and tools to an MCP client.",
    run,
    FLAGS(flags, LaunchOptions),
    .details =
        "Speaks on stdin and stdout, or with --listen over HTTP. If no deployment is running, it starts a\n"
        "local one, which stops when the last such server has. `capgate workdir` shows and undoes what\n"
        "an agent changed in a --workdir.",
    .examples = "capgate mcp\n"
                "capgate mcp --workdir ~/reports --exclude 'private/'\n"
                "capgate mcp --listen 127.0.0.1:8931",
};
