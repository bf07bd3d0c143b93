/* Starting a runner build for a person: the command mints its bootstrap token, hands that over a descriptor,
 * and becomes the runner. The person's own token goes no further. */
#pragma once

#include "cli/command.h"
#include "lib/base/clock.h"
#include "runner/options.h"

#define LAUNCH_TOKEN_LIFETIME_MS (10 * MINUTE_MS)

typedef struct {
    RunnerOptions runner; /* first, so that the runner's flag rows fit */
    const char *specialist;
    const char *program;
    const char *token_file; /* of `capgate mcp` */
    bool follows_builds;    /* unless `program` is given, it may become each newer build: see launcher.h */
} LaunchOptions;

// clang-format off
#define LAUNCH_FLAGS \
    {"specialist", FLAG_TEXT, offsetof(LaunchOptions, specialist), "NAME", "The agent role to act as (default: default)."}, \
    {"runner", FLAG_TEXT, offsetof(LaunchOptions, program), "FILE", "A runner build other than the one last made here."}
// clang-format on

/* Hands on those of `flags` that are the runner's, then cli->words. Returns only on failure. */
MUST_USE Result launch(Cli *cli, const char *mode, const Flag *flags, LaunchOptions *options);

/* A bootstrap token for the build in that file, as the gateway's reply. `person` may be NULL. */
MUST_USE Result bootstrap_token_mint(Cli *cli, const char *program, const char *person, int64_t lifetime_ms,
                                     Json **reply);
/* `program` if given, else the one last made for the org and specialist. */
MUST_USE Result runner_choose(Cli *cli, const char *program, const char *specialist, const char **path);
