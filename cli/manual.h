/* Man pages, made from the tree of commands that --help describes. */
#pragma once

#include "cli/command.h"

/* One page in roff. `path` is the words that lead to the command; its subcommands share its page, unless it
 * is the root. */
void manual_page(Buffer *page, const Command *command, const char *path, bool root);
