/* Finds tools by words. A word counts for more the rarer it is, and for most in a name; of two tools that
 * have the same words, the one with less else in its name comes first. Pure. */
#pragma once

#include "lib/wire/json.h"

typedef struct ToolIndex ToolIndex;
typedef LIST(const Json *) ToolEntries;

/* The entries are those of the gateway's listing, and must last as long as the arena. */
ToolIndex *tool_index_new(Arena *arena, ToolEntries tools);
const Json *tool_index_get(const ToolIndex *index, const char *name); /* or NULL */
/* All that match, the best first. An empty query matches every tool, in their own order. */
ToolEntries tool_index_search(const ToolIndex *index, Arena *arena, const char *query);
/* The words that the most names have. */
Texts tool_index_topics(const ToolIndex *index, Arena *arena, size_t most);
