/* Making a runner build: the runner program with a seal appended, named by its hashes and put on the
 * gateway's allowlist. `capgate run` and `capgate exec` start the one last made for their org and specialist.
 */
#pragma once

#include "cli/command.h"
#include "lib/wire/manifest.h"

/* Beside the builds of an org and specialist. */
#define CURRENT_BUILD_LINK "current"

typedef struct {
    const char *org;
    const char *specialist;
    Envelope manifest;  /* signed, and already published */
    PublicKeys trusted; /* empty: the keys that the gateway trusts now */
    bool minimal;
    const char *folder; /* NULL: the deployment's directory, where it becomes the one that `run` starts */
} BuildOrder;

typedef struct {
    const char *path;
    const char *name;
    const char *build_id;
    Hash hash;
} RunnerBuild;

MUST_USE Result runner_build_make(Cli *cli, const BuildOrder *order, RunnerBuild *build);

/* The program that `run` starts, or NULL if none has been made. */
const char *runner_build_current(Cli *cli, const char *org, const char *specialist);
/* The same, if it is today's whole runner program, sealed with this manifest and not revoked. */
const char *runner_build_reusable(Cli *cli, const Manifest *manifest, const Envelope *envelope);
/* If the current build was made from another runner program and is not revoked, makes it again from today's,
 * with the same manifest and keys. */
MUST_USE Result runner_build_refresh(Cli *cli, const char *org, const char *specialist);
