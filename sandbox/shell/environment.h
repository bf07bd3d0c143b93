/* A program's environment. It comes from the grant and the link's address alone: a caller sets none of it,
 * and the manifest's env overrides all but RUN_ID. */
#pragma once

#include "lib/wire/grant.h"

#define PROGRAM_TOKEN_FD 3 /* where a program finds its op's token */

/* "NAME=value" entries. `link_url` is NULL for an op without a network. */
Texts environment_for(Arena *arena, const Grant *grant, const char *link_url);
