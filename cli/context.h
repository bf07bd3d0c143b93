/* Which deployment the command talks to: context.json in its directory. `capgate dev` writes one; for any
 * other deployment an operator does. Relative file names in it are relative to the directory. */
#pragma once

#include "cli/command.h"
#include "lib/wire/shape.h"

typedef struct {
    const char *api_url;         /* the people listener; once loaded, with no slash at its end */
    const char *runner_url;      /* the machine listener */
    const char *ca_file;         /* NULL trusts the system's authorities */
    const char *token_file;      /* CAPGATE_TOKEN_FILE overrides it, to act as another person */
    const char *database_url;    /* a superuser's; NULL except under `capgate dev` */
    const char *ledger_key_file; /* the public key that checkpoints are held to; optional */
    const char *org;             /* when --org is not given; optional */
} CliContext;

/* Open, so a writer may add members of its own. */
extern const Shape context_shape;

/* Says how to start a deployment if there is no file. */
MUST_USE Result context_load(Cli *cli, const CliContext **context);
/* A file or folder in the deployment's directory. */
const char *context_path(const Cli *cli, const char *name);
