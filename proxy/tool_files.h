/* What a definition says of files and of parameter styles, checked before any call. Pure. */
#pragma once

#include "proxy/template.h"
#include "proxy/tool.h"

#define FILE_TOOL_TIMEOUT_DEFAULT_MS (10 * MINUTE_MS)

/* Neither can be done to a file that is streamed. */
bool tool_signs_body(const Tool *tool); /* its very bytes, and not their hash */
bool tool_changes_replies(const Tool *tool);

/* invalid_request; *pointer then leads to the member at fault. `scope` is NULL for a tool with no request. */
MUST_USE Result tool_files_check(Arena *arena, Tool *tool, const TemplateScope *scope, const char **pointer);
