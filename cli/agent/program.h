/* Finding an agent on this host, and the least of the host that a sandbox must be shown to run it: its
 * program, its script, and the packages that were installed for it. Finding it starts nothing. */
#pragma once

#include "cli/agent/recipe.h"

typedef struct {
    const Recipe *recipe; /* NULL for any other program */
    Texts argv;           /* with an absolute program first; a recipe's own arguments are not among them */
    const char *script;   /* absolute, if one of those is a script */
    Texts shown;          /* for runtimePaths */
    Texts helpers;
} AgentProgram;

/* `words` begin with a recipe's name, a program or a script. not_found if this host lacks it, and usage if it
 * cannot be shown without a key, the person's home or the deployment's folder. */
MUST_USE Result agent_program_find(Arena *arena, Texts words, const char *deployment, AgentProgram *agent);
/* Whether a sandbox with this host's root and these runtimePaths has that file. */
bool agent_path_is_visible(const char *path, Texts runtime_paths);
