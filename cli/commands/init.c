#include "cli/config/apply.h"
#include "cli/print.h"

static Result init(Cli *cli) {
    const char *folder = cli->words.items[0];
    TRY(config_init(cli->arena, folder));
    print_outcome(cli, JSON_OF(cli->arena, {"folder", folder}),
                  "Wrote manifest.json and policy.json. Edit them, then: capgate apply %s", folder);
    return ok();
}

const Command init_command = {
    "init",
    "Write a starter config folder.",
    init,
    "FOLDER",
    .details =
        "The starter lets an agent work on its files, and asks a person before a vendor write, an export, a\n"
        "browser form, a program with a network, a large output, production hosts and sensitive files.\n"
        "Once a run has come to a sensitive file, it asks before every way out, browsing included.",
    .examples = "capgate init config",
};
