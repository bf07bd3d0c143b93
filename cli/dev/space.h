/* capgate dev space and capgate dev prune: what fills a development deployment's directory, and freeing it.
 */
#pragma once

#include "cli/command.h"

/* Works on a stopped deployment too, but then cannot tell the database's files from its records. */
MUST_USE Result dev_show_space(Cli *cli);
/* Erases the files of runs that ended at least `keep_ms` ago, and gives their room back to the system. */
MUST_USE Result dev_prune(Cli *cli, int64_t keep_ms);
