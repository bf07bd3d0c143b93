/* capgate dev: the whole stack on loopback. */
#include "cli/dev/deployment.h"
#include "lib/wire/modes.h"

#include <signal.h>
#include <stdlib.h>

#define ENVIRONMENT_FLAG \
    { \
        "environment", FLAG_TEXT, offsetof(DevOptions, environment), "NAME", \
            "The daemons' environment: development, staging or production.", .fallback = "development" \
    }
#define PASSED_FLAG(name, member, daemon) \
    { name, FLAG_TEXTS, offsetof(DevOptions, member), "--FLAG=VALUE", "One more argument for " daemon "." }
#define GATEWAY_FLAG PASSED_FLAG("gateway-flag", gateway_flags, "capgate-gateway")
#define WORKER_FLAG PASSED_FLAG("worker-flag", worker_flags, "capgate-worker")
#define SUPERVISOR_FLAG PASSED_FLAG("supervisor-flag", supervisor_flags, "capgate-supervisor")

static const Flag flags[] = {
    {"config", FLAG_TEXT, offsetof(DevOptions, config), "FOLDER",
     "Apply this config folder before saying ready."},
    ENVIRONMENT_FLAG,
    GATEWAY_FLAG,
    WORKER_FLAG,
    SUPERVISOR_FLAG,
    {"postgres-setting", FLAG_TEXTS, offsetof(DevOptions, postgres_settings), "NAME=VALUE",
     "A setting for PostgreSQL."},
    {0},
};

static const Flag gateway_flags[] = {
    {"name", FLAG_TEXT, offsetof(DevOptions, name), "NAME", "Names its folder, gateways/NAME.",
     .fallback = "gateway-2"},
    ENVIRONMENT_FLAG,
    GATEWAY_FLAG,
    {0},
};

static const Flag worker_flags[] = {
    {"name", FLAG_TEXT, offsetof(DevOptions, name), "NAME", "Names the worker and its folder, workers/NAME.",
     .fallback = "worker-2"},
    ENVIRONMENT_FLAG,
    WORKER_FLAG,
    SUPERVISOR_FLAG,
    {0},
};

static void on_hangup(void *loop, int events) {
    (void)events;
    loop_stop(loop);
}

static Result serve(Cli *cli, const DevOptions *options, Result (*start)(Deployment *)) {
    if (name_index(environment_names, options->environment) < 0)
        return fail(REASON_USAGE, "--environment is development, staging or production");
    Deployment deployment = {.cli = cli, .options = options, .own_lock = -1, .daemons_lock = -1};
    unsetenv("CAPGATE_TOKEN_FILE"); /* it acts as its own admin, whoever this shell acts as */
    loop_stop_on_signals(cli->loop);
    struct sigaction hangup;
    bool under_nohup = sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN;
    Watch *watch = under_nohup ? NULL : watch_signal(cli->loop, SIGHUP, on_hangup, cli->loop);
    Result result = start(&deployment);
    if (succeeded(result))
        upkeep_run(&deployment);
    bool asked_to_stop = loop_stopping(cli->loop);
    deployment_close(&deployment);
    watch_free(watch);
    return asked_to_stop ? ok() : result;
}

static Result serve_everything(Cli *cli) {
    return serve(cli, cli->options, start_everything);
}

static Result serve_gateway(Cli *cli) {
    return serve(cli, cli->options, start_further_gateway);
}

static Result serve_worker(Cli *cli) {
    return serve(cli, cli->options, start_further_worker);
}

static const Flag prune_flags[] = {
    {"keep", FLAG_DURATION, offsetof(DevOptions, keep_ms), "AGE",
     "Keep the files of runs that ended less than this long ago."},
    {0},
};

const Command dev_command = {
    "dev",
    "Run the whole stack on this machine.",
    serve_everything,
    FLAGS(flags, DevOptions),
    .details =
        "Starts a private PostgreSQL, a gateway, a worker and a supervisor on loopback, with org demo, and\n"
        "prints a line that starts with \"ready\". It keeps its data, keys and ports in --dir, starts again\n"
        "any daemon that ends, and stops them all on Ctrl-C or SIGTERM.",
    .examples = "capgate dev\n"
                "capgate dev --config my-config --postgres-setting shared_buffers=1GB",
    .subcommands =
        (const Command[]){
            {"gateway", "Run one more gateway for the deployment that is running.", serve_gateway,
             FLAGS(gateway_flags, DevOptions),
             .examples = "capgate dev gateway\n"
                         "capgate events --dir ~/.local/state/capgate/gateways/gateway-2"},
            {"worker", "Run one more worker and supervisor for the deployment that is running.", serve_worker,
             FLAGS(worker_flags, DevOptions), .examples = "capgate dev worker --name second"},
            {"space", "Show what uses the deployment's disk space.", dev_show_space,
             .examples = "capgate dev space"},
            {"prune", "Erase the files of ended runs, and give their space back.", dev_prune,
             FLAGS(prune_flags, DevOptions),
             .details =
                 "It also empties the logs. Ops, their results and the ledger stay, and so do shared "
                 "folders,\n"
                 "their undo history, and runs under a legal hold. It starts the deployment if need be.",
             .examples = "capgate dev prune\n"
                         "capgate dev prune --keep 7d"},
            {0},
        },
};
