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
/* The steps of that, for a program that is no agent: finding it without a recipe, showing it one more path if
 * that exists, and refusing what must not be shown. `who` names it in the refusal. */
MUST_USE Result agent_program_find_plain(Arena *arena, Texts words, AgentProgram *agent);
void agent_program_show(Arena *arena, AgentProgram *agent, const char *path);
MUST_USE Result agent_program_check(Arena *arena, const AgentProgram *agent, const char *deployment,
                                    const char *who);
/* Whether a sandbox with this host's root and these runtimePaths has that file. */
bool agent_path_is_visible(const char *path, Texts runtime_paths);
