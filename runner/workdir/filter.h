/* Which of a folder's files are shared with the agent. What stays out stays out both ways, so an agent can
 * neither read a key nor plant a git hook. A pattern is a shell pattern, in any letter case and Unicode
 * spelling: with a slash it is matched from the top of the folder, and without one against each part of a
 * path. */
#pragma once

#include "lib/base/text.h"

#define CONFLICT_MARK ".capgate-conflict-"

typedef struct {
    Texts includes; /* win over the defaults */
    Texts excludes; /* win over everything */
} Filter;

typedef enum {
    FILTER_EXCLUDED, /* by an exclude, or as a file of capgate's own */
    FILTER_SECRET,
    FILTER_TOOLING, /* the person's own tools would run or obey it without asking */
    FILTER_BULK,    /* it can be made again */
    FILTER_SHARED,
} FilterVerdict;

FilterVerdict filter_judge(const Filter *filter, const char *path);
bool filter_shares(const Filter *filter, const char *path);
/* Whether it is named as the other version of a file that is shared. */
bool filter_shares_conflict_copy(const Filter *filter, const char *path);
bool filter_allows(const void *filter, const char *path); /* the same, for a LinkRule */
/* The outermost folder of a path that is not shared, or else the path itself. */
const char *filter_withheld_part(Arena *arena, const Filter *filter, const char *path);
/* Whether the first MiB of a file holds a private key, or cannot be read, and no include names the file. */
bool filter_hides_content(const Filter *filter, const char *path, int fd);
/* The pattern for exactly this file or folder, or NULL unless it exists beneath `folder`. */
const char *filter_pattern_for(Arena *arena, const char *folder, const char *path);
