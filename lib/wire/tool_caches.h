/* Folders whose contents a tool makes again at will. Two changes to one path there never conflict. */
#pragma once

#include "lib/base/text.h"

bool is_in_tool_cache(Arena *arena, const char *path);
