/* Whether a config folder holds an agent's work. A folder that is shared with an agent can be edited by it,
 * and `capgate apply` would then sign what the agent wrote. */
#pragma once

#include "cli/command.h"

/* The paths in `folder` of the .json files that are as an agent left them, or that it removed, by the undo
 * history of this deployment's shared folders. A history that cannot be read says nothing. */
Texts config_changed_by_agents(Cli *cli, const char *folder);
