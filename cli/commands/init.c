#include "cli/config/preset.h"
#include "cli/print.h"

typedef struct {
    PresetOrder order;
    const char *agent;
} Options;

static const Flag flags[] = {
    {"preset", FLAG_TEXT, offsetof(Options, order.name), "NAME",
     "coding or data: a starter for that work, from the programs that this host has."},
    {"registry", FLAG_TEXTS, offsetof(Options, order.registries), "[KIND=]URL",
     "A mirror to use for npm, pypi or go; without a kind, one more host."},
    {"agent", FLAG_TEXT, offsetof(Options, agent), "AGENT",
     "Let `capgate agent` run this, with its model: codex, claude, a program or a script."},
    {"model-url", FLAG_TEXT, offsetof(Options, order.model_url), "URL",
     "Where that model's API is, if not at its provider."},
    {0},
};

static Result init(Cli *cli) {
    const char *folder = cli->words.items[0];
    Options *options = cli->options;
    PresetOrder *order = &options->order;
    if (options->agent) {
        AgentProgram *agent = NEW(cli->arena, AgentProgram);
        TRY(agent_program_find(cli->arena, TEXTS(options->agent), cli->directory, agent));
        order->agent = agent;
    }
    PresetReport report;
    TRY(preset_write(cli->arena, folder, order, &report));
    const struct {
        const char *member, *lead;
        Texts items;
    } lists[] = {
        {"found", "Found", report.found},
        {"missing", "Not on this host", report.missing},
        {"runtimePaths", "Programs can read these parts of this host", report.runtime_paths},
        {"allowedDomains", "Once a person approves, programs can reach", report.hosts},
        {"allowedAddressRanges", "Those may be at the private addresses", report.address_ranges},
        {"secrets", "After applying, give `capgate secret set` the model's key, as", report.secrets},
    };
    Json *outcome = JSON_OF(cli->arena, {"folder", folder}, {"preset", order->name});
    const char *lines = "";
    for (size_t i = 0; order->name && i < COUNT(lists); i++) {
        json_set(outcome, lists[i].member, json_new_texts(cli->arena, lists[i].items));
        if (lists[i].items.count > 0)
            lines = text_format(cli->arena, "%s%s: %s.\n", lines, lists[i].lead,
                                texts_join(cli->arena, lists[i].items, ", "));
    }
    print_outcome(cli, outcome, "%sWrote manifest.json and policy.json. %s: capgate apply %s", lines,
                  order->name ? "Next" : "Edit them, then", folder);
    return ok();
}

const Command init_command = {
    "init",
    "Write a starter config folder.",
    init,
    "FOLDER",
    FLAGS(flags, Options),
    .details =
        "The starter lets an agent work on its files, and asks a person before a vendor write, an export, a\n"
        "browser form, a program with a network, a large output, production hosts and sensitive files.\n"
        "Once a run has come to a sensitive file, it asks before every way out, browsing included.\n"
        "\n"
        "A preset needs no editing. It has this host's toolchains, sessions, a home folder that lasts, and\n"
        "package registries, which a person can clear once for a whole run. It has no vendors or browser.",
    .examples = "capgate init config\n"
                "capgate init config --preset coding\n"
                "capgate init config --preset coding --agent codex\n"
                "capgate init config --preset data --registry pypi=https://pypi.corp.example/simple",
};
