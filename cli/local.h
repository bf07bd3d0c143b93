/* A local deployment for commands that should work with nothing set up. */
#pragma once

#include "cli/command.h"
#include "lib/process/child.h"

/* Whether the directory names a deployment elsewhere, or `capgate dev` is running in it. */
bool local_is_served(Cli *cli);
/* Starts `capgate dev` there and waits until it is ready. It ends with this process, if not stopped before.
 */
MUST_USE Result local_start(Cli *cli, Child *dev);
void local_stop(Cli *cli, Child *dev);

/* Makes sure that the directory is served for as long as this process, or the program that it becomes, lives.
 * A deployment started for that is shared, and stops when the last such process has gone. */
MUST_USE Result local_share(Cli *cli);
