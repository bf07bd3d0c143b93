#include "cli/launch.h"

static const Flag flags[] = {RUN_FLAGS, LAUNCH_FLAGS, {0}};

static Result run(Cli *cli) {
    return launch(cli, "run", flags, cli->options);
}

const Command run_command = {
    "run",
    "Carry out ops, read as JSON lines, in one run.",
    run,
    FLAGS(flags, LaunchOptions),
    .details = "Each line of stdin is one op, and gets one result line on stdout, in order. Notices go to\n"
               "stderr. The exit code is 0 if the run finished, whatever became of its ops. Ctrl-C cancels\n"
               "the run and stops its sandboxes.",
    .examples = "echo '{\"op\":\"artifact_list\",\"args\":{}}' | capgate run --in data.csv\n"
                "capgate run --in data/ --out results --parallel 8 < ops.jsonl\n"
                "capgate run --detach --on-behalf-of ana < refund.jsonl\n"
                "capgate run --resume run_01 < /dev/null",
};
