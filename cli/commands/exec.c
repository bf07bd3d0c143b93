#include "cli/launch.h"

static const Flag flags[] = {EXEC_FLAGS, LAUNCH_FLAGS, {0}};

static Result run(Cli *cli) {
    return launch(cli, "exec", flags, cli->options);
}

const Command exec_command = {
    "exec",
    "Run one program in a sandbox.",
    run,
    "-- PROGRAM [ARG]...",
    FLAGS(flags, LaunchOptions),
    .details =
        "PROGRAM is an absolute path that the manifest lists. Its output and exit code become this\n"
        "command's; a refusal or a timeout exits 1 with its reason. With --json, the op's result line\n"
        "is printed instead of the output.",
    .examples = "capgate exec -- /usr/bin/python3 -c 'print(6 * 7)'\n"
                "capgate exec --in report.py --in data.csv --out results -- /usr/bin/python3 input/report.py",
};
