#include "cli/api.h"
#include "cli/config/bundle.h"
#include "cli/launch.h"
#include "cli/print.h"
#include "cli/runner_build.h"
#include "lib/base/file.h"
#include "lib/wire/manifest.h"

typedef struct {
    const char *specialist;
    const char *out;
    Texts trusted;
    const char *on_behalf_of;
    bool minimal;
    int64_t lifetime_ms;
} Options;

#define SPECIALIST_FLAG(Options) \
    { "specialist", FLAG_TEXT, offsetof(Options, specialist), "NAME", "The agent role." }

static Result build(Cli *cli) {
    const Options *options = cli->options;
    BuildOrder order = {.specialist = options->specialist ? options->specialist : DEFAULT_SPECIALIST,
                        .minimal = options->minimal,
                        .folder = options->out};
    TRY(public_keys_load(cli->arena, options->trusted, &order.trusted));
    TRY(api_org(cli, &order.org));
    Bundle newest;
    TRY(bundle_fetch(cli, order.org, order.specialist, &newest));
    order.manifest = newest.envelope;
    RunnerBuild made;
    TRY(runner_build_make(cli, &order, &made));
    Json *shown = JSON_OF(cli->arena, {"path", made.path}, {"name", made.name}, {"buildId", made.build_id});
    json_set_hash(shown, "runnerHash", made.hash);
    print_outcome(cli, shown, "%s", made.path);
    return ok();
}

static Result token(Cli *cli) {
    const Options *options = cli->options;
    const char *program = NULL;
    Json *reply = NULL;
    TRY(runner_choose(cli, cli->words.count ? cli->words.items[0] : NULL, options->specialist, &program));
    TRY(bootstrap_token_mint(cli, program, options->on_behalf_of, options->lifetime_ms, &reply));
    print_outcome(cli, reply, "%s", json_get_text(reply, "token"));
    return ok();
}

static const TableColumn builds_columns[] = {
    {"NAME", "/name"},       {"ORG", "/org"},         {"SPECIALIST", "/specialist"},
    {"HASH", "/runnerHash"}, {"REVOKED", "/revoked"}, {0}};
static const View builds_view = {"/v1/builds", "builds", builds_columns, "No builds."};

static const TableColumn columns[] = {{"RUNNER", "/runnerId|/id"},
                                      {"ORG", "/org"},
                                      {"SPECIALIST", "/specialist"},
                                      {"BUILD", "/runnerHash"},
                                      {"MANIFEST", "/manifestHash"},
                                      {"BOOTED", "/bootedAt"},
                                      {"REVOKED", "/revoked"},
                                      {"FOR", "/onBehalfOf"},
                                      {0}};
static const View list_view = {"/v1/runners", "runners", columns, "No runner has enrolled."};

static const Flag build_flags[] = {
    SPECIALIST_FLAG(Options),
    {"out", FLAG_TEXT, offsetof(Options, out), "FOLDER",
     "Write it here, and leave the one that `capgate run` starts as it is."},
    {"minimal", FLAG_SWITCH, offsetof(Options, minimal), NULL, "Leave out all but the JSON-lines protocol."},
    {"trust", FLAG_TEXTS, offsetof(Options, trusted), "FILE",
     "A public key that may sign its manifests (default: those the gateway trusts)."},
    {0},
};

static const Flag token_flags[] = {
    SPECIALIST_FLAG(Options),
    {"on-behalf-of", FLAG_TEXT, offsetof(Options, on_behalf_of), "WHO",
     "Bind the runner to this person: yourself, or for an admin or delegator anyone."},
    {"lifetime", FLAG_DURATION, offsetof(Options, lifetime_ms), "TIME",
     "How long it can be used; at most 24h.", .fallback = "10m"},
    {0},
};

static const Flag list_flags[] = {
    SPECIALIST_FLAG(ViewOptions),
    LIMIT_FLAG(ViewOptions),
    {0},
};

const Command runner_command = {
    "runner",
    "Make runner builds, and see which have been used.",
    SHOWS(list_view),
    FLAGS(list_flags, ViewOptions),
    .subcommands =
        (const Command[]){
            {"build", "Seal the newest manifest into a runner, and allow its hash.", build,
             FLAGS(build_flags, Options), .details = "Prints the build's path. It holds no secret.",
             .examples = "capgate runner build --org acme --specialist books --minimal --out dist"},
            {"token", "Mint a single-use bootstrap token for a build.", token, "[BUILD]",
             FLAGS(token_flags, Options),
             .examples = "capgate runner token dist/capgate-runner-production-* > token\n"
                         "capgate runner token --on-behalf-of ana@example.com > token"},
            {"builds", "List the builds that the gateway allows, newest first.", SHOWS(builds_view),
             FLAGS(list_flags, ViewOptions), .examples = "capgate runner builds --specialist books"},
            {"list", "List the runners that have enrolled, newest first.", SHOWS(list_view),
             FLAGS(list_flags, ViewOptions), .examples = "capgate runner list --limit 20"},
            {0},
        },
};
