#include "cli/launch.h"

#include "cli/api.h"
#include "cli/context.h"
#include "cli/launcher.h"
#include "cli/print.h"
#include "cli/runner_build.h"
#include "lib/base/file.h"
#include "lib/wire/manifest.h"
#include "lib/wire/seal.h"
#include "runner/workdir/filter.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

Result runner_choose(Cli *cli, const char *program, const char *specialist, const char **path) {
    *path = program;
    if (program)
        return ok();
    const char *org = NULL;
    TRY(api_org(cli, &org));
    specialist = specialist ? specialist : DEFAULT_SPECIALIST;
    *path = runner_build_current(cli, org, specialist);
    if (!*path)
        return fail(REASON_NOT_FOUND,
                    "%s has no runner for %s/%s; `capgate apply FOLDER` makes one, and so does "
                    "`capgate runner build` once a manifest is published",
                    cli->directory, org, specialist);
    return ok();
}

typedef struct {
    const char *org;
    const char *specialist;
    Hash hash;
} BuildFacts;

static Result build_read(Cli *cli, const char *program, BuildFacts *build) {
    AUTO_ARENA Arena *arena = arena_new();
    Bytes bytes;
    Seal seal;
    TRY(file_read(arena, program, RUNNER_PROGRAM_MAX, &bytes));
    TRY(in_context(seal_read(arena, bytes, &seal), "%s", program));
    if (cli->org && !text_equal(cli->org, seal.org))
        return fail(REASON_USAGE, "%s is built for org %s, not %s", program, seal.org, cli->org);
    *build =
        (BuildFacts){text_copy(cli->arena, seal.org), text_copy(cli->arena, seal.specialist), hash_of(bytes)};
    return ok();
}

static Result mint(Cli *cli, const BuildFacts *build, const char *person, int64_t lifetime_ms, Json **reply) {
    Json *body = JSON_OF(cli->arena, {"specialist", build->specialist}, {"onBehalfOf", person});
    json_set_hash(body, "runnerHash", build->hash);
    json_set_int(body, "lifetimeMs", lifetime_ms);
    TRY(api_post(cli, api_path(cli, "/v1/bootstrap-tokens?org=%s", build->org), body, reply));
    return json_get_text(*reply, "token") ? ok() : fail(REASON_INVALID_REPLY, "the gateway sent no token");
}

Result bootstrap_token_mint(Cli *cli, const char *program, const char *person, int64_t lifetime_ms,
                            Json **reply) {
    BuildFacts build = {0};
    TRY(build_read(cli, program, &build));
    return mint(cli, &build, person, lifetime_ms, reply);
}

/* Whom a run is for was fixed when it started. NULL for nobody, or if this role may not look. */
static const char *person_of_run(Cli *cli, const char *org, const char *run_id) {
    Json *run = NULL;
    bool found = succeeded(api_get(cli, api_path(cli, "/v1/runs/%s?org=%s", run_id, org), &run));
    return found && json_truth(json_get(run, "onBehalfOfVerified")) ? json_get_text(run, "onBehalfOf") : NULL;
}

/* A provisioner may not bind another person, not every text is a name, and nobody is bound during an upgrade.
 * The name may still be recorded as what the runner says, as in earlier releases. */
static Result mint_for_launch(Cli *cli, const char *program, const RunnerOptions *runner, Json **reply) {
    BuildFacts build = {0};
    TRY(build_read(cli, program, &build));
    const char *person = runner->on_behalf_of;
    if (!person && runner->resume)
        person = person_of_run(cli, build.org, runner->resume);
    Result bound = mint(cli, &build, person, LAUNCH_TOKEN_LIFETIME_MS, reply);
    if (!person || (bound.reason != REASON_FORBIDDEN && bound.reason != REASON_INVALID_REQUEST &&
                    bound.reason != REASON_CONFLICT))
        return bound;
    TRY(mint(cli, &build, NULL, LAUNCH_TOKEN_LIFETIME_MS, reply));
    if (json_get(*reply, "onBehalfOf")) /* a member's runner is always their own */
        return bound;
    print_notice(cli, "capgate: --on-behalf-of is recorded as unverified, and selects nobody's secrets: %s",
                 bound.message);
    return ok();
}

static void flag_hand_on(Arena *arena, Texts *line, const Flag *flag, const void *value) {
    switch (flag->type) {
    case FLAG_SWITCH:
        if (*(const bool *)value)
            PUSH(arena, line, text_format(arena, "--%s", flag->name));
        break;
    case FLAG_TEXT:
        flag_add(arena, line, flag->name, *(const char *const *)value);
        break;
    case FLAG_TEXTS:
        for (size_t i = 0; i < ((const Texts *)value)->count; i++)
            flag_add(arena, line, flag->name, ((const Texts *)value)->items[i]);
        break;
    case FLAG_TIME:
        flag_add(arena, line, flag->name,
                 *(const int64_t *)value ? time_text(*(const int64_t *)value).text : NULL);
        break;
    case FLAG_NUMBER:
    case FLAG_DURATION:
        flag_add(arena, line, flag->name,
                 text_format(arena, "%" PRId64 "%s", *(const int64_t *)value,
                             flag->type == FLAG_DURATION ? "ms" : ""));
        break;
    }
}

/* The reading end of a pipe that holds the token, left open across exec. */
static Result token_offer(Bytes token, int *fd) {
    int ends[2];
    if (pipe(ends) < 0)
        return fail_errno("cannot make a pipe");
    AUTO_CLOSE int writer = ends[1];
    *fd = ends[0];
    return fd_write_all(writer, token);
}

/* The deployment's folder holds keys and an admin's token, and the shared folder may well be its parent. */
static Result credentials_exclude(Cli *cli, const CliContext *context, RunnerOptions *runner) {
    const char *ours[] = {cli->directory, context->token_file};
    for (size_t i = 0; i < COUNT(ours); i++) {
        const char *pattern = ours[i] ? filter_pattern_for(cli->arena, runner->workdir, ours[i]) : NULL;
        if (text_equal(pattern, "*"))
            return fail(REASON_USAGE, "--workdir is the deployment's own folder, which holds its keys");
        if (pattern)
            PUSH(cli->arena, &runner->excludes, pattern);
    }
    return ok();
}

Result launch(Cli *cli, const char *mode, const Flag *flags, LaunchOptions *options) {
    Arena *arena = cli->arena;
    const CliContext *context = NULL;
    TRY(context_load(cli, &context));
    if (!context->runner_url)
        return fail(REASON_INVALID_REQUEST, "%s names no runnerUrl", context_path(cli, "context.json"));
    if (options->runner.workdir && !options->runner.history)
        options->runner.history = context_path(cli, "workdirs");
    if (options->runner.workdir)
        TRY(credentials_exclude(cli, context, &options->runner));
    const char *program = NULL;
    Json *minted = NULL;
    AUTO_CLOSE int token = -1;
    TRY(runner_choose(cli, options->program, options->specialist, &program));
    TRY(mint_for_launch(cli, program, &options->runner, &minted));
    if (options->runner.resume) /* the run has its person, and the token now has too */
        options->runner.on_behalf_of = NULL;
    if (options->follows_builds && !options->program)
        TRY(launcher_start(cli, program, json_get_text(minted, "onBehalfOf")));
    TRY(token_offer(json_bytes(json_get(minted, "token")), &token));

    Texts line = TEXTS(program, mode);
    flag_add(arena, &line, "gateway-url", context->runner_url);
    flag_add(arena, &line, "ca-file", context->ca_file);
    flag_add(arena, &line, "bootstrap-token-file", text_format(arena, "fd:%d", token));
    if (cli->json)
        PUSH(arena, &line, "--json");
    for (const Flag *flag = flags; flag->name; flag++)
        if (flag->offset < sizeof options->runner)
            flag_hand_on(arena, &line, flag, (const char *)options + flag->offset);
    PUSH(arena, &line, "--");
    texts_append(arena, &line, cli->words);
    PUSH(arena, &line, NULL);
    unsetenv("CAPGATE_TOKEN_FILE");
    execv(program, (char *const *)line.items);
    return fail_errno("cannot start %s", program);
}
