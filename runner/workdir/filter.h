/* Which of a folder's files are shared with the agent. What stays out stays out both ways, so an agent can
 * neither read a key nor plant a git hook. A pattern is a shell pattern, in any letter case and Unicode
 * spelling: with a slash it is matched from the top of the folder, and without one against each part of a
 * path. */
#pragma once

#include "base/text.h"

#define CONFLICT_MARK ".capgate-conflict-"

typedef struct {
    Texts includes; /* win over the defaults */
    Texts excludes; /* win over everything */
} Filter;

bool filter_shares(const Filter *filter, const char *path);
/* Whether the start of a file shows it to be a private key, and no include names it. */
bool filter_hides_content(const Filter *filter, const char *path, Bytes start);
/* The pattern for exactly this file or folder, or NULL unless it exists beneath `folder`. */
const char *filter_pattern_for(Arena *arena, const char *folder, const char *path);
