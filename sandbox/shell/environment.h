/* A program's environment, built from nothing but its grant. */
#pragma once

#include "lib/wire/grant.h"

/* "NAME=value" entries. */
/* Where a program finds its op's token. */
#define PROGRAM_TOKEN_FD 3

/* `link_url` is NULL for an op without a network. */
Texts environment_for(Arena *arena, const Grant *grant, const char *link_url);
