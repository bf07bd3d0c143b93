/* A program's environment. It comes from the grant and the link's address alone: a caller sets none of it,
 * and the manifest's env overrides all but RUN_ID, and an agent's HOME and terminal. */
#pragma once

#include "lib/wire/grant.h"

#define PROGRAM_TOKEN_FD 3 /* where a program finds its op's token */

/* "NAME=value" entries. `link_url` is NULL for an op without a network, and `agent` for any other program. */
Texts environment_for(Arena *arena, const Grant *grant, const char *link_url, const OpAgent *agent);
const char *environment_search_path(Arena *arena, const Grant *grant); /* its PATH */
/* With the URL for each ${CAPGATE_URL}, so that an SDK can be pointed at the link, whose address differs from
 * op to op. */
const char *with_link_url(Arena *arena, const char *text, const char *link_url);
