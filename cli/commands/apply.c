#include "cli/config/apply.h"

static const Flag flags[] = {
    {"all", FLAG_SWITCH, offsetof(ApplyOrder, all), NULL, "Every org that has a file in orgs/."},
    {"dry-run", FLAG_SWITCH, offsetof(ApplyOrder, dry_run), NULL, "Show the difference and publish nothing."},
    {"specialist", FLAG_TEXT, offsetof(ApplyOrder, specialist), "NAME", "The agent role that it is for."},
    {"key", FLAG_TEXT, offsetof(ApplyOrder, key), "FILE",
     "The signing key; by default manifest.key in --dir."},
    {"lifetime", FLAG_DURATION, offsetof(ApplyOrder, lifetime_ms), "TIME",
     "For a manifest without expiresAt.", "30d"},
    {"no-build", FLAG_SWITCH, offsetof(ApplyOrder, no_build), NULL,
     "Build no runner; those that exist refresh."},
    {0},
};

static Result apply(Cli *cli) {
    ApplyOrder *order = cli->options;
    order->folder = cli->words.items[0];
    return config_apply(cli, order);
}

const Command apply_command = {
    "apply",
    "Check, sign and publish a config folder, and build its runner.",
    apply,
    "FOLDER",
    FLAGS(flags, ApplyOrder),
    .details =
        "Nothing is published unless every file is sound and the policy's tests pass, for every org. An org\n"
        "that does not exist is created. Runs under way keep the manifest and policy that they began with.\n"
        "A running `capgate mcp` moves to a new run under the new ones, with the same files.",
    .examples = "capgate apply config\ncapgate apply config --all --dry-run",
};
