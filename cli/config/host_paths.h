/* Looking for what is installed on this host. */
#pragma once

#include "lib/base/text.h"

/* Absolute and with no link in it; NULL if there is no such file. */
const char *path_real(Arena *arena, const char *path);
/* What a shell pattern matches. It is taken from `folder`, or if that is NULL may begin with ~. */
Texts paths_matching(Arena *arena, const char *folder, const char *pattern);
