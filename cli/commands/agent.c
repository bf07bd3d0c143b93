/* capgate agent: chooses the specialist that an agent runs as, makes one if there is none, and becomes its
 * runner. */
#include "cli/agent/program.h"
#include "cli/api.h"
#include "cli/config/apply.h"
#include "cli/config/bundle.h"
#include "cli/config/preset.h"
#include "cli/context.h"
#include "cli/launch.h"
#include "cli/local.h"
#include "cli/print.h"
#include "cli/runner_build.h"
#include "lib/base/file.h"
#include "lib/wire/seal.h"
#include "lib/wire/url.h"

static const Flag flags[] = {AGENT_FLAGS, LAUNCH_FLAGS, {0}};

typedef struct {
    Cli *cli;
    LaunchOptions *options;
    const char *org;
    const Recipe *recipe;
    AgentProgram here;
    Result found; /* whether this host has it: the sandbox's host, or its image, may have it anyway */
    Manifest manifest;
} Start;

/* The manifest that a build is sealed with, which bounds the programs of any later one. */
static Result sealed_manifest(Arena *arena, const char *build, Manifest *manifest) {
    Bytes bytes;
    Seal seal;
    TRY(file_read(arena, build, RUNNER_PROGRAM_MAX, &bytes));
    TRY(in_context(seal_read(arena, bytes, &seal), "%s", build));
    return manifest_parse(arena, seal.manifest.payload, manifest);
}

static const char *listed_program(const Manifest *manifest, const char *word) {
    Texts listed = manifest->allowed_executables;
    for (size_t i = 0; i < listed.count; i++)
        if (text_equal(listed.items[i], word) || text_equal(path_base(listed.items[i]), word))
            return listed.items[i];
    return NULL;
}

/* The agent's command line under start->manifest; empty if that cannot run it. */
static Texts command_line(const Start *start) {
    const Manifest *manifest = &start->manifest;
    const AgentProgram *here = &start->here;
    Arena *arena = start->cli->arena;
    Texts words = start->cli->words, line = {0};
    bool is_here = succeeded(start->found) && !hash_present(manifest->image);
    if (is_here && here->script && !agent_path_is_visible(here->script, manifest->runtime_paths))
        return line;
    if (is_here && listed_program(manifest, here->argv.items[0]))
        words = here->argv;
    else if (is_here && here->script)
        return line;
    const char *program = listed_program(manifest, words.items[0]);
    if (!program)
        return line;
    PUSH(arena, &line, program);
    if (start->recipe)
        texts_append(arena, &line, start->recipe->arguments);
    if (start->recipe && !start->options->runner.own_tools)
        texts_append(arena, &line, start->recipe->without_own_tools);
    for (size_t i = 1; i < words.count; i++)
        PUSH(arena, &line, words.items[i]);
    return line;
}

/* Leaves `line` empty if that specialist has no runner here, or cannot run the agent. */
static Result try_specialist(Start *start, const char *specialist, Texts *line) {
    const char *build = runner_build_current(start->cli, start->org, specialist);
    if (!build)
        return ok();
    TRY(sealed_manifest(start->cli->arena, build, &start->manifest));
    if (manifest_allows_op(&start->manifest, OP_SESSION_STEP))
        *line = command_line(start);
    start->options->specialist = specialist;
    return ok();
}

/* Two programs or scripts of one name must not share a specialist, and so a home and each other's rules. */
static const char *own_specialist(const Start *start) {
    Arena *arena = start->cli->arena;
    const AgentProgram *here = &start->here;
    if (start->recipe)
        return text_format(arena, "agent-%s", start->recipe->name);
    const char *program = here->argv.items[0], *script = here->script ? here->script : "";
    char *name = text_lower(arena, text_before(arena, path_base(*script ? script : program), "."));
    Hash hash = hash_of(bytes_of(text_format(arena, "%s\n%s", program, script)));
    return text_format(arena, "%s-%.8s", name_is_plain(name, 40, "-_") && *name >= 'a' ? name : "agent",
                       hash_hex(hash).text);
}

/* It changes no file and no manifest that exists. */
static Result make_specialist(const Start *start, const char *specialist) {
    Cli *cli = start->cli;
    const char *word = cli->words.items[0];
    const char *folder = context_path(cli, text_format(cli->arena, "agents/%s/%s", start->org, specialist));
    const CliContext *context = NULL;
    TRY(context_load(cli, &context));
    Result published = bundle_fetch(cli, start->org, specialist, &(Bundle){0});
    if (failed(published) && published.reason != REASON_NOT_FOUND && context->database_url)
        return published;
    if (succeeded(published) || !context->database_url)
        return fail(REASON_EXECUTABLE_NOT_ALLOWED,
                    "neither %s/default nor %s/%s has a runner here that can start %s; `capgate init FOLDER "
                    "--preset coding --agent %s` writes a config for it, which `capgate apply` publishes",
                    start->org, start->org, specialist, word, word);
    if (!file_exists(path_join(cli->arena, folder, "manifest.json")))
        TRY(preset_write(cli->arena, folder,
                         &(PresetOrder){.name = "coding", .agent = &start->here, .specialist = specialist},
                         &(PresetReport){0}));
    TRY(config_apply(cli, &(ApplyOrder){.folder = folder, .specialist = specialist, .quiet = true}));
    print_notice(cli,
                 "capgate: %s runs as specialist %s. To change what it may do, edit this folder, then:\n"
                 "  capgate apply %s",
                 word, specialist, folder);
    return ok();
}

static Result choose(Start *start, Texts *line) {
    Cli *cli = start->cli;
    const LaunchOptions *options = start->options;
    if (options->specialist || options->program) {
        const char *build = NULL;
        TRY(runner_choose(cli, options->program, options->specialist, &build));
        TRY(sealed_manifest(cli->arena, build, &start->manifest));
        *line = command_line(start);
        if (line->count == 0)
            *line = cli->words; /* the runner says what is wrong with them */
        return ok();
    }
    TRY(api_org(cli, &start->org));
    TRY(try_specialist(start, DEFAULT_SPECIALIST, line));
    if (line->count == 0 && (start->recipe || succeeded(start->found)))
        TRY(try_specialist(start, own_specialist(start), line));
    if (line->count > 0)
        return ok();
    TRY(start->found);
    TRY(make_specialist(start, own_specialist(start)));
    TRY(try_specialist(start, own_specialist(start), line));
    return line->count > 0 ? ok()
                           : fail(REASON_EXECUTABLE_NOT_ALLOWED, "that config does not allow %s and sessions",
                                  start->here.argv.items[0]);
}

static bool secret_serves(const Json *secrets, const char *name, const char *specialist, const char *origin) {
    for (size_t i = 0; i < json_count(secrets); i++) {
        const Json *secret = json_at(secrets, i), *origins = json_get(secret, "origins");
        const char *owner = json_get_text(secret, "specialist");
        if (json_get(secret, "endedAt") || json_get(secret, "person") ||
            !text_equal(json_get_text(secret, "name"), name) || (owner && !text_equal(owner, specialist)))
            continue;
        for (size_t k = 0; k < json_count(origins); k++)
            if (text_equal(json_text(json_at(origins, k)), origin))
                return true;
    }
    return false;
}

/* Says how to set a model's key, if none of the agent's models has one. A recipe's agent is then not started;
 * any other may need no model. Someone who may not list secrets cannot set them either, and is not told. */
static Result check_model_keys(const Start *start) {
    Cli *cli = start->cli;
    const Manifest *manifest = &start->manifest;
    if (manifest->allowed_tools.count == 0)
        return ok();
    Bundle bundle;
    Json *reply = NULL;
    Result asked = api_get(cli, api_path(cli, "/v1/secrets?org=%s", manifest->org), &reply);
    if (succeeded(asked))
        asked = bundle_fetch(cli, manifest->org, manifest->specialist, &bundle);
    if (failed(asked))
        return asked.reason == REASON_FORBIDDEN ? ok() : asked;
    const char *org = cli->org_is_flag ? text_format(cli->arena, " --org %s", cli->org) : "";
    Texts commands = {0};
    for (size_t i = 0; i < json_count(bundle.tools); i++) {
        const Json *tool = json_at(bundle.tools, i);
        const char *name = json_find_text(tool, "/auth/secret");
        Url url;
        if (!json_find(tool, "/profile/model"))
            continue;
        if (!name || text_equal(json_find_text(tool, "/auth/per"), "person") ||
            failed(url_parse(cli->arena, json_find_text(tool, "/profile/baseUrl"), &url)) ||
            secret_serves(json_get(reply, "secrets"), name, manifest->specialist, url.origin))
            return ok();
        PUSH(cli->arena, &commands,
             text_format(cli->arena, "  capgate secret set %s%s    # paste the API key for %s", name, org,
                         url.origin));
    }
    if (commands.count == 0)
        return ok();
    print_notice(cli, "capgate: the gateway adds the model's key, which the agent never sees. To set it:\n%s",
                 texts_join(cli->arena, commands, "\n"));
    return start->recipe ? fail(REASON_SECRET_UNAVAILABLE, "set that secret, then run this again") : ok();
}

static Result run(Cli *cli) {
    Start start = {cli, cli->options};
    TRY(recipe_find(cli->arena, cli->words.items[0], &start.recipe));
    start.found = agent_program_find(cli->arena, cli->words, cli->directory, &start.here);
    if (!file_exists(context_path(cli, "context.json")))
        TRY(start.found);
    TRY(local_share(cli));
    Texts line = {0};
    TRY(choose(&start, &line));
    TRY(check_model_keys(&start));
    cli->words = line;
    return launch(cli, "agent", flags, start.options);
}

const Command agent_command = {
    "agent",
    "Run an agent itself in a sandbox.",
    run,
    "-- AGENT [ARG]...",
    FLAGS(flags, LaunchOptions),
    .details =
        "AGENT is a recipe, codex or claude, or any program or script. It gets this terminal, the run's ops\n"
        "and tools over MCP, and a model whose key it never sees. It has no other way out.\n"
        "\n"
        "It runs as the default specialist if that one's manifest allows it. Otherwise a local deployment\n"
        "gets a specialist for it, from the coding preset. If no deployment is running, one is started.",
    .examples = "capgate agent codex --workdir .\n"
                "capgate agent claude --workdir . --own-tools -- -p 'Mend the failing test.'\n"
                "capgate agent --workdir reports -- python3 agent.py",
};
