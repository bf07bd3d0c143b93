/* The tool that stands in the list for too many others. However many tools there are, and however large their
 * schemas, an answer has at most SEARCH_ANSWER_MAX bytes, and says how to read what it leaves out. Pure. */
#pragma once

#include "lib/wire/shape.h"
#include "runner/mcp/tool_index.h"

#define MCP_SEARCH_TOOL "tool_search"
#define SEARCH_ANSWER_MAX ((size_t)(12 * KIB))

extern const Shape search_shape;

/* Its entry's description, which says what there is to find. */
const char *search_describe(Arena *arena, const ToolIndex *index);
/* The answer shares nothing with the index. */
MUST_USE Result search_answer(Arena *arena, const ToolIndex *index, const Json *arguments, Json **answer);
