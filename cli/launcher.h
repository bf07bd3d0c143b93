/* The launcher: a small process that stays beside a runner which may have to become a newer build
 * (runner/successor.h), so that the runner never holds the person's token. It reads nothing of the agent's,
 * mints a token only for the build that is current in the deployment's folder, and for each build only once.
 * So a runner that has been revoked cannot enrol its build again. It ends when the runner does. */
#pragma once

#include "cli/command.h"

/* For the current build `program`, which this process is about to become. */
MUST_USE Result launcher_start(Cli *cli, const char *program, const char *person);
