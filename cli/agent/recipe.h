/* How to run a known agent confined. Each recipe is a file in cli/starter/recipes/, named after the agent's
 * command. */
#pragma once

#include "lib/wire/shape.h"

typedef struct {
    const char *name;
    const char *install; /* the command that installs it */
    /* If its command is only a launcher: patterns of the real program, from the launcher's folder. */
    Texts binaries;
    Texts parts;       /* files that the real program needs, from its folder */
    const char *model; /* a member of preset/models.json */
    TextPairs env;
    Texts arguments;
    Texts without_own_tools; /* more arguments */
} Recipe;

Texts recipe_names(Arena *arena);
/* `*recipe` is NULL if there is none of that name. */
MUST_USE Result recipe_find(Arena *arena, const char *name, const Recipe **recipe);
